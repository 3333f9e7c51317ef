// Parses IGRA's fixed-width text formats.
//
// Fields are extracted by column, because adjacent fields may have no separator. Column ranges are 1-based and
// inclusive, as in NOAA's format descriptions.
#include "sources/soundings/igra.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "preprocess/station_names.hpp"
#include "sources/measured_values.hpp"
#include "table/calendar.hpp"
#include "table/value_parsing.hpp"

namespace tropofit::sources {
namespace {

constexpr std::size_t kIdLength = 11;
constexpr std::size_t kDataHeaderLength = 71, kDataLevelLength = 51, kDerivedLevelLength = 151;
/// The format's codes for values that are not reported, removed by NOAA's quality control, or absent from a derived
/// file.
constexpr int kIgraUnreported = -9999, kIgraRemoved = -8888, kIgraDerivedMissing = -99999;

std::string_view get_column_range(std::string_view line, std::size_t first, std::size_t last) {
  return line.substr(std::min(first - 1, line.size()), last - first + 1);
}

[[noreturn]] void throw_invalid_field(std::string_view line, std::size_t first, std::size_t last) {
  throw CorruptRecordError(fmt::format("columns {} to {} contain {}, which is not an integer", first, last,
                                       quote_cell(get_column_range(line, first, last))));
}

/// Parses the right-aligned integer in columns `first` to `last`. `line` must have at least `last` characters.
inline int parse_integer_field(std::string_view line, std::size_t first, std::size_t last) {
  std::size_t index = first - 1;
  while (index + 1 < last && line[index] == ' ') ++index;
  const bool is_negative = line[index] == '-' && index + 1 < last;
  int value = 0;
  for (index += is_negative ? 1 : 0; index < last; ++index) {
    if (!is_digit(line[index])) throw_invalid_field(line, first, last);
    value = 10 * value + (line[index] - '0');
  }
  return is_negative ? -value : value;
}

bool starts_with_id(std::string_view text) {
  return text.size() > kIdLength && is_letter(text[0]) && is_letter(text[1]) && text[kIdLength] == ' ' &&
         std::ranges::all_of(text.substr(0, kIdLength), [](char c) { return is_letter(c) || is_digit(c) || c == '-'; });
}

bool starts_with_header(std::string_view text) {
  return text.starts_with('#') && starts_with_id(text.substr(1)) && is_digit_string(get_column_range(text, 14, 17));
}

std::optional<Site> parse_site(std::string_view line) {
  const auto latitude = parse_number(trim_whitespace(get_column_range(line, 13, 20)), '.');
  const auto longitude = parse_number(trim_whitespace(get_column_range(line, 22, 30)), '.');
  const auto elevation = parse_number(trim_whitespace(get_column_range(line, 32, 37)), '.');
  if (!starts_with_id(line) || !latitude || !longitude || !elevation) return std::nullopt;
  const bool has_fixed_position = std::abs(*latitude) <= 90;
  return Site{has_fixed_position ? *latitude : NAN, has_fixed_position ? *longitude : NAN,
              is_land_height(*elevation) ? *elevation : NAN};
}

class IgraParser {
 public:
  IgraParser(const StationList& stations, SoundingSink& sink, const MissingMarkers* markers)
      : stations_(stations), sink_(sink), markers_(markers) {}

  void parse_line(std::string_view line, std::size_t line_number) {
    if (line.empty()) return;
    line_number_ = line_number;
    const std::size_t length = is_derived_ ? kDerivedLevelLength : kDataLevelLength;
    if (line[0] == '#') {
      finish_sounding();
      capture_record_error([&] { parse_header(line); });
    } else if (const std::size_t header_offset = line.size() == length ? std::string_view::npos : line.find('#');
               header_offset != std::string_view::npos && starts_with_header(line.substr(header_offset))) {
      // Two files were concatenated without a line break between them.
      parse_line(trim_whitespace(line.substr(0, header_offset)), line_number);
      parse_line(line.substr(header_offset), line_number);
    } else {
      add_level_line(line);
    }
  }

