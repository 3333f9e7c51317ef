// Locale-independent ASCII character and string utilities.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tropofit {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r'; }

inline bool is_digit_string(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

inline std::string_view trim_whitespace(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

inline bool equals_ignore_case(std::string_view a, std::string_view b) {
  const auto to_lower = [](char c) { return is_letter(c) ? c | 0x20 : c; };
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

/// Replaces underscores with hyphens: "min_leaf" becomes "min-leaf".
inline std::string to_option_name(std::string_view name) {
  std::string hyphenated(name);
  std::ranges::replace(hyphenated, '_', '-');
  return hyphenated;
}

/// Returns true if `text` equals an element of `candidates`, ignoring case.
inline bool equals_any_ignore_case(std::string_view text, std::initializer_list<std::string_view> candidates) {
  return std::ranges::any_of(candidates,
                             [&](std::string_view candidate) { return equals_ignore_case(text, candidate); });
}

}  // namespace tropofit
