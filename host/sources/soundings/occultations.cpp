// Identifies the product of an occultation file, and converts its variables to soundings.
#include "sources/soundings/occultations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "atmosphere/sphere.hpp"
#include "base/ascii.hpp"
#include "sources/measured_values.hpp"
#include "sources/netcdf_file.hpp"
#include "sources/soundings/level_quantities.hpp"
#include "table/calendar.hpp"

namespace tropofit::sources {
namespace {

std::vector<double> read_sized_variable(const NetcdfFile& file, const char* variable, std::size_t expected_count) {
  std::vector<double> values = file.read_variable(variable);
  if (values.size() != expected_count) {
    throw CorruptRecordError(fmt::format("{} has {} values instead of {}", variable, values.size(), expected_count));
  }
  return values;
}

/// Reads physical quantities from the variables of one file.
struct QuantityReader {
  const NetcdfFile& file;
  const MissingMarkers& markers;

  /// Converts `values` to the unit of `quantity`, with NaN for markers. `format_unit` applies unless `variable`
  /// declares a known unit.
  [[nodiscard]] std::vector<double> decode_values(std::vector<double> values, const char* variable,
                                                  const Quantity& quantity, std::string_view format_unit) const {
    const std::optional<UnitConversion> declared_conversion =
        find_reader_conversion(file.read_text_attribute("units", variable), quantity.unit);
    const UnitConversion convert =
        declared_conversion ? *declared_conversion : *find_reader_conversion(format_unit, quantity.unit);
    markers.replace_declared(values);
    for (double& value : values) value = is_impossible_marker(value, convert(value), quantity) ? NAN : convert(value);
    return values;
  }

