// Converts continuous time scales, which count leap seconds, to UTC seconds since 1970.
#pragma once

#include <array>
#include <cmath>

#include "table/calendar.hpp"

namespace tropofit::sources {

/// Converts `seconds` to UTC from a continuous time scale that equalled UTC at the start of 1993.
inline double subtract_leap_seconds(double seconds) {
  // The UTC midnight after each leap second, from 1 July 1993 to 1 January 2017.
  constexpr std::array kLeapSecondTimes{741484800,  773020800,  820454400,  867715200,  915148800,
                                        1136073600, 1230768000, 1341100800, 1435708800, 1483228800};
  for (const int leap_time : kLeapSecondTimes) seconds -= seconds > leap_time ? 1 : 0;
  return seconds;
}

/// Converts TAI93, the time scale of MODIS, which counts `seconds` from the start of 1993.
inline double convert_tai93_to_utc(double seconds) {
  constexpr double kStartOf1993 = 725846400;
  return subtract_leap_seconds(seconds + kStartOf1993);
}

/// Converts GPS time, which was 8 s ahead of UTC at the start of 1993.
inline double convert_gps_time_to_utc(double seconds) { return subtract_leap_seconds(seconds - 8); }

/// Returns the time of `day` in `year`, where day 1.0 is 1 January 00:00. Returns NaN if `day` is outside the year; the
/// midnight that ends the year is valid.
inline double convert_day_of_year_to_time(int year, double day) {
  const double time = get_midnight_seconds(year, 1, 1) + (day - 1) * kSecondsPerDay;
  return day >= 1 && time <= get_midnight_seconds(year + 1, 1, 1) ? time : NAN;
}

}  // namespace tropofit::sources
