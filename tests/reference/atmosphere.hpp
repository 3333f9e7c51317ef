// A closed-form reference atmosphere, and its wet delay by numerical integration.
#pragma once

#include <cmath>

namespace tropofit::reference {

/// Temperature decreases by 5 K/km, and vapour pressure decreases exponentially. Heights are in m above the surface. At
/// latitude 45.5 degrees, geopotential and geometric heights differ by less than 0.1 % in the moist layers.
struct Atmosphere {
  double surface_pressure = 1005, surface_temperature = 293.15, surface_vapour_pressure = 14, scale_height = 2000;

  [[nodiscard]] double get_temperature(double height) const { return surface_temperature - 0.005 * height; }
  [[nodiscard]] double get_vapour_pressure(double height) const {
    return surface_vapour_pressure * std::exp(-height / scale_height);
  }

  /// Returns the height of `target_pressure`, by integrating the hydrostatic equation in steps of 1 m.
  [[nodiscard]] double compute_height(double target_pressure) const {
    double height = 0;
    for (double pressure = surface_pressure;; height += 1) {
      const double virtual_temperature =
          get_temperature(height + 0.5) / (1 - 0.378 * get_vapour_pressure(height + 0.5) / pressure);
      const double pressure_drop = pressure * -std::expm1(-9.80665 / (287.05 * virtual_temperature));
      if (pressure - pressure_drop < target_pressure) return height + (pressure - target_pressure) / pressure_drop;
      pressure -= pressure_drop;
    }
  }

  /// Returns the zenith wet delay above `start_height`, in mm. Ignores compressibility, which adds less than 0.1 %.
  [[nodiscard]] double compute_zwd(int start_height = 0) const {
    double sum = 0;
    for (int metre = start_height; metre < 25'000; ++metre) {
      const double height = metre + 0.5;
      sum += (22.974 + 375463 / get_temperature(height)) * get_vapour_pressure(height) / get_temperature(height);
    }
    return 1e-3 * sum;
  }

  /// Returns precipitable water in mm, by integrating vapour density.
  [[nodiscard]] double compute_pwv() const {
    double sum = 0;
    for (int metre = 0; metre < 25'000; ++metre) {
      sum += 100 * get_vapour_pressure(metre + 0.5) / (461.5 * get_temperature(metre + 0.5));
    }
    return sum;
  }

  [[nodiscard]] double compute_mean_temperature() const {
    double numerator = 0;
    double denominator = 0;
    for (int metre = 0; metre < 25'000; ++metre) {
      numerator += get_vapour_pressure(metre + 0.5) / get_temperature(metre + 0.5);
      denominator += get_vapour_pressure(metre + 0.5) / std::pow(get_temperature(metre + 0.5), 2);
    }
    return numerator / denominator;
  }

  /// Returns the dew point in degrees Celsius, by bisection of Buck's formula.
  [[nodiscard]] double compute_dew_point(double height, double pressure) const {
    double low = -150;
    double high = 60;
    while (high - low > 1e-9) {
      const double midpoint = (low + high) / 2;
      (compute_saturation_pressure(midpoint, pressure) < get_vapour_pressure(height) ? low : high) = midpoint;
    }
    return low;
  }

  static double compute_saturation_pressure(double celsius, double pressure) {
    return 6.1121 * (1.0007 + 3.46e-6 * pressure) * std::exp((18.729 - celsius / 227.3) * celsius / (celsius + 257.87));
  }
};

}  // namespace tropofit::reference
