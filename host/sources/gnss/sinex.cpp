// Parses SINEX_TRO. Lines are split at whitespace, because real files do not follow the format's fixed columns.
#include "sources/gnss/sinex.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "atmosphere/empirical.hpp"
#include "preprocess/station_names.hpp"
#include "sources/gnss/markers.hpp"
#include "sources/gnss/tokens.hpp"
#include "sources/time_scales.hpp"

namespace tropofit::sources {
namespace {

struct SinexField {
  std::array<std::string_view, 3> names;
  double GnssRecord::* member;
  double max_value;  ///< Upper bound of a station's typical value; 0 for a delay.
  const Quantity* quantity;

  [[nodiscard]] bool has_name(std::string_view name) const {
    return !name.empty() && std::ranges::count(names, name) > 0;
  }
};

/// Some of the names are specific to the Nevada Geodetic Laboratory.
constexpr std::array<SinexField, 7> kSinexFields{
    {{{"TROTOT"}, &GnssRecord::total_delay, 0, &quantities::kTotalDelay},
     {{"TRODRY"}, &GnssRecord::dry_delay, 0, &quantities::kTotalDelay},
     {{"TROWET", "TRWET"}, &GnssRecord::wet_delay, 0, &quantities::kWetDelay},
     {{"IWV", "PWV", "WVAPOR"}, &GnssRecord::pwv, 100, &kGnssPwv},
     {{"PRESS"}, &GnssRecord::pressure, 1100, &quantities::kSurfacePressure},
     {{"TEMDRY"}, &GnssRecord::temperature, 350, &quantities::kSurfaceTemperature},
     {{"WMTEMP", "MTEMP"}, &GnssRecord::mean_temperature, 350, &quantities::kSurfaceTemperature}}};

/// Returns true if most values of `sinex_field` are temperatures in degrees Celsius. Files without declared units use
/// either that or kelvin, and the two ranges do not overlap. 0 and -9.9 may be markers in either unit, so they are
/// ignored.
bool is_in_celsius(std::span<GnssRecord* const> records, const SinexField& sinex_field, double scale) {
  if (sinex_field.quantity != &quantities::kSurfaceTemperature) return false;
  std::ptrdiff_t net_celsius_votes = 0;
  for (const GnssRecord* record : records) {
    const double value = scale * (record->*sinex_field.member);
    if (sinex_field.quantity->is_possible(value)) --net_celsius_votes;
    if (sinex_field.quantity->is_possible(value + kZeroCelsius) && value != 0 && value != kSuomiNetMarker) {
      ++net_celsius_votes;
    }
  }
  return net_celsius_votes > 0;
}

/// Parses YY:DDD:SSSSS or YYYY:DDD:SSSSS. Throws a CorruptRecordError if `token` is malformed.
double parse_epoch(std::string_view token) {
  const std::size_t colon_index = token.find(':');
  double time = NAN;
  if ((colon_index == 2 || colon_index == 4) && token.size() >= colon_index + 10 && token[colon_index + 4] == ':' &&
      is_digit_string(token.substr(0, colon_index))) {
    const int year = static_cast<int>(parse_numeric_token(token.substr(0, colon_index)));
    const double second = parse_numeric_token(token.substr(colon_index + 5));
    if (second >= 0 && second <= kSecondsPerDay) {
      const int century = colon_index == 4 ? 0 : year > 50 ? 1900 : 2000;
      time =
          convert_day_of_year_to_time(year + century, parse_numeric_token(token.substr(colon_index + 1, 3))) + second;
    }
  }
  if (std::isnan(time)) throw CorruptRecordError(quote_cell(token) + " is not an epoch");
  return time;
}

/// Converts geocentric coordinates in m to a position on GRS 80 by Bowring's formula, which is accurate to 1 mm near
/// the surface.
Position convert_geocentric_position(double x, double y, double z) {
  constexpr double kSemiMajorAxis = 6378137, kSemiMinorAxis = 6356752.314140,
                   kSquaredAxisDifference = kSemiMajorAxis * kSemiMajorAxis - kSemiMinorAxis * kSemiMinorAxis;
  const double axial_distance = std::hypot(x, y);
  const double reduced_latitude = std::atan2(z * kSemiMajorAxis, axial_distance * kSemiMinorAxis);
  const double latitude =
      std::atan2(z + kSquaredAxisDifference / kSemiMinorAxis * std::pow(std::sin(reduced_latitude), 3),
                 axial_distance - kSquaredAxisDifference / kSemiMajorAxis * std::pow(std::cos(reduced_latitude), 3));
  const double height = axial_distance * std::cos(latitude) + z * std::sin(latitude) -
                        std::hypot(kSemiMajorAxis * std::cos(latitude), kSemiMinorAxis * std::sin(latitude));
  return {latitude / kRadiansPerDegree, std::atan2(y, x) / kRadiansPerDegree, height};
}

/// Returns up to `max_count` trailing `tokens` that have a decimal point.
std::span<const std::string_view> get_trailing_decimals(std::span<const std::string_view> tokens,
                                                        std::size_t max_count) {
  const auto is_decimal = [](std::string_view token) {
    return token.find('.') != std::string_view::npos && is_digit(token.back());
  };
  return tokens.last(
      std::min<std::size_t>(max_count, std::find_if_not(tokens.rbegin(), tokens.rend(), is_decimal) - tokens.rbegin()));
}

/// Parses one SINEX_TRO file line by line. Records are buffered until `finish_file`.
class SinexParser {
 public:
  SinexParser(GnssSink& sink, const MissingMarkers& markers) : sink_(&sink), markers_(&markers) {}

