// Registers the regressors and looks them up by name.
#include "learn/registry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/ascii.hpp"
#include "learn/best/best.hpp"
#include "learn/bpnn/bpnn.hpp"
#include "learn/forest/forest.hpp"
#include "learn/grnn/grnn.hpp"
#include "learn/mlr/mlr.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

const std::vector<Regressor>& get_regressors() {
  static const std::vector<Regressor> registry{grnn::make_regressor(),
                                               bpnn::make_regressor(),
                                               forest::make_regressor(),
                                               mlr::make_regressor(),
                                               forest::make_extra_trees_regressor(),
                                               forest::make_boosted_regressor(),
                                               grnn::make_anisotropic_regressor(),
                                               best::make_regressor()};
  return registry;
}

const Regressor& find_regressor(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Regressor& regressor : get_regressors()) {
    if (equals_ignore_case(regressor.name, name)) return regressor;
    names.push_back(regressor.name);
  }
  throw InputError(fmt::format("there is no model '{}'. Choose from {}", name, fmt::join(names, ", ")));
}

const std::vector<Hyperparameter>& get_hyperparameters() {
  static const std::vector<Hyperparameter> cached_hyperparameters = [] {
    std::vector<Hyperparameter> distinct_hyperparameters;
    for (const Hyperparameter& hyperparameter :
         get_regressors() | std::views::transform(&Regressor::hyperparameters) | std::views::join) {
      if (!std::ranges::contains(distinct_hyperparameters, hyperparameter.name, &Hyperparameter::name)) {
        distinct_hyperparameters.push_back(hyperparameter);
      }
    }
    return distinct_hyperparameters;
  }();
  return cached_hyperparameters;
}

std::string describe_settings(const std::map<std::string, double>& settings) {
  std::vector<std::string> items;
  const auto is_set = [&](const Hyperparameter& hyperparameter) {
    return settings.contains(std::string(hyperparameter.name));
  };
  // List the settings in the order of the regressor that matches the most names.
  const auto best_match = std::ranges::max_element(get_regressors(), {}, [&](const Regressor& regressor) {
    return std::ranges::count_if(regressor.hyperparameters, is_set);
  });
  for (const Hyperparameter& hyperparameter : best_match->hyperparameters | std::views::filter(is_set)) {
    items.push_back(fmt::format("{} {}", hyperparameter.name, settings.at(std::string(hyperparameter.name))));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

}  // namespace tropofit
