// Computes the vapour pressure of a level from its reported humidity.
#include "sources/soundings/sounding.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tropofit::sources {

double compute_level_vapour_pressure(const Level& level, double dew_point, double relative_humidity) {
  // Sensors in cold cloud report values far above saturation. In the coldest air they report arbitrary values, which
  // add no delay.
  constexpr double kMaxDewPointExcess = 10, kMaxRelativeHumidity = 200, kMinDewPoint = 100,
                   kNegligibleDewPoint = 223.15;
  if (dew_point > std::max(level.temperature + kMaxDewPointExcess, kNegligibleDewPoint) || dew_point < kMinDewPoint) {
    throw CorruptRecordError(
        fmt::format("a dew point of {:.4g} degrees Celsius is impossible at a temperature of {:.4g}",
                    dew_point - kZeroCelsius, level.temperature - kZeroCelsius));
  }
  if (!std::isnan(dew_point)) return compute_saturation_pressure_in_air(dew_point, level.pressure);
  if (std::isnan(relative_humidity)) return NAN;
  if (relative_humidity < 0 || relative_humidity > kMaxRelativeHumidity) {
    throw CorruptRecordError(fmt::format("a relative humidity of {:g} % is impossible", relative_humidity));
  }
  return relative_humidity / 100 * compute_saturation_pressure_in_air(level.temperature, level.pressure);
}

}  // namespace tropofit::sources