  void finish_sounding() {
    if (header_line_number_ > 0 && error_message_.empty() && parsed_level_count_ != declared_level_count_) {
      error_message_ = fmt::format("line {}: the header declares {} levels, and {} follow", header_line_number_,
                                   declared_level_count_, parsed_level_count_);
    }
    if (!error_message_.empty()) {
      sink_.add_corrupt_sounding(sounding_, error_message_);
    } else if (header_line_number_ > 0) {
      sink_.add_sounding(sounding_);
    }
    std::vector<Level> level_storage = std::move(sounding_.levels);
    level_storage.clear();
    sounding_ = {.levels = std::move(level_storage), .surface_pressure = NAN};
    header_line_number_ = 0;
    declared_level_count_ = parsed_level_count_ = 0;
    min_pressure_ = INFINITY;
    error_message_.clear();
  }

 private:
  template <class Read>
  void capture_record_error(const Read& read) {
    try {
      read();
    } catch (const CorruptRecordError& error) {
      error_message_ = fmt::format("line {}: {}", line_number_, error.what());
    }
  }

  void parse_header(std::string_view line) {
    header_line_number_ = line_number_;
    is_derived_ = line.size() > kDataHeaderLength;
    if (!starts_with_header(line) || line.size() < kDataHeaderLength) {
      throw CorruptRecordError(fmt::format("{} is not a complete header", quote_cell(line)));
    }
    sounding_.station = line.substr(1, kIdLength);
    const double midnight = get_midnight_seconds(parse_integer_field(line, 14, 17), parse_integer_field(line, 19, 20),
                                                 parse_integer_field(line, 22, 23));
    if (std::isnan(midnight)) throw CorruptRecordError(fmt::format("invalid date {}", get_column_range(line, 14, 23)));
    // Use the nominal hour, or the release time if the hour is unknown (99).
    const int hour = parse_integer_field(line, 25, 26);
    const int release_time = parse_integer_field(line, 28, 31);
    if (hour >= 0 && hour < 24) {
      sounding_.time = midnight + 3600 * hour;
    } else if (release_time >= 0 && release_time < 2400) {
      sounding_.time =
          midnight + 3600 * std::floor(release_time / 100.0) + 60 * (release_time % 100 < 60 ? release_time % 100 : 0);
    }
    declared_level_count_ = parse_integer_field(line, 32, 36);

    if (sounding_.station != site_name_) {
      site_name_ = sounding_.station;
      const auto station_entry = stations_.find(normalize_station_name(site_name_));
      site_ = station_entry != stations_.end() ? station_entry->second : Site{NAN, NAN, NAN};
    }
    sounding_.latitude = site_.latitude;
    sounding_.longitude = site_.longitude;
    sounding_.ground_height = site_.elevation;
    if (is_derived_) return;
    if (const double latitude = parse_integer_field(line, 56, 62) / 1e4; std::abs(latitude) <= 90) {
      sounding_.latitude = latitude;
      sounding_.longitude = parse_integer_field(line, 64, 71) / 1e4;
    }
  }

  void add_level_line(std::string_view line) {
    if (!error_message_.empty()) return;
    const bool exceeds_declared_count = parsed_level_count_ == declared_level_count_;
    Level level{};
    capture_record_error([&] { level = is_derived_ ? parse_derived_level(line) : parse_data_level(line); });
    if (header_line_number_ == 0 ||
        (exceeds_declared_count && (!error_message_.empty() || level.pressure > min_pressure_))) {
      // The current sounding is complete, and this line belongs to one whose header is missing.
      error_message_.clear();
      finish_sounding();
      error_message_ = fmt::format("line {}: {} has no header before it", line_number_, quote_cell(line));
      return;
    }
    const bool is_surface = is_derived_ ? parsed_level_count_ == 0 : get_column_range(line, 2, 2) == "1";
    if (is_surface && std::isnan(*sounding_.surface_pressure)) sounding_.surface_pressure = level.pressure;
    min_pressure_ = std::min(min_pressure_, level.pressure);
    if (++parsed_level_count_ <= declared_level_count_ && !std::isnan(level.temperature)) {
      sounding_.levels.push_back(level);
    }
  }

