// Stores and computes prediction intervals.
#include "model/prediction_intervals.hpp"

#include <algorithm>
#include <ranges>

#include "preprocess/station_names.hpp"

namespace tropofit {
namespace {

/// Returns one entry per element of `rows`: true if the row's key is missing or not in `training_keys`. All entries are
/// false if `training_keys` is empty.
std::vector<bool> mark_new_keys(const std::vector<std::string>& training_keys, const GroupKeys& keys,
                                std::span<const std::uint32_t> rows) {
  std::vector<bool> is_new(rows.size(), !training_keys.empty());
  if (training_keys.empty() || keys.labels.empty()) return is_new;
  const std::vector is_training_key(std::from_range, keys.labels | std::views::transform([&](const std::string& label) {
                                                       return std::ranges::binary_search(training_keys,
                                                                                         normalize_station_name(label));
                                                     }));
  for (const auto& [index, row] : std::views::enumerate(rows)) {
    is_new[index] = keys.row_keys[row] < 0 || !is_training_key[keys.row_keys[row]];
  }
  return is_new;
}

}  // namespace

void add_holdout_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements) {
  requirements.optional_columns.push_back(resolver.get_stored_name(kHoldoutKinds[0].fold_key));
}

GroupKeys get_holdout_keys(const ColumnLoader& columns, std::size_t holdout_index) {
  return holdout_index == kDayHoldoutIndex ? columns.load_optional_day_keys()
                                           : columns.load_optional_keys(kHoldoutKinds[holdout_index].fold_key);
}

std::vector<std::string> make_training_keys(std::vector<std::string> labels) {
  for (std::string& label : labels) label = normalize_station_name(label);
  std::ranges::sort(labels);
  return labels;
}

std::size_t PredictionIntervals::estimate_bytes() const {
  std::size_t bytes = error_model ? error_model->estimate_bytes() : 0;
  for (const HoldoutErrors& holdout : holdouts) {
    bytes += sizeof(std::string) * holdout.training_keys.size() +
             (holdout.error_model ? holdout.error_model->estimate_bytes() : 0);
  }
  return bytes;
}

PredictionIntervals PredictionIntervals::load(const ArchiveGroupReader& reader, const std::vector<Range>& ranges) {
  PredictionIntervals intervals;
  if (!reader.has_array("outliers")) return intervals;
  intervals.outlier_fraction = reader.take_finite_array<double>("outliers", 1)[0];
  intervals.error_model.emplace(reader.get_subgroup("cv/"), ranges);
  for (auto [holdout_kind, holdout] : std::views::zip(kHoldoutKinds, intervals.holdouts)) {
    const ArchiveGroupReader holdout_reader = reader.get_subgroup(std::string(holdout_kind.split) + '/');
    if (holdout_reader.has_array("seen")) {
      holdout.training_keys = make_training_keys(holdout_reader.take_array<std::string>("seen"));
    }
    if (holdout_reader.has_array("quantiles")) holdout.error_model.emplace(holdout_reader, ranges);
  }
  return intervals;
}

void PredictionIntervals::save(const ArchiveGroupWriter& writer) const {
  if (!error_model) return;
  writer.write_array("outliers", std::vector{outlier_fraction});
  error_model->save(writer.get_subgroup("cv/"));
  for (const auto& [holdout_kind, holdout] : std::views::zip(kHoldoutKinds, holdouts)) {
    const ArchiveGroupWriter holdout_writer = writer.get_subgroup(std::string(holdout_kind.split) + '/');
    if (!holdout.training_keys.empty()) holdout_writer.write_array("seen", holdout.training_keys);
    if (holdout.error_model) holdout.error_model->save(holdout_writer);
  }
}

void PredictionIntervals::compute_bounds(const Features& queries, std::span<const std::uint32_t> rows,
                                         const HoldoutKeys& keys, double level, Prediction& prediction) const {
  level = std::max(level, std::min(level / (1 - outlier_fraction), ErrorModel::kMaxLevel));
  const std::vector<double> values = select_values(prediction.values, rows);
  std::vector<Range> margins = error_model->compute_margins(queries, values, level);
  std::vector<bool> is_unchecked(rows.size());
  for (const auto& [holdout, holdout_keys] : std::views::zip(holdouts, keys)) {
    const std::vector<bool> is_new_key = mark_new_keys(holdout.training_keys, holdout_keys, rows);
    if (!holdout.error_model) {
      std::transform(is_new_key.begin(), is_new_key.end(), is_unchecked.begin(), is_unchecked.begin(),
                     std::logical_or());
      continue;
    }
    const std::vector<Range> holdout_margins = holdout.error_model->compute_margins(queries, values, level);
    for (std::size_t index = 0; index < rows.size(); ++index) {
      if (is_new_key[index] && holdout_margins[index].get_half_width() > margins[index].get_half_width()) {
        margins[index] = holdout_margins[index];
      }
    }
  }
  prediction.unchecked += std::ranges::count(is_unchecked, true);
  for (const auto& [row, value, margin] : std::views::zip(rows, values, margins)) {
    prediction.lower[row] = value + margin.low;
    prediction.upper[row] = value + margin.high;
    prediction.without_interval += std::isnan(margin.low) ? 1 : 0;
  }
}

}  // namespace tropofit
