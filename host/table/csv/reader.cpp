// Reads CSV by parsing blocks of records in parallel.
//
// A pass reads each column as plain numbers, as year-first times or as text. A column with a cell in any other format
// is read again as text, and `convert_text` then converts the entire column. Other files need only one pass.
#include <fast_float/fast_float.h>
#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/ascii.hpp"
#include "base/huge_pages.hpp"
#include "base/pipeline.hpp"
#include "table/calendar.hpp"
#include "table/csv/dialect.hpp"
#include "table/csv/tokenizer.hpp"
#include "table/formats.hpp"
#include "table/size_limits.hpp"
#include "table/type_inference.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace csv {
namespace {

/// Small enough that a block and its values fit in a core's cache.
constexpr std::size_t kBlockBytes = std::size_t{1} << 19;

/// The factor by which a column's capacity exceeds its extrapolated row count.
constexpr double kCapacityMargin = 1.25;

/// When streaming, the buffered rows are flushed once they exceed this fraction of the memory limit.
constexpr double kFlushFraction = 0.8;

/// The state of one output column across blocks and passes.
struct ColumnBuilder {
  const Field* field;
  std::optional<ColumnKind> requested_kind;
  /// `column.kind` selects how the next pass parses the cells.
  Column column;
  /// True if the column needs another pass.
  bool is_pending = true;
  /// True if a cell failed to parse in the current pass.
  bool has_failed = false;
  /// True if the column is only copied; see `ReadOptions::preserve_cells`.
  bool is_preserved = false;
  LabelEncoder encoder;
  TypeInference type_inference;  ///< Used only when the table is streamed in blocks.
};

/// The values of one column within one block.
struct ColumnChunk {
  ColumnKind kind;
  bool keeps_identifiers;
  bool keeps_missing_labels;
  std::vector<double> values;
  std::vector<std::string> labels;
  bool has_only_integers = true, has_failed = false;
};

struct Block {
  std::string text;
  double progress = 0;
  std::size_t line_count = 0;
  std::vector<ColumnChunk> chunks;
  // The following line numbers are relative to the start of the block.
  std::optional<std::size_t> totals_line;  ///< Set if the last row is a totals row.
  std::size_t error_line = 0;
  std::string error_message;
};

class BlockParser {
 public:
  /// `chunk_indices` maps each cell index of a record to an index in `block.chunks`, or to -1 if the cell is not read.
  BlockParser(Block& block, const CsvDialect& dialect, const std::vector<int>& chunk_indices)
      : block_(block),
        dialect_(dialect),
        chunk_indices_(chunk_indices),
        tokenizer_(dialect.make_tokenizer(block.text)),
        number_format_(fast_float::chars_format::general, dialect.decimal_mark),
        encoders_(block.chunks.size()) {}

  void parse_records(bool blank_ragged_rows) {
    block_.line_count = count_lines_before(tokenizer_.get_end());
    for (ColumnChunk& chunk : block_.chunks) chunk.values.reserve(block_.line_count);
    const char* row_start = nullptr;
    while (!tokenizer_.is_at_end() && block_.error_message.empty()) {
      if (dialect_.skip_non_row(tokenizer_)) continue;
      row_start = tokenizer_.get_position();
      if (!blank_ragged_rows || !blank_row_if_ragged()) parse_row();
    }
    for (std::size_t index = 0; index < encoders_.size(); ++index) {
      block_.chunks[index].labels = encoders_[index].release_labels();
    }
    if (row_start == nullptr) return;
    if (!block_.error_message.empty()) block_.error_line = count_lines_before(row_start);
    CsvTokenizer last_row({row_start, tokenizer_.get_end()}, dialect_.delimiter);
    const CsvTokenizer::Cell first_cell = last_row.read_cell();
    if (!first_cell.is_quoted && is_totals_label(first_cell.text)) block_.totals_line = count_lines_before(row_start);
  }

 private:
  std::size_t count_lines_before(const char* position) const {
    std::size_t line_count = 0;
    const std::string_view prefix(block_.text.data(), position);
    for (auto offset = prefix.find('\n'); offset != std::string_view::npos; offset = prefix.find('\n', offset + 1)) {
      ++line_count;
    }
    return line_count;
  }