  void parse_line(std::string_view line, std::size_t line_number) {
    split_tokens(line, tokens_);
    if (tokens_.empty() || tokens_[0] == "...") return;
    if (line[0] == '+' || line[0] == '-') {
      block_name_ = line[0] == '+' ? tokens_[0].substr(1) : "";
    } else if (line[0] == '*') {
      const bool is_heading =
          block_name_ == "TROP/SOLUTION" && tokens_.size() > 2 && tokens_[1].find("EPOCH") != std::string_view::npos;
      if (is_heading) heading_names_.assign(tokens_.begin() + 2, tokens_.end());
    } else {
      try {
        parse_data_line();
      } catch (const CorruptRecordError& error) {
        // Errors in other blocks are not logged: a station with an unreadable position is counted as having none.
        if (block_name_ == "TROP/SOLUTION") {
          sink_->add_corrupt_record(fmt::format("line {}: {}", line_number, error.what()));
        }
      }
    }
  }

  void finish_file() {
    if (block_name_ == "TROP/SOLUTION") {
      // The last record may end in a truncated number.
      if (!records_.empty()) records_.pop_back();
      sink_->add_corrupt_record("the file is truncated within the TROP/SOLUTION block");
    }
    const auto stations = group_by_station();
    for (const SinexField& sinex_field : kSinexFields) {
      if (std::ranges::all_of(records_, [](double value) { return std::isnan(value); }, sinex_field.member)) continue;
      const double scale = find_scale(sinex_field);
      for (const auto& [name, records] : stations) {
        const double offset = is_in_celsius(records, sinex_field, scale) ? kZeroCelsius : 0;
        decode_record_field(records, sinex_field.member, *sinex_field.quantity, {scale, offset}, *markers_);
      }
    }
    for (const auto& [name, records] : stations) {
      const auto entry = positions_.find(normalize_station_name(name));
      if (entry == positions_.end()) continue;
      for (GnssRecord* record : records) record->position = entry->second;
    }
    for (GnssRecord& record : records_) {
      if (is_gps_time_) record.time = convert_gps_time_to_utc(record.time);
      sink_->add_record(record);
    }
  }

 private:
  [[nodiscard]] std::map<std::string_view, std::vector<GnssRecord*>> group_by_station() {
    std::map<std::string_view, std::vector<GnssRecord*>> stations;
    auto current_station = stations.end();
    for (GnssRecord& record : records_) {
      if (current_station == stations.end() || current_station->first != record.station) {
        current_station = stations.try_emplace(record.station).first;
      }
      current_station->second.push_back(&record);
    }
    return stations;
  }

  void parse_data_line() {
    if (block_name_ == "TROP/SOLUTION") {
      parse_solution();
    } else if (block_name_ == "TROP/DESCRIPTION") {
      parse_description();
    } else if (block_name_ == "SITE/ID") {
      if (const Position position = parse_site_position(); position.is_known()) {
        positions_.emplace(normalize_station_name(tokens_[0]), position);
      }
    } else if (block_name_ == "SITE/COORDINATES" || block_name_ == "TROP/STA_COORDINATES") {
      const std::size_t x_index = block_name_ == "SITE/COORDINATES" ? 6 : 4;
      if (tokens_.size() < x_index + 3) return;
      const Position position =
          convert_geocentric_position(parse_numeric_token(tokens_[x_index]), parse_numeric_token(tokens_[x_index + 1]),
                                      parse_numeric_token(tokens_[x_index + 2]));
      if (position.is_known()) positions_[normalize_station_name(tokens_[0])] = position;
    }
  }

  void parse_description() {
    const bool is_parameter_line = tokens_.size() > 3 && tokens_[0] == "TROPO" && tokens_[1].starts_with("PARAMETER");
    if (tokens_[0].starts_with("SOLUTION_FIELDS_")) {
      declared_names_.insert(declared_names_.end(), tokens_.begin() + 1, tokens_.end());
    } else if (is_parameter_line && tokens_[2].starts_with("NAMES")) {
      declared_names_.insert(declared_names_.end(), tokens_.begin() + 3, tokens_.end());
    } else if (is_parameter_line && tokens_[2].starts_with("UNITS")) {
      std::transform(tokens_.begin() + 3, tokens_.end(), std::back_inserter(declared_factors_), parse_numeric_token);
    } else if (tokens_.size() == 3 && tokens_[0] == "TIME" && tokens_[1].starts_with("SYSTEM")) {
      is_gps_time_ = tokens_[2].starts_with('G');
    }
  }

