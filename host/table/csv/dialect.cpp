// Detects the delimiter, header, units row and decimal mark of a CSV file from a sample of its records.
#include "table/csv/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/ascii.hpp"
#include "base/byte_order_mark.hpp"
#include "table/calendar.hpp"
#include "table/column_names.hpp"
#include "table/csv/tokenizer.hpp"
#include "table/foreign_formats.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit::csv {
namespace {

constexpr std::size_t kSampleBytes = std::size_t{1} << 18;

/// Large enough that data rows outnumber title lines. Comment lines are not counted.
constexpr std::size_t kSampleRecordCount = 200;

bool is_number(std::string_view cell) {
  return !is_missing_value(cell) && (parse_number(cell, '.') || parse_number(cell, ','));
}

bool is_value(std::string_view cell) {
  return is_number(cell) || parse_time(cell, DateOrder::kDayFirst) || parse_time(cell, DateOrder::kMonthFirst);
}

/// Returns true if `cell` ends in two numbers separated only by spaces, which suggests a space-delimited row.
bool is_space_delimited_row(std::string_view cell) {
  const std::size_t space_index = cell.rfind(' ');
  if (space_index == std::string_view::npos || is_value(cell)) return false;
  const std::string_view prefix = trim_whitespace(cell.substr(0, space_index));
  return is_number(cell.substr(space_index + 1)) && is_number(prefix.substr(prefix.rfind(' ') + 1));
}

/// A non-blank record of the sample.
struct Record {
  std::vector<std::string> cells;
  std::size_t begin = 0, end = 0;  ///< Byte offsets from the start of the file.
  std::size_t non_empty_count = 0;
  std::size_t trimmed_cell_count = 0;  ///< The cell count without trailing empty cells.
  std::size_t value_count = 0;         ///< The number of cells that are numbers or times.
  std::size_t name_count = 0;          ///< The number of cells that are neither values nor missing.
  bool is_comment = false, follows_blank_line = false;

  [[nodiscard]] std::string_view get_cell(std::size_t cell_index) const {
    return cell_index < cells.size() ? std::string_view(cells[cell_index]) : std::string_view();
  }

