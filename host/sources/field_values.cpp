// Converts the unit of a column, replaces its markers and validates its range.
#include "sources/field_values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <set>

#include "sources/measured_values.hpp"
#include "table/column_names.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {
namespace {

std::string find_column_unit(const Column& column, const Quantity& quantity) {
  if (quantity.unit == "%") {
    return column.units.empty() && has_name_word(column.name, {"fraction", "frac"}) ? "fraction" : column.units;
  }
  const std::string unit = find_declared_unit(column, quantity.unit);
  // A temperature "in degrees" has no declared scale.
  return quantity.unit != "degree" && normalize_unit(unit) == "degree" ? "" : unit;
}

/// Throws an InputError if more values of `column` lie outside the range of `quantity` than inside it.
void check_value_range(const Column& column, const Quantity& quantity, const std::string& source) {
  const auto is_impossible = [&](double value) { return value < quantity.minimum || value > quantity.maximum; };
  const std::ptrdiff_t impossible_count = std::ranges::count_if(column.values, is_impossible);
  if (impossible_count == 0) return;
  const std::ptrdiff_t possible_count =
      std::ranges::count_if(column.values, [&](double value) { return quantity.is_possible(value); });
  if (impossible_count <= possible_count) return;
  const double example = *std::ranges::find_if(column.values, is_impossible);
  std::string_view likely_unit = "UNIT";
  for (const std::string_view unit : list_alternative_units(quantity.unit)) {
    if (likely_unit == "UNIT" && quantity.is_possible((*find_unit_conversion(unit, quantity.unit))(example))) {
      likely_unit = unit;
    }
  }
  throw_wrong_unit(source, column, quantity.unit,
                   fmt::format("{} of its {} values, such as {:g}, lie outside the possible range of {}, {:g} to {:g}",
                               impossible_count, impossible_count + possible_count, example, quantity.name,
                               quantity.minimum, quantity.maximum),
                   likely_unit);
}

}  // namespace

void decode_column(Column& column, const Quantity& quantity, UnitInferenceFunction infer_unit,
                   const std::string& source, const ReaderContext& context) {
  const std::string unit = find_column_unit(column, quantity);
  const std::optional<UnitConversion> conversion =
      unit.empty() ? UnitConversion() : find_reader_conversion(unit, quantity.unit);
  if (!conversion) {
    throw InputError(
        fmt::format("{}: column '{}' is in '{}', which cannot be converted to {}. Correct the unit in the "
                    "header, or convert the values",
                    source, column.name, unit, quantity.unit));
  }
  const bool is_inferred = unit.empty() && infer_unit != nullptr;
  const auto convert_value = [&](double value) { return is_inferred ? infer_unit(value) : (*conversion)(value); };
  // In a column that is mostly in kelvin, 0 is a missing-value marker and not 0 degrees Celsius.
  const bool is_zero_missing =
      is_inferred && !quantity.is_possible(0) &&
      2 * std::ranges::count_if(column.values, [&](double value) { return quantity.is_possible(value); }) >=
          std::ranges::count_if(column.values, [](double value) { return !std::isnan(value); });

  context.markers.replace_declared(column);
  std::set<double> markers;
  for (double& value : column.values) {
    if (!is_impossible_marker(value, convert_value(value), quantity) && (value != 0 || !is_zero_missing)) continue;
    constexpr std::size_t kMaxListedMarkers = 5;
    if (markers.size() < kMaxListedMarkers) markers.insert(value);
    value = NAN;
  }
  if (!markers.empty()) {
    context.log_warning(fmt::format("{}: column '{}' contains {:g}, which is read as a missing value", source,
                                    column.name, fmt::join(markers, " and ")));
  }
  MarkerContext marker_context = make_marker_context(column);
  marker_context.units = unit.empty() ? quantity.unit : std::string_view(unit);
  context.markers.check_no_markers(column.values, marker_context, source);

  if (is_inferred || !conversion->is_identity()) {
    std::ranges::transform(column.values, column.values.begin(), convert_value);
  }
  column.units = unit.empty() ? "" : quantity.unit;
  check_value_range(column, quantity, source);
}

void throw_wrong_unit(const std::string& source, const Column& column, std::string_view unit, std::string_view evidence,
                      std::string_view likely_unit) {
  throw InputError(
      fmt::format("{}: column '{}' cannot be in {}: {}. Convert it, or declare its unit in the header, as in '{} ({})'",
                  source, column.name, unit, evidence, strip_unit(column.name), likely_unit));
}

}  // namespace tropofit::sources
