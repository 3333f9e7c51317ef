// Detects missing-value markers from their conventional values and their distance to the other values of a column.
#include "table/missing_markers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <ranges>

#include "base/ascii.hpp"
#include "table/column_names.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// Every value of at least this magnitude is treated as a fill value, such as 9.97e36, 3.4e38 or -9.99e33.
constexpr double kFillMagnitude = 1e30;

/// The minimum number of values from which the distribution of a column is estimated.
constexpr std::size_t kMinSampleSize = 10;

/// The number of distinct values in a tail; their extent measures the spacing there.
constexpr std::size_t kTailSize = 5;

/// Groups markers by how often they are real values: the rarer, the less evidence detection requires.
enum class MarkerClass {
  kTwoNines,       ///< 9.9, 99 and -9
  kSmallPositive,  ///< 9.99 to 999.99
  kSmallNegative,  ///< -9.9 to -9.999
  kLarge,          ///< -99 and below, 9999 and above, and the limits of integer types
  kPowerOfTen,     ///< Such as 1e15 and 1e20
};

/// Returns the conventional markers below `kFillMagnitude`, each both exact and rounded to float32.
std::map<double, MarkerClass> build_marker_table() {
  std::map<double, MarkerClass> markers;
  const auto add_marker = [&](double value, MarkerClass marker_class) {
    markers.emplace(value, marker_class);
    const double rounded = static_cast<float>(value);
    // Skip roundings that are ordinary numbers: 99999999 becomes 1e8 in float32.
    if (std::abs(value) > 2e9 || std::fmod(rounded, 10) != 0) markers.emplace(rounded, marker_class);
  };
  for (int digit_count = 1; digit_count <= 10; ++digit_count) {
    for (int decimal_count = 0; decimal_count <= 6 && digit_count + decimal_count <= 12; ++decimal_count) {
      const double value = (std::pow(10.0, digit_count + decimal_count) - 1) / std::pow(10.0, decimal_count);
      const int nine_count = digit_count + decimal_count;
      const MarkerClass small_class = nine_count == 2 ? MarkerClass::kTwoNines : MarkerClass::kSmallPositive;
      if (nine_count > 1) add_marker(value, digit_count > 3 ? MarkerClass::kLarge : small_class);
      const MarkerClass negative_class = decimal_count > 0 ? MarkerClass::kSmallNegative : MarkerClass::kTwoNines;
      add_marker(-value, digit_count > 1 ? MarkerClass::kLarge : negative_class);
    }
  }
  for (const double value : {-777., -777.7, -7777., -888., -888.8, -8888., -88888., -999.25, -6999., -7999., -9.99e8,
                             -32768., -32767., 32767., 65535., -0x1p31, 1 - 0x1p31, 0x1p31 - 1, 0x1p32 - 1}) {
    add_marker(value, MarkerClass::kLarge);
  }
  for (const double value : {-0x1p63, 0x1p63, 0x1p64, -1e10}) add_marker(value, MarkerClass::kPowerOfTen);
  for (int exponent = 15; exponent < 30; ++exponent) {
    for (const char* mantissa : {"1", "-1", "9.99", "-9.99", "9.999", "-9.999"}) {
      add_marker(*parse_number(fmt::format("{}e{}", mantissa, exponent), '.'), MarkerClass::kPowerOfTen);
    }
  }
  return markers;
}

/// Returns the class of `value`, or std::nullopt if it is not a marker. A printed float32, -999.900024, matches too.
std::optional<MarkerClass> classify_marker(double value) {
  static const std::map<double, MarkerClass> markers = build_marker_table();
  if (!std::isfinite(value)) return std::nullopt;
  if (std::abs(value) >= kFillMagnitude) return MarkerClass::kLarge;
  auto entry = markers.find(value);
  const bool is_exact_integer = value == std::trunc(value) && std::abs(value) < 1e14;
  if (entry == markers.end() && !is_exact_integer) entry = markers.find(static_cast<float>(value));
  return entry == markers.end() ? std::nullopt : std::optional(entry->second);
}

/// Inverts the CF unpacking of `value`. The result is rounded to float32, the usual type of `scale_factor`.
double get_packed_value(double value, const MarkerContext& context) {
  return static_cast<float>((value - context.offset) / context.scale);
}

bool has_packing(const MarkerContext& context) { return context.scale != 1 || context.offset != 0; }

