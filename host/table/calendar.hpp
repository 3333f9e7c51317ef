// Calendar arithmetic and parsing for UTC times, represented as seconds since 1970-01-01 00:00.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tropofit/table.hpp"

namespace tropofit {

inline constexpr double kSecondsPerDay = 86400;

struct CivilDate {
  int year, month, day;  ///< `month` and `day` are 1-based.
};

CivilDate to_civil_date(double seconds);

/// Returns the time at 00:00 UTC on the date, or NaN if the date is invalid.
double get_midnight_seconds(int year, int month, int day);

/// Returns the fractional day of the year: 1.0 at 00:00 UTC on 1 January. Returns NaN if `seconds` is NaN.
double compute_day_of_year(double seconds);

/// Formats `seconds` as ISO 8601, such as 2019-01-13T06:00:00Z. Fractional seconds appear only if they are nonzero.
std::string format_time(double seconds);

/// Parses a year-first date with an optional time of day and zone. Returns std::nullopt if `text` is invalid.
std::optional<double> parse_iso_time(std::string_view text);

/// Parses the formats of `parse_iso_time`, "13 Jan 2019", "Jan 13, 2019" and, using `order`, 13/01/2019 and 13.01.19.
std::optional<double> parse_time(std::string_view text, DateOrder order);

/// Decodes a number such as 20190113, 2019011306, 201901130600 or 20190113060000, for the years 1800 to 2199.
std::optional<double> decode_compact_time(double digits);

/// Parses the formats of `decode_compact_time`, "20190113.0" and "20190113 06:00".
std::optional<double> parse_compact_time(std::string_view text);

/// Parses a time of day such as 06:30, 6:30 PM, 0630, 063000 or 06Z, and returns the seconds after midnight UTC.
std::optional<double> parse_time_of_day(std::string_view text);

/// Parsed CF units such as "days since 2019-01-01": a stored value v is the time `epoch + v * seconds / tick_count`.
struct TimeUnits {
  double epoch;
  double seconds;
  std::int64_t tick_count;
};

/// Returns true if the CF `calendar` is Gregorian, not a model calendar. An empty name means the standard calendar.
bool is_real_calendar(std::string_view calendar);

/// Returns std::nullopt unless `units` has the form "STEP since DATE" with a step of fixed length. Throws an InputError
/// if it has that form but `calendar` is not a real calendar.
std::optional<TimeUnits> parse_time_units(std::string_view units, std::string_view calendar);

}  // namespace tropofit