  bool blank_row_if_ragged() {
    CsvTokenizer lookahead = tokenizer_;
    std::size_t cell_count = 0;
    bool has_extra_cells = false;
    do {
      const CsvTokenizer::Cell cell = lookahead.read_cell();
      if (cell.is_malformed) return false;
      has_extra_cells |= ++cell_count > dialect_.cell_count && !cell.text.empty();
    } while (!lookahead.is_record_end());
    if (cell_count >= dialect_.cell_count && !has_extra_cells) return false;
    for (ColumnChunk& chunk : block_.chunks) chunk.values.push_back(kMissing);
    tokenizer_ = lookahead;
    return true;
  }

  void parse_row() {
    std::size_t cell_count = 0;
    bool has_extra_cells = false;
    const char* start = tokenizer_.get_position();
    do {
      const int chunk_index = cell_count < dialect_.cell_count ? chunk_indices_[cell_count] : -1;
      ++cell_count;
      if (chunk_index >= 0 && try_parse_plain_number(block_.chunks[chunk_index])) continue;
      const CsvTokenizer::Cell cell = tokenizer_.read_cell();
      if (cell.is_malformed) {
        block_.error_message = fmt::format(
            "the quotes in cell {}, {}, are unbalanced. Quote the entire cell, and double each quote inside it",
            cell_count, quote_cell(cell.text));
        return;
      }
      if (chunk_index >= 0) parse_cell(cell, block_.chunks[chunk_index], encoders_[chunk_index]);
      has_extra_cells |= cell_count > dialect_.cell_count && !cell.text.empty();
    } while (!tokenizer_.is_record_end());
    if (cell_count >= dialect_.cell_count && !has_extra_cells) return;
    block_.error_message =
        fmt::format("the row {} has {} cells, but the header on line {} has {}. {}",
                    quote_cell(trim_whitespace({start, tokenizer_.get_position() - 1})), cell_count,
                    dialect_.header_line, dialect_.cell_count, get_ragged_row_remedy(has_extra_cells));
  }

  [[nodiscard]] std::string_view get_ragged_row_remedy(bool has_extra_cells) const {
    if (dialect_.delimiter == kWhitespace) {
      return "Spaces separate the columns, so quote names and text that contain a space, and write NA for a "
             "missing value";
    }
    return has_extra_cells ? "Name every column, and quote cells that contain the delimiter"
                           : "Complete the row, with empty cells for missing values, or delete it";
  }

  /// The fast path: parses an unquoted number in a single scan. Returns false, consuming no input, for any other cell.
  [[gnu::flatten]] bool try_parse_plain_number(ColumnChunk& chunk) {
    if (chunk.kind != ColumnKind::kNumber) return false;
    const char* start = tokenizer_.get_position();
    double value = 0;
    const auto result = fast_float::from_chars_advanced(start, tokenizer_.get_end(), value, number_format_);
    if (result.ec == std::errc::invalid_argument || !tokenizer_.finish_cell_at(result.ptr)) return false;
    add_number({start, result.ptr}, value, chunk);
    return true;
  }

  static void add_number(std::string_view text, double value, ColumnChunk& chunk) {
    if (chunk.has_only_integers && !std::isnan(value)) chunk.has_only_integers = is_integer_text(text);
    if (chunk.keeps_identifiers && is_identifier(text, value)) chunk.has_failed = true;
    chunk.values.push_back(value);
  }

  void parse_cell(const CsvTokenizer::Cell& cell, ColumnChunk& chunk, LabelEncoder& encoder) const {
    const std::string_view text = cell.text;
    if (chunk.kind == ColumnKind::kText) {
      const bool is_missing = !cell.is_quoted && !chunk.keeps_missing_labels && is_missing_label(text);
      chunk.values.push_back(is_missing ? kMissing : encoder.encode_label(unescape_formula(text)));
      return;
    }
    if (chunk.kind == ColumnKind::kNumber) {
      double value = 0;
      const auto result = fast_float::from_chars_advanced(text.begin(), text.end(), value, number_format_);
      if (result.ec != std::errc::invalid_argument && result.ptr == text.end()) return add_number(text, value, chunk);
    } else if (const auto time = parse_iso_time(text)) {
      return chunk.values.push_back(*time);
    } else if (const auto compact = chunk.keeps_identifiers ? std::nullopt : parse_compact_time(text)) {
      return chunk.values.push_back(*compact);
    }
    chunk.has_failed |= !is_missing_value(text);
    chunk.values.push_back(kMissing);
  }