/// Returns true if the packed form of `value` is a marker. The 16-bit limits are excluded, as packed data often span
/// the full range.
bool is_packed_marker(double value, const MarkerContext& context) {
  if (!has_packing(context)) return false;
  const double packed = get_packed_value(value, context);
  return std::abs(packed) < 3e4 && classify_marker(packed) == MarkerClass::kLarge;
}

std::optional<MarkerClass> classify_marker(double value, const MarkerContext& context) {
  return is_packed_marker(value, context) ? MarkerClass::kLarge : classify_marker(value);
}

bool matches_marker(double value, double marker) {
  if (value == marker) return true;
  if (std::abs(marker) >= kFillMagnitude) return std::abs(value - marker) < 1e-3 * std::abs(marker);
  const auto rounded = static_cast<float>(marker);
  // Distinct large integers can round to the same float32.
  const bool is_large_integer = std::abs(value) > 0x1p24 && std::abs(value) < 1e14;
  return is_large_integer ? value == rounded : std::abs(value) < kFillMagnitude && static_cast<float>(value) == rounded;
}

/// Statistics of the finite values that are not conventional markers.
struct OrdinaryValues {
  std::size_t value_count = 0;
  /// The `kTailSize` lowest and highest distinct values, with their frequencies.
  std::map<double, std::size_t> lower_tail, upper_tail;

  void add_value(double value) {
    ++value_count;
    if (lower_tail.size() < kTailSize || value <= lower_tail.rbegin()->first) ++lower_tail[value];
    if (lower_tail.size() > kTailSize) lower_tail.erase(std::prev(lower_tail.end()));
    if (upper_tail.size() < kTailSize || value >= upper_tail.begin()->first) ++upper_tail[value];
    if (upper_tail.size() > kTailSize) upper_tail.erase(upper_tail.begin());
  }
  [[nodiscard]] double get_minimum() const { return value_count > 0 ? lower_tail.begin()->first : INFINITY; }
  [[nodiscard]] double get_maximum() const { return value_count > 0 ? upper_tail.rbegin()->first : -INFINITY; }
};

/// The distance between a conventional marker and the ordinary values.
struct Separation {
  double gap = INFINITY;     ///< The distance to the nearest ordinary value; not positive inside their range.
  double tail_extent = 0;    ///< The extent of the tail on the marker's side.
  bool is_frequent = false;  ///< True if the marker is at least 3 times as frequent as the nearest ordinary value.
  bool is_below = false;
};

Separation measure_separation(double value, std::size_t frequency, const OrdinaryValues& ordinary) {
  if (ordinary.value_count == 0) return {};
  const bool is_below = value < ordinary.get_minimum();
  const auto& tail = is_below ? ordinary.lower_tail : ordinary.upper_tail;
  const auto& [nearest, nearest_frequency] = is_below ? *tail.begin() : *tail.rbegin();
  return {is_below ? nearest - value : value - nearest, tail.rbegin()->first - tail.begin()->first,
          frequency >= 3 * nearest_frequency, is_below};
}

/// Returns true if `value` is in range for the coordinate or key that `context` indicates. Such columns have a few
/// isolated values, so a gap is no evidence of a marker.
bool is_valid_coordinate(double value, const MarkerContext& context) {
  const auto has_word = [&](std::initializer_list<std::string_view> words) {
    return has_name_word(context.name, words);
  };
  const std::string_view units = context.units;
  const bool is_angle =
      equals_any_ignore_case(units, {"deg", "degree", "degrees", "°", "degrees_east", "degree_east", "degrees_e",
                                     "degree_e", "dege", "deg e", "°e", "degrees_west", "degrees east"});
  if (has_word({"lat", "lats", "latitude", "latitud", "xlat", "glat", "stlat"}) ||
      equals_any_ignore_case(units, {"degrees_north", "degree_north"})) {
    return std::abs(value) <= 90;
  }
  if (is_angle || has_word({"lon", "lons", "long", "lng", "longitude", "longitudes", "longitud", "xlon", "xlong",
                            "glon", "elon", "slon", "stlon", "stnlon", "londeg", "azimuth"})) {
    return std::abs(value) <= 360;
  }
  if (has_word({"height", "hgt", "h", "z", "alt", "altitude", "elev", "elevation", "gph"})) {
    return value > -50 && value < 9000;
  }
  if (has_word({"doy", "dayofyear", "day"})) return value > 0 && value < 367;
  const bool is_key = context.is_identifier || has_word({"id", "stid", "wmo", "number", "code", "index"}) ||
                      equals_any_ignore_case(context.name, {"station", "site", "stn"});
  return is_key && value > 0 && value < 1000 && value == std::trunc(value);
}

