// Defines the known units, and implements their lookup and conversion.
#include "preprocess/physical_units.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <ranges>
#include <unordered_map>

#include "base/ascii.hpp"
#include "table/column_names.hpp"

namespace tropofit {
namespace {

enum class Dimension { kLength, kTemperature, kPressure, kAngle, kDuration };

struct UnitDefinition {
  std::string_view symbol;
  Dimension dimension;
  UnitConversion to_base;      ///< Converts to mm, K, Pa, degrees or days.
  std::string_view spellings;  ///< Separated by spaces, in the form that `compact_spelling` returns.
  bool is_common = true;
};

// A water column of 1 kg/m2 is 1 mm deep.
constexpr std::array<UnitDefinition, 19> kUnitDefinitions{{
    {"mm", Dimension::kLength, {1}, "mm millimetre millimetres millimeter millimeters kgm-2 kg/m2 kgm2 kg/m² kgm⁻²"},
    {"cm", Dimension::kLength, {10}, "cm centimetre centimetres centimeter centimeters gcm-2 g/cm2 gcm2 g/cm² gcm⁻²"},
    {"m", Dimension::kLength, {1e3}, "m metre metres meter meters gpm"},
    {"km", Dimension::kLength, {1e6}, "km kilometre kilometres kilometer kilometers"},
    {"inch", Dimension::kLength, {25.4}, "in inch inches", false},
    {"ft", Dimension::kLength, {304.8}, "ft foot feet", false},
    {"K", Dimension::kTemperature, {1}, "k kelvin kelvins degk degreek degreesk degreekelvin degreeskelvin °k"},
    {"degC",
     Dimension::kTemperature,
     {1, 273.15},
     "c celsius degc degreec degreesc degcelsius degreecelsius degreescelsius centigrade °c ºc ℃"},
    {"degF",
     Dimension::kTemperature,
     {5.0 / 9, 459.67 * 5 / 9},
     "f fahrenheit degf degreef degreesf degreefahrenheit degreesfahrenheit °f ºf ℉"},
    {"hPa", Dimension::kPressure, {100}, "hpa mb mbar millibar millibars hectopascal hectopascals"},
    {"Pa", Dimension::kPressure, {1}, "pa pascal pascals"},
    {"kPa", Dimension::kPressure, {1e3}, "kpa kilopascal kilopascals"},
    {"bar", Dimension::kPressure, {1e5}, "bar", false},
    {"mmHg", Dimension::kPressure, {133.322387415}, "mmhg", false},
    {"inHg", Dimension::kPressure, {3386.389}, "inhg", false},
    {"degree", Dimension::kAngle, {1}, "degree degrees deg decimaldegree decimaldegrees ° º", false},
    {"rad", Dimension::kAngle, {180 / std::numbers::pi}, "rad radian radians", false},
    {"day", Dimension::kDuration, {1}, "d day days", false},
    {"hour", Dimension::kDuration, {1.0 / 24}, "hour hours", false},
}};

std::string compact_spelling(std::string_view unit) {
  std::string text;
  for (const char character : unit) {
    if (is_letter(character)) {
      text += static_cast<char>(character | 0x20);
    } else if (!std::string_view(" _.,^*()[]{}").contains(character)) {
      text += character;
    }
  }
  return text;
}

/// A word that may follow a unit without changing it, as in "m a.s.l." and "degrees_north".
struct UnitQualifier {
  std::string_view word;
  Dimension dimension;
};

constexpr std::array<UnitQualifier, 11> kUnitQualifiers{{{"north", Dimension::kAngle},
                                                         {"east", Dimension::kAngle},
                                                         {"n", Dimension::kAngle},
                                                         {"e", Dimension::kAngle},
                                                         {"asl", Dimension::kLength},
                                                         {"amsl", Dimension::kLength},
                                                         {"msl", Dimension::kLength},
                                                         {"wgs84", Dimension::kLength},
                                                         {"pwv", Dimension::kLength},
                                                         {"water", Dimension::kLength},
                                                         {"h2o", Dimension::kLength}}};

const UnitDefinition* find_exact_spelling(std::string_view spelling) {
  static const auto definitions_by_spelling = [] {
    std::unordered_map<std::string_view, const UnitDefinition*> definitions;
    for (const UnitDefinition& definition : kUnitDefinitions) {
      definitions.emplace(definition.symbol, &definition);
      for (const auto word : definition.spellings | std::views::split(' ')) {
        definitions.emplace(std::string_view(word), &definition);
      }
    }
    return definitions;
  }();
  const auto match = definitions_by_spelling.find(spelling);
  return match == definitions_by_spelling.end() ? nullptr : match->second;
}

const UnitDefinition* find_unit_definition(std::string_view unit) {
  // Fast path: most calls pass a canonical symbol, and a single-row prediction makes several calls.
  if (const UnitDefinition* definition = find_exact_spelling(unit)) return definition;
  const std::string compact_unit = compact_spelling(unit);
  const std::string_view text = std::string_view(compact_unit).substr(0, compact_unit.find("above"));
  if (const UnitDefinition* definition = find_exact_spelling(text)) return definition;
  for (const auto& [word, dimension] : kUnitQualifiers) {
    if (!text.ends_with(word)) continue;
    const UnitDefinition* definition = find_exact_spelling(text.substr(0, text.size() - word.size()));
    if (definition != nullptr && definition->dimension == dimension) return definition;
  }
  return nullptr;
}

/// Returns true if `suffix` denotes a unit even when no unit is expected. Counterexamples: `t_m` is a mean temperature,
/// and `coefficient_k` has no unit.
bool is_unambiguous_suffix(std::string_view name, const UnitSuffix& suffix) {
  const std::string stem = compact_spelling(suffix.stem);
  if (name.size() > suffix.stem.size() + 2) return true;
  if (suffix.unit == "m") return stem.size() > 1 || stem == "h" || stem == "z";
  return equals_any_ignore_case(stem, {"t", "ts", "tm", "td", "ta", "t2m", "tair"}) || stem.contains("temp") ||
         stem.contains("dew");
}

}  // namespace

std::string normalize_unit(std::string_view unit) {
  if (unit.empty()) return {};
  if (const UnitDefinition* definition = find_unit_definition(unit)) return std::string(definition->symbol);
  const std::string text = compact_spelling(unit);
  return equals_any_ignore_case(text, {"1", "-", "none", "unitless", "dimensionless", "unknown"}) ? "" : text;
}

std::optional<UnitConversion> find_unit_conversion(std::string_view source_unit, std::string_view destination_unit) {
  if (source_unit == destination_unit) return UnitConversion();
  const UnitDefinition* source = find_unit_definition(source_unit);
  const UnitDefinition* destination = find_unit_definition(destination_unit);
  if (source == nullptr || destination == nullptr) {
    return normalize_unit(source_unit) == normalize_unit(destination_unit) ? std::optional(UnitConversion())
                                                                           : std::nullopt;
  }
  if (source->dimension != destination->dimension) return std::nullopt;
  return UnitConversion{source->to_base.scale / destination->to_base.scale,
                        (source->to_base.offset - destination->to_base.offset) / destination->to_base.scale};
}

std::vector<std::string_view> list_alternative_units(std::string_view unit) {
  std::vector<std::string_view> symbols;
  const UnitDefinition* source = find_unit_definition(unit);
  for (const UnitDefinition& candidate : kUnitDefinitions) {
    if (source != nullptr && &candidate != source && candidate.dimension == source->dimension && candidate.is_common) {
      symbols.push_back(candidate.symbol);
    }
  }
  return symbols;
}

std::optional<UnitSuffix> split_unit_suffix(std::string_view name) {
  constexpr std::string_view kSeparators = "_ .";
  const std::size_t last_separator = name.find_last_of(kSeparators);
  if (last_separator == std::string_view::npos || last_separator == 0) return std::nullopt;
  const std::size_t previous_separator = name.find_last_of(kSeparators, last_separator - 1);
  const bool has_previous_word = previous_separator != std::string_view::npos && previous_separator > 0;
  // Try a two-word unit first, as in `ts_deg_c` and `pwv_kg_m2`.
  const UnitDefinition* definition =
      has_previous_word ? find_unit_definition(name.substr(previous_separator + 1)) : nullptr;
  const std::size_t separator_index = definition != nullptr ? previous_separator : last_separator;
  if (definition == nullptr) {
    // These suffixes are usually words or abbreviations, not units: `flux_in`, `solar_rad`, `x_bar`.
    if (equals_any_ignore_case(name.substr(last_separator + 1), {"in", "rad", "bar"})) return std::nullopt;
    // Ignore the denominator of a ratio, as in `lapse_k_km` and `gradient_per_km`.
    const std::string_view word =
        has_previous_word ? name.substr(previous_separator + 1, last_separator - previous_separator - 1) : "";
    if (equals_any_ignore_case(word, {"per", "k", "c", "mm", "hpa"})) return std::nullopt;
    definition = find_unit_definition(name.substr(last_separator + 1));
  }
  if (definition == nullptr || definition->dimension == Dimension::kDuration) return std::nullopt;
  return UnitSuffix{name.substr(0, separator_index), std::string(definition->symbol)};
}

std::string_view strip_unit(std::string_view name) {
  if (const HeaderParts header = split_header_units(name); !header.units.empty()) return header.name;
  const std::optional<UnitSuffix> suffix = split_unit_suffix(name);
  return suffix ? suffix->stem : name;
}

std::string find_declared_unit(const Column& column, std::string_view expected_unit) {
  if (!normalize_unit(column.units).empty()) return column.units;
  if (const HeaderParts header = split_header_units(column.name); !header.units.empty()) {
    return std::string(header.units);
  }
  const std::optional<UnitSuffix> suffix = split_unit_suffix(column.name);
  if (!suffix) {
    // `rad` may abbreviate radiation, except where an angle is expected.
    const std::size_t separator_index = column.name.find_last_of("_ .");
    const bool is_radians =
        separator_index != std::string::npos &&
        equals_any_ignore_case(std::string_view(column.name).substr(separator_index + 1), {"rad"}) &&
        find_unit_conversion("rad", expected_unit).has_value();
    return is_radians ? "rad" : "";
  }
  const bool is_unit = expected_unit.empty() ? is_unambiguous_suffix(column.name, *suffix)
                                             : find_unit_conversion(suffix->unit, expected_unit).has_value();
  return is_unit ? suffix->unit : "";
}

}  // namespace tropofit
