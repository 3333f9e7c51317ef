// Column lookup, column selection and the text summary of a table.
#include "tropofit/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/ascii.hpp"
#include "table/calendar.hpp"
#include "table/column_names.hpp"
#include "table/formats.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

std::size_t get_column_index(const std::vector<std::string>& names, std::string_view name, std::string_view source,
                             std::string_view message_suffix) {
  if (const auto index = find_name(names, name)) return *index;
  throw InputError(fmt::format(
      "{} has no column '{}'. Its columns are: {}. To use one of them, map it with --column NAME=COLUMN, here "
      "--column {}=COLUMN{}",
      source, name, fmt::join(names, ", "), name, message_suffix));
}

std::string describe_values(const Column& column) {
  if (column.kind == ColumnKind::kText) {
    if (column.labels.empty()) return "no values";
    return fmt::format("{} distinct, such as {}", column.labels.size(), quote_cell(column.labels.front()));
  }
  double minimum = INFINITY;
  double maximum = -minimum;
  for (const double value : column.values) {
    if (!std::isfinite(value)) continue;
    minimum = std::min(minimum, value);
    maximum = std::max(maximum, value);
  }
  if (minimum > maximum) return "no values";
  if (column.kind == ColumnKind::kTime) return fmt::format("{} to {}", format_time(minimum), format_time(maximum));
  const int precision = column.storage == Storage::kInteger ? 16 : 6;
  return fmt::format("{:.{}g} to {:.{}g}{}{}", minimum, precision, maximum, precision, column.units.empty() ? "" : " ",
                     column.units);
}

}  // namespace

std::string Column::text(std::size_t row) const {
  const double value = values[row];
  if (std::isnan(value)) return {};
  if (kind == ColumnKind::kText) return labels[static_cast<std::size_t>(value)];
  if (kind == ColumnKind::kTime) return format_time(value);
  std::array<char, kMaxNumberChars> digits{};
  return {digits.data(), format_number(digits.data(), value, storage)};
}

std::vector<std::string> Table::names() const {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &Column::name);
  return names;
}

const Column* Table::find(std::string_view name) const {
  const auto index = find_name(names(), name);
  return index ? &columns[*index] : nullptr;
}

const Column& Table::at(std::string_view name) const {
  return columns[get_column_index(names(), name, "the table", {})];
}

std::optional<std::size_t> find_name(const std::vector<std::string>& names, std::string_view name) {
  if (const auto exact = std::ranges::find(names, name); exact != names.end()) return exact - names.begin();
  for (const bool ignores_units : {false, true}) {
    const auto matches_name = [&](const std::string& candidate) {
      return equals_ignore_case(ignores_units ? split_header_units(candidate).name : candidate, name);
    };
    if (std::ranges::count_if(names, matches_name) == 1) {
      return std::ranges::find_if(names, matches_name) - names.begin();
    }
  }
  return std::nullopt;
}

std::vector<ColumnSelection> select_columns(const std::vector<std::string>& names, const ReadOptions& options,
                                            std::string_view source, std::string_view message_suffix) {
  std::vector<ColumnSelection> requested;
  for (const ColumnRequest& request : options.columns) {
    const std::size_t index = get_column_index(names, request.name, source, message_suffix);
    const auto duplicate = std::find(names.begin() + index + 1, names.end(), names[index]);
    if (duplicate != names.end()) {
      throw InputError(fmt::format("{}: columns {} and {} are both named '{}'. Rename one of them", source, index + 1,
                                   duplicate - names.begin() + 1, names[index]));
    }
    requested.push_back({index, request.kind, true});
  }
  if (!requested.empty() && !options.other_columns) {
    for (const std::string& name : options.optional_columns) {
      const std::optional<std::size_t> index = find_name(names, name);
      if (index && std::ranges::count(names, names[*index]) == 1 &&
          !std::ranges::contains(requested, *index, &ColumnSelection::index)) {
        requested.push_back({*index, std::nullopt, false});
      }
    }
    return requested;
  }
  std::vector<ColumnSelection> selections;
  selections.reserve(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) selections.push_back({index, std::nullopt, false});
  for (const ColumnSelection& selection : requested) {
    if (!selections[selection.index].kind) selections[selection.index] = selection;
  }
  return selections;
}

std::string describe(const Table& table) {
  constexpr std::array kKindNames{"number", "time", "text"};
  std::size_t name_width = 0;
  for (const Column& column : table.columns) name_width = std::max(name_width, column.name.size());
  std::string text;
  for (const Column& column : table.columns) {
    const auto missing_count = std::ranges::count_if(column.values, [](double value) { return !std::isfinite(value); });
    text += fmt::format("{:{}}  {:6}  {}{}\n", column.name, name_width, kKindNames[static_cast<int>(column.kind)],
                        describe_values(column), missing_count > 0 ? fmt::format(", {} missing", missing_count) : "");
  }
  return text;
}

}  // namespace tropofit
