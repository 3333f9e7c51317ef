// Detects the dialect of a CSV file from its first records.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "table/csv/tokenizer.hpp"
#include "tropofit/table.hpp"

namespace tropofit::csv {

struct Field {
  std::size_t cell_index;  ///< The index among a record's cells.
  std::string name, units;
  ColumnKind inferred_kind;  ///< Inferred from the first rows.
  /// True if the first rows contain one number in two formats, such as 1.1 and 1.10.
  bool has_distinct_formats = false;
};

struct CsvDialect {
  /// True if lines end in '\r' alone, as Excel for Mac may write them.
  bool has_cr_line_ends = false;
  char delimiter = ',';
  char decimal_mark = '.';
  /// True if the first rows show that commas in numbers are thousands separators.
  bool has_thousands_commas = false;
  /// Excludes unnamed columns that are empty or hold the row index.
  std::vector<Field> fields;
  /// The number of cells that every record must have.
  std::size_t cell_count = 0;
  /// The 1-based line number of the header.
  std::size_t header_line = 0;
  /// The byte offset of the first data row.
  std::size_t data_offset = 0;
  /// The line number at `data_offset`.
  std::size_t data_line = 0;
  /// See the constructor of `CsvTokenizer`.
  bool joins_date_and_time = false;
  /// True if only the delimiter indicates that commas in numbers are decimal marks.
  bool has_ambiguous_commas = false;
  /// `cell_count` entries each. `unit_cells` is empty if there is no units row.
  std::vector<std::string> header_cells, unit_cells;

  [[nodiscard]] std::vector<std::string> get_field_names() const;
  [[nodiscard]] CsvTokenizer make_tokenizer(std::string_view text) const {
    return {text, delimiter, joins_date_and_time};
  }
  /// Skips the record at `tokenizer` and returns true if it is blank or a comment.
  bool skip_non_row(CsvTokenizer& tokenizer) const {
    return tokenizer.skip_blank_record() || (cell_count > 1 && tokenizer.skip_comment());
  }
};

/// If `preserves_cells`, an unnamed leading index column is a field, and `Field::has_distinct_formats` is computed.
CsvDialect detect_dialect(const std::filesystem::path& path, bool preserves_cells = false);

}  // namespace tropofit::csv
