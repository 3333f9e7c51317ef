// Locations on a spherical Earth as unit vectors, which need no special cases at the poles or the antimeridian.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

namespace tropofit {

inline constexpr double kEarthRadiusKm = 6371;
inline constexpr double kRadiansPerDegree = std::numbers::pi / 180;

/// Returns true if `latitude` is in [-90, 90] and `longitude` is in [-180, 360] degrees. Fill values fail this test.
inline bool is_valid_position(double latitude, double longitude) {
  return std::abs(latitude) <= 90 && longitude >= -180 && longitude <= 360;
}

/// Maps a valid `longitude` to [-180, 180) degrees.
inline double to_signed_longitude(double longitude) { return longitude < 180 ? longitude : longitude - 360; }

/// A unit vector, accurate to 0.5 m on the Earth's surface. The components are NaN for an invalid location.
struct Direction {
  float x, y, z;

  /// Returns NaN components unless `is_valid_position(latitude, longitude)`.
  static Direction from_degrees(double latitude, double longitude) {
    if (!is_valid_position(latitude, longitude)) return {NAN, NAN, NAN};
    const double cos_latitude = std::cos(latitude * kRadiansPerDegree);
    return {static_cast<float>(cos_latitude * std::cos(longitude * kRadiansPerDegree)),
            static_cast<float>(cos_latitude * std::sin(longitude * kRadiansPerDegree)),
            static_cast<float>(std::sin(latitude * kRadiansPerDegree))};
  }

  [[nodiscard]] bool is_valid() const { return !std::isnan(x); }
  [[nodiscard]] float get_latitude() const {
    return static_cast<float>(std::atan2(z, std::sqrt(x * x + y * y)) / kRadiansPerDegree);
  }
  [[nodiscard]] float get_longitude() const { return static_cast<float>(std::atan2(y, x) / kRadiansPerDegree); }
};

inline float compute_squared_chord(Direction a, Direction b) {
  return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) + (a.z - b.z) * (a.z - b.z);
}

/// Returns the angle between `a` and `b`, in radians.
inline double compute_central_angle(Direction a, Direction b) {
  return 2 * std::asin(std::fmin(1, std::sqrt(compute_squared_chord(a, b)) / 2));
}

/// A weighted sum of directions. Negative weights extrapolate.
struct DirectionSum {
  double x = 0, y = 0, z = 0;

  DirectionSum& add_direction(Direction location, double weight = 1) {
    x += weight * location.x;
    y += weight * location.y;
    z += weight * location.z;
    return *this;
  }

  [[nodiscard]] Direction get_mean_direction() const {
    const double scale = 1 / std::sqrt(x * x + y * y + z * z);
    return {static_cast<float>(scale * x), static_cast<float>(scale * y), static_cast<float>(scale * z)};
  }
};

/// The rotation that maps a given location to the north pole.
class PoleRotation {
 public:
  explicit PoleRotation(Direction pole) {
    const double longitude = std::atan2(double{pole.y}, double{pole.x});
    const double latitude = std::atan2(double{pole.z}, std::hypot(double{pole.x}, double{pole.y}));
    cos_longitude_ = std::cos(longitude);
    sin_longitude_ = std::sin(longitude);
    cos_latitude_ = std::cos(latitude);
    sin_latitude_ = std::sin(latitude);
  }

  /// Returns the components of `location` along the south, east and zenith axes at the pole.
  std::array<double, 3> operator()(Direction location) const {
    const double equatorial_component = cos_longitude_ * location.x + sin_longitude_ * location.y;
    return {sin_latitude_ * equatorial_component - cos_latitude_ * location.z,
            cos_longitude_ * location.y - sin_longitude_ * location.x,
            cos_latitude_ * equatorial_component + sin_latitude_ * location.z};
  }

 private:
  double cos_longitude_, sin_longitude_, cos_latitude_, sin_latitude_;
};

}  // namespace tropofit
