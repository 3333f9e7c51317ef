// The CSV and HDF5 entry points behind `read_table` and `write_table`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/column_appender.hpp"
#include "table/table_blocks.hpp"
#include "table/table_source.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

enum class TableFormat { kCsv, kGzipCsv, kHdf5 };

/// Returns the output format for the extension of `path`. Throws an InputError if the extension is unsupported.
TableFormat get_table_format(const std::filesystem::path& path);

/// The overload of `open_table` for a source that is already open.
TableReader open_table(const TableSource& source, const ReadOptions& options);

/// A column of the file that is selected for reading.
struct ColumnSelection {
  std::size_t index;
  std::optional<ColumnKind> kind;
  bool is_requested;  ///< True if `ReadOptions::columns` names the column.
};

/// Selects from `names`, the columns of `source`, by `options`. `message_suffix` ends the error for a missing column.
std::vector<ColumnSelection> select_columns(const std::vector<std::string>& names, const ReadOptions& options,
                                            std::string_view source, std::string_view message_suffix = {});

std::vector<std::string> read_csv_names(const std::filesystem::path& path);
Table read_csv(const std::filesystem::path& path, const ReadOptions& options);
TableReader read_csv_blocks(const std::filesystem::path& path, const ReadOptions& options);
void write_csv(const TableBlocks& blocks, const std::filesystem::path& path, bool is_gzip);
/// Writes the columns of `source` unchanged, followed by those of `appended`.
void extend_csv(const std::filesystem::path& source, const TableBlocks& appended, const ColumnRenames& renames,
                const std::filesystem::path& output, bool is_gzip);

std::vector<std::string> read_hdf5_names(const TableSource& source);
Table read_hdf5(const TableSource& source, const ReadOptions& options);
TableReader read_hdf5_blocks(const TableSource& source, const ReadOptions& options);
void write_hdf5(const TableBlocks& blocks, const std::filesystem::path& path);
/// The HDF5 counterpart of `extend_csv`. Returns the objects of `source` that are not columns of the table's length.
std::vector<std::string> extend_hdf5(const TableSource& source, const TableBlocks& appended,
                                     const ColumnRenames& renames, const std::filesystem::path& output);

}  // namespace tropofit
