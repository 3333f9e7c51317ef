// The contents of a trained model, and prediction with one model per group.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "learn/regressor.hpp"
#include "model/prediction_intervals.hpp"
#include "options/resolve_options.hpp"
#include "tropofit/model.hpp"

namespace tropofit {

/// The text column of a table of pairs that records the extraction method of its MODIS values.
inline constexpr const char* kMethodColumn = "modis_method";
/// The text column of a table of soundings that records the datum of its heights.
inline constexpr const char* kDatumColumn = "height_datum";

/// The columns that a model was trained on.
struct Schema {
  std::vector<std::string> features, units;
  /// One entry per feature: a longitude is wrapped into [start, start + 360). NaN for other features.
  std::vector<double> longitude_starts;
  std::string target, target_units;
  std::vector<Baseline> baselines;
  std::string group_by;  ///< Empty for an ungrouped model.
  std::string time_column = "time";
  std::optional<Range> period;
  std::vector<std::string> modis_methods;   ///< The values of `kMethodColumn` in the training rows.
  std::string height_datum;                 ///< The value of `kDatumColumn` if the model uses height, else empty.
  std::vector<Range> limits;                ///< The physically possible range of each feature; infinite if unknown.
  std::vector<std::int32_t> is_coordinate;  ///< One entry per feature: 1 for a time or a position, else 0.
  double target_minimum = -INFINITY;        ///< Lower bound to which predictions and intervals are clamped.
  bool groups_are_stations = false;         ///< If true, groups are matched after `normalize_station_name`.
};

struct ModelScores {
  Scores cv;  ///< `cv.n` is 0 if the model was not cross-validated.
  Scores fit;
};

/// The model of one group. A model file stores it under "parts/".
struct GroupModel {
  std::string label;
  GridPoint point;
  std::vector<Range> ranges;
  std::shared_ptr<const Predictor> predictor;
  ModelScores scores;
  PredictionIntervals intervals;
};

struct ModelData {
  const Regressor* regressor = nullptr;
  Schema schema;
  std::vector<GroupModel> group_models;
  ModelScores scores;  ///< Pooled over all groups.

  /// Adds the columns that prediction reads to `requirements`.
  void add_column_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements) const;
  /// Returns an approximate upper bound on the model's memory.
  [[nodiscard]] std::size_t estimate_bytes() const;
  /// Returns an approximate upper bound on the working memory of prediction, per row.
  [[nodiscard]] std::size_t estimate_bytes_per_query() const {
    constexpr std::size_t kBytesPerFeature = 48, kFixedBytesPerRow = 192;
    return kBytesPerFeature * schema.features.size() + kFixedBytesPerRow;
  }
  /// Returns the hyperparameters that have the same value in all group models.
  [[nodiscard]] std::map<std::string, double> get_common_settings() const;
};

/// Builds a model from a model file's contents, moving the arrays out of `archive`. Throws an InputError if they are
/// invalid.
ModelData load_model(Archive& archive);

/// Assigns each row of a table to its group's model, and predicts it.
class GroupedPredictor {
 public:
  /// Only `rows` are predicted. If `interval_level` is set, they also get bounds with that coverage.
  GroupedPredictor(const ModelData& model, ColumnLoader& columns, std::span<const std::uint32_t> rows,
                   std::optional<double> interval_level = {});

  /// Returns the input columns, in the model's units and order.
  [[nodiscard]] const std::vector<QuantityColumn>& get_inputs() const { return inputs_; }
  /// Returns one entry per table row: true if the row gets a prediction.
  [[nodiscard]] std::vector<bool> get_prediction_mask() const;
  /// Returns the approximate prediction time on one core.
  [[nodiscard]] double estimate_seconds() const;
  /// The result's `values` has one entry per table row, which is NaN for a row without a prediction.
  [[nodiscard]] Prediction predict(const Backend& backend, const ProgressCallback& on_progress = ignore_progress) const;

 private:
  void load_inputs(ColumnLoader& columns);
  void flag_invalid_inputs(std::span<const std::uint32_t> rows);
  void assign_rows_to_groups(const ColumnLoader& columns, std::span<const std::uint32_t> rows);
  /// Flags the group's rows outside its training ranges, and removes those outside its accepted ranges.
  void flag_extrapolated_rows(std::size_t group_index);
  void add_bounds(std::size_t group_index, Prediction& prediction) const;

  const ModelData& model_;
  std::vector<QuantityColumn> inputs_;
  std::vector<const Column*> features_;  ///< The inputs, with longitudes wrapped.
  const Column* time_column_;
  std::optional<double> interval_level_;
  HoldoutKeys holdout_keys_;
  std::vector<std::vector<std::uint32_t>> rows_by_group_;  ///< The rows to predict, per group model.
  std::vector<std::uint8_t> flags_;                        ///< Per table row: all flags except `kFlagClamped`.
  std::vector<std::uint8_t> is_interval_withheld_;         ///< Per table row. Empty if no interval is requested.
};

/// Derives `is_outside` and the row counts from `flags`. A row without a prediction is counted under one reason only.
void count_flags(Prediction& prediction);

/// Adds the row counts of `addend` to those of `total`.
void add_counts(const Prediction& addend, Prediction& total);

/// Returns one warning for each nonzero row count of `prediction`, such as rows without a prediction.
std::vector<std::string> format_warnings(const Prediction& prediction);

}  // namespace tropofit
