// Finds date and time-of-day columns, and combines them into one time column.
#include "table/time_columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <utility>

#include "base/ascii.hpp"
#include "table/calendar.hpp"
#include "table/column_names.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

using NameList = std::initializer_list<std::string_view>;

constexpr NameList kDateNames{"date", "date_utc", "utc_date", "obs_date", "yyyymmdd", "ymd"};
constexpr NameList kTimeOfDayNames{"time",   "time_utc", "utc_time", "obs_time", "time_of_day", "clock", "utc",
                                   "hhmmss", "hhmm",     "hour",     "hour_utc", "hh",          "hr"};

std::optional<std::string> find_first_name(const std::vector<std::string>& names, NameList candidates) {
  for (const std::string_view candidate : candidates) {
    if (const auto index = find_name(names, candidate)) return names[*index];
  }
  return std::nullopt;
}

[[noreturn]] void throw_invalid_cell(const Column& column, std::size_t row, std::string_view error_message) {
  throw InputError(fmt::format("column '{}', data row {}: {}", column.name, row + 1, error_message));
}

Column convert_to_times(Column column, DateOrder order) {
  if (column.kind == ColumnKind::kText) {
    if (const auto invalid_cell = convert_text(column, ColumnKind::kTime, {order})) {
      throw_invalid_cell(column, invalid_cell->row, invalid_cell->error_message);
    }
  } else if (column.kind == ColumnKind::kNumber && !convert_compact_dates(column)) {
    throw InputError(
        fmt::format("column '{}' does not hold times. Select a time column with --time COLUMN", column.name));
  }
  return column;
}

bool is_hour_name(std::string_view name) { return has_name_word(name, {"hour", "hr"}); }

/// Decodes HHMM, or HHMMSS if `has_seconds`, to seconds after midnight.
std::optional<double> decode_time_of_day_digits(double value, bool has_seconds) {
  if (value != std::trunc(value) || value < 0 || value > (has_seconds ? 240000 : 2400)) return std::nullopt;
  return parse_time_of_day(fmt::format("{:0{}}", static_cast<int>(value), has_seconds ? 6 : 4));
}

/// Returns the seconds after midnight for each row, or std::nullopt if the numbers are ambiguous or not times of day.
std::optional<std::vector<double>> decode_time_of_day_numbers(const Column& time_of_day) {
  const bool is_hhmmss = has_name_word(time_of_day.name, {"hhmmss"});
  // Seconds per unit of the column; 0 for digit strings such as 0630.
  double unit_seconds = 0;
  if (equals_any_ignore_case(time_of_day.units, {"s", "sec", "second", "seconds"})) {
    unit_seconds = 1;
  } else if (equals_any_ignore_case(time_of_day.units, {"min", "minute", "minutes"})) {
    unit_seconds = 60;
  } else if (!is_hhmmss && !has_name_word(time_of_day.name, {"hhmm"}) &&
             std::ranges::none_of(time_of_day.values, [](double value) { return value > 24; })) {
    // A spreadsheet stores a time of day as a fraction of a day.
    const bool may_be_day_fraction =
        std::ranges::none_of(time_of_day.values, [](double value) { return value >= 1; }) &&
        std::ranges::any_of(time_of_day.values, [](double value) { return value > 0; });
    if (may_be_day_fraction && !is_hour_name(time_of_day.name) && !time_of_day.units.starts_with('h')) {
      return std::nullopt;
    }
    unit_seconds = 3600;
  }
  std::vector<double> seconds = time_of_day.values;
  for (double& value : seconds) {
    if (std::isnan(value)) continue;
    const std::optional<double> decoded =
        unit_seconds > 0 ? unit_seconds * value : decode_time_of_day_digits(value, is_hhmmss);
    if (!decoded || *decoded < 0 || *decoded > kSecondsPerDay) return std::nullopt;
    value = *decoded;
  }
  return seconds;
}

/// The text counterpart of `decode_time_of_day_numbers`. Throws an InputError if only some labels are times of day.
std::optional<std::vector<double>> decode_time_of_day_texts(const Column& time_of_day) {
  std::vector<std::optional<double>> decoded;
  decoded.reserve(time_of_day.labels.size());
  for (const std::string& label : time_of_day.labels) {
    decoded.push_back(is_missing_value(trim_whitespace(label)) ? kMissing : parse_time_of_day(label));
  }
  if (std::ranges::none_of(decoded, [](std::optional<double> value) { return value && !std::isnan(*value); })) {
    return std::nullopt;
  }
  std::vector<double> seconds = time_of_day.values;
  for (std::size_t row = 0; row < seconds.size(); ++row) {
    if (std::isnan(seconds[row])) continue;
    const std::optional<double> value = decoded[static_cast<std::size_t>(seconds[row])];
    if (!value) {
      throw_invalid_cell(
          time_of_day, row,
          quote_cell(time_of_day.text(row)) + " is not a time of day such as 06:30. Correct it, or leave it empty");
    }
    seconds[row] = *value;
  }
  return seconds;
}

