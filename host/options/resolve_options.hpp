// Applies the recipe and the defaults to options, and validates them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "learn/regressor.hpp"
#include "preprocess/column_resolver.hpp"
#include "tropofit/options.hpp"

namespace tropofit {

inline constexpr int kDefaultFoldCount = 10;
inline constexpr int kMaxFoldCount = 10'000;

/// The label of the first baseline from `--baseline` or `Recipe::baselines`.
inline constexpr const char* kOriginalLabel = "original";

/// A column with an existing estimate of the target, and its label in the scores.
struct Baseline {
  std::string column, label;
};

/// Returns `options.baselines` if set; otherwise the recipe's baselines if the target is the recipe's; otherwise the
/// entries of `fallback_baselines` that are available in the table.
std::vector<Baseline> resolve_baselines(const Options& options, const ColumnResolver& resolver,
                                        const std::vector<Baseline>& fallback_baselines = {});

/// Options with a valid recipe, features, target and outlier limit, as required to read and filter a table.
class ColumnOptions : public Options {
 public:
  /// Applies the recipe and the defaults. Throws an InputError for invalid columns or fold options.
  explicit ColumnOptions(Options requested_options);
};

/// The properties of a loaded table that the remaining options depend on.
struct DatasetProperties {
  std::vector<Baseline> baselines;
  std::optional<int> fold_count;  ///< std::nullopt without cross-validation, which permits one model and grid point.
  int feature_count;              ///< The feature count after the feature transform.
};

/// Column options that also have valid baselines, folds, models and grids, as required for training.
class ResolvedOptions : public ColumnOptions {
 public:
  /// Throws an InputError for invalid models or hyperparameters.
  ResolvedOptions(ColumnOptions options, const DatasetProperties& dataset);
};

/// Returns the regressors of `options.models`, else of the recipe, else the default regressors, in output order.
std::vector<const Regressor*> select_regressors(const Options& options);

/// Throws an InputError if `options.outliers` is negative, or is positive while `baselines` is empty.
void check_outliers(const Options& options, const std::vector<Baseline>& baselines);

/// Returns the lower bound on predictions: 0 for a recipe's target, otherwise -infinity.
double get_target_minimum(const Options& options);

/// Returns the training options of `regressor`. The grid is the Cartesian product of its hyperparameter values, each
/// ordered from cheapest to most expensive.
TrainingOptions make_training_options(const Regressor& regressor, const ResolvedOptions& options);

}  // namespace tropofit
