// Water vapour in a vertical column of air. Pressures are in hPa, temperatures in K and heights in m.
#pragma once

#include <span>

#include "atmosphere/empirical.hpp"

namespace tropofit {

inline constexpr double kDryGasConstant = 287.05;  // J/(kg K)
/// The molar mass of water divided by that of dry air.
inline constexpr double kMolarMassRatio = 0.622;

struct Level {
  double pressure, height, temperature, vapour_pressure;
};

/// Returns the saturation vapour pressure over water, including the enhancement factor at `pressure` (Buck 1981).
double compute_saturation_pressure_in_air(double temperature, double pressure);

/// Converts `specific_humidity` in kg/kg to vapour pressure, in the unit of `pressure`.
inline double compute_vapour_pressure(double specific_humidity, double pressure) {
  return specific_humidity * pressure / (kMolarMassRatio + (1 - kMolarMassRatio) * specific_humidity);
}

/// Returns the geopotential height of `upper` above `lower` by the hypsometric equation. Ignores their `height` fields.
double compute_layer_thickness(const Level& lower, const Level& upper);

/// Converts geopotential height to geometric height, both above sea level.
class GeometricHeight {
 public:
  explicit GeometricHeight(double latitude_degrees);
  double operator()(double geopotential_height) const {
    return radius_ * geopotential_height / (max_geopotential_height_ - geopotential_height);
  }

 private:
  double radius_, max_geopotential_height_;
};

/// Returns the inverse compressibility factor of water vapour (Owens 1967).
double compute_inverse_compressibility(double vapour_pressure, double temperature);

struct WetDelay {
  double zwd;               ///< mm
  double mean_temperature;  ///< Weighted by vapour pressure over temperature; NaN for dry air.
};

/// Integrates wet refractivity over geometric height, interpolating exponentially within each layer. `levels` must be
/// in ascending order of height.
WetDelay compute_wet_delay(std::span<const Level> levels);

/// Returns precipitable water in mm: specific humidity integrated over pressure by the trapezoidal rule, as NOAA does.
/// Ignores the `height` fields.
double compute_precipitable_water(std::span<const Level> levels);

}  // namespace tropofit
