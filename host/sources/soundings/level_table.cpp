// Validates a CSV of levels, and converts its rows to soundings.
#include "sources/soundings/level_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "preprocess/station_names.hpp"
#include "sources/field_table.hpp"
#include "sources/soundings/flights.hpp"
#include "sources/soundings/level_quantities.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {
namespace {

/// Indices into `kLevelFields`.
enum {
  kStationIndex,
  kTimeIndex,
  kPressureIndex,
  kTemperatureIndex,
  kLatitudeIndex,
  kLongitudeIndex,
  kDewPointIndex,
  kHumidityIndex,
  kElevationIndex,
  kHeightIndex,
  kLevelTypeIndex
};

/// Each name includes its unit, so that no unit is guessed. A quantity with only one unit also has a short name. The
/// names with spaces are the University of Wyoming's.
constexpr std::array<Field, 11> kLevelFields{
    {{{"station"}, ColumnKind::kText},
     {{"time_utc", "time"}, ColumnKind::kTime},
     {{"p_hpa"}, ColumnKind::kNumber, &kLevelPressure, {"p", "pres", "press", "pressure"}},
     {{"t_degc"}, ColumnKind::kNumber, &kLevelTemperature, {"t", "temp", "temperature"}},
     kLatitudeField,
     kLongitudeField,
     {{"td_degc"},
      ColumnKind::kNumber,
      &kLevelTemperature,
      {"td", "dwpt", "dewpoint", "dew_point", "dew_point_temperature", "dewpoint_temperature"}},
     {{"rh_pct", "rh_%", "rh_fraction", "relative humidity_%", "relative_humidity_%", "relative_humidity_pct"},
      ColumnKind::kNumber,
      &kRelativeHumidity,
      {"rh", "relh", "relative_humidity"}},
     {{"elev_m"}, ColumnKind::kNumber, &quantities::kSurfaceHeight, {"elev", "elevation"}},
     {{"gph_m"}, ColumnKind::kNumber, &kLevelHeight, {"gph", "hght", "geopotential_height"}},
     {{"lvltyp2"}}}};

/// Returns the maximum relative humidity of `rows` if it is evidently a fraction and is used for lack of a dew point;
/// otherwise NaN. No sounding is below 2 % at all of its levels in the lower troposphere.
double find_fractional_humidity(const FieldTable& table, std::ranges::range auto rows) {
  constexpr double kMaxFraction = 2, kMinPressure = 500;
  double maximum = 0;
  bool is_humidity_used = false;
  for (const std::size_t row : rows) {
    const double humidity = table.get_value(kHumidityIndex, row);
    if (humidity >= kMaxFraction) return NAN;
    if (std::isnan(humidity)) continue;
    maximum = std::max(maximum, humidity);
    is_humidity_used |=
        table.get_value(kPressureIndex, row) >= kMinPressure && std::isnan(table.get_value(kDewPointIndex, row));
  }
  return is_humidity_used ? maximum : NAN;
}

/// Throws an InputError for a wrong unit that the range check misses: pressure in kPa, height in ft or km, or humidity
/// as a fraction.
void check_level_units(const FieldTable& table, const std::string& source) {
  constexpr double kMaxKilopascals = 115;
  double max_pressure = NAN;
  double height_ratio = NAN;
  std::ptrdiff_t net_wrong_height_votes = 0;
  for (std::size_t row = 0; row < table.get_row_count(); ++row) {
    const double pressure = table.get_value(kPressureIndex, row);
    max_pressure = pressure > max_pressure || std::isnan(max_pressure) ? pressure : max_pressure;
    constexpr std::ptrdiff_t kDecisiveVoteMargin = 1000;
    if (!(pressure >= 200 && pressure <= 500) || std::abs(net_wrong_height_votes) >= kDecisiveVoteMargin) continue;
    // Between these pressures, heights differ from the standard atmosphere's by under 20 %.
    const double ratio = table.get_value(kHeightIndex, row) / compute_standard_height(pressure);
    if (std::isnan(ratio)) continue;
    const bool is_wrong_unit = ratio < 0.6 || ratio > 1.6;
    net_wrong_height_votes += is_wrong_unit ? 1 : -1;
    if (is_wrong_unit) height_ratio = ratio;
  }
  if (max_pressure < kMaxKilopascals) {
    throw_wrong_unit(source, table.get_column(kPressureIndex), "hPa",
                     fmt::format("its largest value is {:g}", max_pressure), "kPa");
  }
  if (net_wrong_height_votes > 0) {
    throw_wrong_unit(source, table.get_column(kHeightIndex), "m",
                     fmt::format("it is {:.3g} times the height of its pressure", height_ratio),
                     height_ratio > 1 ? "ft" : "km");
  }
  if (const double maximum = find_fractional_humidity(table, std::views::iota(0UZ, table.get_row_count()));
      !std::isnan(maximum)) {
    throw InputError(
        fmt::format("{}: column '{}' is at most {:g}, so its unit is a fraction and not per cent. Multiply it by 100, "
                    "or name it rh_fraction",
                    source, table.get_column(kHumidityIndex).name, maximum));
  }
}

void add_level(const FieldTable& table, std::size_t row, Sounding& sounding) {
  Level level{table.get_value(kPressureIndex, row), table.get_value(kHeightIndex, row),
              table.get_value(kTemperatureIndex, row) + kZeroCelsius, NAN};
  level.vapour_pressure = compute_level_vapour_pressure(level, table.get_value(kDewPointIndex, row) + kZeroCelsius,
                                                        table.get_value(kHumidityIndex, row));
  sounding.levels.push_back(level);
  if (table.get_value(kLevelTypeIndex, row) == 1 && std::isnan(*sounding.surface_pressure)) {
    sounding.surface_pressure = level.pressure;
  }
}

/// Returns true if the elevation is a conventional marker, such as 999.9, and a level with a humidity lies more
/// than 100 m below it.
bool is_marker_elevation(const Sounding& sounding) {
  constexpr double kHeightTolerance = 100;
  return is_conventional_marker(sounding.ground_height) &&
         std::ranges::any_of(sounding.levels, [&](const Level& level) {
           return std::isfinite(level.vapour_pressure) && level.height < sounding.ground_height - kHeightTolerance;
         });
}

/// Builds one sounding and passes it to `sink`. `rows` are sorted by descending pressure, so a drifting balloon gets
/// the time and the position of its launch.
void read_sounding(const FieldTable& table, std::ranges::range auto rows, const std::string& default_station,
                   const StationList& stations, SoundingSink& sink) {
  Sounding sounding{
      .station = table.has_field(kStationIndex) ? table.get_column(kStationIndex).text(rows[0]) : default_station,
      .time = table.get_value(kTimeIndex, rows[0])};
  if (table.has_field(kLevelTypeIndex)) sounding.surface_pressure = NAN;
  const auto station_entry =
      stations.empty() ? stations.end() : stations.find(normalize_station_name(sounding.station));
  const Site site = station_entry != stations.end() ? station_entry->second : Site{NAN, NAN, NAN};
  const auto find_first_value = [&](int field, double fallback) {
    const auto row = std::ranges::find_if(
        rows, [&](std::size_t candidate_row) { return !std::isnan(table.get_value(field, candidate_row)); });
    return row != rows.end() ? table.get_value(field, *row) : fallback;
  };
  sounding.latitude = find_first_value(kLatitudeIndex, site.latitude);
  sounding.longitude = find_first_value(kLongitudeIndex, site.longitude);
  sounding.ground_height = find_first_value(kElevationIndex, site.elevation);
  for (const std::size_t row : rows) {
    try {
      table.check_row(row);
      if (sounding.station.empty()) throw CorruptRecordError("the station name is empty");
      add_level(table, row, sounding);
    } catch (const CorruptRecordError& error) {
      sink.add_corrupt_sounding(sounding, fmt::format("data row {}: {}", row + 1, error.what()));
      return;
    }
  }
  if (is_marker_elevation(sounding)) {
    sink.add_corrupt_sounding(sounding,
                              fmt::format("its elevation, {0:g} m, lies above measured levels. If that marks a missing "
                                          "value, add --missing {0:g}",
                                          sounding.ground_height));
    return;
  }
  if (const double maximum = find_fractional_humidity(table, rows); !std::isnan(maximum)) {
    sink.add_corrupt_sounding(sounding,
                              fmt::format("its relative humidity is at most {:g}, so it is a fraction and not per "
                                          "cent. Multiply it by 100",
                                          maximum));
    return;
  }
  sink.add_sounding(sounding);
}

}  // namespace

