// One epoch of a GNSS troposphere product, before validation.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <variant>

#include "atmosphere/sphere.hpp"
#include "preprocess/quantities.hpp"

namespace tropofit::sources {

/// The maximum excludes 99 and 99.9, so that they are treated as markers. No station has measured 90 mm.
inline constexpr Quantity kGnssPwv{"precipitable water", "mm", quantities::kPrecipitableWater.minimum, 98};

/// Latitude and longitude in degrees, and height in m above the ellipsoid.
struct Position {
  double latitude = NAN, longitude = NAN, height = NAN;

  [[nodiscard]] bool is_known() const {
    return is_valid_position(latitude, longitude) && height > -1000 && height < 10'000;
  }
  [[nodiscard]] Direction get_direction() const { return Direction::from_degrees(latitude, longitude); }
};

/// Unknown values are NaN.
struct GnssRecord {
  std::string station;
  double time = NAN;
  Position position;
  double pwv = NAN, total_delay = NAN, dry_delay = NAN, wet_delay = NAN;  ///< mm
  double pressure = NAN;                                                  ///< hPa
  double temperature = NAN, mean_temperature = NAN;                       ///< K
  bool is_preliminary = false;      ///< A final solution for the same epoch takes precedence.
  bool may_be_centimetres = false;  ///< The file declares no unit for `pwv`, and no value exceeds 10.
};

/// Receives the records that a reader parses.
class GnssSink {
 public:
  virtual ~GnssSink() = default;
  virtual void add_record(const GnssRecord& record) = 0;
  /// `error_message` describes the error in one record and its location.
  virtual void add_corrupt_record(const std::string& error_message) = 0;
};

/// Returns the PWV of `record` in mm, either as stored or computed from its delays at `position`. If there is no valid
/// PWV, returns the drop reason.
std::variant<double, std::string_view> compute_pwv(const GnssRecord& record, const Position& position);

/// Returns `name` normalised by `normalize_station_name`. A long name, such as WTZR00DEU, is reduced to its
/// four-character short name.
std::string make_station_key(std::string_view name);

}  // namespace tropofit::sources
