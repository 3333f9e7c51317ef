// Recipes: the default options of the two published studies.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "preprocess/quantities.hpp"
#include "tropofit/options.hpp"

namespace tropofit {

struct Recipe {
  std::string name;
  std::vector<std::string> features;
  std::string target;
  std::vector<std::string> baselines;
  /// Further estimates of the target. Each is scored under its column name if it is stored or can be derived.
  std::vector<std::string> empirical_models;
  double outlier_limit = 0;
  std::vector<std::string> models;                  ///< Empty for the default models.
  std::map<std::string, std::vector<double>> grid;  ///< Overrides of the regressors' default grids.
  std::map<std::string, double> train_defaults;     ///< The study's selected values: the defaults of `train`.
};

/// Returns an empty recipe if `name` is empty. Throws an InputError, listing the valid names, if it is unknown.
Recipe find_recipe(std::string_view name);

/// Returns true if the table of either recipe has a column `name`.
bool is_recipe_column(const std::string& name);

/// Returns the quantity of a feature, target or baseline of either recipe, or null for any other name.
const Quantity* find_column_quantity(std::string_view name);

/// Returns the quantity of a feature or an empirical model of `recipe`, or null for any other name.
const Quantity* find_recipe_quantity(const Recipe& recipe, std::string_view name);

/// Returns true if `target` is the target of `recipe`, by its original name or by its name in `options.columns`.
bool is_recipe_target(const Recipe& recipe, const std::string& target, const Options& options);

/// Returns true if `name` is the target of either recipe.
bool is_any_recipe_target(std::string_view name);

}  // namespace tropofit
