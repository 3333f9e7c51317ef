// Splits CSV text into blocks of complete records, and records into cells.
#include "table/csv/tokenizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/ascii.hpp"
#include "table/size_limits.hpp"
#include "tropofit/error.hpp"

namespace tropofit::csv {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;

/// Bounds the memory that an unclosed quote can consume.
constexpr std::size_t kMaxRecordBytes = std::size_t{1} << 26;

/// Returns the offset of the quote that closes the cell opened at `open_quote`, or `kNotFound`.
std::size_t find_closing_quote(std::string_view text, std::size_t open_quote) {
  std::size_t quote = text.find('"', open_quote + 1);
  while (quote != kNotFound && text.substr(quote + 1).starts_with('"')) quote = text.find('"', quote + 2);
  return quote;
}

bool is_cell_start(std::string_view text, std::size_t offset, char delimiter) {
  if (delimiter == kWhitespace && offset > 0 && is_space(text[offset - 1])) return true;
  while (offset > 0 && text[offset - 1] != delimiter && is_space(text[offset - 1])) --offset;
  return offset == 0 || text[offset - 1] == delimiter || text[offset - 1] == '\n';
}

/// Returns the length of the longest prefix of `text` that consists of complete records.
std::size_t find_complete_records_end(std::string_view text, char delimiter) {
  std::size_t complete_bytes = 0;
  for (std::size_t search_offset = 0;;) {
    std::size_t open_quote = text.find('"', search_offset);
    while (open_quote != kNotFound && !is_cell_start(text, open_quote, delimiter)) {
      open_quote = text.find('"', open_quote + 1);
    }
    const std::size_t line_end = text.substr(search_offset, open_quote - search_offset).rfind('\n');
    if (line_end != kNotFound) complete_bytes = search_offset + line_end + 1;
    const std::size_t close_quote = open_quote == kNotFound ? kNotFound : find_closing_quote(text, open_quote);
    if (close_quote == kNotFound) return complete_bytes;
    search_offset = close_quote + 1;
  }
}

}  // namespace

TextFile::TextFile(const std::filesystem::path& path, bool has_cr_line_ends)
    : path_(path),
      file_(gzopen(path.c_str(), "rbe"), gzclose),
      file_bytes_(static_cast<double>(std::filesystem::file_size(path))),
      has_cr_line_ends_(has_cr_line_ends) {
  if (!file_) throw InputError(fmt::format("cannot open {}", path.string()));
  gzbuffer(file_.get(), 1 << 15);
}

bool TextFile::append_bytes(std::string& text, std::size_t size) {
  const std::size_t start = text.size();
  text.resize(start + size);
  const int read_size = gzread(file_.get(), text.data() + start, size);
  int status = Z_OK;
  const char* error_message = gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(fmt::format("cannot read {}", error_message));
  if (read_size < 0 || status != Z_OK) {
    throw InputError(fmt::format("{}: this gzip file is {}. Download or compress it again", path_.string(),
                                 status == Z_BUF_ERROR ? "truncated" : "corrupt"));
  }
  check_compression_ratio(static_cast<double>(gztell(file_.get())), static_cast<double>(gzoffset(file_.get())),
                          path_.native());
  text.resize(start + read_size);
  if (has_cr_line_ends_) std::replace(text.begin() + start, text.end(), '\r', '\n');
  return std::cmp_equal(read_size, size);
}

std::string TextFile::read_bytes(std::size_t size) {
  std::string text;
  append_bytes(text, size);
  return text;
}

std::string TextFile::read_records(std::size_t size, char delimiter) {
  std::string text = std::exchange(partial_record_, {});
  for (; size <= kMaxRecordBytes && append_bytes(text, size); size *= 2) {
    if (const std::size_t complete_bytes = find_complete_records_end(text, delimiter); complete_bytes > 0) {
      partial_record_ = text.substr(complete_bytes);
      text.resize(complete_bytes);
      return text;
    }
  }
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return text;
}