  void add_cell(std::string_view text) {
    cells.emplace_back(text);
    if (text.empty()) return;
    ++non_empty_count;
    trimmed_cell_count = cells.size();
    if (is_value(text)) {
      ++value_count;
    } else if (!is_missing_value(text)) {
      ++name_count;
    }
  }
};

using Records = std::span<const Record>;

/// Adds a whitespace-delimited token. Drops the '#' before a header, and joins bracketed units to the preceding name.
void add_whitespace_cell(std::string_view text, Record& record) {
  if (record.is_comment && record.cells.empty()) {
    text.remove_prefix(std::min(text.find_first_not_of('#'), text.size()));
    if (text.empty()) return;
  }
  const bool follows_name = !record.cells.empty() && !record.cells.back().empty() && is_letter(record.cells.back()[0]);
  if (follows_name && (text.starts_with('(') || text.starts_with('['))) {
    record.cells.back().append(" ").append(text);
  } else {
    record.add_cell(text);
  }
}

std::vector<Record> split_records(std::string_view text, std::size_t start_offset, char delimiter,
                                  bool joins_date_and_time = false) {
  std::vector<Record> records;
  CsvTokenizer tokenizer(text.substr(start_offset), delimiter, joins_date_and_time);
  for (std::size_t record_count = 0; !tokenizer.is_at_end() && record_count < kSampleRecordCount;) {
    Record record;
    while (!tokenizer.is_at_end() && tokenizer.skip_blank_record()) record.follows_blank_line = true;
    if (tokenizer.is_at_end()) break;
    record.begin = tokenizer.get_position() - text.data();
    record.is_comment = *tokenizer.get_position() == '#';
    do {
      const std::string_view cell = trim_whitespace(tokenizer.read_cell().text);
      delimiter == kWhitespace ? add_whitespace_cell(cell, record) : record.add_cell(cell);
    } while (!tokenizer.is_record_end());
    record.end = tokenizer.get_position() - text.data();
    if (!record.is_comment) ++record_count;
    records.push_back(std::move(record));
  }
  return records;
}

/// Returns complete lines from the start of the file. Sets `dialect.has_cr_line_ends`.
std::string read_sample(const std::filesystem::path& path, CsvDialect& dialect) {
  std::string text = TextFile(path, false).read_bytes(kSampleBytes);
  const auto throw_file_error = [&](std::string_view error_message) {
    throw InputError(fmt::format("{} {}", path.string(), error_message));
  };
  check_text_format(path, text);
  // Both the first line end and the majority must be CR, because a quoted cell may contain either kind.
  const std::size_t second_line_offset = text.find_first_not_of('\r', text.find_first_of("\r\n"));
  dialect.has_cr_line_ends = second_line_offset != std::string::npos && text[second_line_offset] != '\n' &&
                             std::ranges::count(text, '\r') > std::ranges::count(text, '\n');
  if (dialect.has_cr_line_ends) std::ranges::replace(text, '\r', '\n');
  if (text.size() < kSampleBytes) return text + '\n';
  text.resize(text.rfind('\n') + 1);
  if (text.empty()) throw_file_error("has no line end in its first 256 kB. A CSV table has a line for each row");
  return text;
}

/// Returns the delimiter that yields the most value cells and, on a tie, splits the most records. A comma loses
/// remaining ties, because it may be a decimal mark.
char detect_delimiter(std::string_view text, std::size_t start_offset) {
  char best_delimiter = ',';
  std::pair<std::size_t, std::size_t> best_score;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    if (text.find(delimiter, start_offset) == std::string_view::npos) continue;
    std::pair<std::size_t, std::size_t> score;
    for (const Record& record : split_records(text, start_offset, delimiter)) {
      if (record.cells.size() < 2) continue;
      score.first += record.value_count;
      score.second += record.is_comment ? 0 : 1;
    }
    if (score > best_score) std::tie(best_delimiter, best_score) = std::tie(delimiter, score);
  }
  return best_delimiter;
}

/// Returns the most frequent number of non-empty cells per record; on a tie, the largest.
std::size_t compute_modal_cell_count(Records records) {
  std::map<std::size_t, std::size_t, std::greater<>> frequencies;
  for (const Record& record : records) frequencies[record.non_empty_count] += record.is_comment ? 0 : 1;
  return std::ranges::max_element(frequencies, {}, [](const auto& entry) { return entry.second; })->first;
}

std::string_view strip_brackets(std::string_view cell) {
  const bool is_bracketed =
      (cell.starts_with('(') && cell.ends_with(')')) || (cell.starts_with('[') && cell.ends_with(']'));
  return is_bracketed ? cell.substr(1, cell.size() - 2) : cell;
}

/// Returns true if `rows[0]` is a units row, as ERDDAP and data loggers write: it has no values, and has a known unit
/// in a column where `rows[1]` has a number.
bool starts_with_units(Records rows) {
  if (rows.size() < 2 || rows[0].value_count > 0) return false;
  for (std::size_t cell_index = 0; cell_index < rows[0].cells.size(); ++cell_index) {
    const std::string_view unit = strip_brackets(rows[0].get_cell(cell_index));
    const bool is_known_unit = unit.starts_with("deg") || is_unit_text(unit);
    if (is_known_unit && is_number(rows[1].get_cell(cell_index))) return true;
  }
  return false;
}

/// Returns true if `record` is a line of dashes or equals signs, as under a header.
bool is_separator_line(const Record& record) {
  return std::ranges::all_of(
             record.cells, [](const std::string& cell) { return cell.find_first_not_of("-=") == std::string::npos; }) &&
         record.get_cell(0).size() > 2;
}

