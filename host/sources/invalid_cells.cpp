// Converts text columns cell by cell, and records an error for each row with a malformed cell.
#include "sources/invalid_cells.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "base/ascii.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {
namespace {

/// Returns the decimal mark that parses more of the numbers in `table`, or std::nullopt for a tie. All numeric columns
/// are included, because a single column, such as a latitude of 45.125, may be ambiguous.
std::optional<char> detect_decimal_mark(const Table& table, std::span<const ColumnRequest> requests) {
  std::ptrdiff_t net_point_votes = 0;
  for (const auto [column, request] : std::views::zip(table.columns, requests)) {
    if (request.kind != ColumnKind::kNumber) continue;
    for (const std::string& label : column.labels) {
      net_point_votes +=
          (parse_number(trim_whitespace(label), '.') ? 1 : 0) - (parse_number(trim_whitespace(label), ',') ? 1 : 0);
    }
  }
  return net_point_votes == 0 ? std::nullopt : std::optional(net_point_votes > 0 ? '.' : ',');
}

bool is_valid_label(std::string_view label, ColumnKind kind, std::optional<char> decimal_mark, DateOrder date_order) {
  if (is_missing_value(label)) return true;
  if (kind == ColumnKind::kNumber) {
    return parse_number(label, decimal_mark.value_or('.')) || parse_number(label, decimal_mark.value_or(','));
  }
  Column single_cell{.values = {0}, .labels = {std::string(label)}};
  const std::optional<InvalidCell> error = convert_text(single_cell, kind, {date_order});
  return !error || error->is_ambiguous;
}

class ColumnConverter {
 public:
  ColumnConverter(std::optional<char> decimal_mark, DateOrder date_order, const std::string& source, RowErrors& errors)
      : decimal_mark_(decimal_mark), date_order_(date_order), source_(source), errors_(errors) {}

  void convert_column(Column& column, ColumnKind kind) {
    clear_invalid_cells(column, kind);
    if (kind == ColumnKind::kNumber && decimal_mark_) {
      std::vector<double> numbers;
      numbers.reserve(column.labels.size());
      for (const std::string& label : column.labels) {
        numbers.push_back(is_missing_value(trim_whitespace(label))
                              ? kMissing
                              : *parse_number(trim_whitespace(label), *decimal_mark_));
      }
      for (double& value : column.values) value = std::isnan(value) ? value : numbers[static_cast<std::size_t>(value)];
      column.kind = kind;
      column.labels = {};
    } else if (const std::optional<InvalidCell> error = convert_text(column, kind, {date_order_})) {
      throw InputError(
          fmt::format("{}, data row {}, column '{}': {}", source_, error->row + 1, column.name, error->error_message));
    }
  }

 private:
  void clear_invalid_cells(Column& column, ColumnKind kind) {
    std::vector<std::string> label_errors(column.labels.size());
    for (const auto [label, error_message] : std::views::zip(column.labels, label_errors)) {
      if (is_valid_label(trim_whitespace(label), kind, decimal_mark_, date_order_)) continue;
      error_message = fmt::format("column '{}': {} is not {}", column.name, quote_cell(label),
                                  kind == ColumnKind::kTime ? "a time such as 2019-01-13T06:00:00Z"
                                                            : "a number. Correct it, or leave the cell empty");
      label = "NA";
    }
    std::vector<std::size_t> invalid_rows;
    for (std::size_t row = 0; row < column.values.size(); ++row) {
      if (std::isnan(column.values[row])) continue;
      const std::string& error_message = label_errors[static_cast<std::size_t>(column.values[row])];
      if (error_message.empty()) continue;
      errors_[row] = error_message;
      invalid_rows.push_back(row);
    }
    if (2 * invalid_rows.size() <= column.values.size()) return;
    throw InputError(fmt::format("{}, data row {}, {}. Most cells of that column are invalid", source_,
                                 invalid_rows[0] + 1, errors_[invalid_rows[0]]));
  }

  std::optional<char> decimal_mark_;
  DateOrder date_order_;
  const std::string& source_;
  RowErrors& errors_;
};

}  // namespace

RowErrors convert_text_columns(Table& table, std::span<const ColumnRequest> requests, DateOrder date_order,
                               const std::string& source) {
  RowErrors errors;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (std::ranges::all_of(table.columns, [&](const Column& column) { return std::isnan(column.values[row]); })) {
      errors[row] = "the row is empty, or has more or fewer cells than the header";
    }
  }
  ColumnConverter converter(detect_decimal_mark(table, requests), date_order, source, errors);
  for (const auto [column, request] : std::views::zip(table.columns, requests)) {
    if (request.kind && request.kind != ColumnKind::kText) converter.convert_column(column, *request.kind);
  }
  return errors;
}

}  // namespace tropofit::sources