std::optional<std::vector<double>> decode_time_of_day_column(const Column& time_of_day) {
  if (time_of_day.kind == ColumnKind::kTime) return std::nullopt;
  return time_of_day.kind == ColumnKind::kText ? decode_time_of_day_texts(time_of_day)
                                               : decode_time_of_day_numbers(time_of_day);
}

bool has_time_of_day(const Column& times) {
  return std::ranges::any_of(times.values, [](double value) { return std::abs(std::fmod(value, kSecondsPerDay)) > 0; });
}

/// Adds the column `name` (`minute` or `second`), if it exists, to `seconds`, a time of day given in integer hours.
void add_time_of_day_field(const Table& table, std::string_view name, double unit_seconds,
                           std::vector<double>& seconds) {
  const Column* field = table.find(name);
  if (field == nullptr || field->kind == ColumnKind::kTime) return;
  Column numbers = *field;
  if (numbers.kind == ColumnKind::kText && convert_text(numbers, ColumnKind::kNumber, {DateOrder::kUnknown})) return;
  for (std::size_t row = 0; row < seconds.size(); ++row) seconds[row] += unit_seconds * numbers.values[row];
}

}  // namespace

std::vector<std::string> find_time_columns(const std::vector<std::string>& names, std::string_view time_name) {
  const std::optional<std::string> date = find_first_name(names, kDateNames);
  const std::optional<std::string> time_of_day = find_first_name(names, kTimeOfDayNames);
  if (const auto matched_name = find_first_name(names, {time_name})) {
    if (date && equals_any_ignore_case(split_header_units(*matched_name).name, kTimeOfDayNames)) {
      return {*date, *matched_name};
    }
    if (time_of_day && equals_any_ignore_case(split_header_units(*matched_name).name, kDateNames)) {
      return {*matched_name, *time_of_day};
    }
    return {*matched_name};
  }
  if (const std::size_t comma_offset = time_name.find(','); comma_offset != std::string_view::npos) {
    const auto first = find_first_name(names, {trim_whitespace(time_name.substr(0, comma_offset))});
    const auto second = find_first_name(names, {trim_whitespace(time_name.substr(comma_offset + 1))});
    if (first && second) return {*first, *second};
  }
  if (time_name != "time") return {};
  if (date && time_of_day) return {*date, *time_of_day};
  // Older ARM files have no variable `time`.
  if (const auto offset = find_first_name(names, {"time_offset"})) return {*offset};
  return {};
}

std::vector<ColumnRequest> make_time_requests(const std::vector<std::string>& names, std::string_view time_name,
                                              bool is_required) {
  const std::vector<std::string> columns = find_time_columns(names, time_name);
  if (columns.size() == 1 && is_required) return {{columns[0], ColumnKind::kTime}};
  std::vector<ColumnRequest> requests;
  requests.reserve(columns.size());
  for (const std::string& name : columns) requests.push_back({name, std::nullopt});
  if (columns.size() < 2 || !is_hour_name(columns[1])) return requests;
  for (const std::string_view field : {"minute", "second"}) {
    if (const auto name = find_first_name(names, {field})) requests.push_back({*name, std::nullopt});
  }
  return requests;
}

std::optional<Column> assemble_time_column(const Table& table, std::string_view time_name, DateOrder order) {
  const std::vector<std::string> names = find_time_columns(table.names(), time_name);
  if (names.empty()) return std::nullopt;
  const Column* named_column = table.find(time_name);
  const Column& date = table.at(names.front());
  const Column& time_of_day = table.at(names.back());
  std::optional<std::vector<double>> seconds =
      names.size() == 2 ? decode_time_of_day_column(time_of_day) : std::nullopt;
  if (!seconds) {
    if (named_column != nullptr && named_column->kind == ColumnKind::kTime) return std::nullopt;
    if (named_column != nullptr || names.size() == 1) {
      return convert_to_times(named_column != nullptr ? *named_column : date, order);
    }
    if (time_of_day.kind == ColumnKind::kTime) return time_of_day;
    throw InputError(
        fmt::format("column '{}' does not hold times of day such as 06:30, 0630 or hours from 0 to 24. Select the date "
                    "and the time of day with --time DATE,CLOCK, or the date alone with --time {}",
                    time_of_day.name, date.name));
  }
  Column times = convert_to_times(date, order);
  // The date column already contains the time of day.
  if (has_time_of_day(times)) return times;
  if (is_hour_name(time_of_day.name)) {
    add_time_of_day_field(table, "minute", 60, *seconds);
    add_time_of_day_field(table, "second", 1, *seconds);
  }
  for (std::size_t row = 0; row < seconds->size(); ++row) times.values[row] += (*seconds)[row];
  times.name = named_column != nullptr ? named_column->name : std::string(time_name);
  return times;
}

bool convert_compact_dates(Column& column) {
  // A float32 cannot represent eight digits exactly.
  if (column.storage == Storage::kFloat32) return false;
  std::vector<double> times = column.values;
  for (double& value : times) {
    if (std::isnan(value)) continue;
    const std::optional<double> time = decode_compact_time(value);
    if (!time) return false;
    value = *time;
  }
  column = {.name = std::move(column.name), .kind = ColumnKind::kTime, .values = std::move(times)};
  return true;
}

}  // namespace tropofit
