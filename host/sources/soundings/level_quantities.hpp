// The quantities of a level in the free atmosphere. Their ranges distinguish measurements from markers and wrong units.
#pragma once

#include "preprocess/quantities.hpp"

namespace tropofit::sources {

inline constexpr Quantity kLevelPressure{"pressure", "hPa", 0, 1150};
inline constexpr Quantity kLevelHeight{"height", "m", -600, 90'000};
/// The minimum excludes the markers -99 and -99.9. Such temperatures occur in the stratosphere, but its vapour is
/// negligible.
inline constexpr Quantity kLevelTemperature{"temperature", "degC", -98, 77};
inline constexpr Quantity kLevelTemperatureKelvin{"temperature", "K", 100, 350};
/// Sensors in cold cloud report values far above saturation.
inline constexpr Quantity kRelativeHumidity{"relative humidity", "%", 0, 200};
inline constexpr Quantity kSpecificHumidity{"specific humidity", "kg/kg", 0, 0.1};
inline constexpr Quantity kAirDensity{"density", "kg m**-3", 0, 2};

}  // namespace tropofit::sources