double TextFile::get_progress() const { return static_cast<double>(gzoffset(file_.get())) / file_bytes_; }

bool CsvTokenizer::skip_whitespace_at(const char* cell_end) {
  if (*cell_end != '\n' && !is_space(*cell_end)) return false;
  while (is_space(*cell_end)) ++cell_end;
  position_ = *cell_end == '\n' ? cell_end + 1 : cell_end;
  return true;
}

std::string_view CsvTokenizer::read_until_whitespace() {
  const auto read_token = [&] {
    const char* cell_end = position_;
    while (!skip_whitespace_at(cell_end)) ++cell_end;
    return cell_end;
  };
  const char* start = position_;
  const char* cell_end = read_token();
  if (!joins_date_and_time_ || is_record_end()) return {start, cell_end};
  const std::string_view remaining(position_, end_);
  const bool precedes_time_of_day =
      is_digit(remaining.front()) && remaining.substr(1, 2).contains(':') && !remaining.substr(1, 1).contains('\n');
  if (precedes_time_of_day && cell_end != start && is_digit(*start)) cell_end = read_token();
  return {start, cell_end};
}

std::string_view CsvTokenizer::read_until_delimiter() {
  if (delimiter_ == kWhitespace) return read_until_whitespace();
  const char* start = position_;
  const char* cell_end = start;
  while (*cell_end != delimiter_ && *cell_end != '\n') ++cell_end;
  position_ = cell_end + 1;
  return trim_whitespace({start, cell_end});
}

CsvTokenizer::Cell CsvTokenizer::read_cell() {
  while (is_space(*position_) && (*position_ != delimiter_ || delimiter_ == kWhitespace)) ++position_;
  return *position_ == '"' ? read_quoted_cell() : Cell{read_until_delimiter()};
}

CsvTokenizer::Cell CsvTokenizer::read_quoted_cell() {
  const std::string_view remaining(position_, end_);
  const std::size_t close_quote = find_closing_quote(remaining, 0);
  if (close_quote == kNotFound) return {read_until_delimiter(), true, true};
  position_ += close_quote + 1;
  if (!read_until_delimiter().empty()) return {remaining.substr(0, position_ - 1 - remaining.data()), true, true};
  const std::string_view text = remaining.substr(1, close_quote - 1);
  if (text.find('"') == kNotFound) return {text, true};
  unescaped_.clear();
  for (std::size_t offset = 0; offset < text.size(); offset += text[offset] == '"' ? 2 : 1) unescaped_ += text[offset];
  return {unescaped_, true};
}

bool CsvTokenizer::skip_blank_record() {
  const char* cell_end = position_;
  while (*cell_end == delimiter_ || is_space(*cell_end)) ++cell_end;
  return *cell_end == '\n' && finish_cell_at(cell_end);
}

bool CsvTokenizer::skip_comment() {
  if (*position_ != '#') return false;
  const char* cell_end = std::find(position_, end_, '\n');
  return (delimiter_ == kWhitespace || std::find(position_, cell_end, delimiter_) == cell_end) &&
         finish_cell_at(cell_end);
}

void CsvTokenizer::skip_record() {
  const std::string_view remaining(position_, end_);
  const std::string_view line = remaining.substr(0, remaining.find('\n') + 1);
  if (!line.contains('"')) {
    position_ += line.size();
    return;
  }
  do {
    read_cell();
  } while (!is_record_end());
}

bool needs_formula_escape(std::string_view text) {
  const std::size_t first_offset = text.find_first_not_of('\'');
  return first_offset != kNotFound && std::string_view("=+-@\t\r").find(text[first_offset]) != kNotFound;
}

std::string_view unescape_formula(std::string_view text) {
  return text.starts_with('\'') && needs_formula_escape(text) ? text.substr(1) : text;
}

bool is_totals_label(std::string_view text) { return equals_any_ignore_case(text, {"total", "totals", "grand total"}); }

}  // namespace tropofit::csv
