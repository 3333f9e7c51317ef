// Tokenises lines of whitespace-separated values.
#pragma once

#include <fast_float/fast_float.h>

#include <cmath>
#include <string_view>
#include <vector>

#include "sources/errors.hpp"
#include "table/value_parsing.hpp"

namespace tropofit::sources {

using Tokens = std::vector<std::string_view>;

/// Replaces `tokens` with those of `line`, reusing the vector's capacity.
inline void split_tokens(std::string_view line, Tokens& tokens) {
  tokens.clear();
  while (!(line = trim_whitespace(line)).empty()) {
    line.remove_prefix(tokens.emplace_back(line.begin(), std::ranges::find_if(line, is_space)).size());
  }
}

/// Parses `token` as a number, which may be NaN. Throws a CorruptRecordError if it is malformed.
inline double parse_numeric_token(std::string_view token) {
  double value = NAN;
  const auto [end, error] =
      fast_float::from_chars(token.begin() + (token.starts_with('+') ? 1 : 0), token.end(), value);
  if (error != std::errc() || end != token.end()) throw CorruptRecordError(quote_cell(token) + " is not a number");
  return value;
}

}  // namespace tropofit::sources
