// Formatting and assertion helpers for the table tests.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

#include "support/temporary_directory.hpp"
#include "tropofit/table.hpp"

namespace tropofit::test {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// Formats one line per column, such as "lat number: 1.5||-3\n".
inline std::string format_table(const Table& table) {
  std::string text;
  for (const Column& column : table.columns) {
    text += column.name;
    text += column.kind == ColumnKind::kNumber ? " number: " : column.kind == ColumnKind::kTime ? " time: " : " text: ";
    for (std::size_t row = 0; row < column.values.size(); ++row) {
      text.append(row > 0 ? "|" : "").append(column.text(row));
    }
    text += '\n';
  }
  return text;
}

inline ReadOptions make_column_options(const std::string& name, ColumnKind kind,
                                       DateOrder order = DateOrder::kUnknown) {
  return {.columns = {{name, kind}}, .date_order = order};
}

inline void expect_substrings(const std::string& message, std::initializer_list<std::string_view> substrings) {
  for (const std::string_view substring : substrings) {
    EXPECT_NE(message.find(substring), std::string::npos) << "'" << substring << "' is not in: " << message;
  }
}

inline std::string capture_read_error(const std::string& source, const ReadOptions& options = {}) {
  return capture_input_error([&] { read_table(source, options); });
}

}  // namespace tropofit::test
