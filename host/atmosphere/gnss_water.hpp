// Precipitable water from GNSS delays. Pressures are in hPa, temperatures in K, heights in m and delays in mm.
#pragma once

#include <cmath>

#include "atmosphere/sphere.hpp"

namespace tropofit {

/// Returns the zenith hydrostatic delay of Saastamoinen (1972), in the form of Davis et al. (1985). `latitude` is in
/// degrees.
inline double compute_hydrostatic_delay(double pressure, double latitude, double height) {
  return 2.2768 * pressure / (1 - 0.00266 * std::cos(2 * latitude * kRadiansPerDegree) - 0.00028e-3 * height);
}

/// Returns the weighted mean temperature from the regression of Bevis et al. (1992).
inline double compute_bevis_mean_temperature(double surface_temperature) { return 70.2 + 0.72 * surface_temperature; }

/// Returns precipitable water in mm. Uses the refractivity constants of GNSS analysis centres instead of Rueger's.
inline double convert_zwd_to_pwv(double zwd, double mean_temperature) {
  constexpr double kK2Prime = 70.40 - 0.622 * 77.60, kK3 = 3.739e5;
  return zwd * 1e5 / (461.5 * (kK2Prime + kK3 / mean_temperature));
}

}  // namespace tropofit
