// Fits and evaluates spherical cap harmonics. At colatitude t and longitude l, a harmonic is C sin^m(t) F(sin^2(t/2))
// times cos(ml) or sin(ml), with F = 2F1(m - n, n + m + 1; m + 1). In rotated coordinates, sin^m(t) exp(iml) equals
// (x + iy)^m, so evaluating a field needs no transcendental function.
#include "atmosphere/cap_harmonics.hpp"

#include <Eigen/QR>
#include <algorithm>
#include <numeric>

namespace tropofit {
namespace {

constexpr int kMaxAzimuthalTerms = 2 * (kMaxCapOrder + 1);

double haversine(double angle) { return std::pow(std::sin(angle / 2), 2); }

/// Returns the terms of F's series at `x`, which are also the coefficients of F(s * x) as a polynomial in s.
std::vector<double> compute_series_terms(double degree, int m, double x) {
  std::vector<double> terms{1};
  for (double j = 0; std::abs(terms.back()) > 1e-17; ++j) {
    terms.push_back(terms.back() * (m - degree + j) * (degree + m + 1 + j) / ((m + 1 + j) * (j + 1)) * x);
  }
  return terms;
}

double compute_schmidt_factor(double degree, int m) {
  double squared_factor = m == 0 ? 1 : 2;
  for (int step = 1; step <= m; ++step) squared_factor *= (degree + step) * (degree - step + 1) / (4.0 * step * step);
  return std::sqrt(squared_factor);
}

/// Returns a number with the sign of the harmonic at the cap's boundary, or of its derivative if `is_derivative`.
double evaluate_boundary_condition(double degree, int m, double half_angle, bool is_derivative) {
  const double x = haversine(half_angle);
  double sum = 0;
  double power = 0;
  for (const double term : compute_series_terms(degree, m, x)) {
    sum += term * (is_derivative ? m * (1 - 2 * x) + 2 * (1 - x) * power++ : 1);
  }
  return sum;
}

/// The quantities through which the harmonics depend on a location.
struct HarmonicArgument {
  double normalized_haversine;                             ///< sin^2(t/2), divided by its value at the boundary.
  std::array<double, kMaxAzimuthalTerms> azimuthal_terms;  ///< [m][cosine, sine]: sin^m(t) cos(ml), sin^m(t) sin(ml).

  HarmonicArgument(const std::array<double, 3>& rotated, double boundary_haversine, int order) {
    const auto [x, y, z] = rotated;
    normalized_haversine = (x * x + y * y + (1 - z) * (1 - z)) / (4 * boundary_haversine);
    azimuthal_terms[0] = 1;
    azimuthal_terms[1] = 0;
    for (int azimuthal_index = 2; azimuthal_index <= 2 * order; azimuthal_index += 2) {
      azimuthal_terms[azimuthal_index] =
          azimuthal_terms[azimuthal_index - 2] * x - azimuthal_terms[azimuthal_index - 1] * y;
      azimuthal_terms[azimuthal_index + 1] =
          azimuthal_terms[azimuthal_index - 2] * y + azimuthal_terms[azimuthal_index - 1] * x;
    }
  }
};

struct Harmonic {
  int azimuthal_index;
  std::vector<double> polynomial;