/// Returns the index of the header: among the records before the first full data row, the first with that row's width
/// and the most names. With whitespace delimiters, title words resemble names, so the last such record is preferred.
std::size_t find_header_index(Records records, char delimiter) {
  const std::size_t modal_cell_count = compute_modal_cell_count(records);
  const auto is_full_row = [&](const Record& record) {
    return record.non_empty_count >= modal_cell_count && !record.is_comment;
  };
  const auto first_data_row = std::find_if(records.begin() + 1, records.end(), [&](const Record& record) {
    return is_full_row(record) && record.value_count > 0;
  });
  if (first_data_row == records.end()) {
    const auto first_full_row = std::ranges::find_if(records, is_full_row);
    return first_full_row == records.end() ? 0 : first_full_row - records.begin();
  }
  const auto compute_header_score = [&](const Record& record) {
    const bool has_data_width = record.name_count > 0 && record.trimmed_cell_count <= first_data_row->cells.size() &&
                                record.cells.size() >= first_data_row->trimmed_cell_count;
    if (is_separator_line(record)) return std::tuple(false, 0UZ, false, 0UZ, false);
    const std::size_t index = &record - records.data();
    const bool prefers_last = delimiter == kWhitespace && !starts_with_units(records.subspan(index));
    return std::tuple(has_data_width, record.name_count, !record.is_comment, prefers_last ? index : 0,
                      record.follows_blank_line && record.name_count > 1);
  };
  return std::ranges::max_element(records.begin(), first_data_row, {}, compute_header_score) - records.begin();
}

/// Selects a decimal comma if some number parses only with one. If all are ambiguous, such as 1,234, a semicolon
/// delimiter implies a decimal comma.
void detect_decimal_mark(Records rows, CsvDialect& dialect) {
  bool has_comma = false;
  bool needs_comma = false;
  bool needs_point = false;
  for (const Record& row : rows) {
    for (const std::string& cell : row.cells) {
      const bool parses_with_point = parse_number(cell, '.').has_value();
      const bool parses_with_comma = parse_number(cell, ',').has_value();
      needs_comma |= parses_with_comma && !parses_with_point;
      needs_point |= parses_with_point && !parses_with_comma;
      has_comma |= parses_with_comma && cell.find(',') != std::string::npos;
    }
  }
  const bool is_likely_comma = needs_comma || (dialect.delimiter == ';' && has_comma && !needs_point);
  dialect.decimal_mark = is_likely_comma && dialect.delimiter != ',' ? ',' : '.';
  dialect.has_ambiguous_commas = dialect.decimal_mark == ',' && !needs_comma;
  dialect.has_thousands_commas = dialect.delimiter == ',' && needs_point && !needs_comma;
}

ColumnKind infer_column_kind(Records rows, std::size_t cell_index) {
  for (const Record& row : rows) {
    const std::string_view cell = row.get_cell(cell_index);
    if (row.is_comment || is_missing_value(cell)) continue;
    if (is_number(cell)) break;
    return parse_iso_time(cell) ? ColumnKind::kTime : ColumnKind::kText;
  }
  return ColumnKind::kNumber;
}

/// Returns true if an unnamed column is empty or, unless `keeps_index`, is the leading row index of pandas and R.
bool is_ignorable_column(Records rows, std::size_t cell_index, bool keeps_index) {
  return std::ranges::all_of(rows, [&](const Record& row) {
    return row.is_comment || row.get_cell(cell_index).empty() ||
           (cell_index == 0 && !keeps_index && is_digit_string(row.get_cell(cell_index)));
  });
}

/// Returns true if the column at `cell_index` contains one number in two formats, such as 1.1 and 1.10.
bool has_distinct_formats(Records rows, std::size_t cell_index) {
  std::map<double, std::string_view> text_by_value;
  return std::ranges::any_of(rows, [&](const Record& row) {
    const std::string_view cell = row.get_cell(cell_index);
    const double value = cell.contains('.') ? parse_number(cell, '.').value_or(0) : 0;
    // Integers are exempt: 0.0 and -0.0, or 2.0 and 2.00, are common among measurements.
    return value != std::trunc(value) && text_by_value.try_emplace(value, cell).first->second != cell;
  });
}

/// The first records of a file, split with one candidate delimiter.
struct RecordSample {
  std::vector<Record> records;
  std::size_t header_index = 0;

  RecordSample(std::string_view text, std::size_t start_offset, char delimiter, bool joins_date_and_time)
      : records(split_records(text, start_offset, delimiter, joins_date_and_time)),
        header_index(records.empty() ? 0 : find_header_index(records, delimiter)) {}