  /// Parses a SITE/ID line from the right, because the description before the coordinates may contain spaces.
  [[nodiscard]] Position parse_site_position() const {
    if (const auto decimals = get_trailing_decimals(tokens_, 4); decimals.size() >= 3) {
      return {parse_numeric_token(decimals[1]), parse_numeric_token(decimals[0]), parse_numeric_token(decimals[2])};
    }
    if (tokens_.size() < 8) return {};
    const auto parse_angle = [](const std::string_view* parts) {
      const double magnitude = std::abs(parse_numeric_token(parts[0])) + std::abs(parse_numeric_token(parts[1])) / 60 +
                               std::abs(parse_numeric_token(parts[2])) / 3600;
      return std::any_of(parts, parts + 3, [](std::string_view part) { return part.starts_with('-'); }) ? -magnitude
                                                                                                        : magnitude;
    };
    return {parse_angle(&tokens_.end()[-4]), parse_angle(&tokens_.end()[-7]), parse_numeric_token(tokens_.back())};
  }

  /// Parses a TROP/SOLUTION line. The block's heading comment takes precedence over the declared fields, which are
  /// wrong in the Nevada Geodetic Laboratory's files.
  void parse_solution() {
    const auto matches_tokens = [&](const std::vector<std::string>& names) {
      return names.size() + 2 == tokens_.size() && std::ranges::any_of(names, [](const std::string& name) {
               return std::ranges::any_of(kSinexFields,
                                          [&](const SinexField& sinex_field) { return sinex_field.has_name(name); });
             });
    };
    const std::vector<std::string>& names = matches_tokens(heading_names_) ? heading_names_ : declared_names_;
    if (!matches_tokens(names)) {
      throw CorruptRecordError(fmt::format("its {} tokens do not match a station, an epoch and the file's fields ({})",
                                           tokens_.size(),
                                           fmt::join(heading_names_.empty() ? declared_names_ : heading_names_, " ")));
    }
    GnssRecord record{std::string(tokens_[0]), parse_epoch(tokens_[1])};
    for (const SinexField& sinex_field : kSinexFields) {
      const std::size_t field_index = find_field_index(sinex_field, names);
      if (field_index == names.size()) continue;
      const double value = parse_numeric_token(tokens_[field_index + 2]);
      // The format marks a missing value with -999 in every unit.
      record.*sinex_field.member = value <= -99 ? NAN : value;
    }
    records_.push_back(std::move(record));
  }

  static std::size_t find_field_index(const SinexField& sinex_field, const std::vector<std::string>& names) {
    return std::ranges::find_if(names, [&](const std::string& name) { return sinex_field.has_name(name); }) -
           names.begin();
  }

  /// Returns the factor from the stored unit of `sinex_field` to the record's unit. A stored value is the value in the
  /// base unit times a declared factor. EUREF declares factors that it does not apply, so except for delays, a factor
  /// is used only if most values exceed `max_value`.
  [[nodiscard]] double find_scale(const SinexField& sinex_field) const {
    const std::size_t index = find_field_index(sinex_field, declared_names_);
    if (index >= std::min(declared_names_.size(), declared_factors_.size()) || !(declared_factors_[index] > 0)) {
      return 1;
    }
    if (sinex_field.max_value == 0) return 1000 / declared_factors_[index];
    std::ptrdiff_t net_scaled_votes = 0;
    for (const GnssRecord& record : records_) {
      const double value = record.*sinex_field.member;
      if (value > sinex_field.max_value && !is_conventional_marker(value) && !markers_->is_declared(value)) {
        ++net_scaled_votes;
      }
      if (value <= sinex_field.max_value && value != kSuomiNetMarker) --net_scaled_votes;
    }
    return net_scaled_votes > 0 ? 1 / declared_factors_[index] : 1;
  }

  GnssSink* sink_;
  const MissingMarkers* markers_;
  Tokens tokens_;
  std::string block_name_;
  std::vector<std::string> declared_names_, heading_names_;
  std::vector<double> declared_factors_;
  bool is_gps_time_ = false;
  std::map<std::string, Position> positions_;
  std::vector<GnssRecord> records_;
};

}  // namespace

bool is_sinex_tro(std::string_view prefix) { return prefix.substr(0, 1024).find("%=TRO") != std::string_view::npos; }

void read_sinex_tro(ByteStream& stream, GnssSink& sink, const MissingMarkers& markers) {
  SinexParser parser(sink, markers);
  stream.prepare_line_reading();
  std::size_t line_number = 0;
  while (const auto line = stream.read_line()) {
    ++line_number;
    if (line->starts_with('%')) {
      std::exchange(parser, SinexParser(sink, markers)).finish_file();
    } else {
      parser.parse_line(*line, line_number);
    }
  }
  parser.finish_file();
}

}  // namespace tropofit::sources
