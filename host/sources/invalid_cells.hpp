// Converts a table that was read as text, so that a malformed cell invalidates only its row.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "tropofit/table.hpp"

namespace tropofit::sources {

/// Maps a row index to its error message.
using RowErrors = std::map<std::size_t, std::string>;

/// Converts each column to the kind in its entry of `requests`, if any. A malformed cell becomes NaN. Throws an
/// InputError that starts with `source` if a column is ambiguous, or if most of its cells are malformed.
RowErrors convert_text_columns(Table& table, std::span<const ColumnRequest> requests, DateOrder date_order,
                               const std::string& source);

}  // namespace tropofit::sources
