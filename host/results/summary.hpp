// Formats text tables for the terminal.
#pragma once

#include <string>
#include <vector>

namespace tropofit {

/// Aligns the cells in columns: the first `text_column_count` to the left, the others to the right.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::size_t text_column_count);

}  // namespace tropofit
