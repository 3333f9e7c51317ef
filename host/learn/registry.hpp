// The registry of regressors.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit {

/// Returns all regressors, in output order.
const std::vector<Regressor>& get_regressors();

/// Ignores case. Throws an InputError that lists the valid names if `name` is unknown.
const Regressor& find_regressor(std::string_view name);

/// Returns the hyperparameters of all regressors, without duplicate names.
const std::vector<Hyperparameter>& get_hyperparameters();

/// Formats `settings` as, for example, "trees 70, mtry 2, min_leaf 5".
std::string describe_settings(const std::map<std::string, double>& settings);

}  // namespace tropofit
