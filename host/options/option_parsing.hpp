// Parses option values from text. Error messages describe the value; the caller prepends the option name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tropofit {

inline constexpr std::size_t kMaxGridPoints = 1000;

/// Returns the trimmed, non-empty items of the comma-separated `text`.
std::vector<std::string> parse_list(std::string_view text);

double parse_number(std::string_view text);
std::uint64_t parse_unsigned(std::string_view text, std::uint64_t max_value);

/// Parses a comma-separated list of numbers and ranges, FIRST:LAST or FIRST:LAST:STEP.
std::vector<double> parse_values(std::string_view text);

/// Parses a comma-separated list of NAME=VALUE pairs.
std::map<std::string, std::string> parse_pairs(std::string_view text);

}  // namespace tropofit
