// Helpers for grid points, grid searches and their serialization.
#include "learn/regressor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/ascii.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

void check_hyperparameter_value(const Hyperparameter& hyperparameter, double value) {
  if (value >= hyperparameter.min_value && value <= hyperparameter.max_value &&
      (!hyperparameter.is_integer || value == std::floor(value))) {
    return;
  }
  throw InputError(fmt::format("--{} cannot be {}. Choose {} from {} to {}", to_option_name(hyperparameter.name), value,
                               hyperparameter.is_integer ? "integers" : "numbers", hyperparameter.min_value,
                               hyperparameter.max_value));
}

std::map<std::string, double> get_settings(const Regressor& regressor, const GridPoint& point) {
  std::map<std::string, double> settings;
  for (const auto& [hyperparameter, value] : std::views::zip(regressor.hyperparameters, point)) {
    settings.emplace(hyperparameter.name, value);
  }
  return settings;
}

GridPoint make_grid_point(const Regressor& regressor, const Settings& settings, int feature_count) {
  for (const std::string_view name : settings | std::views::keys) {
    if (!std::ranges::contains(regressor.hyperparameters, name, &Hyperparameter::name)) {
      throw Error(fmt::format("the regressor '{}' has no hyperparameter '{}'", regressor.name, name));
    }
  }
  GridPoint point;
  for (const Hyperparameter& hyperparameter : regressor.hyperparameters) {
    const auto setting = settings.find(hyperparameter.name);
    point.push_back(setting != settings.end() ? setting->second : hyperparameter.get_sweep_defaults(feature_count)[0]);
  }
  return point;
}

GridPoint load_grid_point(const ArchiveGroupReader& reader, const Regressor& regressor) {
  GridPoint point = reader.take_array<double>("settings", regressor.hyperparameters.size());
  for (const auto& [hyperparameter, value] : std::views::zip(regressor.hyperparameters, point)) {
    check_hyperparameter_value(hyperparameter, value);
  }
  return point;
}

std::vector<Range> load_ranges(const ArchiveGroupReader& reader, std::size_t feature_count) {
  const auto bounds = reader.take_finite_array<double>("ranges", 2 * feature_count);
  std::vector<Range> ranges(feature_count);
  for (std::size_t feature = 0; feature < feature_count; ++feature) {
    ranges[feature] = {bounds[2 * feature], bounds[2 * feature + 1]};
  }
  return ranges;
}

void save_ranges(const ArchiveGroupWriter& writer, std::span<const Range> ranges) {
  std::vector<double> bounds;
  for (const Range& range : ranges) bounds.insert(bounds.end(), {range.low, range.high});
  writer.write_array("ranges", std::move(bounds), 2);
}

void GridSearch::record_predictions(std::size_t point_index, int held_out_fold, std::span<const std::uint32_t> rows,
                                    std::span<const double> values) {
  GridPointResult& result = results[point_index];
  if (held_out_fold != kAllRows) {
    for (const auto& [row, value] : std::views::zip(rows, values)) {
      result.out_of_fold[row] = problem->add_offset(row, value);
    }
    return;
  }
  Buffer<double> predictions(problem->offset.empty() && std::isinf(prediction_minimum) ? 0 : values.size());
  for (std::size_t row = 0; row < predictions.size(); ++row) {
    predictions[row] = std::max(problem->add_offset(row, values[row]), prediction_minimum);
  }
  result.fit_moments = Moments(predictions.empty() ? values : predictions, problem->get_observed_target());
}

std::vector<int> TrainingOptions::get_held_out_folds(const Problem& problem) const {
  std::vector<int> held_out_folds;
  held_out_folds.reserve(problem.fold_count + 1);
  for (int fold = 0; fold < std::min(problem.fold_count, max_fold_count); ++fold) held_out_folds.push_back(fold);
  if (should_fit_all_rows) held_out_folds.push_back(kAllRows);
  return held_out_folds;
}

std::vector<GridSearch> make_grid_searches(std::span<const std::shared_ptr<const Problem>> problems,
                                           std::size_t point_count) {
  std::vector<GridSearch> searches;
  for (const auto& problem : problems) {
    GridSearch& search = searches.emplace_back(GridSearch{problem, std::vector<GridPointResult>(point_count)});
    for (GridPointResult& result : search.results) result.out_of_fold.resize(problem->row_folds.size());
  }
  return searches;
}

std::vector<double> make_arithmetic_sequence(double first, double step, std::size_t count) {
  std::vector<double> values(count);
  for (std::size_t index = 0; index < count; ++index) {
    // Round to 12 digits, so that 0.01 + 6 * 0.01 equals the literal 0.07.
    const std::string digits = fmt::format("{:.12g}", first + static_cast<double>(index) * step);
    std::from_chars(digits.data(), digits.data() + digits.size(), values[index]);
  }
  return values;
}

}  // namespace tropofit
