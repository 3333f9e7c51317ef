// Unit conversion for the observation readers, including dimensionless ratios.
#include "sources/measured_values.hpp"

#include <string>

#include "base/ascii.hpp"

namespace tropofit::sources {
namespace {

std::optional<double> find_ratio_scale(std::string_view unit) {
  const std::string symbol = normalize_unit(unit);
  if (trim_whitespace(unit) == "1" || equals_any_ignore_case(symbol, {"fraction", "kg/kg", "kgkg-1"})) return 1;
  if (equals_any_ignore_case(symbol, {"%", "%rh", "percent", "pct"})) return 0.01;
  if (equals_any_ignore_case(symbol, {"g/kg", "gkg-1"})) return 0.001;
  return std::nullopt;
}

}  // namespace

std::optional<UnitConversion> find_reader_conversion(std::string_view from, std::string_view to) {
  if (from == to) return UnitConversion();
  const std::optional<double> destination_scale = find_ratio_scale(to);
  if (!destination_scale) return find_unit_conversion(from, to);
  const std::optional<double> source_scale = find_ratio_scale(from);
  return source_scale ? std::optional(UnitConversion{*source_scale / *destination_scale}) : std::nullopt;
}

}  // namespace tropofit::sources
