// The time range and the bounding box of a set of observations.
#pragma once

#include <cmath>
#include <string>

namespace tropofit::sources {

/// Accumulates the ranges of time, latitude and longitude. NaN values are ignored.
class Coverage {
 public:
  void add_time(double time) { time_.merge({time, time}); }
  void add_location(double latitude, double longitude);
  void merge(const Coverage& other);

  [[nodiscard]] std::string format_ranges() const;

 private:
  struct Interval {
    double minimum = INFINITY, maximum = -INFINITY;

    void merge(Interval other) { *this = {std::fmin(minimum, other.minimum), std::fmax(maximum, other.maximum)}; }
  };

  Interval time_, latitude_;
  Interval signed_longitude_, east_longitude_;  ///< Longitudes in [-180, 180], and in [0, 360].
};

}  // namespace tropofit::sources