  double operator()(const HarmonicArgument& argument) const {
    return argument.azimuthal_terms[azimuthal_index] *
           std::accumulate(polynomial.rbegin(), polynomial.rend(), 0.0,
                           [&](double sum, double term) { return sum * argument.normalized_haversine + term; });
  }
};

std::vector<Harmonic> make_harmonics(double half_angle, int order) {
  std::vector<Harmonic> harmonics;
  for (int m = 0; m <= order; ++m) {
    for (const double degree : compute_cap_degrees(m, order, half_angle)) {
      std::vector<double> polynomial = compute_series_terms(degree, m, haversine(half_angle));
      for (double& term : polynomial) term *= compute_schmidt_factor(degree, m);
      harmonics.push_back({2 * m, polynomial});
      if (m > 0) harmonics.push_back({2 * m + 1, polynomial});
    }
  }
  return harmonics;
}

}  // namespace

// The roots of the two boundary conditions alternate, about pi / (2 half_angle) apart, and none is below m - 1/2.
std::vector<double> compute_cap_degrees(int m, int order, double half_angle) {
  constexpr int kMaxBisectionSteps = 48;
  const double step = 0.1 / half_angle;
  std::vector<double> degrees(m == 0 ? 1 : 0);
  while (std::ssize(degrees) <= order - m) {
    const auto is_positive = [&](double degree) {
      return evaluate_boundary_condition(degree, m, half_angle, degrees.size() % 2 == 0) > 0;
    };
    double lower_bound = degrees.empty() ? m - 0.5 : degrees.back();
    const bool starts_positive = is_positive(lower_bound);
    while (is_positive(lower_bound + step) == starts_positive) lower_bound += step;
    for (int iteration = 1; iteration < kMaxBisectionSteps; ++iteration) {
      if (const double midpoint = lower_bound + std::ldexp(step, -iteration);
          is_positive(midpoint) == starts_positive) {
        lower_bound = midpoint;
      }
    }
    degrees.push_back(lower_bound);
  }
  return degrees;
}

double evaluate_legendre_function(double degree, int m, double angle) {
  const std::vector<double> terms = compute_series_terms(degree, m, haversine(angle));
  return compute_schmidt_factor(degree, m) * std::pow(std::sin(angle), m) *
         std::accumulate(terms.begin(), terms.end(), 0.0);
}

SphericalCap SphericalCap::enclose_samples(std::span<const FieldSample> samples, double margin) {
  constexpr double kMaxHalfAngle = 170 * kRadiansPerDegree;  // The series diverges at the opposite pole.
  DirectionSum direction_sum;
  for (const FieldSample& sample : samples) direction_sum.add_direction(sample.location, sample.weight);
  SphericalCap cap{direction_sum.get_mean_direction(), margin};
  for (const FieldSample& sample : samples) {
    cap.half_angle =
        std::clamp(compute_central_angle(cap.pole, sample.location) + margin, cap.half_angle, kMaxHalfAngle);
  }
  return cap;
}

// The two families of harmonics are nearly linearly dependent, so this uses QR factorisation, updated with one block of
// rows at a time, instead of the normal equations.
CapField::CapField(const SphericalCap& cap, int order, std::span<const FieldSample> samples)
    : rotation_(cap.pole), boundary_haversine_(haversine(cap.half_angle)), order_(order) {
  constexpr Eigen::Index kRowsPerBlock = 1024;
  const std::vector<Harmonic> harmonics = make_harmonics(cap.half_angle, order);
  const Eigen::Index harmonic_count = std::ssize(harmonics);
  // The triangular factor R, followed by a block of new rows. The last column contains the sample values.
  Eigen::MatrixXd augmented_matrix = Eigen::MatrixXd::Zero(harmonic_count + 1 + kRowsPerBlock, harmonic_count + 1);
  for (Eigen::Index offset = 0; offset < std::ssize(samples); offset += kRowsPerBlock) {
    for (Eigen::Index row = 0; row < std::min(kRowsPerBlock, std::ssize(samples) - offset); ++row) {
      const FieldSample& sample = samples[offset + row];
      const HarmonicArgument argument(rotation_(sample.location), boundary_haversine_, order);
      const double scale = std::sqrt(sample.weight);
      for (Eigen::Index index = 0; index < harmonic_count; ++index) {
        augmented_matrix(harmonic_count + 1 + row, index) = scale * harmonics[index](argument);
      }
      augmented_matrix(harmonic_count + 1 + row, harmonic_count) = scale * sample.value;
    }
    augmented_matrix = Eigen::MatrixXd(augmented_matrix.householderQr().matrixQR().triangularView<Eigen::Upper>());
  }
  Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> solver;
  solver.setThreshold(1e-8);  // Locations are float32, so smaller pivots are rounding noise.
  const Eigen::VectorXd coefficients = solver.compute(augmented_matrix.topLeftCorner(harmonic_count, harmonic_count))
                                           .solve(augmented_matrix.col(harmonic_count).head(harmonic_count));

  const std::size_t azimuthal_count = 2 * (order + std::size_t{1});
  for (Eigen::Index index = 0; index < harmonic_count; ++index) {
    const auto& [azimuthal_index, polynomial] = harmonics[index];
    polynomials_.resize(std::max(polynomials_.size(), azimuthal_count * polynomial.size()));
    for (std::size_t power = 0; power < polynomial.size(); ++power) {
      polynomials_[power * azimuthal_count + azimuthal_index] += coefficients[index] * polynomial[power];
    }
  }
}

double CapField::operator()(Direction location) const {
  const HarmonicArgument argument(rotation_(location), boundary_haversine_, order_);
  const int azimuthal_count = 2 * (order_ + 1);
  std::array<double, kMaxAzimuthalTerms> sums{};
  for (std::ptrdiff_t offset = std::ssize(polynomials_) - azimuthal_count; offset >= 0; offset -= azimuthal_count) {
    for (int azimuthal_index = 0; azimuthal_index < azimuthal_count; ++azimuthal_index) {
      sums[azimuthal_index] =
          sums[azimuthal_index] * argument.normalized_haversine + polynomials_[offset + azimuthal_index];
    }
  }
  return std::inner_product(sums.begin(), sums.begin() + azimuthal_count, argument.azimuthal_terms.begin(), 0.0);
}

}  // namespace tropofit
