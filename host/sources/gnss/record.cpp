// Computes the PWV of a GNSS record, and the lookup key of a station name.
#include "sources/gnss/record.hpp"

#include <algorithm>

#include "atmosphere/empirical.hpp"
#include "atmosphere/gnss_water.hpp"
#include "base/ascii.hpp"
#include "preprocess/station_names.hpp"

namespace tropofit::sources {

std::variant<double, std::string_view> compute_pwv(const GnssRecord& record, const Position& position) {
  constexpr double kMaxPwv = 100;
  double pwv = record.pwv;
  if (std::isnan(pwv)) {
    if (std::isnan(record.total_delay) && std::isnan(record.wet_delay)) return "no PWV and no delay";
    double wet_delay =
        record.total_delay - compute_hydrostatic_delay(record.pressure, position.latitude, position.height);
    if (!std::isnan(wet_delay) && !is_pressure_plausible(record.pressure, position.height)) {
      return "a pressure that does not fit the station's height, such as one reduced to sea level";
    }
    if (std::isnan(wet_delay)) {
      wet_delay = std::isnan(record.wet_delay) ? record.total_delay - record.dry_delay : record.wet_delay;
    }
    const double mean_temperature = std::isnan(record.mean_temperature)
                                        ? compute_bevis_mean_temperature(record.temperature)
                                        : record.mean_temperature;
    if (std::isnan(wet_delay) || std::isnan(mean_temperature)) {
      return "a delay without the pressure and temperature that turn it into PWV";
    }
    if (mean_temperature < 200 || mean_temperature > 320) return "an impossible temperature";
    pwv = convert_zwd_to_pwv(wet_delay, mean_temperature);
  }
  if (!(pwv >= kGnssPwv.minimum && pwv <= kMaxPwv)) return "a PWV under -5 or over 100 mm";
  return pwv;
}

std::string make_station_key(std::string_view name) {
  const std::string key = normalize_station_name(name);
  const bool is_long_name =
      key.size() == 9 && is_digit_string(key.substr(4, 2)) && std::ranges::all_of(key.substr(6), is_letter);
  return is_long_name ? key.substr(0, 4) : key;
}

}  // namespace tropofit::sources
