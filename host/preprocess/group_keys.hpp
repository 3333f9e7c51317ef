// Encodes the labels by which rows are grouped, held out and scored as integer keys.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "preprocess/block_grid.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

/// The distinct values of a column in ascending order, and the key of each row.
struct GroupKeys {
  std::vector<std::string> labels;
  std::vector<std::int32_t> row_keys;  ///< Each row's index into `labels`, or -1 if its value is missing.
  bool has_text_labels = false;
  bool has_station_labels = false;  ///< Set by `merge_station_spellings`.
};

/// Returns the distinct labels of `rows`, in key order.
std::vector<std::string> collect_labels(const GroupKeys& keys, std::span<const std::uint32_t> rows);

GroupKeys make_column_keys(const Column& column);

/// Merges the labels that are equal after `normalize_station_name`, using their most frequent spelling. Keys are
/// ordered by normalised name, so that the folds do not depend on the spellings. A blank name becomes a missing value.
GroupKeys merge_station_spellings(GroupKeys keys);

/// Returns true if `name` is "day", "month" or "year".
bool is_calendar_key(const std::string& name);
GroupKeys make_calendar_keys(const Column& time, const std::string& name);

/// `first_column` and `second_column` are both the time column for a temporal `grid`, and latitude and longitude for a
/// spatial grid.
GroupKeys make_block_keys(const BlockGrid& grid, const Column& first_column, const Column& second_column);

}  // namespace tropofit
