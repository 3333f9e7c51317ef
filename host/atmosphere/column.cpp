// Implements the vertical integrals of water vapour and the conversion of heights.
#include "atmosphere/column.hpp"

#include <cmath>

#include "atmosphere/sphere.hpp"

namespace tropofit {
namespace {

double compute_virtual_temperature(const Level& level) {
  return level.temperature / (1 - (1 - kMolarMassRatio) * level.vapour_pressure / level.pressure);
}

/// Returns the mean of the exponential that interpolates the two values. Uses linear interpolation if a value is not
/// positive, or if both are nearly equal.
double compute_logarithmic_mean(double lower_value, double upper_value) {
  const bool is_linear =
      lower_value <= 0 || upper_value <= 0 || std::abs(lower_value - upper_value) < 1e-6 * lower_value;
  return is_linear ? (lower_value + upper_value) / 2
                   : (lower_value - upper_value) / std::log(lower_value / upper_value);
}

}  // namespace

double compute_saturation_pressure_in_air(double temperature, double pressure) {
  return compute_saturation_pressure(temperature) * (1.0007 + 3.46e-6 * pressure);
}

double compute_layer_thickness(const Level& lower, const Level& upper) {
  const double mean_virtual_temperature = (compute_virtual_temperature(lower) + compute_virtual_temperature(upper)) / 2;
  return kDryGasConstant / kStandardGravity * mean_virtual_temperature * std::log(lower.pressure / upper.pressure);
}

// Uses normal gravity on the WGS 84 ellipsoid, and the radius of a sphere with the same vertical gravity gradient.
GeometricHeight::GeometricHeight(double latitude_degrees) {
  const double sine = std::sin(latitude_degrees * kRadiansPerDegree);
  const double sine_squared = sine * sine;
  const double gravity =
      9.7803253359 * (1 + 0.00193185265 * sine_squared) / std::sqrt(1 - 0.00669437999 * sine_squared);
  radius_ = 6378137 / (1.006803 - 0.006706 * sine_squared);
  max_geopotential_height_ = radius_ * gravity / kStandardGravity;
}

double compute_inverse_compressibility(double vapour_pressure, double temperature) {
  const double celsius = temperature - kZeroCelsius;
  const double polynomial = 1 + celsius * (-0.01317 + celsius * (1.75e-4 + celsius * 1.44e-6));
  return 1 + 1650 * vapour_pressure / (temperature * temperature * temperature) * polynomial;
}

WetDelay compute_wet_delay(std::span<const Level> levels) {
  // Refractivity is k2' e/T + k3 e/T^2, with e corrected for compressibility.
  struct RefractivityTerms {
    double k2_term = 0, k3_term = 0;
  };
  RefractivityTerms integrals;
  RefractivityTerms previous_terms;
  for (std::size_t index = 0; index < levels.size(); ++index) {
    const auto [pressure, height, temperature, vapour_pressure] = levels[index];
    const double k2_term =
        vapour_pressure * compute_inverse_compressibility(vapour_pressure, temperature) / temperature;
    const RefractivityTerms current_terms{k2_term, k2_term / temperature};
    if (index > 0) {
      const double layer_thickness = height - levels[index - 1].height;
      integrals.k2_term += layer_thickness * compute_logarithmic_mean(previous_terms.k2_term, current_terms.k2_term);
      integrals.k3_term += layer_thickness * compute_logarithmic_mean(previous_terms.k3_term, current_terms.k3_term);
    }
    previous_terms = current_terms;
  }
  return {1e-3 * (kRuegerK2Prime * integrals.k2_term + kRuegerK3 * integrals.k3_term),
          integrals.k2_term / integrals.k3_term};
}

double compute_precipitable_water(std::span<const Level> levels) {
  double sum = 0;
  double previous_humidity = 0;
  for (std::size_t index = 0; index < levels.size(); ++index) {
    const Level& level = levels[index];
    const double humidity =
        kMolarMassRatio * level.vapour_pressure / (level.pressure - (1 - kMolarMassRatio) * level.vapour_pressure);
    if (index > 0) sum += (levels[index - 1].pressure - level.pressure) * (previous_humidity + humidity) / 2;
    previous_humidity = humidity;
  }
  return 100 * sum / kStandardGravity;
}

}  // namespace tropofit