  static void check_line_length(std::string_view line, std::size_t length) {
    if (line.size() != length) {
      throw CorruptRecordError(fmt::format("a level has {} characters instead of {}", line.size(), length));
    }
  }

  /// Returns the integer in columns `first` to `last` divided by `divisor`, or NaN for a missing-value code or a
  /// declared marker.
  [[nodiscard]] double parse_measurement(std::string_view line, std::size_t first, std::size_t last,
                                         double divisor) const {
    const int value = parse_integer_field(line, first, last);
    if (value == kIgraUnreported || value == kIgraRemoved || value == kIgraDerivedMissing) return NAN;
    return markers_ != nullptr && markers_->is_declared(value / divisor, {.scale = 1 / divisor}) ? NAN
                                                                                                 : value / divisor;
  }

  [[nodiscard]] Level parse_data_level(std::string_view line) const {
    check_line_length(line, kDataLevelLength);
    Level level{parse_measurement(line, 10, 15, 100), parse_measurement(line, 17, 21, 1),
                parse_measurement(line, 23, 27, 10) + kZeroCelsius, NAN};
    if (std::isnan(level.temperature)) return level;
    level.vapour_pressure = compute_level_vapour_pressure(
        level, level.temperature - parse_measurement(line, 35, 39, 10), parse_measurement(line, 29, 33, 10));
    return level;
  }

  [[nodiscard]] Level parse_derived_level(std::string_view line) const {
    constexpr double kIgraZeroCelsius = 273.2;  // Derived files use this rounded offset.
    check_line_length(line, kDerivedLevelLength);
    return {parse_measurement(line, 1, 7, 100), parse_measurement(line, 9, 15, 1),
            parse_measurement(line, 25, 31, 10) - kIgraZeroCelsius + kZeroCelsius,
            parse_measurement(line, 73, 79, 1000)};
  }

  const StationList& stations_;
  SoundingSink& sink_;
  const MissingMarkers* markers_;
  std::string site_name_;  // With `site_`, caches the last lookup in `stations_`.
  Site site_{};
  Sounding sounding_;
  std::size_t line_number_ = 0;
  std::size_t header_line_number_ = 0;  // The line number of the current sounding's header; 0 if there is none.
  bool is_derived_ = false;
  int declared_level_count_ = 0, parsed_level_count_ = 0;
  double min_pressure_ = INFINITY;
  std::string error_message_;
};

}  // namespace

StationList read_station_list(const std::filesystem::path& path) {
  StationList stations;
  unpack_file(path, [&](const InputMember& member, ByteStream& stream) {
    stream.prepare_line_reading();
    std::size_t line_number = 0;
    while (const auto line = stream.read_line()) {
      ++line_number;
      if (trim_whitespace(line->substr(0, kIdLength)).empty()) {
        continue;  // NOAA's list has lines without an identifier.
      }
      const std::optional<Site> site = parse_site(*line);
      if (!site) {
        throw InputError(
            fmt::format("{}, line {}: {} is not a station entry in the format of NOAA's igra2-station-list.txt. "
                        "Specify that file, with its fixed-width columns unchanged",
                        member.name, line_number, quote_cell(*line)));
      }
      stations.emplace(normalize_station_name(line->substr(0, kIdLength)), *site);
    }
  });
  if (stations.empty()) {
    throw InputError(fmt::format("{} lists no stations. Specify NOAA's igra2-station-list.txt", path.string()));
  }
  return stations;
}

bool is_station_list(std::string_view prefix) { return parse_site(prefix).has_value(); }

bool is_igra(std::string_view prefix) {
  for (std::size_t offset = prefix.find('#'); offset != std::string_view::npos; offset = prefix.find('#', offset + 1)) {
    if (starts_with_header(prefix.substr(offset))) return true;
  }
  return false;
}

void read_igra(ByteStream& stream, const StationList& stations, SoundingSink& sink, const MissingMarkers* markers) {
  IgraParser parser(stations, sink, markers);
  stream.prepare_line_reading();
  std::size_t line_number = 0;
  while (const auto line = stream.read_line()) parser.parse_line(*line, ++line_number);
  parser.finish_sounding();
}

}  // namespace tropofit::sources
