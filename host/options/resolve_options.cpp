// Resolves baselines, models and hyperparameter grids from the requested options and the recipe.
#include "options/resolve_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/ascii.hpp"
#include "learn/registry.hpp"
#include "options/option_parsing.hpp"
#include "options/option_table.hpp"
#include "preprocess/recipes.hpp"

namespace tropofit {
namespace {

std::vector<double> get_default_values(const Hyperparameter& hyperparameter, const Recipe& recipe, int feature_count,
                                       bool is_single_point) {
  const std::string name(hyperparameter.name);
  if (!is_single_point) {
    return recipe.grid.contains(name) ? recipe.grid.at(name) : hyperparameter.get_sweep_defaults(feature_count);
  }
  if (recipe.train_defaults.contains(name)) return {recipe.train_defaults.at(name)};
  return {hyperparameter.train_default > 0 ? hyperparameter.train_default
                                           : hyperparameter.get_sweep_defaults(feature_count)[0]};
}

void resolve_grid(const Regressor& regressor, Options& options, const Recipe& recipe, int feature_count,
                  bool is_single_point) {
  std::size_t point_count = 1;
  for (const Hyperparameter& hyperparameter : regressor.hyperparameters) {
    std::vector<double>& values = options.grid[std::string(hyperparameter.name)];
    if (values.empty()) {
      values = get_default_values(hyperparameter, recipe, feature_count, is_single_point);
    }
    for (const double value : values) check_hyperparameter_value(hyperparameter, value);
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    if (is_single_point && values.size() > 1) {
      throw InputError(
          fmt::format("--{} has {} values, but train fits one model. Specify one value, or run sweep to select it",
                      to_option_name(hyperparameter.name), values.size()));
    }
    point_count *= values.size();
  }
  if (point_count > kMaxGridPoints) {
    throw InputError(fmt::format("the grid of {} has {} points, and the limit is {}. Specify fewer values",
                                 regressor.name, point_count, kMaxGridPoints));
  }
}

void check_grid_names(const Options& options) {
  std::set<std::string_view> known_names;
  for (const Hyperparameter& hyperparameter : get_hyperparameters()) known_names.insert(hyperparameter.name);
  for (const auto& [name, values] : options.grid) {
    if (!known_names.contains(name)) {
      throw InputError(
          fmt::format("there is no hyperparameter '{}'. Choose from {}", name, fmt::join(known_names, ", ")));
    }
  }
}

/// Returns an empty recipe if `options.target` is not the recipe's target, because the recipe's baselines and outlier
/// limit do not apply then.
Recipe find_recipe_for_target(const Options& options) {
  Recipe recipe = find_recipe(options.recipe);
  return options.target.empty() || is_recipe_target(recipe, options.target, options) ? std::move(recipe) : Recipe();
}

void check_folds(const Options& options) {
  if (options.folds && (*options.folds < 2 || *options.folds > kMaxFoldCount)) {
    throw InputError(fmt::format("--folds is {}. Choose 2 to {}", *options.folds, kMaxFoldCount));
  }
  if (!options.fold_column.empty() && !options.fold_by.empty()) {
    throw InputError("--fold-column and --fold-by each set the folds. Remove one of the options");
  }
  if (!options.fold_by.empty() && options.fold_by == options.group_by) {
    throw InputError(fmt::format(
        "--fold-by and --group-by are both {}, so each group would be a single fold. Change one of the options",
        options.fold_by));
  }
}

}  // namespace

std::vector<Baseline> resolve_baselines(const Options& options, const ColumnResolver& resolver,
                                        const std::vector<Baseline>& fallback_baselines) {
  const Recipe recipe = find_recipe_for_target(options);
  const auto is_model_name = [&](const std::string& name) {
    const auto match = std::ranges::find(get_regressors(), name, &Regressor::name);
    return match != get_regressors().end() &&
           (match->is_default || std::ranges::any_of(options.models, std::bind_front(equals_ignore_case, name)));
  };
  std::vector<Baseline> baselines;
  for (const std::string& column : options.baselines.value_or(recipe.baselines)) {
    if (std::ranges::count(baselines, column, &Baseline::column) > 0) continue;
    const bool is_label_reserved = column == kOriginalLabel || is_model_name(column);
    baselines.push_back({column, baselines.empty()   ? kOriginalLabel
                                 : is_label_reserved ? "baseline_" + column
                                                     : column});
  }
  if (options.baselines) return baselines;
  for (const std::string& column : recipe.empirical_models) {
    if (resolver.is_available(column)) baselines.push_back({column, column});
  }
  if (recipe.name.empty()) {
    std::ranges::copy_if(fallback_baselines, std::back_inserter(baselines),
                         [&](const Baseline& baseline) { return resolver.is_available(baseline.column); });
  }
  return baselines;
}

ColumnOptions::ColumnOptions(Options requested_options) : Options(std::move(requested_options)) {
  const Recipe recipe_defaults = find_recipe(recipe);
  recipe = recipe_defaults.name;
  if (features.empty()) features = recipe_defaults.features;
  if (target.empty()) target = recipe_defaults.target;
  if (!outliers) outliers = baselines && baselines->empty() ? 0 : find_recipe_for_target(*this).outlier_limit;
  if (features.empty() || target.empty()) {
    throw InputError(
        fmt::format("no {} given. Name the columns with --features a,b,c --target y, or choose --recipe pwv|zwd",
                    features.empty() ? "features are" : "target is"));
  }
  if (features.size() > kMaxFeatures) {
    throw InputError(fmt::format("--features names {} columns, and the limit is {}. Specify fewer features",
                                 features.size(), kMaxFeatures));
  }
  check_folds(*this);
}

std::vector<const Regressor*> select_regressors(const Options& options) {
  std::set<const Regressor*> requested_regressors;
  for (const std::string& name : options.models.empty() ? find_recipe(options.recipe).models : options.models) {
    requested_regressors.insert(&find_regressor(name));
  }
  std::vector<const Regressor*> selected_regressors;
  for (const Regressor& regressor : get_regressors()) {
    if (requested_regressors.empty() ? regressor.is_default : requested_regressors.contains(&regressor)) {
      selected_regressors.push_back(&regressor);
    }
  }
  return selected_regressors;
}

ResolvedOptions::ResolvedOptions(ColumnOptions options, const DatasetProperties& dataset)
    : ColumnOptions(std::move(options)) {
  baselines.emplace(std::from_range, dataset.baselines | std::views::transform(&Baseline::column));
  const bool is_single_point = !dataset.fold_count;
  if (dataset.fold_count) folds = dataset.fold_count;
  if (is_single_point && models.size() != 1) throw InputError("train fits one model. Specify it, as in --model rf");
  const std::vector<const Regressor*> selected_regressors = select_regressors(*this);
  check_grid_names(*this);
  const Recipe recipe_defaults = find_recipe(recipe);
  models.clear();
  for (const Regressor* regressor : selected_regressors) {
    models.emplace_back(regressor->name);
    resolve_grid(*regressor, *this, recipe_defaults, dataset.feature_count, is_single_point);
  }
  if (epochs < 1) throw InputError(fmt::format("--epochs is {}. Choose 1 or more", epochs));
  if (patience < 0) throw InputError(fmt::format("--patience is {}. Choose 0 or more", patience));
}

void check_outliers(const Options& options, const std::vector<Baseline>& baselines) {
  const double limit = options.outliers.value_or(0);
  if (!(limit >= 0)) throw InputError(fmt::format("--outliers is {}. Choose a positive number, or 0 for none", limit));
  if (limit > 0 && baselines.empty()) {
    throw InputError(
        "--outliers requires a baseline, whose errors identify the outliers. Specify one with --baseline COLUMN");
  }
}

double get_target_minimum(const Options& options) {
  return find_recipe_for_target(options).name.empty() ? -INFINITY : 0;
}

TrainingOptions make_training_options(const Regressor& regressor, const ResolvedOptions& options) {
  TrainingOptions training{.grid = {GridPoint()},
                           .max_epochs = options.epochs,
                           .patience = options.patience,
                           .prediction_minimum = get_target_minimum(options)};
  for (const Hyperparameter& hyperparameter : regressor.hyperparameters) {
    std::vector<double> values = options.grid.at(std::string(hyperparameter.name));
    if (hyperparameter.is_larger_cheaper) std::ranges::reverse(values);
    std::vector<GridPoint> grid;
    for (const GridPoint& point : training.grid) {
      for (const double value : values) grid.emplace_back(point).push_back(value);
    }
    training.grid = std::move(grid);
  }
  return training;
}

}  // namespace tropofit
