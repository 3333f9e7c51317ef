// Writes CSV by formatting blocks of rows in parallel.
#include "table/csv/writer.hpp"

#include <libdeflate.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "base/pipeline.hpp"
#include "table/calendar.hpp"
#include "table/csv/tokenizer.hpp"
#include "table/formats.hpp"
#include "table/value_parsing.hpp"

namespace tropofit {
namespace {

constexpr std::size_t kBlockRowCount = 8192;

/// Higher levels compress digits only slightly better, and are several times slower.
constexpr int kGzipLevel = 1;

std::string format_header(const Table& table) {
  std::string text;
  for (const Column& column : table.columns) {
    if (!text.empty()) text += ',';
    csv::append_text(column.name, text);
  }
  return text + '\n';
}

std::string format_rows(const Table& table, std::size_t first_row) {
  const std::size_t end_row = std::min(first_row + kBlockRowCount, table.rows());
  std::string text;
  text.reserve((end_row - first_row) * table.columns.size() * kMaxNumberChars);
  for (std::size_t row = first_row; row < end_row; ++row) {
    const std::size_t start = text.size();
    for (const Column& column : table.columns) {
      csv::append_cell(column, column.values[row], text);
      text += ',';
    }
    // Readers skip a row that has only delimiters, so quote its first cell.
    if (text.size() - start == table.columns.size()) text.insert(start, "\"\"");
    text.back() = '\n';
  }
  return text;
}

void append_table(const Table& table, bool writes_header, bool is_gzip, const ChunkWriter& write_chunk) {
  const auto encode_text = [&](std::string text) { return is_gzip ? csv::compress_gzip(text) : std::move(text); };
  if (writes_header) write_chunk(encode_text(format_header(table)));
  std::size_t next_block_index = 0;
  const auto get_next_first_row = [&] {
    return next_block_index * kBlockRowCount < table.rows() ? std::optional(next_block_index++ * kBlockRowCount)
                                                            : std::nullopt;
  };
  const auto format_block = [&](std::size_t first_row) { return encode_text(format_rows(table, first_row)); };
  run_pipeline(2 * tbb::this_task_arena::max_concurrency(), get_next_first_row, format_block, write_chunk);
}

}  // namespace

namespace csv {

void append_text(std::string_view text, std::string& out) {
  const bool is_quoted =
      std::ranges::any_of(
          text,
          [](char c) { return c == ',' || c == ';' || c == '|' || c == '"' || c == '\t' || c == '\r' || c == '\n'; }) ||
      trim_whitespace(text).size() != text.size() || text.starts_with('#') || is_missing_label(text) ||
      is_totals_label(text);
  if (is_quoted) out += '"';
  if (needs_formula_escape(text)) out += '\'';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  if (is_quoted) out += '"';
}

void append_cell(const Column& column, double value, std::string& out) {
  if (std::isnan(value)) return;
  if (column.kind == ColumnKind::kText) {
    append_text(column.labels[static_cast<std::size_t>(value)], out);
  } else if (column.kind == ColumnKind::kTime) {
    out += format_time(value);
  } else {
    std::array<char, kMaxNumberChars> digits{};
    out.append(digits.data(), format_number(digits.data(), value, column.storage) - digits.data());
  }
}

std::string compress_gzip(std::string_view text) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(kGzipLevel), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  std::string compressed(libdeflate_gzip_compress_bound(compressor.get(), text.size()), '\0');
  compressed.resize(
      libdeflate_gzip_compress(compressor.get(), text.data(), text.size(), compressed.data(), compressed.size()));
  return compressed;
}

}  // namespace csv

void write_csv(const TableBlocks& blocks, const std::filesystem::path& path, bool is_gzip) {
  write_chunks_atomically(path, [&](const ChunkWriter& write_chunk) {
    bool is_first_block = true;
    blocks.for_each_block(
        [&](const Table& block) { append_table(block, std::exchange(is_first_block, false), is_gzip, write_chunk); });
  });
}

}  // namespace tropofit
