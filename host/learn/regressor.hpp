// The interface between a regressor and the sweep, the model file and the command line.
#pragma once

#include <climits>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "learn/archive_group.hpp"
#include "learn/formula.hpp"
#include "learn/moments.hpp"
#include "learn/problem.hpp"

namespace tropofit {

struct Hyperparameter {
  std::string_view name;
  std::string_view help;
  double min_value, max_value;
  bool is_integer;
  bool is_larger_cheaper;
  /// Returns the values that a sweep uses by default.
  std::vector<double> (*get_sweep_defaults)(int feature_count);
  /// The default value for `train`; 0 selects the first value of `get_sweep_defaults`.
  double train_default = 0;
  bool is_feature_count = false;  ///< If true, a value must not exceed the number of features.
};

/// A value for each of a regressor's hyperparameters. Only that regressor may rely on their order; other code calls
/// `make_grid_point`.
using GridPoint = std::vector<double>;

/// Hyperparameter values by name.
using Settings = std::map<std::string_view, double>;

/// A trained model of one group.
class Predictor {
 public:
  virtual ~Predictor() = default;
  /// A long-running implementation calls `on_progress` periodically, which allows cancellation.
  [[nodiscard]] virtual Buffer<double> predict(const Features& queries, const Backend& backend,
                                               const ProgressCallback& on_progress) const = 0;
  /// Returns the approximate single-core time per query that can be offloaded to a GPU.
  [[nodiscard]] virtual double estimate_seconds_per_query() const { return 0; }
  virtual void save(const ArchiveGroupWriter& writer) const = 0;
  /// Returns the approximate memory use during loading and prediction.
  [[nodiscard]] virtual std::size_t estimate_memory_bytes() const { return 0; }
  /// For a regressor whose work unit trains several grid points: derives the model for `point` from this model, which
  /// belongs to the unit's last point. Other regressors return nullptr.
  [[nodiscard]] virtual std::shared_ptr<const Predictor> make_for_grid_point(const GridPoint& /*point*/) const {
    return nullptr;
  }
  /// Returns the representation that the exporters write.
  [[nodiscard]] virtual Formula to_formula() const = 0;
  /// Returns indented, human-readable lines on the settings that the fit selected; empty if there are none.
  [[nodiscard]] virtual std::string describe_model(std::span<const std::string> /*input_names*/) const { return {}; }
};

/// The iteration counts and the stop reason of an iterative fit.
struct FitRecord {
  int iteration_count = 0;
  int solve_count = 0;
  std::string stop_reason;
};

/// The result of one grid point on one group.
struct GridPointResult {
  Buffer<double> out_of_fold;              ///< One prediction per row. Empty without folds.
  std::shared_ptr<const Predictor> model;  ///< Trained on all rows.
  Moments fit_moments;                     ///< The moments of `model` on its training rows.
  std::vector<FitRecord> fit_records;      ///< One per fold, then the final fit. Empty unless `is_iterative`.

  FitRecord& get_fit_record(int held_out_fold) {
    return held_out_fold == kAllRows ? fit_records.back() : fit_records[held_out_fold];
  }
};

/// A problem and its results at each grid point.
struct GridSearch {
  std::shared_ptr<const Problem> problem;
  std::vector<GridPointResult> results;  ///< One entry per grid point.
  std::shared_ptr<WorkCounters> work_counters = std::make_shared<WorkCounters>();
  double prediction_minimum = -INFINITY;  ///< `fit_moments` is computed from predictions clamped to this minimum.

  /// Stores `values`, the predictions of `Problem::target` for `rows`, which are `get_scored_rows(held_out_fold)`.
  void record_predictions(std::size_t point_index, int held_out_fold, std::span<const std::uint32_t> rows,
                          std::span<const double> values);
};

struct TrainingOptions {
  std::vector<GridPoint> grid;  ///< In ascending order of cost.
  int max_epochs = 2000;
  int patience = 6;
  bool should_fit_all_rows = true;  ///< If true, a final fit on all rows follows the folds.
  int max_fold_count = INT_MAX;     ///< Folds with this index or higher are skipped.
  /// The saved model clamps its predictions to this minimum. The sweep applies it; a regressor ignores it.
  double prediction_minimum = -INFINITY;

  /// Returns one entry per fit: the folds below `max_fold_count`, then kAllRows if `should_fit_all_rows`.
  [[nodiscard]] std::vector<int> get_held_out_folds(const Problem& problem) const;
};

/// The part of a grid search's results that a work unit writes: each of `held_out_folds` at each of `point_indices`.
struct OutputSlice {
  GridSearch* search;
  std::vector<int> held_out_folds;
  std::vector<std::size_t> point_indices;
};

/// A schedulable task. Work units are independent and write disjoint output slices.
struct WorkUnit {
  double estimated_seconds;  ///< On one core. Used for ordering, progress and device selection.
  std::function<void(const ProgressCallback&)> run;
  std::vector<OutputSlice> output_slices;
  std::size_t working_bytes = 0;   ///< Approximate host memory while the unit runs and is serialized.
  std::size_t retained_bytes = 0;  ///< Approximate memory that outlives the unit: models and shared data.
  double iteration_count = 0;      ///< Approximate total over the fits. Each costs several GPU kernel launches.
};

struct Regressor {
  /// The `tolerance` of a regressor whose fits run a search, so that rounding can change the selected model.
  static constexpr double kUnboundedTolerance = -1;

  std::string_view name;
  /// The first hyperparameter determines the cost of a grid point.
  std::vector<Hyperparameter> hyperparameters;
  /// Returns the work units without running them. The arguments must outlive the units. Throws an InputError if a grid
  /// point is invalid for a problem.
  std::vector<WorkUnit> (*plan_work_units)(std::span<GridSearch> searches, const TrainingOptions& training,
                                           const Backend& backend);
  /// Loads a predictor that `Predictor::save` wrote.
  std::shared_ptr<const Predictor> (*load_predictor)(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                                     const GridPoint& point);
  /// If true, each grid point is a separate iterative fit with a FitRecord.
  bool is_iterative = false;
  /// Unless `is_iterative`: the maximum difference between devices' predictions, as a fraction of the target's STD.
  double tolerance = 0;
  /// If true, a sweep without --models includes this regressor.
  bool is_default = true;
  /// If true, the regressor receives untransformed inputs, including the baseline, and selects its feature transforms.
  bool selects_transforms = false;
};

/// Throws an InputError if `value` is out of bounds, or is fractional for an integer hyperparameter.
void check_hyperparameter_value(const Hyperparameter& hyperparameter, double value);

std::map<std::string, double> get_settings(const Regressor& regressor, const GridPoint& point);

/// Returns the grid point with the named values. Other hyperparameters take their first default for `feature_count`
/// features. Throws an Error if `regressor` has no hyperparameter of a given name.
GridPoint make_grid_point(const Regressor& regressor, const Settings& settings, int feature_count);

/// The grid point and the feature ranges are stored in the same archive group as the predictor.
GridPoint load_grid_point(const ArchiveGroupReader& reader, const Regressor& regressor);
std::vector<Range> load_ranges(const ArchiveGroupReader& reader, std::size_t feature_count);
void save_ranges(const ArchiveGroupWriter& writer, std::span<const Range> ranges);

/// Returns one grid search per problem, with results allocated for `point_count` grid points.
std::vector<GridSearch> make_grid_searches(std::span<const std::shared_ptr<const Problem>> problems,
                                           std::size_t point_count);

/// Returns first + i * step for i in [0, count), rounded to 12 significant digits.
std::vector<double> make_arithmetic_sequence(double first, double step, std::size_t count);

}  // namespace tropofit