  [[nodiscard]] std::vector<double> read_quantity(const char* variable, std::size_t expected_count,
                                                  const Quantity& quantity, std::string_view format_unit) const {
    return decode_values(read_sized_variable(file, variable, expected_count), variable, quantity, format_unit);
  }
};

/// Returns the satellite name for a producer's receiver `code`.
std::string get_satellite_name(std::string_view code) {
  if (code.size() == 4 && code.starts_with("MTP")) return fmt::format("MetOp-{}", code.back());
  if (code.size() == 7 && code.starts_with("METOP-")) return fmt::format("MetOp-{}", code.back());
  if (code.size() == 4 && code.starts_with("C00")) return fmt::format("COSMIC-1 FM{}", code.back());
  if (code.size() == 4 && code.starts_with("C2E")) return fmt::format("COSMIC-2 FM{}", code.back());
  return code.empty() ? "occultation" : std::string(code);
}

/// Returns the stamp RECEIVER.YEAR.DAY.HOUR.MINUTE.TRANSMITTER, from `fileStamp` or else from the second part of
/// `file_name`.
std::string read_cdaac_stamp(const NetcdfFile& file, std::string_view file_name) {
  if (std::string stamp = file.read_text_attribute("fileStamp"); !stamp.empty()) return stamp;
  file_name.remove_prefix(file_name.find_last_of("/:") + 1);
  file_name.remove_prefix(file_name.find('_') + 1);
  return std::string(file_name.substr(0, file_name.find('_')));
}

double read_cdaac_time(const NetcdfFile& file) {
  std::string date = file.read_text_attribute("date");
  std::ranges::replace(date, '_', 'T');
  if (const auto time = parse_iso_time(date)) return *time;
  const auto read_integer_attribute = [&](const char* name) {
    const double value = file.read_number_attribute(name);
    return value >= 0 && value < 1e4 ? static_cast<int>(value) : 0;
  };
  return get_midnight_seconds(read_integer_attribute("year"), read_integer_attribute("month"),
                              read_integer_attribute("day")) +
         3600 * file.read_number_attribute("hour") + 60 * file.read_number_attribute("minute") +
         file.read_number_attribute("second");
}

/// Returns the product part of a CDAAC `file_name`, such as "wetPf2".
std::string_view parse_cdaac_product(std::string_view file_name) {
  file_name.remove_prefix(file_name.find_last_of("/:") + 1);
  return file_name.substr(0, file_name.find('_'));
}

/// CDAAC interpolates weather models to each occultation, into files with the same variables but no quality flag.
bool is_model_profile(const NetcdfFile& file, std::string_view file_name) {
  const std::string_view product = parse_cdaac_product(file_name);
  if (equals_any_ignore_case(product, {"avnPrf", "echPrf", "ecmPrf", "eraPrf", "gfsPrf", "ncpPrf"})) return true;
  return !equals_any_ignore_case(product, {"wetPrf", "wetPf2"}) && file.has_variable("Vp") &&
         std::isnan(file.read_number_attribute("bad"));
}

/// Returns the terrain height in m at the lowest level of the occultation, which wetPf2 stores in km. Returns NaN for
/// other products.
double read_terrain_height(const NetcdfFile& file) {
  const double height = 1000 * file.read_number_attribute("terrain_height");
  // A negative height is the sea floor or a depression; no profile starts below sea level.
  return height > -9000 && height < 9000 ? std::max(height, 0.0) : NAN;
}

/// Sets the position of `sounding` to that of the level nearest to `bottom_height`: the tangent point drifts by 100 km
/// or more, and most vapour is in the lowest levels. Levels without a position, such as wetPrf's lowest, are skipped.
/// If no level has one, the nominal position remains.
void set_position_at_height(const QuantityReader& reader, const std::vector<double>& heights, double bottom_height,
                            Sounding& sounding) {
  const auto [latitude_name, longitude_name] =
      reader.file.has_variable("Lat") ? std::pair("Lat", "Lon") : std::pair("lat", "lon");
  if (!reader.file.has_variable(latitude_name) || !reader.file.has_variable(longitude_name)) return;
  const std::vector<double> latitudes =
      reader.decode_values(reader.file.read_variable(latitude_name), latitude_name, quantities::kLatitude, "degree");
  const std::vector<double> longitudes =
      reader.decode_values(reader.file.read_variable(longitude_name), longitude_name, quantities::kLongitude, "degree");
  if (latitudes.size() != heights.size() || longitudes.size() != heights.size()) return;
  double min_distance = INFINITY;
  for (std::size_t level = 0; level < heights.size(); ++level) {
    const double distance = std::abs(heights[level] - bottom_height);
    if (!(distance < min_distance) || !is_valid_position(latitudes[level], longitudes[level])) continue;
    min_distance = distance;
    sounding.latitude = latitudes[level];
    sounding.longitude = longitudes[level];
  }
}

void read_cdaac(const QuantityReader& reader, const std::string& file_name, Sounding& sounding) {
  const NetcdfFile& file = reader.file;
  sounding.station = read_cdaac_stamp(file, file_name);
  sounding.source = get_satellite_name(sounding.station.substr(0, sounding.station.find('.')));
  sounding.time = read_cdaac_time(file);
  sounding.latitude = file.read_number_attribute("lat");
  sounding.longitude = file.read_number_attribute("lon");
  // A failed retrieval may be a placeholder, with no time or no profile.
  sounding.is_flagged_good =
      file.read_number_attribute("bad") == 0 && !std::isnan(sounding.time) && file.has_variable("Vp");
  if (!sounding.is_flagged_good) return;

  sounding.ground_height = read_terrain_height(file);
  const std::vector<double> heights =
      reader.decode_values(file.read_variable("MSL_alt"), "MSL_alt", kLevelHeight, "km");
  const std::vector<double> pressures = reader.read_quantity("Pres", heights.size(), kLevelPressure, "hPa");
  const std::vector<double> temperatures = reader.read_quantity("Temp", heights.size(), kLevelTemperature, "degC");
  const std::vector<double> vapour_pressures =
      reader.read_quantity("Vp", heights.size(), quantities::kVapourPressure, "hPa");
  double bottom_height = INFINITY;
  for (std::size_t level = 0; level < heights.size(); ++level) {
    if (std::isnan(heights[level] + pressures[level] + temperatures[level] + vapour_pressures[level])) continue;
    sounding.levels.push_back(
        {pressures[level], heights[level], temperatures[level] + kZeroCelsius, vapour_pressures[level]});
    if (!is_below_ground(sounding.levels.back(), sounding)) bottom_height = std::min(bottom_height, heights[level]);
  }
  set_position_at_height(reader, heights, bottom_height, sounding);
}

void read_wegener(const QuantityReader& reader, SoundingSink& sink) {
  const NetcdfFile& file = reader.file;
  const std::optional<TimeUnits> units = parse_time_units(file.read_text_attribute("units", "time"), "");
  if (!units) throw CorruptRecordError("the units of 'time' have no reference date");
  const std::string receiver = file.read_text_attribute("receiver_id");
  const std::vector<double> heights =
      reader.decode_values(file.read_variable("altitude"), "altitude", kLevelHeight, "m");
  const std::vector<double> times = file.read_variable("time");
  const std::size_t event_count = times.size();
  const std::size_t value_count = event_count * heights.size();
  const std::vector<double> latitudes = reader.read_quantity("latitude", event_count, quantities::kLatitude, "degree");
  const std::vector<double> longitudes =
      reader.read_quantity("longitude", event_count, quantities::kLongitude, "degree");
  const std::vector<double> ground_heights =
      reader.read_quantity("surface_altitude", event_count, quantities::kSurfaceHeight, "m");
  const std::vector<double> flags = read_sized_variable(file, "qc_total", event_count);
  const std::vector<double> temperatures =
      reader.read_quantity("temperature", value_count, kLevelTemperatureKelvin, "K");
  const std::vector<double> humidities =
      reader.read_quantity("specific_humidity", value_count, kSpecificHumidity, "kg/kg");
  const std::vector<double> densities = reader.read_quantity("density", value_count, kAirDensity, kAirDensity.unit);

  for (std::size_t event = 0; event < times.size(); ++event) {
    Sounding sounding{.source = get_satellite_name(receiver),
                      .time = units->epoch + times[event] * units->seconds / static_cast<double>(units->tick_count),
                      .latitude = latitudes[event],
                      .longitude = longitudes[event],
                      .ground_height = ground_heights[event],
                      .is_flagged_good = flags[event] == 0};
    // The file has no profile identifiers, so one is built from the receiver, the date and the event index.
    sounding.station = fmt::format("{}.{}.{}", receiver, format_time(units->epoch).substr(0, 10), event);
    sounding.levels.reserve(heights.size());
    for (std::size_t level = 0; level < heights.size(); ++level) {
      const std::size_t index = event * heights.size() + level;
      const double humidity = humidities[index];
      const double pressure = densities[index] * kDryGasConstant * temperatures[index] * (1 + 0.608 * humidity) / 100;
      sounding.levels.push_back(
          {pressure, heights[level], temperatures[index], compute_vapour_pressure(humidity, pressure)});
    }
    sink.add_sounding(sounding);
  }
}

}  // namespace

std::optional<std::string> read_occultations(std::string_view bytes, const std::string& file_name, SoundingSink& sink,
                                             const MissingMarkers& markers) {
  Sounding sounding;
  try {
    const NetcdfFile file(bytes);
    if (file.has_variable("qc_total") && file.has_variable("altitude")) {
      if (!file.has_variable("specific_humidity")) {
        return "contains dry occultation profiles. Download the Wegener Center's moist ones";
      }
      read_wegener({file, markers}, sink);
      return std::nullopt;
    }
    if (file.has_variable("MSL_alt") && is_model_profile(file, file_name)) {
      return "contains a weather-model profile, such as CDAAC's echPrf or gfsPrf, and not an occultation. Download "
             "wetPrf or wetPf2 instead";
    }
    if (file.has_variable("MSL_alt") && file.has_variable("Temp") && !file.has_variable("Vp")) {
      return "contains a dry occultation profile. Download wetPrf or wetPf2 instead of atmPrf";
    }
    if (!file.has_variable("MSL_alt") && std::isnan(file.read_number_attribute("bad")) &&
        file.read_text_attribute("fileStamp").empty()) {
      return "is netCDF or HDF5, but contains no occultation profile from CDAAC or the Wegener Center";
    }
    read_cdaac({file, markers}, file_name, sounding);
    sink.add_sounding(sounding);
  } catch (const CorruptRecordError& error) {
    sink.add_corrupt_sounding(sounding, error.what());
  }
  return std::nullopt;
}

}  // namespace tropofit::sources
