// CSV output encoding, shared by the table writer and the column appender.
#pragma once

#include <string>
#include <string_view>

#include "tropofit/table.hpp"

namespace tropofit::csv {

/// Appends `text` to `out`, quoted if it could be parsed as a delimiter, padding, a comment, a missing value or totals.
void append_text(std::string_view text, std::string& out);

/// Appends `value`, formatted for `column`, to `out`. A missing value is an empty cell.
void append_cell(const Column& column, double value, std::string& out);

/// Compresses `text` into one gzip member. A gzip file may be a concatenation of members.
std::string compress_gzip(std::string_view text);

}  // namespace tropofit::csv
