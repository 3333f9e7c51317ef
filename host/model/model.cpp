// The accessors of a model, prediction for a table in memory, and the counts and warnings of flagged rows.
#include <fmt/format.h>

#include <algorithm>

#include "base/logging.hpp"
#include "model/model_data.hpp"
#include "preprocess/row_filter.hpp"
#include "runtime/device_selection.hpp"
#include "runtime/progress_aggregator.hpp"
#include "runtime/resource_limits.hpp"

namespace tropofit {

void ModelData::add_column_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements) const {
  requirements.numeric_columns.insert(requirements.numeric_columns.end(), schema.features.begin(),
                                      schema.features.end());
  requirements.key_columns.push_back(schema.group_by);
  requirements.unread_columns.push_back(schema.target);
  for (const Baseline& baseline : schema.baselines) requirements.unread_columns.push_back(baseline.column);
  if (resolver.is_stored(kDatumColumn)) requirements.key_columns.emplace_back(kDatumColumn);
}

std::size_t ModelData::estimate_bytes() const {
  constexpr std::size_t kBytesPerGroupModel = sizeof(GroupModel) + 512;  // Includes small heap allocations.
  std::size_t total_bytes = 0;
  for (const GroupModel& group_model : group_models) {
    total_bytes +=
        kBytesPerGroupModel + group_model.predictor->estimate_memory_bytes() + group_model.intervals.estimate_bytes();
  }
  return total_bytes;
}

std::map<std::string, double> ModelData::get_common_settings() const {
  std::map<std::string, double> common_settings = get_settings(*regressor, group_models[0].point);
  for (const GroupModel& group_model : group_models) {
    const auto settings = get_settings(*regressor, group_model.point);
    std::erase_if(common_settings, [&](const auto& setting) { return settings.at(setting.first) != setting.second; });
  }
  return common_settings;
}

void count_flags(Prediction& prediction) {
  prediction.is_outside.resize(prediction.flags.size());
  for (std::size_t row = 0; row < prediction.flags.size(); ++row) {
    if (prediction.flags[row] == 0) continue;
    const auto has_flag = [&](PredictionFlag flag) { return (prediction.flags[row] & flag) != 0; };
    if (has_flag(kFlagMissingInput)) {
      ++prediction.missing;
    } else if (has_flag(kFlagInvalidInput)) {
      ++(has_flag(kFlagExtrapolated) ? prediction.far_outside_ranges : prediction.impossible);
    } else if (has_flag(kFlagNoModel)) {
      ++prediction.without_model;
    } else if (has_flag(kFlagExtrapolated)) {
      ++prediction.outside_ranges;
      prediction.is_outside[row] = 1;
    }
    if (has_flag(kFlagClamped)) ++prediction.clamped;
  }
}

void add_counts(const Prediction& addend, Prediction& total) {
  for (const auto counter :
       {&Prediction::missing, &Prediction::without_model, &Prediction::outside_ranges, &Prediction::outside_period,
        &Prediction::without_interval, &Prediction::unchecked, &Prediction::impossible, &Prediction::far_outside_ranges,
        &Prediction::clamped, &Prediction::interval_withheld}) {
    total.*counter += addend.*counter;
  }
}

std::vector<std::string> format_warnings(const Prediction& prediction) {
  std::vector<std::string> warnings;
  const auto add_warning = [&](std::size_t row_count, std::string_view description) {
    if (row_count > 0) {
      warnings.push_back(fmt::format("{} row{} {}", row_count, row_count == 1 ? "" : "s", description));
    }
  };
  add_warning(prediction.missing, "with a missing input got no prediction");
  add_warning(prediction.impossible, "with a physically impossible input got no prediction; check the units");
  add_warning(prediction.far_outside_ranges,
              "with an input over ten range widths outside its training range got no prediction");
  add_warning(prediction.without_model, "whose group has no model got no prediction");
  add_warning(prediction.outside_ranges, "outside the model's training ranges");
  add_warning(prediction.outside_period, "outside the model's training period");
  add_warning(prediction.clamped, "with a negative prediction clamped to 0");
  add_warning(prediction.interval_withheld,
              "got no bounds, because the model's errors are unknown outside its training ranges");
  add_warning(prediction.without_interval,
              "got no bounds, because the model stores too few errors for this --interval");
  add_warning(
      prediction.unchecked,
      "at unseen stations or on unseen days may have too narrow bounds, because the sweep ran no hold-out check for "
      "them");
  return warnings;
}

std::string Model::regressor() const { return std::string(data_->regressor->name); }
const std::vector<std::string>& Model::features() const { return data_->schema.features; }
const std::vector<std::string>& Model::units() const { return data_->schema.units; }
const std::string& Model::group_by() const { return data_->schema.group_by; }
const std::string& Model::target() const { return data_->schema.target; }
const std::string& Model::target_units() const { return data_->schema.target_units; }

ReadOptions Model::inputs_among(std::vector<std::string> names, const Options& options) const {
  ColumnRequirements requirements;
  const ColumnResolver resolver(std::move(names), options, data_->schema.time_column);
  data_->add_column_requirements(resolver, requirements);
  if (options.interval) add_holdout_requirements(resolver, requirements);
  return resolver.make_read_options(requirements);
}

Prediction Model::predict(const Table& table, const Options& options, const Observer& observer) const {
  if (!options.memory.empty()) {
    const std::size_t row_bytes = data_->estimate_bytes_per_query() + sizeof(double) * table.columns.size();
    const std::size_t required_bytes = data_->estimate_bytes() + table.rows() * row_bytes;
    if (required_bytes > get_memory_limit(options)) {
      throw_memory_error(static_cast<double>(required_bytes), options,
                         "Increase --memory, or predict fewer rows per call");
    }
  }
  return invoke_with_threads(options, [&] {
    ColumnLoader columns(table, options, data_->schema.time_column);
    const GroupedPredictor predictor(*data_, columns, RowFilter(table.rows()).get_rows(), options.interval);
    const Device device =
        select_and_log_device(options, {predictor.estimate_seconds(), data_->group_models.size()}, observer);
    ProgressAggregator progress(observer);
    Prediction prediction = predictor.predict(*device.backend, progress.make_callback(1));
    for (const std::string& warning : format_warnings(prediction)) log_warning(observer, warning);
    return prediction;
  });
}

}  // namespace tropofit