  Block& block_;
  const CsvDialect& dialect_;
  const std::vector<int>& chunk_indices_;
  CsvTokenizer tokenizer_;
  fast_float::parse_options number_format_;
  std::vector<LabelEncoder> encoders_;
};

void append_chunk(ColumnChunk& chunk, double progress, ColumnBuilder& builder) {
  Column& column = builder.column;
  builder.has_failed |= chunk.has_failed;
  if (builder.has_failed) return;
  if (!chunk.has_only_integers) column.storage = Storage::kFloat64;
  if (chunk.kind == ColumnKind::kText) {
    std::vector<double> codes(chunk.labels.size());
    std::ranges::transform(chunk.labels, codes.begin(),
                           [&](const std::string& label) { return builder.encoder.encode_label(label); });
    for (double& value : chunk.values) {
      if (!std::isnan(value)) value = codes[static_cast<std::size_t>(value)];
    }
  }
  const std::size_t row_count = column.values.size() + chunk.values.size();
  if (row_count > column.values.capacity()) {
    // Reserve capacity for the estimated row count of the file, to avoid reallocations.
    const double capacity = kCapacityMargin * static_cast<double>(row_count) / std::clamp(progress, 1e-3, 1.0);
    reserve_and_prefault(column.values, static_cast<std::size_t>(capacity));
  }
  column.values.insert(column.values.end(), chunk.values.begin(), chunk.values.end());
}

class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, ReadOptions options)
      : path_(path), options_(std::move(options)), dialect_(detect_dialect(path, options_.preserve_cells)) {
    const auto selections = select_columns(dialect_.get_field_names(), options_,
                                           fmt::format("{} (header on line {})", path_.string(), dialect_.header_line));
    builders_ = std::vector<ColumnBuilder>(selections.size());
    for (std::size_t index = 0; index < builders_.size(); ++index) {
      const Field& field = dialect_.fields[selections[index].index];
      builders_[index].field = &field;
      builders_[index].requested_kind = selections[index].kind;
      builders_[index].is_preserved = options_.preserve_cells && !selections[index].is_requested;
      if (builders_[index].is_preserved && field.has_distinct_formats) {
        builders_[index].requested_kind = ColumnKind::kText;
      }
      // If the first rows contain text, a first pass as numbers or times would fail, so start with text.
      const bool is_text =
          field.inferred_kind == ColumnKind::kText || builders_[index].requested_kind == ColumnKind::kText;
      builders_[index].column.kind = is_text ? ColumnKind::kText : selections[index].kind.value_or(field.inferred_kind);
    }
  }

  Table read_all_rows() {
    run_passes([&](Block& block, const ColumnBuilders& active_builders, std::size_t row_count) {
      // The progress after the first block of a compressed file is too inaccurate to extrapolate from.
      const double read_fraction =
          row_count > block.chunks[0].values.size() ? std::clamp(block.progress, 1e-6, 1.0) : 1;
      check_memory_limit(estimate_memory_bytes(static_cast<double>(row_count) / read_fraction), options_,
                         path_.string());
      append_block(block, active_builders, block.progress);
    });
    Table table;
    for (ColumnBuilder& builder : builders_) table.columns.push_back(release_column(builder, false));
    return table;
  }

  /// Infers how to parse each column, without retaining values. The result's `for_each_block` is unset.
  TableReader infer_column_types() {
    TableReader reader;
    run_passes([&](Block& block, const ColumnBuilders& active_builders, std::size_t row_count) {
      append_block(block, active_builders, 1);
      for (ColumnBuilder* builder : active_builders) {
        Column& column = builder->column;
        column.labels = builder->encoder.release_labels();
        builder->type_inference.add_block(column, row_count - column.values.size(), options_.date_order);
        column.values.clear();
      }
      reader.row_count = row_count;
    });
    for (ColumnBuilder& builder : builders_) {
      if (builder.column.kind == ColumnKind::kText) {
        throw_if_invalid(builder, builder.type_inference.validate_column(make_converter(builder)));
      }
      reader.max_text_bytes = std::max(reader.max_text_bytes, builder.type_inference.get_max_text_bytes());
    }
    return reader;
  }

  /// Requires a prior call of `infer_column_types`.
  void for_each_block(const TableReader::BlockCallback& on_block) {
    std::size_t buffered_row_count = 0;
    const auto flush_block = [&] {
      Table table;
      for (ColumnBuilder& builder : builders_) {
        if (builder.has_failed) throw Error(fmt::format("{} changed while it was read", path_.string()));
        table.columns.push_back(release_column(builder, true));
      }
      buffered_row_count = 0;
      on_block(table);
    };
    ColumnBuilders all_builders;
    for (ColumnBuilder& builder : builders_) all_builders.push_back(&builder);
    read_blocks(all_builders, [&](Block& block, const ColumnBuilders& active_builders, std::size_t /*row_count*/) {
      append_block(block, active_builders, 1);
      buffered_row_count += block.chunks[0].values.size();
      if (estimate_memory_bytes(static_cast<double>(buffered_row_count)) >
          kFlushFraction * static_cast<double>(options_.most_bytes)) {
        flush_block();
      }
    });
    if (buffered_row_count > 0) flush_block();
  }

 private:
  using ColumnBuilders = std::vector<ColumnBuilder*>;
  /// Called for each block in order. `row_count` is cumulative and includes `block`.
  using BlockConsumer = std::function<void(Block& block, const ColumnBuilders& active_builders, std::size_t row_count)>;

  [[nodiscard]] std::string format_location(std::size_t line) const {
    return fmt::format("{}, line {}", path_.string(), line);
  }

  [[nodiscard]] TextFile open_at_data() const {
    TextFile file(path_, dialect_.has_cr_line_ends);
    file.read_bytes(dialect_.data_offset);
    return file;
  }

  static void append_block(Block& block, const ColumnBuilders& active_builders, double progress) {
    for (std::size_t index = 0; index < active_builders.size(); ++index) {
      append_chunk(block.chunks[index], progress, *active_builders[index]);
    }
  }

  /// Returns the memory of `row_count` rows plus that of the labels encoded so far.
  [[nodiscard]] double estimate_memory_bytes(double row_count) const {
    std::size_t label_bytes = 0;
    for (const ColumnBuilder& builder : builders_) label_bytes += builder.encoder.get_memory_bytes();
    return row_count * static_cast<double>(compute_bytes_per_row(options_, builders_.size())) +
           static_cast<double>(label_bytes);
  }

  void run_passes(const BlockConsumer& consume_block) {
    while (std::ranges::any_of(builders_, &ColumnBuilder::is_pending)) {
      ColumnBuilders active_builders;
      for (ColumnBuilder& builder : builders_) {
        // If a field is requested twice, the second request is deferred to the next pass.
        if (!builder.is_pending || std::ranges::contains(active_builders, builder.field, &ColumnBuilder::field)) {
          continue;
        }
        builder.column.storage = builder.column.kind == ColumnKind::kNumber ? Storage::kInteger : Storage::kFloat64;
        active_builders.push_back(&builder);
      }
      read_blocks(active_builders, consume_block);
      for (ColumnBuilder* builder : active_builders) {
        builder->is_pending = std::exchange(builder->has_failed, false);
        if (builder->is_pending) builder->column = {.kind = ColumnKind::kText};
      }
    }
  }

  void read_blocks(const ColumnBuilders& active_builders, const BlockConsumer& consume_block) const {
    std::vector<int> chunk_indices(dialect_.cell_count, -1);
    for (std::size_t index = 0; index < active_builders.size(); ++index) {
      chunk_indices[active_builders[index]->field->cell_index] = static_cast<int>(index);
    }
    std::size_t row_count = 0;
    TextFile file = open_at_data();
    std::vector<ColumnChunk> empty_chunks;
    empty_chunks.reserve(active_builders.size());
    for (const ColumnBuilder* builder : active_builders) {
      empty_chunks.push_back({builder->column.kind, !builder->requested_kind, builder->is_preserved});
    }
    std::size_t line = dialect_.data_line;
    std::optional<std::size_t> totals_line;

    const auto read_next_block = [&] {
      Block block{file.read_records(kBlockBytes, dialect_.delimiter), file.get_progress(), 0, empty_chunks};
      return block.text.empty() ? std::nullopt : std::optional(std::move(block));
    };
    const auto parse_block = [&](Block block) {
      BlockParser(block, dialect_, chunk_indices).parse_records(options_.blank_ragged_rows);
      return block;
    };
    const auto finish_block = [&](Block& block) {
      if (!block.error_message.empty()) {
        throw InputError(fmt::format("{}: {}", format_location(line + block.error_line), block.error_message));
      }
      if (!block.chunks.front().values.empty()) {
        totals_line = block.totals_line ? std::optional(line + *block.totals_line) : std::nullopt;
      }
      line += block.line_count;
      consume_block(block, active_builders, row_count += block.chunks.front().values.size());
    };
    const std::size_t max_block_count = 2 + options_.most_bytes / (64 * kBlockBytes);
    run_pipeline(std::min<std::size_t>(2 * tbb::this_task_arena::max_concurrency(), max_block_count), read_next_block,
                 parse_block, finish_block);
    if (totals_line) {
      throw InputError(fmt::format("{}: the last row contains totals, which would be read as data. Delete it",
                                   format_location(*totals_line)));
    }
  }

  [[nodiscard]] TypeInference::Converter make_converter(const ColumnBuilder& builder) const {
    return [requested_kind = builder.requested_kind,
            conventions = ParseConventions{options_.date_order, dialect_.has_thousands_commas}](Column& column) {
      if (!requested_kind) infer_from_text(column, conventions);
      return requested_kind ? convert_text(column, *requested_kind, conventions) : std::nullopt;
    };
  }

  void throw_if_invalid(const ColumnBuilder& builder, const std::optional<InvalidCell>& invalid_cell) const {
    if (!invalid_cell) return;
    throw InputError(fmt::format("{}, column '{}': {}", format_location(find_row_line(invalid_cell->row)),
                                 builder.field->name, invalid_cell->error_message));
  }

  /// Moves the accumulated values out of `builder`, and converts them if they are text.
  Column release_column(ColumnBuilder& builder, bool is_block) const {
    Column column{.name = builder.field->name,
                  .kind = builder.column.kind,
                  .values = std::exchange(builder.column.values, std::vector<double>()),
                  .labels = builder.encoder.release_labels(),
                  .storage = builder.column.storage};
    if (column.kind == ColumnKind::kText && is_block) {
      builder.type_inference.convert_block(column, make_converter(builder));
    } else if (column.kind == ColumnKind::kText) {
      throw_if_invalid(builder, make_converter(builder)(column));
    }
    if (column.kind == ColumnKind::kNumber) column.units = builder.field->units;
    return column;
  }

  /// Returns the line number of data row `row`. Rereads the file, which is acceptable because only errors need it.
  [[nodiscard]] std::size_t find_row_line(std::size_t row) const {
    TextFile file = open_at_data();
    std::size_t line = dialect_.data_line;
    for (std::string text; !(text = file.read_records(kBlockBytes, dialect_.delimiter)).empty();) {
      for (CsvTokenizer tokenizer = dialect_.make_tokenizer(text); !tokenizer.is_at_end();) {
        const char* start = tokenizer.get_position();
        if (!dialect_.skip_non_row(tokenizer)) {
          if (row-- == 0) return line;
          tokenizer.skip_record();
        }
        line += std::count(start, tokenizer.get_position(), '\n');
      }
    }
    return line;
  }

  std::filesystem::path path_;
  ReadOptions options_;
  CsvDialect dialect_;
  std::vector<ColumnBuilder> builders_;
};

}  // namespace
}  // namespace csv

std::vector<std::string> read_csv_names(const std::filesystem::path& path) {
  return csv::detect_dialect(path).get_field_names();
}

Table read_csv(const std::filesystem::path& path, const ReadOptions& options) {
  return csv::CsvReader(path, options).read_all_rows();
}

TableReader read_csv_blocks(const std::filesystem::path& path, const ReadOptions& options) {
  const auto reader = std::make_shared<csv::CsvReader>(path, options);
  TableReader blocks = reader->infer_column_types();
  blocks.for_each_block = std::bind_front(&csv::CsvReader::for_each_block, reader);
  return blocks;
}

}  // namespace tropofit
