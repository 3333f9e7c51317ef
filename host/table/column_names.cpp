// Splits column names into words and recognises unit strings.
#include "table/column_names.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/ascii.hpp"

namespace tropofit {
namespace {

std::vector<std::string_view> split_words(std::string_view text, bool splits_camel_case) {
  const auto is_lower_case = [](char c) { return c >= 'a' && c <= 'z'; };
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = std::max(end, begin + 1)) {
    for (end = begin; end < text.size() && is_letter(text[end]); ++end) {
      if (splits_camel_case && end > begin && is_lower_case(text[end - 1]) && !is_lower_case(text[end])) break;
    }
    if (end > begin) words.push_back(text.substr(begin, end - begin));
  }
  return words;
}

bool is_unit_word(std::string_view word) {
  if (word.size() > 3 && word.ends_with('s')) word.remove_suffix(1);
  return equals_any_ignore_case(
      word, {"m",           "mm",         "cm",         "dm",         "km",        "gpm",       "meter",  "metre",
             "millimeter",  "millimetre", "centimeter", "centimetre", "kilometer", "kilometre", "masl",   "in",
             "inch",        "inche",      "ft",         "feet",       "g",         "kg",        "kgm",    "gcm",
             "pa",          "hpa",        "kpa",        "mb",         "mbar",      "millibar",  "bar",    "pascal",
             "hectopascal", "inhg",       "mmhg",       "psi",        "atm",       "k",         "kelvin", "c",
             "celsiu",      "f",          "fahrenheit", "degc",       "degk",      "degf",      "deg",    "degree",
             "rad",         "radian",     "percent",    "pct",        "fraction",  "s",         "ms",     "sec",
             "second",      "h",          "hr",         "hour",       "day",       "knot",      "kt",     "w",
             "ppm",         "ppmv",       "utc",        "gmt"});
}

/// Returns true if `text` is a level or a period, as in `t (2 m)` or `z (500hPa)`, and not a factor such as `0.1 mm`.
bool is_level_text(std::string_view text) {
  return !text.empty() && is_digit(text.front()) && !text.starts_with("0.") && !text.starts_with("1/") &&
         !text.starts_with("1e") && !text.starts_with("10^");
}

}  // namespace

bool is_unit_text(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text, false);
  const bool has_symbol = text.contains('%') || text.contains("°") || text.contains("℃");
  const auto is_qualifier = [](std::string_view word) {
    return equals_any_ignore_case(word, {"n", "e", "north", "east", "per", "asl", "amsl", "msl"});
  };
  return (has_symbol || std::ranges::any_of(words, is_unit_word)) &&
         std::ranges::all_of(words, [&](std::string_view word) { return is_unit_word(word) || is_qualifier(word); });
}

HeaderParts split_header_units(std::string_view header) {
  if (!header.ends_with(')') && !header.ends_with(']')) return {header, {}};
  const std::size_t bracket_offset = header.rfind(header.back() == ')' ? '(' : '[');
  if (bracket_offset == std::string_view::npos) return {header, {}};
  std::string_view name = trim_whitespace(header.substr(0, bracket_offset));
  if (name.ends_with('_')) name.remove_suffix(1);
  const std::string_view units = trim_whitespace(header.substr(bracket_offset + 1, header.size() - bracket_offset - 2));
  if (name.empty() || !is_unit_text(units) || is_level_text(units)) return {header, {}};
  return {name, units};
}

bool has_name_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(split_words(split_header_units(name).name, true),
                             [&](std::string_view word) { return equals_any_ignore_case(word, words); });
}

}  // namespace tropofit