/// Returns true if `value` is plausible for the meteorological quantity that the name or units in `context` indicate.
bool is_plausible_measurement(double value, const MarkerContext& context, const OrdinaryValues& ordinary) {
  const auto has_word = [&](std::initializer_list<std::string_view> words) {
    return has_name_word(context.name, words);
  };
  if (has_word({"p", "ps", "sp", "pres", "press", "pressure", "slp", "mslp", "hpa"}) ||
      equals_any_ignore_case(context.units, {"hpa", "mb", "mbar"})) {
    return value > 0 && value < 1100 && ordinary.get_maximum() > 0.3 * value;
  }
  if (has_word({"rh", "relh", "humidity", "percent", "pct"}) ||
      equals_any_ignore_case(context.units, {"%", "percent"})) {
    return value > 0 && value <= 100 && ordinary.get_maximum() > 1.5;
  }
  const bool is_temperature =
      has_word({"t", "ts", "td", "ta", "tair", "tmin", "tmax", "temp", "temperature", "dew", "dewpoint", "degc"}) ||
      equals_any_ignore_case(context.units,
                             {"c", "°c", "degc", "deg c", "deg_c", "celsius", "degree_celsius", "degrees_celsius"});
  return is_temperature && value > -90 && value < 60 && ordinary.get_minimum() < 100;
}

bool is_isolated_marker(double value, std::size_t frequency, const OrdinaryValues& ordinary,
                        const MarkerContext& context) {
  if (value < context.lower_bound || value > context.upper_bound) return true;
  const MarkerClass marker_class = *classify_marker(value, context);
  const bool is_packed = is_packed_marker(value, context);
  const auto [gap, tail_extent, is_frequent, is_below] = measure_separation(value, frequency, ordinary);
  if (gap <= 0 || (!is_packed && is_valid_coordinate(value, context))) return false;
  const double relative_gap = gap / std::abs(value - (is_packed ? context.offset : 0));
  if (marker_class == MarkerClass::kPowerOfTen) return relative_gap > 0.99 && (!is_below || value < 0);
  if (marker_class == MarkerClass::kLarge) {
    // Among negative values, -99 may be a western longitude, regardless of the column name.
    const bool may_be_longitude = !is_packed && value > -100 && value < 0 && ordinary.get_maximum() < 0;
    return relative_gap > (may_be_longitude ? 0.5 : 0.1);
  }
  if (ordinary.value_count == 0) return false;
  const bool is_small_sample = ordinary.value_count < kMinSampleSize;
  if (is_plausible_measurement(value, context, ordinary)) {
    const double range = ordinary.get_maximum() - ordinary.get_minimum();
    // The pressures of one station vary by only a few per cent.
    const double min_relative_gap = value > 900 && gap > 3 * range ? 0.015 : 0.1;
    return !is_small_sample && relative_gap > min_relative_gap && gap > (is_frequent ? 1 : 3) * range;
  }
  // A non-negative quantity has at most slightly negative measurement errors.
  if (marker_class == MarkerClass::kSmallNegative) return relative_gap > 0.5;
  if (is_below && value > 0 && (value < 10 || relative_gap < 1)) return false;
  if (marker_class == MarkerClass::kTwoNines) {
    const double min_relative_gap = value < 0 ? 0.75 : value < 10 ? 0.5 : 0.25;
    return !is_small_sample && relative_gap > min_relative_gap && (is_frequent || value < 0 || gap > tail_extent);
  }
  return relative_gap > (is_small_sample ? 0.75 : 0.1) && (is_frequent || gap > tail_extent);
}

/// A single-pass test that rules out most columns: only an extreme or out-of-bounds value can be a marker.
bool may_contain_marker(std::span<const double> values, const MarkerContext& context) {
  double minimum = INFINITY;
  double maximum = -INFINITY;
  for (const double value : values) {
    if (!(value < minimum || value > maximum) || !std::isfinite(value)) continue;
    minimum = std::min(minimum, value);
    maximum = std::max(maximum, value);
  }
  return classify_marker(minimum, context) || classify_marker(maximum, context) || minimum < context.lower_bound ||
         maximum > context.upper_bound;
}

