// Defines the unit and the physically possible range of each quantity that recipes and readers use.
#pragma once

#include <string_view>

namespace tropofit {

/// A physical quantity. The bounds are inclusive and exceed the observed extremes, so no valid measurement is rejected.
struct Quantity {
  std::string_view name;  ///< Used in messages.
  std::string_view unit;  ///< A canonical symbol of physical_units.hpp; empty if the unit is not checked.
  double minimum, maximum;

  /// Returns false for NaN.
  [[nodiscard]] constexpr bool is_possible(double value) const { return value >= minimum && value <= maximum; }
};

namespace quantities {

inline constexpr Quantity kLatitude{"latitude", "degree", -90, 90};
/// Grids that cross the date line or the prime meridian extend beyond both usual conventions.
inline constexpr Quantity kLongitude{"longitude", "degree", -540, 540};
inline constexpr Quantity kDayOfYear{"day of year", "", 0, 367};
/// The height of the ground, a station or the lowest level of a profile, above the geoid or the ellipsoid.
inline constexpr Quantity kSurfaceHeight{"height", "m", -600, 10'000};
/// The near-surface temperature. The same bounds apply to the weighted mean temperature of an atmospheric column.
inline constexpr Quantity kSurfaceTemperature{"temperature", "K", 170, 345};
inline constexpr Quantity kSurfacePressure{"surface pressure", "hPa", 250, 1150};
inline constexpr Quantity kVapourPressure{"vapour pressure", "hPa", 0, 100};
/// Measurement noise makes precipitable water and wet delay slightly negative in dry air.
inline constexpr Quantity kPrecipitableWater{"precipitable water", "mm", -5, 150};
inline constexpr Quantity kWetDelay{"zenith wet delay", "mm", -50, 1000};
inline constexpr Quantity kTotalDelay{"zenith total delay", "mm", 500, 3600};

}  // namespace quantities
}  // namespace tropofit
