// Parses column names: their words, and units in brackets.
#pragma once

#include <initializer_list>
#include <string_view>

namespace tropofit {

struct HeaderParts {
  std::string_view name, units;
};

/// Returns true if `text` consists of known units, such as `kg m-2` or `degrees_north`.
bool is_unit_text(std::string_view text);

/// Splits `pwv (cm)` or `pwv [cm]`. If the brackets contain no units, as in `pwv (GNSS)`, `name` is the full header.
HeaderParts split_header_units(std::string_view header);

/// Returns true if a word of `name` is in `words`, ignoring case. Words end at non-letters and camelCase boundaries.
bool has_name_word(std::string_view name, std::initializer_list<std::string_view> words);

}  // namespace tropofit