  [[nodiscard]] const Record& get_header() const { return records[header_index]; }
  [[nodiscard]] Records get_rows() const { return Records(records).subspan(header_index + 1); }
  [[nodiscard]] std::size_t count_values() const {
    std::size_t value_count = 0;
    for (const Record& record : records) value_count += record.is_comment ? 0 : record.value_count;
    return value_count;
  }
  /// Returns true if the header has as many non-empty cells as most rows.
  [[nodiscard]] bool has_matching_header() const {
    return !get_rows().empty() && get_header().name_count > 0 &&
           get_header().non_empty_count == compute_modal_cell_count(get_rows());
  }
};

/// Prepends an empty header cell for the row index, for which R's write.table and pandas' to_string write none.
void add_index_header(RecordSample& sample) {
  Record& header = sample.records[sample.header_index];
  double previous_index = -1;
  for (const Record& row : sample.get_rows()) {
    const double index = is_digit_string(row.get_cell(0)) ? *parse_number(row.get_cell(0), '.') : -1;
    if (row.cells.size() != header.cells.size() + 1 || index <= previous_index || (previous_index < 0 && index > 1)) {
      return;
    }
    previous_index = index;
  }
  if (previous_index < 0 || header.value_count > 0) return;
  header.cells.insert(header.cells.begin(), "");
  header.trimmed_cell_count = header.non_empty_count = header.cells.size();
}

/// If whitespace, not `dialect.delimiter`, separates the columns, splits `sample` again and updates `dialect`.
void detect_whitespace(std::string_view text, std::size_t start_offset, RecordSample& sample, CsvDialect& dialect) {
  const bool has_one_column = sample.get_header().trimmed_cell_count == 1;
  if (!has_one_column && sample.has_matching_header()) return;
  const auto select_candidate = [&](RecordSample& candidate, bool joins_date_and_time) {
    sample = std::move(candidate);
    dialect.delimiter = kWhitespace;
    dialect.joins_date_and_time = joins_date_and_time;
  };
  for (const bool joins_date_and_time : {false, true}) {
    RecordSample candidate(text, start_offset, kWhitespace, joins_date_and_time);
    if (candidate.records.empty()) return;
    add_index_header(candidate);
    const bool has_decimal_commas =
        has_one_column &&
        is_space_delimited_row(trim_whitespace(
            text.substr(sample.records.back().begin, sample.records.back().end - sample.records.back().begin - 1)));
    const bool has_more_values = candidate.count_values() > 2 * sample.count_values() || has_decimal_commas;
    if (has_more_values && candidate.get_header().trimmed_cell_count > 1 && candidate.has_matching_header()) {
      return select_candidate(candidate, joins_date_and_time);
    }
  }
  // No header matches. Select whitespace anyway, so that the resulting error reports the correct cell counts.
  if (has_one_column && is_space_delimited_row(sample.records.back().get_cell(0))) {
    RecordSample candidate(text, start_offset, kWhitespace, false);
    select_candidate(candidate, false);
  }
}

/// Returns true if the candidate `header` is a data row. A header may contain integers, such as years.
bool is_data_row(const Record& header, Records rows) {
  if (header.value_count == header.non_empty_count) return true;
  bool has_header_evidence = false;
  bool has_data_evidence = false;
  for (std::size_t cell_index = 0; cell_index < header.cells.size(); ++cell_index) {
    const std::string_view cell = header.get_cell(cell_index);
    const auto count_rows = [&](const auto& predicate) {
      return std::ranges::count_if(
          rows, [&](const Record& row) { return !row.is_comment && predicate(row.get_cell(cell_index)); });
    };
    if (is_missing_value(cell)) continue;
    if (is_value(cell)) {
      has_data_evidence |= !is_digit_string(cell);
      const bool is_year = cell.size() == 4 && (cell.starts_with("19") || cell.starts_with("20"));
      const auto starts_year_series = [&] {
        return parse_number(header.get_cell(cell_index + 1), '.') == *parse_number(cell, '.') + 1;
      };
      const bool is_above_decimals = count_rows(is_integer_text) == 0 && count_rows(is_number) > 0;
      has_header_evidence |= is_digit_string(cell) && (is_above_decimals || (is_year && starts_year_series()));
    } else if ((has_name_word(cell, {"station", "site", "id", "name"}) && std::ranges::none_of(cell, is_digit)) ||
               2 * count_rows(is_value) > std::ssize(rows)) {
      return false;
    } else {
      has_data_evidence |= count_rows([&](std::string_view other_cell) { return other_cell == cell; }) > 0;
    }
  }
  const bool rows_have_values = std::ranges::any_of(rows, [](const Record& row) { return row.value_count > 0; });
  return header.value_count > 0 ? has_data_evidence || !has_header_evidence : has_data_evidence && rows_have_values;
}

