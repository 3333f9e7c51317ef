// Copies the records of a CSV file cell by cell, and appends columns.
#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "base/pipeline.hpp"
#include "table/csv/dialect.hpp"
#include "table/csv/tokenizer.hpp"
#include "table/csv/writer.hpp"
#include "table/formats.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace csv {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{1} << 18;

/// Returns true if a spreadsheet would evaluate `text`. Signed numbers and cells that are already escaped do not count.
bool is_formula(std::string_view text) {
  if (text.empty() || text.front() == '\'' || is_digit(text.front()) || !needs_formula_escape(text)) return false;
  return !parse_number(text, '.') && !parse_number(text, ',') && !is_missing_value(text);
}

/// Consecutive records of the source.
struct RecordBatch {
  std::shared_ptr<const std::string> buffer;
  std::string_view text;
  std::size_t first_row = 0;  ///< The row index within the block of appended columns.
};

/// Splits the data rows of a file into batches.
class RecordStream {
 public:
  RecordStream(const std::filesystem::path& path, const CsvDialect& dialect)
      : dialect_(dialect), file_(path, dialect.has_cr_line_ends) {
    file_.read_bytes(dialect.data_offset);
  }

  /// Reads a batch of the rows in [`row`, `end_row`) and advances `row`. Returns std::nullopt if none remain.
  std::optional<RecordBatch> read_batch(std::size_t& row, std::size_t end_row) {
    const std::size_t first_row = row;
    while (row < end_row) {
      if (unread_text_.empty()) {
        buffer_ = std::make_shared<const std::string>(file_.read_records(kBatchBytes, dialect_.delimiter));
        unread_text_ = *buffer_;
        if (unread_text_.empty()) break;
      }
      CsvTokenizer tokenizer = dialect_.make_tokenizer(unread_text_);
      while (!tokenizer.is_at_end() && row < end_row) {
        if (dialect_.skip_non_row(tokenizer)) continue;
        tokenizer.skip_record();
        ++row;
      }
      const std::string_view text = unread_text_.substr(0, tokenizer.get_position() - unread_text_.data());
      unread_text_.remove_prefix(text.size());
      if (row > first_row) return RecordBatch{buffer_, text, first_row};
    }
    return std::nullopt;
  }

 private:
  const CsvDialect& dialect_;
  TextFile file_;
  std::shared_ptr<const std::string> buffer_;
  std::string_view unread_text_;
};

class RecordFormatter {
 public:
  /// Delimits with ';' if a ',' delimiter would make the decimal comma in 12,345 parse as a thousands separator.
  explicit RecordFormatter(const CsvDialect& dialect)
      : dialect_(dialect), delimiter_(dialect.has_ambiguous_commas ? ';' : ',') {}

  /// Formats the header row, and the units row if the source has one.
  [[nodiscard]] std::string format_header(const Table& appended, const ColumnRenames& renames) const {
    std::string text;
    for (const CsvTokenizer::Cell& cell : make_cells(dialect_.header_cells)) {
      const auto renamed = renames.find(std::string(cell.text));
      append_source_cell(renamed == renames.end() ? cell : CsvTokenizer::Cell{renamed->second}, text);
      text += delimiter_;
    }
    for (const Column& column : appended.columns) {
      append_text(column.name, text);
      text += delimiter_;
    }
    text.back() = '\n';
    if (dialect_.unit_cells.empty()) return text;
    for (const CsvTokenizer::Cell& cell : make_cells(dialect_.unit_cells)) {
      append_source_cell(cell, text);
      text += delimiter_;
    }
    for (const Column& column : appended.columns) {
      append_source_cell({column.units}, text);
      text += delimiter_;
    }
    text.back() = '\n';
    return text;
  }

  [[nodiscard]] std::string format_batch(const RecordBatch& batch, const Table& appended) const {
    std::string text;
    text.reserve(2 * batch.text.size());
    std::size_t row = batch.first_row;
    for (CsvTokenizer tokenizer = dialect_.make_tokenizer(batch.text); !tokenizer.is_at_end();) {
      if (dialect_.skip_non_row(tokenizer)) continue;
      copy_record(tokenizer, text);
      const std::size_t appended_offset = text.size();
      for (const Column& column : appended.columns) {
        append_cell(column, column.values[row], text);
        text += delimiter_;
      }
      if (delimiter_ == ';') std::replace(text.begin() + appended_offset, text.end(), '.', ',');
      text.back() = '\n';
      ++row;
    }
    return text;
  }

 private:
  static std::vector<CsvTokenizer::Cell> make_cells(const std::vector<std::string>& texts) {
    std::vector<CsvTokenizer::Cell> cells;
    cells.reserve(texts.size());
    for (const std::string& text : texts) cells.push_back({text});
    return cells;
  }

  /// Appends each cell and a delimiter to `out`. Extra cells, which the reader has verified to be empty, are dropped.
  void copy_record(CsvTokenizer& tokenizer, std::string& out) const {
    std::size_t cell_count = 0;
    do {
      const char* start = tokenizer.get_position();
      const CsvTokenizer::Cell cell = tokenizer.read_cell();
      if (++cell_count > dialect_.cell_count) continue;
      if (dialect_.delimiter == delimiter_ && !is_formula(cell.text)) {
        std::string_view verbatim(start, tokenizer.get_position() - 1);
        while (verbatim.ends_with('\r')) verbatim.remove_suffix(1);
        out += verbatim;
      } else {
        append_source_cell(cell, out);
      }
      out += delimiter_;
    } while (!tokenizer.is_record_end());
  }

  void append_source_cell(const CsvTokenizer::Cell& cell, std::string& out) const {
    const auto is_special = [&](char c) { return c == delimiter_ || c == '"' || c == '\n' || c == '\r'; };
    const bool needs_quotes = cell.is_quoted || std::ranges::any_of(cell.text, is_special);
    if (needs_quotes) out += '"';
    if (is_formula(cell.text)) out += '\'';
    if (!needs_quotes) {
      out += cell.text;
      return;
    }
    for (const char c : cell.text) out.append(c == '"' ? 2 : 1, c);
    out += '"';
  }

  const CsvDialect& dialect_;
  char delimiter_;
};

}  // namespace
}  // namespace csv

void extend_csv(const std::filesystem::path& source, const TableBlocks& appended, const ColumnRenames& renames,
                const std::filesystem::path& output, bool is_gzip) {
  const csv::CsvDialect dialect = csv::detect_dialect(source);
  const csv::RecordFormatter formatter(dialect);
  csv::RecordStream records(source, dialect);
  const auto encode_text = [&](std::string text) { return is_gzip ? csv::compress_gzip(text) : std::move(text); };
  const auto check_unchanged = [&](bool is_unchanged) {
    if (!is_unchanged) throw Error(fmt::format("{} changed while it was read", source.string()));
  };
  write_chunks_atomically(output, [&](const ChunkWriter& write_chunk) {
    bool is_first_block = true;
    appended.for_each_block([&](const Table& block) {
      if (std::exchange(is_first_block, false)) write_chunk(encode_text(formatter.format_header(block, renames)));
      std::size_t row = 0;
      run_pipeline(
          2 * tbb::this_task_arena::max_concurrency(), [&] { return records.read_batch(row, block.rows()); },
          [&](const csv::RecordBatch& batch) { return encode_text(formatter.format_batch(batch, block)); },
          write_chunk);
      check_unchanged(row == block.rows());
    });
    std::size_t extra_row_count = 0;
    check_unchanged(!records.read_batch(extra_row_count, 1));
  });
}

}  // namespace tropofit
