// Defines the fields of GNSS tables, infers their units and converts their rows.
#include "sources/gnss/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "atmosphere/empirical.hpp"
#include "preprocess/station_names.hpp"
#include "sources/errors.hpp"
#include "sources/field_table.hpp"
#include "sources/field_values.hpp"

namespace tropofit::sources {
namespace {

/// Indices into `kGnssFields`.
enum { kStation, kLatitude, kLongitude, kHeight, kTime, kPwv, kTotalDelay, kPressure, kTemperature, kMeanTemperature };

/// Each of these three functions infers the unit of its argument from the magnitude, and converts the argument.
double infer_millimetres(double total_delay) { return total_delay < 10 ? 1000 * total_delay : total_delay; }
double infer_hectopascals(double pressure) { return pressure > 10'000 ? pressure / 100 : pressure; }
double infer_kelvin(double temperature) {
  return temperature > -99 && temperature < 100 ? temperature + kZeroCelsius : temperature;
}

constexpr std::array<Field, 10> kGnssFields{
    {{{"station", "site"}, ColumnKind::kText},
     kLatitudeField,
     kLongitudeField,
     {{"height", "height_m"}, ColumnKind::kNumber, &quantities::kSurfaceHeight},
     {{"time", "time_utc"}, ColumnKind::kTime},
     {{"pwv", "pwv_mm"}, ColumnKind::kNumber, &kGnssPwv},
     {{"ztd", "ztd_mm"}, ColumnKind::kNumber, &quantities::kTotalDelay, {}, infer_millimetres},
     {{"pressure", "pressure_hpa", "p_hpa"},
      ColumnKind::kNumber,
      &quantities::kSurfacePressure,
      {"p"},
      infer_hectopascals},
     {{"temperature", "temperature_k", "t_degc"},
      ColumnKind::kNumber,
      &quantities::kSurfaceTemperature,
      {"t"},
      infer_kelvin},
     {{"tm", "tm_k"}, ColumnKind::kNumber, &quantities::kSurfaceTemperature, {}, infer_kelvin}}};

Position get_row_position(const FieldTable& table, std::size_t row) {
  return {table.get_value(kLatitude, row), table.get_value(kLongitude, row), table.get_value(kHeight, row)};
}

/// Returns true if `pwv_column` has no unit, no value above 10 and a non-integer value. PWV is never rounded to
/// integer centimetres.
bool may_be_in_centimetres(const Column& pwv_column) {
  constexpr double kMaxCentimetres = 10;
  return pwv_column.units.empty() &&
         std::ranges::none_of(pwv_column.values, [](double value) { return value > kMaxCentimetres; }) &&
         std::ranges::any_of(pwv_column.values, [](double value) { return value > std::floor(value); });
}

/// Throws an InputError if `temperature`, already converted to kelvin, appears to have been in degrees Fahrenheit.
/// Without a declared unit, values below 100 are read as degrees Celsius, so many of them then exceed the highest
/// recorded air temperature.
void check_not_fahrenheit(const Column& temperature, const std::string& source) {
  constexpr double kMaxCelsius = 60, kMaxExceedingFraction = 0.05;
  if (!temperature.units.empty()) return;
  const auto exceeding_count = std::ranges::count_if(temperature.values, [](double kelvin) {
    return kelvin > kZeroCelsius + kMaxCelsius && kelvin < kZeroCelsius + 100;
  });
  const auto value_count = std::ranges::count_if(temperature.values, [](double kelvin) { return !std::isnan(kelvin); });
  if (static_cast<double>(exceeding_count) <= kMaxExceedingFraction * static_cast<double>(value_count)) return;
  throw_wrong_unit(source, temperature, "K or degC",
                   fmt::format("{} of its {} values exceed {:g} degC", exceeding_count, value_count, kMaxCelsius),
                   "degF");
}

bool is_same_position(const Position& a, const Position& b) {
  return a.latitude == b.latitude && a.longitude == b.longitude && a.height == b.height;
}

}  // namespace

std::optional<std::string> read_gnss_table(const std::filesystem::path& path, ReaderContext& context, GnssSink& sink) {
  std::optional<FieldTable> table;
  try {
    table.emplace(path, kGnssFields, context);
  } catch (const InputError& error) {
    return fmt::format("is not SINEX_TRO or SuomiNet, nor can it be read as a CSV of epochs ({})", error.what());
  }
  if (const std::string missing_fields = table->describe_missing_fields({{kStation}, {kTime}, {kPwv, kTotalDelay}});
      !missing_fields.empty()) {
    return "is not SINEX_TRO or SuomiNet, and as a CSV of epochs it " + missing_fields;
  }
  table->read_rows();
  if (table->has_field(kTotalDelay)) check_not_fahrenheit(table->get_column(kTemperature), path);
  const bool may_be_centimetres = may_be_in_centimetres(table->get_column(kPwv));
  for (std::size_t row = 0; row < table->get_row_count(); ++row) {
    try {
      table->check_row(row);
      const GnssRecord record{.station = table->get_column(kStation).text(row),
                              .time = table->get_value(kTime, row),
                              .position = get_row_position(*table, row),
                              .pwv = table->get_value(kPwv, row),
                              .total_delay = table->get_value(kTotalDelay, row),
                              .pressure = table->get_value(kPressure, row),
                              .temperature = table->get_value(kTemperature, row),
                              .mean_temperature = table->get_value(kMeanTemperature, row),
                              .may_be_centimetres = may_be_centimetres && !std::isnan(table->get_value(kPwv, row))};
      if (record.station.empty() || std::isnan(record.time)) {
        throw CorruptRecordError("the station or the time is missing");
      }
      sink.add_record(record);
    } catch (const CorruptRecordError& error) {
      sink.add_corrupt_record(fmt::format("data row {}: {}", row + 1, error.what()));
    }
  }
  return std::nullopt;
}

PositionList::PositionList(ReaderContext& context) {
  const Options& options = context.options;
  if (options.stations.empty()) return;
  FieldTable table(options.stations, std::span(kGnssFields).first(kTime), context);
  if (const std::string missing_fields =
          table.describe_missing_fields({{kStation}, {kLatitude}, {kLongitude}, {kHeight}});
      !missing_fields.empty()) {
    throw InputError(fmt::format("--stations {} {}", options.stations, missing_fields));
  }
  table.read_rows();
  for (std::size_t row = 0; row < table.get_row_count(); ++row) {
    const std::string name = table.get_column(kStation).text(row);
    const Position position = get_row_position(table, row);
    try {
      table.check_row(row);
      if (name.empty() || std::isnan(position.latitude + position.longitude + position.height)) continue;
      if (!position.is_known()) {
        throw CorruptRecordError("the position is out of range. Specify degrees, and metres above the ellipsoid");
      }
      if (!is_same_position(positions_by_name_.emplace(normalize_station_name(name), position).first->second,
                            position)) {
        throw CorruptRecordError("an earlier row has a different position. Remove one of the rows");
      }
    } catch (const CorruptRecordError& error) {
      throw InputError(fmt::format("{}, data row {}, station '{}': {}", options.stations, row + 1, name, error.what()));
    }
    Position& key_position = positions_by_key_.emplace(make_station_key(name), position).first->second;
    if (!is_same_position(key_position, position)) key_position = {};
  }
}

Position PositionList::find_position(const std::string& station) const {
  if (const auto entry = positions_by_name_.find(normalize_station_name(station)); entry != positions_by_name_.end()) {
    return entry->second;
  }
  const auto entry = positions_by_key_.find(make_station_key(station));
  return entry != positions_by_key_.end() ? entry->second : Position();
}

}  // namespace tropofit::sources
