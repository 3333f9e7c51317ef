// Implements the row filters and the reporting of row counts.
#include "preprocess/row_filter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/logging.hpp"
#include "base/parallel.hpp"
#include "base/random.hpp"
#include "table/period.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

constexpr const char* kPeriodReason = "outside the period";
constexpr const char* kOutlierReason = "outliers";

std::string format_drop_counts(const std::vector<Dropped>& dropped) {
  std::string text;
  for (const Dropped& entry : dropped) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", entry.rows, entry.reason);
  }
  return text;
}

}  // namespace

RowFilter::RowFilter(std::size_t row_count) : total_count_(row_count) {
  if (row_count > kMaxRowCount) {
    throw InputError(
        fmt::format("the table has {} rows, and the limit is {}. Split the table", row_count, kMaxRowCount));
  }
  rows_ = make_indices(row_count);
}

void RowFilter::drop_missing(const Column& column) {
  drop_if("missing " + column.name, [&](std::uint32_t row) { return !std::isfinite(column.values[row]); });
}

void RowFilter::drop_missing(const std::string& name, const GroupKeys& keys) {
  drop_if("missing " + name, [&](std::uint32_t row) { return keys.row_keys[row] < 0; });
}

void RowFilter::drop_invalid(const QuantityColumn& input) {
  drop_missing(*input.column);
  if (input.quantity == nullptr) return;
  drop_if(fmt::format("with an impossible {} (not {})", input.column->name, format_possible_range(*input.quantity)),
          [&](std::uint32_t row) { return !input.quantity->is_possible(input.column->values[row]); });
}

void RowFilter::drop_outside_period(const ColumnLoader& columns, const Options& options) {
  if (options.from.empty() && options.to.empty()) return;
  const Period period(options);
  const Column& time = columns.get_time();
  drop_missing(time);
  drop_if(kPeriodReason, [&](std::uint32_t row) { return period.excludes_time(time.values[row]); });
}

std::vector<std::uint32_t> RowFilter::drop_outliers(const Column& baseline, const Column& target, double limit,
                                                    std::optional<Scores> error_scores) {
  if (limit == 0) return {};
  const Scores scores =
      error_scores ? *error_scores : score(select_values(baseline.values, rows_), select_values(target.values, rows_));
  return drop_if(kOutlierReason, [&](std::uint32_t row) {
    return std::abs(baseline.values[row] - target.values[row] - scores.bias) > limit * scores.std;
  });
}

void RowCounts::add_counts(const RowCounts& other) {
  total_count += other.total_count;
  retained_count += other.retained_count;
  for (const Dropped& other_entry : other.dropped) {
    const auto match = std::ranges::find(dropped, other_entry.reason, &Dropped::reason);
    (match != dropped.end() ? *match : dropped.emplace_back(other_entry.reason, 0)).rows += other_entry.rows;
  }
}

void RowCounts::require_rows() const {
  if (retained_count > 0) return;
  if (total_count == 0) throw InputError("no usable rows: the table is empty. Check the input path");
  throw InputError(fmt::format("no usable rows: all {} are dropped ({}). Check those columns and options", total_count,
                               format_drop_counts(dropped)));
}

std::string RowCounts::to_string() const {
  if (dropped.empty()) return fmt::format("{} rows", total_count);
  return fmt::format("{} of {} rows; dropped: {}", retained_count, total_count, format_drop_counts(dropped));
}

void RowCounts::log_counts(const Observer& observer, std::string_view suffix) const {
  const bool is_requested = std::ranges::all_of(
      dropped, [](const Dropped& entry) { return entry.reason == kPeriodReason || entry.reason == kOutlierReason; });
  (is_requested ? log_message : log_warning)(observer, to_string().append(suffix));
}

Features gather_features(std::span<const Column* const> columns, std::span<const std::uint32_t> rows) {
  Features features(rows.size(), static_cast<int>(columns.size()));
  for_each_row(rows.size(), [&](std::size_t index) {
    std::ranges::transform(columns, features.get_row(index),
                           [&](const Column* column) { return column->values[rows[index]]; });
  });
  return features;
}

std::vector<std::vector<std::uint32_t>> partition_rows_by_key(const GroupKeys& keys,
                                                              std::span<const std::uint32_t> rows) {
  std::vector<std::vector<std::uint32_t>> partitions(keys.labels.size());
  for (const std::uint32_t row : rows) {
    if (keys.row_keys[row] >= 0) partitions[keys.row_keys[row]].push_back(row);
  }
  return partitions;
}

}  // namespace tropofit
