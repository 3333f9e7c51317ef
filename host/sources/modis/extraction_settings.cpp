// Parses, validates and formats MODIS extraction settings.
#include "sources/modis/extraction_settings.hpp"

#include <fmt/format.h>

#include <optional>
#include <sstream>

#include "atmosphere/cap_harmonics.hpp"
#include "base/ascii.hpp"
#include "options/option_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {
namespace {

/// Returns true if `value` is `second_choice`, and false if it is `first_choice` or empty. Throws an InputError
/// otherwise.
bool is_second_choice(std::string_view option, const std::string& value, std::string_view first_choice,
                      std::string_view second_choice) {
  if (!equals_any_ignore_case(value, {"", first_choice, second_choice})) {
    throw InputError(fmt::format("--{} is '{}'. Choose {} or {}", option, value, first_choice, second_choice));
  }
  return equals_ignore_case(value, second_choice);
}

void check_option_value(bool is_valid, std::string_view option, double value, std::string_view choices) {
  if (!is_valid) throw InputError(fmt::format("--{} is {}. Choose {}", option, value, choices));
}

/// Overrides the settings that are set in `options`, and validates the result.
void apply_options(const Options& options, ExtractionSettings& settings) {
  if (!options.field.empty()) settings.is_infrared = is_second_choice("field", options.field, "nir", "ir");
  if (!options.surface.empty()) settings.is_land_only = !is_second_choice("surface", options.surface, "land", "all");
  if (!options.interpolate.empty()) {
    settings.uses_harmonics = is_second_choice("interpolate", options.interpolate, "nearest", "sch");
  }
  if (!options.missing.empty()) settings.markers.emplace(options.missing);
  settings.min_clear_percent = options.clear.value_or(settings.min_clear_percent);
  settings.min_confidence = options.confidence.value_or(settings.min_confidence);
  settings.radius_km = options.radius.value_or(settings.radius_km);
  settings.harmonic_order = options.order.value_or(settings.harmonic_order);
  check_option_value(
      settings.min_clear_percent == 66 || settings.min_clear_percent == 95 || settings.min_clear_percent == 99, "clear",
      settings.min_clear_percent, "66, 95 or 99");
  check_option_value(settings.min_confidence >= 0 && settings.min_confidence <= 3, "confidence",
                     settings.min_confidence, "0 to 3");
  check_option_value(!settings.is_infrared || settings.min_confidence <= 1, "confidence", settings.min_confidence,
                     "0 or 1 with --field ir, whose maximum quality flag is 1");
  check_option_value(settings.radius_km >= 0.5 && settings.radius_km <= 50, "radius", settings.radius_km,
                     "0.5 to 50, in km");
  check_option_value(settings.harmonic_order >= 0 && settings.harmonic_order <= kMaxCapOrder, "order",
                     settings.harmonic_order, fmt::format("0 to {}", kMaxCapOrder));
}

ExtractionSettings parse_extraction_settings(const std::string& text) {
  try {
    Options options;
    double max_pwv_mm = INFINITY;
    std::istringstream tokens(text);
    for (std::string token; tokens >> token;) {
      for (const auto& [name, value] : parse_pairs(token)) {
        if (name == "limit") {
          max_pwv_mm = parse_number(value);
        } else {
          options.set(name, value);
        }
      }
    }
    ExtractionSettings settings(options);
    settings.max_pwv_mm = max_pwv_mm;
    return settings;
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "the model records the extraction settings '{}', which this version of tropofit does not support: {}", text,
        error.what()));
  }
}

}  // namespace

ExtractionSettings::ExtractionSettings(const Options& options) {
  apply_options(options, *this);
  if (options.order && !uses_harmonics) {
    throw InputError("--order is only valid with cap harmonics. Add --interpolate sch");
  }
}

// The training table may concatenate several runs, whose PWV limits differ. The maximum limit applies.
ExtractionSettings ExtractionSettings::from_recorded_texts(const std::vector<std::string>& texts,
                                                           const Options& options) {
  ExtractionSettings settings = parse_extraction_settings(texts.at(0));
  for (const std::string& text : texts) {
    ExtractionSettings parsed_settings = parse_extraction_settings(text);
    parsed_settings.max_pwv_mm = settings.max_pwv_mm = std::max(parsed_settings.max_pwv_mm, settings.max_pwv_mm);
    if (parsed_settings.to_string() == settings.to_string()) continue;
    throw InputError(fmt::format(
        "the model was trained on a mixture of '{}' and '{}'. Train it on pairs with identical extraction settings",
        texts[0], text));
  }
  ExtractionSettings requested_settings = settings;
  apply_options(options, requested_settings);
  if (requested_settings.to_string() != settings.to_string()) {
    throw InputError(
        fmt::format("the model was trained on '{}', but the options request '{}'. Omit the options, or regenerate the "
                    "pairs with them",
                    settings.to_string(), requested_settings.to_string()));
  }
  settings.markers = requested_settings.markers;
  return settings;
}

std::string ExtractionSettings::to_string() const {
  return fmt::format("field={} surface={}{} confidence={}{} interpolate={} radius={}", is_infrared ? "ir" : "nir",
                     is_land_only ? "land" : "all", is_infrared ? "" : fmt::format(" clear={}", min_clear_percent),
                     min_confidence, std::isinf(max_pwv_mm) ? "" : fmt::format(" limit={:.2f}", max_pwv_mm),
                     uses_harmonics ? fmt::format("sch order={}", harmonic_order) : "nearest", radius_km);
}

}  // namespace tropofit::sources
