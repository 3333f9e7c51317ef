// Validates a table's rows, assigns them to group models, and flags the predictions.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "base/parallel.hpp"
#include "model/input_limits.hpp"
#include "model/model_data.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/row_filter.hpp"
#include "preprocess/station_names.hpp"

namespace tropofit {
namespace {

constexpr std::int32_t kNoGroupModel = -1;

/// Compares in float32, so that the training rows are still within `range` after a table is saved as float32.
bool is_within_range(const Range& range, double value) {
  const auto rounded = static_cast<float>(value);
  return rounded >= static_cast<float>(range.low) && rounded <= static_cast<float>(range.high);
}

bool is_outside_limits(const Range& limits, double value) { return value < limits.low || value > limits.high; }

/// Returns NaN if `value` is NaN.
double clamp_to_minimum(double value, double minimum) { return value < minimum ? minimum : value; }

void check_height_datum(const Schema& schema, const ColumnLoader& columns, std::span<const std::uint32_t> rows) {
  if (schema.height_datum.empty()) return;
  for (const std::string& datum : columns.collect_labels(kDatumColumn, rows)) {
    if (datum == schema.height_datum) continue;
    throw InputError(fmt::format(
        "the model's height datum is '{}', but the table's is '{}'. Create both tables with --gpt3, or both without it",
        schema.height_datum, datum));
  }
}

/// For a model that records no unit for `input`: throws an InputError if the column declares a unit and the training
/// range indicates a different one.
void check_unrecorded_unit(const QuantityColumn& input) {
  constexpr double kMinValueCount = 3;
  // Fractions of the values that are within the training range, before and after a unit conversion.
  constexpr double kMaxInsideFraction = 0.25, kMinConvertedInsideFraction = 0.9;
  // Fractions of the upper bound of the training range.
  constexpr double kLowerEndFraction = 0.15, kNearZeroFraction = 0.01;
  if (!input.is_unit_declared || !input.training_range) return;
  const Range range = *input.training_range;
  const auto count_values_in_range = [&](Range bounds, UnitConversion conversion = {}) {
    return static_cast<double>(std::ranges::count_if(input.column->values, [&](double value) {
      return conversion(value) >= bounds.low && conversion(value) <= bounds.high;
    }));
  };
  const double value_count = count_values_in_range({-INFINITY, INFINITY});
  if (value_count < kMinValueCount) return;
  const bool is_outside = count_values_in_range(range) <= kMaxInsideFraction * value_count;
  // Values in cm overlap the lower end of a range in mm.
  const bool is_at_lower_end = count_values_in_range({0, kLowerEndFraction * range.high}) == value_count;
  if (!is_outside && !is_at_lower_end) return;
  for (const std::string_view unit : list_alternative_units(input.unit)) {
    const UnitConversion conversion = *find_unit_conversion(input.unit, unit);
    // Scaling down moves any values into a range that starts near zero, so that alone does not identify `unit`.
    const bool is_plausible_unit =
        conversion.offset != 0 ? is_outside
                               : conversion.scale > 1 || (is_outside && range.low > kNearZeroFraction * range.high);
    if (!is_plausible_unit || count_values_in_range(range, conversion) < kMinConvertedInsideFraction * value_count) {
      continue;
    }
    throw InputError(fmt::format(
        "column '{0}' is in {1}. The model records no unit for it, but its training range, {2:g} to {3:g}, suggests "
        "{4}. Convert the column to {4}, or declare its unit in training. If the model is in {1}, add --units ignore",
        input.column->name, input.unit, range.low, range.high, unit));
  }
}

void check_interval_level(const ModelData& model, double level) {
  if (!(level > 0 && level <= ErrorModel::kMaxLevel)) {
    throw InputError(fmt::format("--interval is {}, but must be greater than 0 and at most {}, such as 0.9", level,
                                 ErrorModel::kMaxLevel));
  }
  if (!model.group_models[0].intervals.error_model) {
    throw InputError(
        "--interval requires out-of-fold errors, which this model does not store. Create the model with sweep, "
        "version 0.2 or later");
  }
}

/// Returns the index of the group model for each of `labels`, or `kNoGroupModel`. An exact match takes precedence,
/// because a file of format 1 or 2 may have a group model for each spelling of a station.
std::vector<std::int32_t> find_group_models(const ModelData& model, const std::vector<std::string>& labels) {
  std::unordered_map<std::string_view, std::int32_t> index_by_label;
  for (const auto& [index, group_model] : std::views::enumerate(model.group_models)) {
    index_by_label.emplace(group_model.label, index);
  }
  std::unordered_map<std::string, std::int32_t> index_by_station_key;
  const auto find_group_model = [&](const std::string& label) {
    if (const auto match = index_by_label.find(label); match != index_by_label.end()) return match->second;
    if (!model.schema.groups_are_stations) return kNoGroupModel;
    if (index_by_station_key.empty()) {
      for (const auto& [index, group_model] : std::views::enumerate(model.group_models)) {
        index_by_station_key.emplace(normalize_station_name(group_model.label), index);
      }
    }
    const auto match = index_by_station_key.find(normalize_station_name(label));
    return match != index_by_station_key.end() ? match->second : kNoGroupModel;
  };
  return {std::from_range, labels | std::views::transform(find_group_model)};
}

}  // namespace

GroupedPredictor::GroupedPredictor(const ModelData& model, ColumnLoader& columns, std::span<const std::uint32_t> rows,
                                   std::optional<double> interval_level)
    : model_(model),
      time_column_(model.schema.period ? columns.find_time() : nullptr),
      interval_level_(interval_level),
      rows_by_group_(model.group_models.size()) {
  const Schema& schema = model.schema;
  check_height_datum(schema, columns, rows);
  if (interval_level) {
    check_interval_level(model, *interval_level);
    for (std::size_t holdout_index = 0; holdout_index < kHoldoutKinds.size(); ++holdout_index) {
      holdout_keys_[holdout_index] = get_holdout_keys(columns, holdout_index);
    }
  }
  load_inputs(columns);
  flag_invalid_inputs(rows);
  assign_rows_to_groups(columns, rows);
  for (std::size_t group_index = 0; group_index < rows_by_group_.size(); ++group_index) {
    if (!rows_by_group_[group_index].empty()) flag_extrapolated_rows(group_index);
  }
}

void GroupedPredictor::load_inputs(ColumnLoader& columns) {
  const Schema& schema = model_.schema;
  inputs_.reserve(schema.features.size());
  for (std::size_t index = 0; index < schema.features.size(); ++index) {
    QuantityRequirement requirement = get_input_requirement(model_, index);
    requirement.flags_impossible_values = true;
    QuantityColumn& input = inputs_.emplace_back(columns.load_quantity(schema.features[index], requirement));
    if (schema.is_coordinate[index] == 0) input.training_range = get_training_range(model_, index);
    if (requirement.unit.empty() && columns.should_check_units()) check_unrecorded_unit(input);
    features_.push_back(&columns.wrap_longitudes(*input.column, schema.longitude_starts[index]));
  }
  columns.check_undeclared_units(inputs_);
}

void GroupedPredictor::flag_invalid_inputs(std::span<const std::uint32_t> rows) {
  flags_.resize(features_[0]->values.size());
  is_interval_withheld_.resize(interval_level_ ? flags_.size() : 0);
  for_each_row(rows.size(), [&](std::size_t index) {
    const std::uint32_t row = rows[index];
    for (std::size_t input_index = 0; input_index < inputs_.size(); ++input_index) {
      const double value = inputs_[input_index].column->values[row];
      if (!std::isfinite(value)) {
        flags_[row] |= kFlagMissingInput;
      } else if (is_outside_limits(model_.schema.limits[input_index], value)) {
        flags_[row] |= kFlagInvalidInput;
      }
    }
  });
}

void GroupedPredictor::assign_rows_to_groups(const ColumnLoader& columns, std::span<const std::uint32_t> rows) {
  const std::string& group_by = model_.schema.group_by;
  const GroupKeys groups = group_by.empty() ? GroupKeys() : columns.load_exact_keys(group_by);
  const std::vector model_indices =
      group_by.empty() ? std::vector<std::int32_t>{0} : find_group_models(model_, groups.labels);
  if (group_by.empty()) rows_by_group_[0].reserve(rows.size());
  for (const std::uint32_t row : rows) {
    const std::int32_t group = group_by.empty() ? 0 : groups.row_keys[row];
    if (group < 0) flags_[row] |= kFlagMissingInput;
    if (group >= 0 && model_indices[group] == kNoGroupModel) flags_[row] |= kFlagNoModel;
    if (flags_[row] == 0) rows_by_group_[model_indices[group]].push_back(row);
  }
}

void GroupedPredictor::flag_extrapolated_rows(std::size_t group_index) {
  const GroupModel& group_model = model_.group_models[group_index];
  std::vector<std::uint32_t>& rows = rows_by_group_[group_index];
  for_each_row(rows.size(), [&](std::size_t index) {
    const std::uint32_t row = rows[index];
    for (std::size_t input_index = 0; input_index < features_.size(); ++input_index) {
      const double value = features_[input_index]->values[row];
      if (value >= group_model.ranges[input_index].low && value <= group_model.ranges[input_index].high) continue;
      const bool is_exempt = is_exempt_from_extrapolation(model_.schema, group_model, input_index);
      if (!is_exempt && is_outside_limits(get_accepted_range(model_.schema, group_model, input_index), value)) {
        flags_[row] |= kFlagInvalidInput | kFlagExtrapolated;
      } else if (!is_within_range(group_model.ranges[input_index], value)) {
        flags_[row] |= kFlagExtrapolated;
        if (interval_level_ && !is_exempt) is_interval_withheld_[row] = 1;
      }
    }
  });
  std::erase_if(rows, [&](std::uint32_t row) { return (flags_[row] & kFlagInvalidInput) != 0; });
}

std::vector<bool> GroupedPredictor::get_prediction_mask() const {
  std::vector<bool> has_prediction(flags_.size());
  for (const std::uint32_t row : std::views::join(rows_by_group_)) has_prediction[row] = true;
  return has_prediction;
}

double GroupedPredictor::estimate_seconds() const {
  double seconds = 0;
  for (std::size_t group_index = 0; group_index < rows_by_group_.size(); ++group_index) {
    seconds += model_.group_models[group_index].predictor->estimate_seconds_per_query() *
               static_cast<double>(rows_by_group_[group_index].size());
  }
  return seconds;
}

Prediction GroupedPredictor::predict(const Backend& backend, const ProgressCallback& on_progress) const {
  Prediction prediction{.values = std::vector<double>(flags_.size(), NAN), .flags = flags_};
  if (interval_level_) prediction.lower = prediction.upper = prediction.values;
  const std::optional<Range>& period = model_.schema.period;
  const double minimum = model_.schema.target_minimum;
  for (std::size_t group_index = 0; group_index < rows_by_group_.size(); ++group_index) {
    const std::vector<std::uint32_t>& rows = rows_by_group_[group_index];
    if (rows.empty()) continue;
    const Buffer<double> values = model_.group_models[group_index].predictor->predict(
        gather_features(features_, rows), backend,
        scale_progress(on_progress, static_cast<double>(rows.size()) / static_cast<double>(prediction.values.size())));
    for_each_row(rows.size(), [&](std::size_t index) {
      prediction.values[rows[index]] = clamp_to_minimum(values[index], minimum);
      if (values[index] < minimum) prediction.flags[rows[index]] |= kFlagClamped;
    });
    if (interval_level_) add_bounds(group_index, prediction);
    if (time_column_ == nullptr) continue;
    prediction.outside_period += std::ranges::count_if(
        rows, [&](std::uint32_t row) { return is_outside_limits(*period, time_column_->values[row]); });
  }
  count_flags(prediction);
  return prediction;
}

void GroupedPredictor::add_bounds(std::size_t group_index, Prediction& prediction) const {
  std::vector<std::uint32_t> rows = rows_by_group_[group_index];
  prediction.interval_withheld +=
      std::erase_if(rows, [&](std::uint32_t row) { return is_interval_withheld_[row] != 0; });
  if (rows.empty()) return;
  model_.group_models[group_index].intervals.compute_bounds(gather_features(features_, rows), rows, holdout_keys_,
                                                            *interval_level_, prediction);
  for (const std::uint32_t row : rows) {
    prediction.lower[row] = clamp_to_minimum(prediction.lower[row], model_.schema.target_minimum);
    prediction.upper[row] = clamp_to_minimum(prediction.upper[row], model_.schema.target_minimum);
  }
}

}  // namespace tropofit
