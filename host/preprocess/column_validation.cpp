// Implements the checks on the magnitude and the physical range of column values.
#include "preprocess/column_validation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tropofit/error.hpp"

namespace tropofit {
namespace {

std::size_t find_row_number(const Column& column, double value) {
  return std::ranges::find(column.values, value) - column.values.begin() + 1;
}

struct ValueCounts {
  std::size_t finite_count = 0, impossible_count = 0;
  double first_impossible = NAN;
};

ValueCounts count_impossible_values(const QuantityColumn& input) {
  ValueCounts counts;
  for (const double value : input.column->values) {
    if (!std::isfinite(value)) continue;
    ++counts.finite_count;
    if (!input.quantity->is_possible(value) && ++counts.impossible_count == 1) counts.first_impossible = value;
  }
  return counts;
}

}  // namespace

// Larger values would overflow float32 sums. In real tables they are undeclared fill values, such as 9.97e36.
void check_magnitudes(const Column& column) {
  constexpr double kMaxMagnitude = 1e30;
  const auto match = std::ranges::find_if(
      column.values, [](double value) { return std::abs(value) > kMaxMagnitude && std::isfinite(value); });
  if (match == column.values.end()) return;
  throw InputError(
      fmt::format("column '{0}' holds {1:g} in data row {2}, and the limit is {3:g}. If that marks a missing value, "
                  "add --missing {1}, or declare it as _FillValue",
                  column.name, *match, find_row_number(column, *match), kMaxMagnitude));
}

bool has_excess_impossible_values(const QuantityColumn& input) {
  constexpr std::size_t kMaxIsolatedCount = 2;
  constexpr double kMaxIsolatedFraction = 0.25;
  if (input.quantity == nullptr) return false;
  const ValueCounts counts = count_impossible_values(input);
  return counts.impossible_count > kMaxIsolatedCount &&
         static_cast<double>(counts.impossible_count) > kMaxIsolatedFraction * static_cast<double>(counts.finite_count);
}

void check_impossible_values(const QuantityColumn& input) {
  if (!has_excess_impossible_values(input)) return;
  const ValueCounts counts = count_impossible_values(input);
  throw InputError(fmt::format(
      "column '{}' has {} of {} values outside the possible range of {}, {}; the first is {:g}, in data row {}. Use "
      "one unit in all rows and declare it in the header, add --missing VALUE if a value marks missing data, or add "
      "--units ignore if the column holds another quantity",
      input.column->name, counts.impossible_count, counts.finite_count, input.quantity->name,
      format_possible_range(*input.quantity), counts.first_impossible,
      find_row_number(*input.column, counts.first_impossible)));
}

std::string format_possible_range(const Quantity& quantity) {
  return fmt::format("{} to {}{}{}", quantity.minimum, quantity.maximum, quantity.unit.empty() ? "" : " ",
                     quantity.unit);
}

}  // namespace tropofit
