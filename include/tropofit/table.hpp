// In-memory tables, and functions that read and write them as CSV or HDF5 files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tropofit {

enum class ColumnKind { kNumber, kTime, kText };

/// The type in which a number column is written. In memory, the values are always doubles.
enum class Storage { kFloat64, kFloat32, kInteger };

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::kNumber;
  /// One entry per row: a number, seconds since 1970-01-01 00:00 UTC, or an index into `labels`. NaN means missing.
  std::vector<double> values;
  std::vector<std::string> labels;  ///< The distinct strings of a text column, in order of first appearance.
  std::string units;                ///< Empty if unknown.
  Storage storage = Storage::kFloat64;
  double scale = 1, offset = 0;  ///< The CF packing in the file: value = stored value * `scale` + `offset`.

  /// Formats the value in `row` as a label, an ISO time or the shortest round-trip number. Returns "" if it is missing.
  [[nodiscard]] std::string text(std::size_t row) const;
};

/// A list of columns of equal length.
struct Table {
  std::vector<Column> columns;
  /// If all columns were requested, the objects of the file that were skipped, such as grids.
  std::vector<std::string> left_out;

  [[nodiscard]] std::size_t rows() const { return columns.empty() ? 0 : columns.front().values.size(); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// Returns the column that `find_name` selects for `name`, or nullptr.
  [[nodiscard]] const Column* find(std::string_view name) const;
  /// Returns the same column as `find`. Throws an InputError that lists the column names if there is none.
  [[nodiscard]] const Column& at(std::string_view name) const;
};

/// Returns the index of `name` in `names`: the exact match, else the only case-insensitive match, else the only match
/// that ignores units in brackets, as in `pwv (cm)`. Returns std::nullopt if there is none.
std::optional<std::size_t> find_name(const std::vector<std::string>& names, std::string_view name);

/// The field order of dates such as 01/02/2024. With kUnknown, a column that is valid in both orders is rejected.
enum class DateOrder { kUnknown, kDayFirst, kMonthFirst };

struct ColumnRequest {
  std::string name;
  std::optional<ColumnKind> kind;  ///< The required kind. If unset, the kind is inferred from the values.
};

struct ReadOptions {
  std::vector<ColumnRequest> columns;  ///< The columns to read, in this order. If empty, all columns are read.
  bool other_columns = false;  ///< If true, the columns not in `columns` are read too, and all keep the file's order.
  DateOrder date_order = DateOrder::kUnknown;
  /// If true, a CSV row with too few or too many cells is read as missing values instead of being rejected.
  bool blank_ragged_rows = false;
  /// `read_table` throws a TooLarge if the values, plus `extra_bytes_per_row` for each row, exceed `most_bytes`.
  std::size_t most_bytes = SIZE_MAX, extra_bytes_per_row = 0;
  /// Read after `columns`. A name is skipped unless it matches exactly one column, of the same length as `columns`.
  std::vector<std::string> optional_columns;
  /// Set for a copy into another format: an unnamed index is a column, `NA` in a text column is a label, and equal
  /// numbers in different formats, such as 1.1 and 1.10, make their column text. Columns with a requested kind are
  /// unaffected.
  bool preserve_cells = false;
};

/// Returns the column names of `source`: a CSV file (optionally gzip), an HDF5 or netCDF file, or `FILE.h5:/group`.
std::vector<std::string> read_column_names(const std::string& source);

/// Reads the table in `source`. Columns keep the names that they have in the file.
Table read_table(const std::string& source, const ReadOptions& options = {});

/// Writes HDF5 or CSV, depending on the extension of `path`. The write is atomic and replaces an existing file.
void write_table(const Table& table, const std::filesystem::path& path);

/// Throws an InputError unless `write_table` supports the extension of `path`.
void check_table_ending(const std::filesystem::path& path);

/// Returns one human-readable line per column: kind, range, units and the number of missing values.
std::string describe(const Table& table);

/// Returns a synthetic table with the columns of the recipe `pwv` or `zwd`. The result depends only on the arguments.
Table simulate(std::string_view recipe, std::size_t row_count, std::uint64_t seed = 0);

}  // namespace tropofit