/// Returns the shortest text that matches `value` when passed to `--missing`.
std::string format_marker(double value) {
  const std::string short_text = std::abs(value) < 1e38 ? fmt::to_string(static_cast<float>(value)) : "";
  const bool is_exact_integer = value == std::trunc(value) && std::abs(value) < 1e14;
  return is_exact_integer || short_text.empty() ? fmt::to_string(value) : short_text;
}

}  // namespace

MarkerContext make_marker_context(const Column& column) {
  return {.name = column.name, .units = column.units, .scale = column.scale, .offset = column.offset};
}

bool is_conventional_marker(double value) { return classify_marker(value).has_value(); }

MissingMarkers::MissingMarkers(std::string_view option) {
  for (const auto part : std::views::split(option, ',')) {
    const std::string_view item = trim_whitespace(std::string_view(part));
    if (item.empty()) continue;
    if (equals_ignore_case(item, "none")) {
      is_detection_enabled_ = false;
      continue;
    }
    const std::optional<double> value = parse_number(item, '.');
    if (!value || !std::isfinite(*value)) {
      throw InputError(fmt::format("--missing: '{}' is not a number. Pass a list such as -9999,-99.9, or none", item));
    }
    declared_.push_back(*value);
  }
}

bool MissingMarkers::is_declared(double value, const MarkerContext& context) const {
  return std::ranges::any_of(declared_, [&](double marker) {
    return matches_marker(value, marker) ||
           (has_packing(context) && matches_marker(get_packed_value(value, context), marker));
  });
}

bool MissingMarkers::has_declared(const Column& column) const {
  if (declared_.empty() || column.kind == ColumnKind::kText) return false;
  const MarkerContext context = make_marker_context(column);
  return std::ranges::any_of(column.values, [&](double value) { return is_declared(value, context); });
}

void MissingMarkers::replace_declared(Column& column) const {
  if (column.kind != ColumnKind::kText) replace_declared(column.values, make_marker_context(column));
}

void MissingMarkers::replace_declared(std::span<double> values, const MarkerContext& context) const {
  if (declared_.empty()) return;
  std::ranges::replace_if(values, [&](double value) { return is_declared(value, context); }, kMissing);
}

std::vector<double> MissingMarkers::detect_markers(const Column& column) const {
  return column.kind == ColumnKind::kText ? std::vector<double>()
                                          : detect_markers(column.values, make_marker_context(column));
}

std::vector<double> MissingMarkers::detect_markers(std::span<const double> values, const MarkerContext& context) const {
  if (!is_detection_enabled_ || !may_contain_marker(values, context)) return {};
  OrdinaryValues ordinary;
  std::map<double, std::size_t> frequencies;
  for (const double value : values) {
    if (!std::isfinite(value) || is_declared(value, context)) continue;
    if (classify_marker(value, context)) {
      ++frequencies[value];
    } else {
      ordinary.add_value(value);
    }
  }
  std::vector<double> detected;
  for (const auto& [value, frequency] : frequencies) {
    if (is_isolated_marker(value, frequency, ordinary, context)) detected.push_back(value);
  }
  return detected;
}

void MissingMarkers::check_no_markers(const Column& column, std::string_view source) const {
  if (column.kind != ColumnKind::kText) check_no_markers(column.values, make_marker_context(column), source);
}

void MissingMarkers::check_no_markers(std::span<const double> values, const MarkerContext& context,
                                      std::string_view source) const {
  const std::vector<double> detected = detect_markers(values, context);
  if (detected.empty()) return;
  throw InputError(fmt::format("{}{}{}", source, source.empty() ? "" : ": ", format_marker_error(detected, context)));
}

std::string MissingMarkers::format_marker_error(std::span<const double> detected, const MarkerContext& context) const {
  constexpr std::size_t kMaxListedCount = 8;
  std::vector<std::string> texts;
  for (const double value : detected | std::views::take(kMaxListedCount)) {
    texts.push_back(format_marker(is_packed_marker(value, context) ? get_packed_value(value, context) : value));
  }
  std::string declared_prefix;
  for (const double marker : declared_) declared_prefix += format_marker(marker) + ",";
  return fmt::format(
      "column '{0}' holds {1}, far from its other values. If that is a missing-value marker, add --missing {2}{3}. "
      "If it is a real value, add --missing {2}none",
      context.name, fmt::join(texts, " and "), declared_prefix, fmt::join(texts, ","));
}

}  // namespace tropofit
