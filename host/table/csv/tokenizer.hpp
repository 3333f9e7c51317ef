// CSV syntax: reads blocks of complete records, and tokenises the cells of a record.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace tropofit::csv {

/// The delimiter value that means any run of spaces and tabs.
inline constexpr char kWhitespace = ' ';

/// Reads a plain or gzip-compressed text file sequentially.
class TextFile {
 public:
  /// If `has_cr_line_ends`, each '\r' is converted to '\n'.
  TextFile(const std::filesystem::path& path, bool has_cr_line_ends);

  /// Returns the next `size` bytes, or fewer at the end of the file.
  std::string read_bytes(std::size_t size);

  /// Returns about `size` bytes of complete records that end in '\n', or an empty string at the end of the file.
  std::string read_records(std::size_t size, char delimiter);

  /// Returns the fraction of the file that has been read.
  [[nodiscard]] double get_progress() const;

 private:
  /// Appends up to `size` bytes to `text`. Returns false at the end of the file.
  bool append_bytes(std::string& text, std::size_t size);

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  double file_bytes_;
  bool has_cr_line_ends_;
  std::string partial_record_;  // The incomplete record at the end of the previous block.
};

/// Iterates over the cells of a text that ends in '\n'. A quote is special only at the start of a cell.
class CsvTokenizer {
 public:
  struct Cell {
    std::string_view text;  ///< Excludes quotes and surrounding spaces. Valid until the next `read_cell`.
    bool is_quoted = false;
    bool is_malformed = false;  ///< True if the quote is unclosed, or if text follows the closing quote.
  };

  /// If `joins_date_and_time`, whitespace between a date and a time of day does not end the cell.
  CsvTokenizer(std::string_view text, char delimiter, bool joins_date_and_time = false)
      : position_(text.data()),
        end_(text.data() + text.size()),
        delimiter_(delimiter),
        joins_date_and_time_(joins_date_and_time) {}

  [[nodiscard]] bool is_at_end() const { return position_ == end_; }
  [[nodiscard]] const char* get_position() const { return position_; }
  [[nodiscard]] const char* get_end() const { return end_; }

  /// Returns true if the most recently read cell ended its record.
  [[nodiscard]] bool is_record_end() const { return position_[-1] == '\n'; }

  Cell read_cell();

  /// If the current cell ends at `cell_end`, advances to the next cell and returns true.
  bool finish_cell_at(const char* cell_end) {
    if (delimiter_ == kWhitespace) [[unlikely]] {
      return skip_whitespace_at(cell_end);
    }
    if (*cell_end == '\r') ++cell_end;
    if (*cell_end != delimiter_ && *cell_end != '\n') return false;
    position_ = cell_end + 1;
    return true;
  }

  /// At the start of a record, skips the record and returns true if it has only delimiters and spaces.
  bool skip_blank_record();

  /// At the start of a record, skips the line and returns true if it starts with '#'. Unless the delimiter is
  /// `kWhitespace`, a line that contains the delimiter is not a comment.
  bool skip_comment();

  /// At the start of a record, skips the record.
  void skip_record();

 private:
  Cell read_quoted_cell();
  std::string_view read_until_delimiter();
  std::string_view read_until_whitespace();
  bool skip_whitespace_at(const char* cell_end);

  const char* position_;
  const char* end_;
  char delimiter_;
  bool joins_date_and_time_;
  std::string unescaped_;
};

/// Returns true if a spreadsheet would evaluate `text` as a formula after its leading apostrophes are removed. Such
/// text is escaped with one additional apostrophe.
bool needs_formula_escape(std::string_view text);
std::string_view unescape_formula(std::string_view text);

/// Returns true if `text`, the first cell of the last row, labels a spreadsheet's totals row.
bool is_totals_label(std::string_view text);

}  // namespace tropofit::csv
