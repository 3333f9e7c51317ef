// Builds a time column from separate date and time-of-day columns, or from compact dates such as 20200101.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit {

/// Returns the columns in `names` that may hold the time `time_name`: none, one, or a date and then a time of day.
/// `time_name` is a column name or `DATE,CLOCK`. Date and time-of-day columns with conventional names are paired.
std::vector<std::string> find_time_columns(const std::vector<std::string>& names, std::string_view time_name);

/// Returns the columns to read for `assemble_time_column`. If `is_required`, a single column must contain times.
std::vector<ColumnRequest> make_time_requests(const std::vector<std::string>& names, std::string_view time_name,
                                              bool is_required);

/// Returns the times in the columns that `find_time_columns` selects, or std::nullopt if `table` lacks them or its
/// column `time_name` needs no conversion. Throws an InputError if the columns contain no times.
std::optional<Column> assemble_time_column(const Table& table, std::string_view time_name, DateOrder order);

/// Converts numbers such as 20200101 and 202001011200 to times. Returns false, with `column` unchanged, unless all of
/// its values are such numbers.
bool convert_compact_dates(Column& column);

}  // namespace tropofit