std::optional<std::string> read_level_table(const std::filesystem::path& path, ReaderContext& context,
                                            const StationList& stations, SoundingSink& sink) {
  std::optional<FieldTable> optional_table;
  try {
    optional_table.emplace(path, kLevelFields, context);
  } catch (const InputError& error) {
    return fmt::format("is not IGRA text or netCDF, nor can it be read as a CSV of levels ({})", error.what());
  }
  FieldTable& table = *optional_table;
  const std::string missing_fields = table.describe_missing_fields(
      {{kTimeIndex}, {kPressureIndex}, {kTemperatureIndex}, {kDewPointIndex, kHumidityIndex}});
  if (!missing_fields.empty()) return "is not IGRA text or netCDF, and as a CSV of levels it " + missing_fields;
  const std::string default_station(trim_station_name(context.options.station));
  if (!table.has_field(kStationIndex)) {
    if (default_station.empty()) {
      return "is a CSV of levels without a column 'station'. Specify its station with --station NAME, or its column "
             "with --column station=COLUMN";
    }
    context.record_option_use("--station");
  }

  table.read_rows();
  check_level_units(table, path);
  std::vector<LevelKey> levels(table.get_row_count());
  for (std::size_t row = 0; row < levels.size(); ++row) {
    levels[row] = {table.has_field(kStationIndex) ? table.get_value(kStationIndex, row) : 0,
                   table.get_value(kTimeIndex, row), table.get_value(kPressureIndex, row), row};
  }
  for_each_flight(std::move(levels), [&](std::span<const LevelKey> flight) {
    read_sounding(table, flight | std::views::transform(&LevelKey::row), default_station, stations, sink);
  });
  return std::nullopt;
}

}  // namespace tropofit::sources