std::vector<std::string> get_cells(const Record& record, std::size_t cell_count) {
  std::vector<std::string> cells = record.cells;
  cells.resize(cell_count);
  return cells;
}

}  // namespace

std::vector<std::string> CsvDialect::get_field_names() const {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &Field::name);
  return names;
}

CsvDialect detect_dialect(const std::filesystem::path& path, bool preserves_cells) {
  CsvDialect dialect;
  const std::string text = read_sample(path, dialect);
  const auto get_line_number = [&](std::size_t offset) {
    return 1 + std::count(text.begin(), text.begin() + offset, '\n');
  };
  std::size_t start_offset = get_byte_order_mark_size(text);
  if (text.compare(start_offset, 4, "sep=") == 0) start_offset = text.find('\n') + 1;  // Excel's delimiter hint.

  dialect.delimiter = detect_delimiter(text, start_offset);
  RecordSample sample(text, start_offset, dialect.delimiter, false);
  if (sample.records.empty()) {
    throw InputError(fmt::format("{} is empty. A table needs a header line of column names", path.string()));
  }
  detect_whitespace(text, start_offset, sample, dialect);
  const Record& header = sample.get_header();
  Records rows = sample.get_rows();
  dialect.header_line = get_line_number(header.begin);
  if (is_data_row(header, rows)) {
    const auto value = std::ranges::find_if(header.cells, is_value);
    throw InputError(fmt::format(
        "{}, line {}: {} is a value, not a column name, so the file has no header. Add a first line that "
        "names the columns",
        path.string(), dialect.header_line, quote_cell(value != header.cells.end() ? *value : header.get_cell(0))));
  }

  dialect.cell_count = header.trimmed_cell_count;
  dialect.header_cells = get_cells(header, dialect.cell_count);
  dialect.data_offset = header.end;
  const auto skip_row = [&] {
    dialect.data_offset = rows.front().end;
    rows = rows.subspan(1);
  };
  const Record* units = starts_with_units(rows) ? &rows.front() : nullptr;
  if (units != nullptr) {
    dialect.unit_cells = get_cells(*units, dialect.cell_count);
    skip_row();
  }
  if (dialect.delimiter == kWhitespace && !rows.empty() && is_separator_line(rows.front())) skip_row();
  dialect.data_line = get_line_number(dialect.data_offset);
  detect_decimal_mark(rows, dialect);
  for (std::size_t cell_index = 0; cell_index < dialect.cell_count; ++cell_index) {
    std::string_view name = unescape_formula(header.get_cell(cell_index));
    if (cell_index == 0 && header.is_comment && name.starts_with("# ")) {
      name = trim_whitespace(name.substr(1));  // numpy.savetxt
    }
    if (name.empty() && is_ignorable_column(rows, cell_index, preserves_cells)) continue;
    const std::string_view row_units = units != nullptr ? strip_brackets(units->get_cell(cell_index)) : "";
    dialect.fields.push_back({cell_index, name.empty() ? fmt::format("column_{}", cell_index + 1) : std::string(name),
                              std::string(row_units.empty() ? split_header_units(name).units : row_units),
                              infer_column_kind(rows, cell_index),
                              preserves_cells && has_distinct_formats(rows, cell_index)});
  }
  return dialect;
}

}  // namespace tropofit::csv
