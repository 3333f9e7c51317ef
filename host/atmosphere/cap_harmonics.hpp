// Spherical cap harmonics (Haines 1985). Angles are in radians.
#pragma once

#include <span>
#include <vector>

#include "atmosphere/sphere.hpp"

namespace tropofit {

/// The maximum order. The series of a harmonic loses about 2/3 of a decimal digit of precision per order.
inline constexpr int kMaxCapOrder = 12;

/// Returns the real degrees n_k(m) for k = m to `order`. At the cap's boundary, the derivative is zero if k - m is
/// even, and the value is zero if k - m is odd.
std::vector<double> compute_cap_degrees(int m, int order, double half_angle);

/// Evaluates the Schmidt-normalised associated Legendre function of real `degree` and order `m` at colatitude `angle`.
double evaluate_legendre_function(double degree, int m, double angle);

struct FieldSample {
  Direction location;
  double value;
  double weight = 1;
};

struct SphericalCap {
  Direction pole;
  double half_angle;

  /// Returns the cap whose pole is the weighted centroid of `samples`, and whose boundary is `margin` beyond the
  /// farthest sample. `half_angle` is at most 170 degrees.
  static SphericalCap enclose_samples(std::span<const FieldSample> samples, double margin);
};

/// The least-squares fit of (order + 1)^2 harmonics.
class CapField {
 public:
  CapField(const SphericalCap& cap, int order, std::span<const FieldSample> samples);

  /// Evaluates the field at `location`, which must be within the cap.
  double operator()(Direction location) const;

 private:
  PoleRotation rotation_;
  double boundary_haversine_;  ///< sin^2(half_angle / 2).
  int order_;
  /// Coefficients as [power][m][cosine, sine]. Harmonics with the same azimuthal term are summed into one polynomial.
  std::vector<double> polynomials_;
};

}  // namespace tropofit
