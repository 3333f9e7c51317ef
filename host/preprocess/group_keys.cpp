// Builds group keys from columns, calendar fields and block grids.
#include "preprocess/group_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>
#include <unordered_map>

#include "base/ascii.hpp"
#include "base/parallel.hpp"
#include "base/random.hpp"
#include "preprocess/station_names.hpp"
#include "table/calendar.hpp"

namespace tropofit {
namespace {

/// Assigns consecutive keys to the distinct finite `values`, in ascending order.
GroupKeys make_numeric_keys(const std::vector<double>& values,
                            const std::function<std::string(std::size_t row)>& get_label) {
  GroupKeys keys{{}, std::vector<std::int32_t>(values.size(), -1)};
  std::unordered_map<double, std::int32_t> key_by_value;
  std::vector<std::size_t> first_rows;
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (!std::isfinite(values[row])) continue;
    const auto [entry, is_new] = key_by_value.try_emplace(values[row], first_rows.size());
    if (is_new) first_rows.push_back(row);
    keys.row_keys[row] = entry->second;
  }
  std::ranges::sort(first_rows, {}, [&](std::size_t row) { return values[row]; });
  std::vector<std::int32_t> ranks(first_rows.size());
  for (const std::size_t row : first_rows) {
    ranks[keys.row_keys[row]] = static_cast<std::int32_t>(keys.labels.size());
    keys.labels.push_back(get_label(row));
  }
  for (std::int32_t& key : keys.row_keys) key = key < 0 ? key : ranks[key];
  return keys;
}

GroupKeys make_text_keys(const Column& column) {
  std::vector<std::uint32_t> label_order = make_indices(column.labels.size());
  std::ranges::sort(label_order, {},
                    [&](std::uint32_t label_index) -> const std::string& { return column.labels[label_index]; });
  GroupKeys keys{{}, std::vector<std::int32_t>(column.values.size()), true};
  std::vector<std::int32_t> ranks(label_order.size());
  for (const std::uint32_t label_index : label_order) {
    ranks[label_index] = static_cast<std::int32_t>(keys.labels.size());
    keys.labels.push_back(column.labels[label_index]);
  }
  std::ranges::transform(column.values, keys.row_keys.begin(), [&](double label_index) {
    return std::isnan(label_index) ? -1 : ranks[static_cast<std::size_t>(label_index)];
  });
  return keys;
}

}  // namespace

bool is_calendar_key(const std::string& name) { return equals_any_ignore_case(name, {"day", "month", "year"}); }

GroupKeys make_column_keys(const Column& column) {
  if (column.kind == ColumnKind::kText) return make_text_keys(column);
  return make_numeric_keys(column.values, [&](std::size_t row) { return column.text(row); });
}

GroupKeys merge_station_spellings(GroupKeys keys) {
  if (!keys.has_text_labels) return keys;
  std::vector<std::size_t> row_counts(keys.labels.size());
  for (const std::int32_t key : keys.row_keys) {
    if (key >= 0) ++row_counts[key];
  }
  std::map<std::string, std::vector<std::size_t>> spellings;
  for (std::size_t key = 0; key < keys.labels.size(); ++key) {
    spellings[normalize_station_name(keys.labels[key])].push_back(key);
  }
  spellings.erase("");
  std::vector<std::int32_t> merged_keys(keys.labels.size(), -1);
  std::vector<std::string> labels;
  for (const std::vector<std::size_t>& variants : spellings | std::views::values) {
    for (const std::size_t key : variants) merged_keys[key] = static_cast<std::int32_t>(labels.size());
    const std::size_t modal_key = std::ranges::max(variants, {}, [&](std::size_t key) { return row_counts[key]; });
    labels.emplace_back(trim_station_name(keys.labels[modal_key]));
  }
  for (std::int32_t& key : keys.row_keys) key = key < 0 ? key : merged_keys[key];
  return {std::move(labels), std::move(keys.row_keys), true, true};
}

GroupKeys make_calendar_keys(const Column& time, const std::string& name) {
  const bool is_day_key = equals_ignore_case(name, "day");
  const bool is_month_key = equals_ignore_case(name, "month");
  std::vector<double> values(time.values.size(), NAN);
  for_each_row(values.size(), [&](std::size_t row) {
    if (!std::isfinite(time.values[row])) return;
    const CivilDate date = to_civil_date(time.values[row]);
    values[row] = is_day_key ? std::floor(time.values[row] / kSecondsPerDay) : is_month_key ? date.month : date.year;
  });
  return make_numeric_keys(values, [&](std::size_t row) {
    const CivilDate date = to_civil_date(time.values[row]);
    return is_day_key ? fmt::format("{:04}-{:02}-{:02}", date.year, date.month, date.day)
                      : fmt::format("{}", values[row]);
  });
}

GroupKeys make_block_keys(const BlockGrid& grid, const Column& first_column, const Column& second_column) {
  std::vector<double> values(first_column.values.size());
  for_each_row(values.size(), [&](std::size_t row) {
    values[row] = grid.is_temporal() ? grid.get_temporal_block(first_column.values[row])
                                     : grid.get_spatial_block(first_column.values[row], second_column.values[row]);
  });
  return make_numeric_keys(values, [&](std::size_t row) { return grid.format_label(values[row]); });
}

std::vector<std::string> collect_labels(const GroupKeys& keys, std::span<const std::uint32_t> rows) {
  if (keys.labels.empty()) return {};
  std::vector<bool> is_used(keys.labels.size());
  for (const std::uint32_t row : rows) {
    if (keys.row_keys[row] >= 0) is_used[keys.row_keys[row]] = true;
  }
  std::vector<std::string> labels;
  for (std::size_t key = 0; key < is_used.size(); ++key) {
    if (is_used[key]) labels.push_back(keys.labels[key]);
  }
  return labels;
}

}  // namespace tropofit
