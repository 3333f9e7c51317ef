// Copies a table file with columns appended. The existing columns are unchanged.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit {

/// Maps the old name of a source column to its new name.
using ColumnRenames = std::map<std::string, std::string>;

struct TableExtension {
  ReadOptions inputs;  ///< The columns that `compute_columns` reads, and the memory limit.
  /// Returns the new columns for `block`, which holds `row_fraction` of the rows. Blocks arrive in order.
  std::function<std::vector<Column>(const Table& block, double row_fraction)> compute_columns;
  ColumnRenames renames;
  std::string text_column;  ///< The name of the new text column; empty if there is none.
};

struct ExtensionResult {
  std::size_t row_count = 0;
  std::vector<std::string> omitted;  ///< The objects of the source that are not table columns, such as grids.
};

/// Writes `source` and the new columns to `output`. From CSV to CSV, each cell keeps its text; from HDF5 or netCDF to
/// HDF5, each column keeps its type and attributes.
ExtensionResult extend_table(const std::string& source, const TableExtension& extension,
                             const std::filesystem::path& output);

}  // namespace tropofit
