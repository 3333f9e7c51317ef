// Accumulates and formats the time and coordinate ranges of observations.
#include "sources/coverage.hpp"

#include <fmt/format.h>

#include "table/calendar.hpp"

namespace tropofit::sources {

void Coverage::add_location(double latitude, double longitude) {
  const double signed_longitude = longitude > 180 ? longitude - 360 : longitude;
  const double east_longitude = longitude < 0 ? longitude + 360 : longitude;
  latitude_.merge({latitude, latitude});
  signed_longitude_.merge({signed_longitude, signed_longitude});
  east_longitude_.merge({east_longitude, east_longitude});
}

void Coverage::merge(const Coverage& other) {
  time_.merge(other.time_);
  latitude_.merge(other.latitude_);
  signed_longitude_.merge(other.signed_longitude_);
  east_longitude_.merge(other.east_longitude_);
}

std::string Coverage::format_ranges() const {
  if (time_.minimum > time_.maximum) return "nothing";
  const std::string period =
      fmt::format("{} to {}", format_time(std::floor(time_.minimum)), format_time(std::floor(time_.maximum)));
  if (latitude_.minimum > latitude_.maximum) return period + ", at no known position";
  const bool crosses_date_line =
      east_longitude_.maximum - east_longitude_.minimum + 1 < signed_longitude_.maximum - signed_longitude_.minimum;
  const Interval longitude = crosses_date_line ? east_longitude_ : signed_longitude_;
  return fmt::format("{}, latitudes {:.1f} to {:.1f}, longitudes {:.1f} to {:.1f}", period, latitude_.minimum,
                     latitude_.maximum, longitude.minimum, longitude.maximum);
}

}  // namespace tropofit::sources
