// Parses text cells as numbers or times, and resolves ambiguous conventions per column.
#include "table/value_parsing.hpp"

#include <fast_float/fast_float.h>
#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/ascii.hpp"
#include "table/calendar.hpp"
#include "table/size_limits.hpp"

namespace tropofit {
namespace {

bool consume_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (text.starts_with(prefix)) {
      text.remove_prefix(prefix.size());
      return true;
    }
  }
  return false;
}

std::optional<double> parse_plain_number(std::string_view text, char decimal_mark) {
  double value = 0;
  const char* end = text.data() + text.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  const auto result = fast_float::from_chars_advanced(text.begin(), end, value, options);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

std::size_t count_leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

/// Converts "1,234,567.5" to "1234567.5". Returns an empty string if the digit groups are irregular.
std::string remove_digit_grouping(std::string_view text, char decimal_mark) {
  std::string plain(text.substr(0, count_leading_digits(text)));
  if (plain.empty() || plain.size() > 3 || plain.front() == '0') return {};
  text.remove_prefix(plain.size());
  while (consume_prefix(text, {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f"})) {
    if (count_leading_digits(text) != 3) return {};
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  return plain.append(text);
}

/// Returns the values that `parse` gives for the labels of `column`, up to the first label that it rejects.
template <class Parse>
std::vector<double> parse_labels(const Column& column, const Parse& parse) {
  std::vector<double> values;
  for (const std::string& label : column.labels) {
    const std::optional<double> value =
        is_missing_value(trim_whitespace(label)) ? kMissing : parse(trim_whitespace(label));
    if (!value) break;
    values.push_back(*value);
  }
  return values;
}

/// The values of a column's labels under two conventions, and the messages for invalid and ambiguous labels.
struct CandidateParses {
  std::vector<double> first, second;
  std::string_view invalid_message, ambiguous_message;
};

CandidateParses parse_number_labels(const Column& column) {
  return {
      parse_labels(column, [](std::string_view label) { return parse_number(label, '.'); }),
      parse_labels(column, [](std::string_view label) { return parse_number(label, ','); }),
      "is not a number, or its format differs from the other cells of the column. Correct it, or leave the cell empty",
      "is ambiguous: it may contain a decimal mark or a thousands separator. Save the file with decimal points and "
      "without thousands separators"};
}

CandidateParses parse_time_labels(const Column& column, DateOrder order, bool allows_compact_dates) {
  const auto parse_in_order = [&](DateOrder assumed_order) {
    return parse_labels(column, [&](std::string_view label) {
      const std::optional<double> time = parse_time(label, order == DateOrder::kUnknown ? assumed_order : order);
      return time || !allows_compact_dates ? time : parse_compact_time(label);
    });
  };
  return {parse_in_order(DateOrder::kDayFirst), parse_in_order(DateOrder::kMonthFirst),
          order == DateOrder::kUnknown
              ? "is not a time, or its day and month are in a different order from the other cells"
              : "is not a time in the order set by --date-order",
          "could be day-first or month-first. Select the order with --date-order dmy|mdy"};
}

/// Returns true if a date such as 19/01/13 has neither a four-digit year nor a month name to identify its year field.
bool has_ambiguous_year(std::string_view label) {
  if (is_missing_value(label) || parse_time(label, DateOrder::kUnknown) || parse_compact_time(label)) return false;
  return count_leading_digits(label.substr(label.find_first_of("-/.", label.find_first_of("-/.") + 1) + 1)) == 2;
}

bool is_boolean_or_identifier(std::string_view label) {
  label = trim_whitespace(label);
  return equals_any_ignore_case(label, {"true", "false"}) ||
         is_identifier(label, parse_plain_number(label, '.').value_or(0));
}

bool is_integer_label(std::string_view label) { return is_integer_text(label) || is_missing_value(label); }

}  // namespace

bool is_missing_label(std::string_view cell) {
  constexpr std::array<std::string_view, 11> kMissingLabels{"",     "NA",   "N/A",  "n/a",  "NaN", "nan",
                                                            "NULL", "null", "#N/A", "<NA>", "NaT"};
  return std::ranges::find(kMissingLabels, cell) != kMissingLabels.end();
}

bool is_missing_value(std::string_view cell) {
  return is_missing_label(cell) ||
         equals_any_ignore_case(cell, {"na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "missing", "-", "--",
                                       "#div/0!", "#value!", "#num!", "#ref!"});
}

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
  const bool is_negative = consume_prefix(cell, {"-", "\u2212"});
  if (!is_negative) consume_prefix(cell, {"+"});
  if (cell.starts_with('-')) return std::nullopt;
  auto value = parse_plain_number(cell, decimal_mark);
  if (!value) value = parse_plain_number(remove_digit_grouping(cell, decimal_mark), decimal_mark);
  if (!value && equals_any_ignore_case(cell, {"true", "false"})) value = equals_ignore_case(cell, "true") ? 1 : 0;
  if (value && is_negative) value = -*value;
  return value;
}

char* format_number(char* out, double value, Storage storage) {
  char* end = out + kMaxNumberChars;
  if (std::abs(value) >= kExactIntegerLimit) {
    // In fixed notation, the value would be read back as an identifier.
    return std::to_chars(out, end, value, std::chars_format::scientific).ptr;
  }
  if (storage == Storage::kFloat32) return fmt::format_to(out, FMT_COMPILE("{}"), static_cast<float>(value));
  if (value == std::trunc(value)) return std::to_chars(out, end, static_cast<std::int64_t>(value)).ptr;
  return fmt::format_to(out, FMT_COMPILE("{}"), value);
}

std::string quote_cell(std::string_view cell) {
  constexpr std::size_t kMaxQuotedBytes = 60;
  std::size_t length = std::min({cell.size(), cell.find('\n'), kMaxQuotedBytes});
  // Do not split a UTF-8 sequence.
  while (length > 0 && length < cell.size() && (cell[length] & 0xc0) == 0x80) --length;
  return fmt::format("'{}{}'", cell.substr(0, length), length < cell.size() ? "..." : "");
}

double LabelEncoder::encode_label(std::string_view label) {
  if (label.empty()) return kMissing;
  auto entry = codes_.find(label);
  if (entry == codes_.end()) {
    entry = codes_.emplace(labels_.emplace_back(label), codes_.size()).first;
    bytes_ += kBytesPerLabel + label.size();
  }
  return static_cast<double>(entry->second);
}

std::vector<std::string> LabelEncoder::release_labels() {
  codes_.clear();
  bytes_ = 0;
  std::deque<std::string> labels = std::exchange(labels_, {});
  return {std::make_move_iterator(labels.begin()), std::make_move_iterator(labels.end())};
}

std::optional<InvalidCell> convert_text(Column& column, ColumnKind kind, ParseConventions conventions) {
  if (kind == ColumnKind::kText) return std::nullopt;
  const auto make_invalid_cell = [&](std::size_t label_index, std::string_view error_message,
                                     bool is_ambiguous = false) {
    const std::size_t row = std::ranges::find(column.values, static_cast<double>(label_index)) - column.values.begin();
    return InvalidCell{row, fmt::format("{} {}", quote_cell(column.labels[label_index]), error_message), is_ambiguous};
  };
  const bool is_time = kind == ColumnKind::kTime;
  const auto [first, second, invalid_message, ambiguous_message] =
      is_time ? parse_time_labels(column, conventions.order, conventions.allows_compact_dates)
              : parse_number_labels(column);
  const std::vector<double>& values = first.size() >= second.size() ? first : second;
  if (values.size() < column.labels.size()) {
    return make_invalid_cell(
        values.size(), is_time ? fmt::format("{}. {}", invalid_message, kTimeRemedy) : std::string(invalid_message));
  }
  const bool is_convention_ambiguous = first.size() == second.size() && (is_time || !conventions.has_thousands_commas);
  for (std::size_t label_index = 0; label_index < values.size(); ++label_index) {
    if (is_convention_ambiguous && first[label_index] != second[label_index] && !std::isnan(first[label_index])) {
      return make_invalid_cell(label_index, ambiguous_message, true);
    }
    if (is_time && conventions.order == DateOrder::kUnknown &&
        has_ambiguous_year(trim_whitespace(column.labels[label_index]))) {
      return make_invalid_cell(label_index, "has no four-digit year. If the year comes last, add --date-order dmy|mdy",
                               true);
    }
  }
  for (double& value : column.values) {
    if (!std::isnan(value)) value = values[static_cast<std::size_t>(value)];
  }
  if (!is_time && std::ranges::all_of(column.labels, is_integer_label)) column.storage = Storage::kInteger;
  column.kind = kind;
  column.labels = {};
  return std::nullopt;
}

void infer_from_text(Column& column, ParseConventions conventions) {
  const bool may_be_numeric = std::ranges::none_of(column.labels, is_boolean_or_identifier);
  if (std::ranges::all_of(column.labels, is_missing_value)) return;
  if (!may_be_numeric || convert_text(column, ColumnKind::kNumber, conventions)) {
    conventions.allows_compact_dates = false;
    convert_text(column, ColumnKind::kTime, conventions);
  }
}

unsigned compute_label_traits(std::string_view label, DateOrder order) {
  const Column single_label_column{.labels = {std::string(label)}};
  unsigned traits = 0;
  const auto append_bit = [&](bool is_set) { traits = traits << 1 | (is_set ? 1 : 0); };
  const CandidateParses numbers = parse_number_labels(single_label_column),
                        times = parse_time_labels(single_label_column, order, true);
  for (const CandidateParses* parses : {&numbers, &times}) {
    append_bit(parses->first.empty());
    append_bit(parses->second.empty());
    append_bit(parses->first != parses->second && !is_missing_value(trim_whitespace(label)));
  }
  append_bit(!times.first.empty() && order == DateOrder::kUnknown && has_ambiguous_year(trim_whitespace(label)));
  append_bit(!times.second.empty() && order == DateOrder::kUnknown && has_ambiguous_year(trim_whitespace(label)));
  append_bit(parse_compact_time(trim_whitespace(label)).has_value());
  append_bit(is_boolean_or_identifier(label));
  append_bit(!is_integer_label(label));
  append_bit(!is_missing_value(label));
  return traits;
}

}  // namespace tropofit
