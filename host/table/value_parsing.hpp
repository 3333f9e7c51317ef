// Parses text cells as numbers, times, identifiers and missing values, for both CSV and HDF5.
#pragma once

#include <cmath>
#include <cstddef>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ascii.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

inline constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

/// Integers below this magnitude are exact as doubles, and no larger integer rounds to one of them.
inline constexpr double kExactIntegerLimit = 0x1p53;

inline constexpr std::string_view kTimeRemedy =
    "A time column holds dates such as 2019-01-13T06:00:00Z or 20190113 or, in HDF5, numbers with units such as "
    "'days since 2019-01-01'";

/// Returns true if `cell` denotes a missing value in a column of any kind, such as "NA".
bool is_missing_label(std::string_view cell);

/// Returns true if `cell` denotes a missing number or time: a missing label, or a string such as "-" or "None".
bool is_missing_value(std::string_view cell);

/// Parses a number with `decimal_mark` and optional thousands separators. Returns std::nullopt if `cell` is invalid.
std::optional<double> parse_number(std::string_view cell, char decimal_mark);

inline bool is_integer_text(std::string_view cell) {
  return is_digit_string(cell.substr(cell.starts_with('-') ? 1 : 0));
}

/// Returns true if converting `cell` to the number `value` would lose information: 0012, 1E03, or an integer from 2^53.
inline bool is_identifier(std::string_view cell, double value) {
  if (value != std::floor(value)) return false;
  if (is_integer_text(cell)) return std::abs(value) >= kExactIntegerLimit || (cell.size() > 1 && cell.front() == '0');
  const std::size_t exponent_index = cell.find('E');
  return exponent_index != std::string_view::npos && is_digit_string(cell.substr(0, exponent_index)) &&
         is_digit_string(cell.substr(exponent_index + 1));
}

/// The buffer size that `format_number` requires.
inline constexpr std::size_t kMaxNumberChars = 24;

/// Writes the shortest round-trip text of `value` to `out`, and returns the end of the text.
char* format_number(char* out, double value, Storage storage);

/// Returns `cell` in quotes for a message, truncated to its first line and to 60 bytes.
std::string quote_cell(std::string_view cell);

/// Dictionary encoder: assigns indices to distinct labels in order of first appearance.
class LabelEncoder {
 public:
  /// Returns the index of `label`, which is the value that a text column stores, or NaN if `label` is empty.
  double encode_label(std::string_view label);
  /// Returns the labels and resets the encoder.
  std::vector<std::string> release_labels();
  /// Returns the approximate memory in use.
  [[nodiscard]] std::size_t get_memory_bytes() const { return bytes_; }

 private:
  std::deque<std::string> labels_;  // A deque keeps the keys of `codes_` valid as it grows.
  std::unordered_map<std::string_view, std::size_t> codes_;
  std::size_t bytes_ = 0;
};

/// The first cell that prevents the conversion of a column to the requested kind.
struct InvalidCell {
  std::size_t row;
  std::string error_message;  ///< Quotes the value and states the remedy.
  bool is_ambiguous = false;  ///< True if the cell is valid, but the column has two valid interpretations.
};

/// The known number and date conventions of a file.
struct ParseConventions {
  DateOrder order;
  bool has_thousands_commas = false;  ///< If true, 1,234 means 1234.
  bool allows_compact_dates = true;   ///< If true, 20190113 is a date in a time column.
};

/// Converts a text column to `kind`. On failure, returns the first invalid cell and leaves `column` unchanged.
std::optional<InvalidCell> convert_text(Column& column, ColumnKind kind, ParseConventions conventions);

/// Converts a text column to numbers or times if all of its cells parse unambiguously as that kind.
void infer_from_text(Column& column, ParseConventions conventions);

/// Returns a bit mask of the properties of `label` that affect `convert_text` and `infer_from_text`. A subset of a
/// column's labels whose masks cover the same bits is converted in the same way as the column.
unsigned compute_label_traits(std::string_view label, DateOrder order);

}  // namespace tropofit
