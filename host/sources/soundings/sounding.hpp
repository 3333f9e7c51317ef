// The profile of a radiosonde or an occultation, before quality control.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "atmosphere/column.hpp"
#include "sources/errors.hpp"

namespace tropofit::sources {

inline constexpr const char* kRadiosondeSource = "radiosonde";

/// Unknown values are NaN.
struct Sounding {
  std::string station;
  std::string source = kRadiosondeSource;  ///< For an occultation, the satellite name.
  double time = NAN, latitude = NAN, longitude = NAN;
  double ground_height = NAN;  ///< In m above sea level.
  /// Unsorted. A radiosonde's heights are geopotential and an occultation's geometric, both above sea level.
  std::vector<Level> levels;
  /// std::nullopt if the format does not mark a surface level.
  std::optional<double> surface_pressure;
  bool is_flagged_good = true;

  [[nodiscard]] bool is_radiosonde() const { return source == kRadiosondeSource; }
};

/// Returns true if an occultation's `level` is below the ground. The tolerance covers heights stored in km as float32.
inline bool is_below_ground(const Level& level, const Sounding& sounding) {
  return level.height < sounding.ground_height - 0.01;
}

/// Receives the soundings that a reader parses.
class SoundingSink {
 public:
  virtual ~SoundingSink() = default;
  /// May modify `sounding`.
  virtual void add_sounding(Sounding& sounding) = 0;
  /// `sounding` has the fields that could be parsed, and `error_message` describes the error and its location.
  virtual void add_corrupt_sounding(const Sounding& sounding, const std::string& error_message) = 0;
};

/// Returns the vapour pressure in hPa from `dew_point` in K, or else from `relative_humidity` in per cent; NaN if both
/// are NaN. Throws a CorruptRecordError if the value used is outside the range that sensors report.
double compute_level_vapour_pressure(const Level& level, double dew_point, double relative_humidity);

}  // namespace tropofit::sources
