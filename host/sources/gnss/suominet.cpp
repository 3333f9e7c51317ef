// Detects the layout of a SuomiNet file, and parses its records.
#include "sources/gnss/suominet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "atmosphere/empirical.hpp"
#include "base/ascii.hpp"
#include "sources/gnss/markers.hpp"
#include "sources/gnss/tokens.hpp"
#include "sources/time_scales.hpp"

namespace tropofit::sources {
namespace {

/// The token index of each field, and the minimum number of tokens in a line.
struct LineLayout {
  std::size_t pwv_index, total_delay_index, pressure_index, temperature_index, min_token_count;
};

/// Columns: day of year, PWV, its error, total delay, pressure, temperature, humidity, and optionally wind and rain.
constexpr LineLayout kDayOfYearLayout{1, 3, 4, 5, 7};
/// Columns: station, time, PWV, its error, wet delay, total delay, their ratio, pressure, temperature, humidity, dry
/// delay, and three more. The wet delay is missing whenever the PWV is.
constexpr LineLayout kIsoTimeLayout{2, 5, 7, 8, 14};

bool has_layout(const Tokens& tokens, const LineLayout& layout) {
  if (tokens.size() < layout.min_token_count) return false;
  const bool has_iso_time = &layout == &kIsoTimeLayout;
  if (has_iso_time &&
      (tokens.size() != layout.min_token_count || !tokens[1].contains('T') || !parse_iso_time(tokens[1]))) {
    return false;
  }
  return std::all_of(tokens.begin() + (has_iso_time ? 2 : 0), tokens.begin() + layout.temperature_index + 1,
                     [](std::string_view token) { return token.contains('.') && parse_number(token, '.'); });
}

/// Returns the layout of `prefix`, or null. Tries several lines, because the first may be corrupt. A header with
/// `station` indicates a table of epochs, not a SuomiNet file.
const LineLayout* detect_layout(std::string_view prefix) {
  constexpr int kMaxProbedLines = 10;
  Tokens tokens;
  for (int line = 0; line < kMaxProbedLines && !prefix.empty(); ++line) {
    const std::size_t end = std::min(prefix.find_first_of("\r\n"), prefix.size() - 1) + 1;
    split_tokens(prefix.substr(0, end - (prefix[end - 1] == '\n' ? 1 : 0)), tokens);
    prefix.remove_prefix(end);
    if (std::ranges::any_of(tokens, [](std::string_view token) { return equals_ignore_case(token, "station"); })) break;
    for (const LineLayout* layout : {&kDayOfYearLayout, &kIsoTimeLayout}) {
      if (has_layout(tokens, *layout)) return layout;
    }
  }
  return nullptr;
}

/// The parts of a name such as SA46dy_2016.plt. The year is 0 if the name has another form.
struct SuomiNetName {
  std::string_view station, solution;
  int year = 0;
};

SuomiNetName parse_file_name(std::string_view name) {
  name.remove_prefix(name.find_last_of("/:") + 1);
  const std::size_t separator_index = name.find('_', 4);
  if (separator_index == std::string_view::npos || name.size() < separator_index + 5 ||
      !is_digit_string(name.substr(separator_index + 1, 4))) {
    return {};
  }
  return {name.substr(0, 4), name.substr(4, separator_index - 4),
          static_cast<int>(parse_numeric_token(name.substr(separator_index + 1, 4)))};
}

/// Parses one line. Values keep their stored units, and `decode_records` replaces the remaining markers.
GnssRecord parse_record(const Tokens& tokens, const LineLayout& layout, const SuomiNetName& name) {
  if (tokens.size() < layout.min_token_count) {
    throw CorruptRecordError(
        fmt::format("the line has {} values instead of {} or more", tokens.size(), layout.min_token_count));
  }
  GnssRecord record{.pwv = parse_numeric_token(tokens[layout.pwv_index]),
                    .total_delay = parse_numeric_token(tokens[layout.total_delay_index]),
                    .pressure = parse_numeric_token(tokens[layout.pressure_index]),
                    .temperature = parse_numeric_token(tokens[layout.temperature_index]),
                    .is_preliminary = equals_any_ignore_case(name.solution, {"hr", "nrt"})};
  constexpr double kMissingTemperature = -99.9;
  if (record.temperature == kMissingTemperature) record.temperature = NAN;
  if (&layout == &kIsoTimeLayout) {
    record.station = tokens[0];
    record.time = parse_iso_time(tokens[1]).value_or(NAN);
    if (std::isnan(record.time)) throw CorruptRecordError(quote_cell(tokens[1]) + " is not a time");
  } else {
    record.station = name.station;
    // Five decimals of a day resolve only 0.86 s, and epochs fall on whole minutes.
    record.time = 60 * std::round(convert_day_of_year_to_time(name.year, parse_numeric_token(tokens[0])) / 60);
    if (std::isnan(record.time)) throw CorruptRecordError(fmt::format("{} has no day {}", name.year, tokens[0]));
  }
  return record;
}

void decode_records(std::vector<GnssRecord>& records, const MissingMarkers& markers) {
  std::vector<GnssRecord*> pointers(records.size());
  std::ranges::transform(records, pointers.begin(), [](GnssRecord& record) { return &record; });
  decode_record_field(pointers, &GnssRecord::pwv, kGnssPwv, {}, markers);
  decode_record_field(pointers, &GnssRecord::total_delay, quantities::kTotalDelay, {}, markers);
  decode_record_field(pointers, &GnssRecord::pressure, quantities::kSurfacePressure, {}, markers);
  decode_record_field(pointers, &GnssRecord::temperature, quantities::kSurfaceTemperature, {1, kZeroCelsius}, markers);
}

}  // namespace

bool is_suominet(std::string_view prefix) { return detect_layout(prefix) != nullptr; }

std::optional<std::string> read_suominet(ByteStream& stream, std::string_view name, GnssSink& sink,
                                         const MissingMarkers& markers) {
  stream.prepare_line_reading();
  const LineLayout& layout = detect_layout(stream.peek(4096)) == &kIsoTimeLayout ? kIsoTimeLayout : kDayOfYearLayout;
  const SuomiNetName name_parts = parse_file_name(name);
  if (&layout == &kDayOfYearLayout && name_parts.year == 0) {
    return "has SuomiNet's layout, but its name does not contain the station and the year. Use a name such as "
           "SA46dy_2016.plt";
  }
  std::vector<GnssRecord> records;
  Tokens tokens;
  for (std::size_t line_number = 1; const auto line = stream.read_line(); ++line_number) {
    split_tokens(*line, tokens);
    if (tokens.empty()) continue;
    try {
      records.push_back(parse_record(tokens, layout, name_parts));
    } catch (const CorruptRecordError& error) {
      sink.add_corrupt_record(fmt::format("line {}: {}", line_number, error.what()));
    }
  }
  decode_records(records, markers);
  for (const GnssRecord& record : records) sink.add_record(record);
  return std::nullopt;
}

}  // namespace tropofit::sources
