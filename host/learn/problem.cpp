// Row selection and summary statistics for a Problem.
#include "learn/problem.hpp"

#include "base/parallel.hpp"
#include "base/random.hpp"

namespace tropofit {
namespace {

std::vector<std::uint32_t> filter_rows_by_fold(const Problem& problem, int fold, bool is_in_fold) {
  if (fold == kAllRows) return make_indices(problem.get_row_count());
  std::vector<std::uint32_t> rows(problem.get_row_count());
  std::size_t selected_count = 0;
  for (std::uint32_t row = 0; row < rows.size(); ++row) {
    rows[selected_count] = row;
    selected_count += (problem.row_folds[row] == fold) == is_in_fold ? 1 : 0;
  }
  rows.resize(selected_count);
  return rows;
}

template <class T>
std::vector<T> gather_values(std::span<const T> values, std::span<const std::uint32_t> rows) {
  std::vector<T> gathered_values(values.empty() ? 0 : rows.size());
  for_each_row(gathered_values.size(), [&](std::size_t index) { gathered_values[index] = values[rows[index]]; });
  return gathered_values;
}

void extend_range(Range& range, double value) { range = {std::min(range.low, value), std::max(range.high, value)}; }

}  // namespace

Features Features::select_rows(std::span<const std::uint32_t> indices) const {
  Features selected_features(indices.size(), feature_count);
  for_each_row(indices.size(), [&](std::size_t index) {
    std::copy_n(get_row(indices[index]), feature_count, selected_features.get_row(index));
  });
  return selected_features;
}

std::vector<Range> compute_feature_ranges(const Features& features) {
  std::vector<Range> ranges;
  ranges.reserve(features.feature_count);
  for (const double first_value : std::span(features.get_row(0), features.feature_count)) {
    ranges.push_back({first_value, first_value});
  }
  for (std::size_t row = 1; row < features.row_count; ++row) {
    for (int feature = 0; feature < features.feature_count; ++feature) {
      extend_range(ranges[feature], features.get_row(row)[feature]);
    }
  }
  return ranges;
}

Range compute_range(std::span<const double> values, std::span<const std::uint32_t> rows) {
  Range range{values[rows[0]], values[rows[0]]};
  for (const std::uint32_t row : rows) extend_range(range, values[row]);
  return range;
}

double compute_mean(std::span<const double> values, std::span<const std::uint32_t> rows) {
  double sum = 0;
  for (const std::uint32_t row : rows) sum += values[row];
  return sum / static_cast<double>(rows.size());
}

std::vector<double> select_values(std::span<const double> values, std::span<const std::uint32_t> rows) {
  return gather_values(values, rows);
}

Problem Problem::select_rows(std::span<const std::uint32_t> indices) const {
  return {features.select_rows(indices),
          ranges,
          gather_values<double>(target, indices),
          fold_count,
          gather_values<std::int32_t>(row_folds, indices),
          gather_values<std::int32_t>(row_blocks, indices),
          seed,
          has_user_folds,
          baseline_index,
          periods,
          gather_values<double>(offset, indices),
          gather_values<double>(observed, indices)};
}

std::vector<std::uint32_t> Problem::get_training_rows(int held_out_fold) const {
  return filter_rows_by_fold(*this, held_out_fold, false);
}

std::vector<std::uint32_t> Problem::get_scored_rows(int held_out_fold) const {
  return filter_rows_by_fold(*this, held_out_fold, true);
}

}  // namespace tropofit
