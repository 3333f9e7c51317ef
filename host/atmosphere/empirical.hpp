// Empirical zenith wet delays from surface weather. Pressures are in hPa, temperatures in K and delays in mm.
#pragma once

#include <cmath>

namespace tropofit {

inline constexpr double kZeroCelsius = 273.15;
inline constexpr double kStandardGravity = 9.80665;  // m/s^2
/// The constants of wet refractivity from Rueger (2002), in K/hPa and K^2/hPa.
inline constexpr double kRuegerK2Prime = 22.974, kRuegerK3 = 375463;
/// The specific gas constant of dry air in TU Wien's models, in J/(kg K).
inline constexpr double kViennaGasConstant = 8.3143 / 0.028965;

/// Returns the saturation vapour pressure over water (Buck 1981), without the enhancement factor.
inline double compute_saturation_pressure(double temperature) {
  const double celsius = temperature - kZeroCelsius;
  return 6.1121 * std::exp((18.729 - celsius / 227.3) * celsius / (celsius + 257.87));
}

/// Returns the height of `pressure` in the standard atmosphere, in m.
inline double compute_standard_height(double pressure) { return 44330 * (1 - std::pow(pressure / 1013.25, 0.1903)); }

/// Returns false if `height`, in m, differs from the standard height of `pressure` by more than 1000 m.
inline bool is_pressure_plausible(double pressure, double height) {
  return !(std::abs(compute_standard_height(pressure) - height) > 1000);
}

inline double compute_saastamoinen_zwd(double vapour_pressure, double temperature) {
  return 2.277 * (1255 / temperature + 0.05) * vapour_pressure;
}

/// Returns the approximation in which the delay in cm equals the vapour pressure in hPa.
inline double compute_rule_of_thumb_zwd(double vapour_pressure) { return 10 * vapour_pressure; }

/// Returns the wet delay of Askne and Nordius, for vapour pressure proportional to pressure^(lambda + 1). The constants
/// are from TU Wien's implementation, which accompanies GPT3.
inline double compute_askne_nordius_zwd(double vapour_pressure, double mean_temperature, double lambda) {
  constexpr double kK2Prime = 64.79 - 77.604 * 18.0152 / 28.9644;  // K/hPa
  constexpr double kK3 = 377600;                                   // K^2/hPa
  return 1e-3 * (kK2Prime + kK3 / mean_temperature) * kViennaGasConstant * vapour_pressure /
         (kStandardGravity * (lambda + 1));
}

/// Returns the ratio of zenith wet delay to precipitable water, about 6.4.
inline double compute_zwd_per_pwv(double mean_temperature) {
  constexpr double kVapourGasConstant = 461.5;  // J/(kg K)
  return 1e-5 * kVapourGasConstant * (kRuegerK2Prime + kRuegerK3 / mean_temperature);
}

}  // namespace tropofit
