// Unit spellings, conversions between units, and unit suffixes of column names.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit {

/// converted = scale * value + offset.
struct UnitConversion {
  double scale = 1, offset = 0;

  [[nodiscard]] double operator()(double value) const { return scale * value + offset; }
  [[nodiscard]] bool is_identity() const { return scale == 1 && offset == 0; }
};

/// Returns the canonical symbol of `unit`, such as "mm" for "kg m-2" and "degC" for "°C". Returns an unrecognised unit
/// in lower case without separators, and an empty string for a placeholder such as "1" or "unknown".
std::string normalize_unit(std::string_view unit);

/// Returns nullopt unless the units are equal after `normalize_unit`, or are recognised and have the same dimension.
std::optional<UnitConversion> find_unit_conversion(std::string_view source_unit, std::string_view destination_unit);

/// Returns the other commonly used units of the same dimension, as canonical symbols.
std::vector<std::string_view> list_alternative_units(std::string_view unit);

/// The two parts of a column name such as `pwv_cm`.
struct UnitSuffix {
  std::string_view stem;  ///< A view of the name.
  std::string unit;       ///< The canonical symbol.
};

/// Returns nullopt unless `name` ends in an underscore, a space or a dot, followed by a recognised unit.
std::optional<UnitSuffix> split_unit_suffix(std::string_view name);

/// Returns `name` without its unit: `pwv` for both `pwv (cm)` and `pwv_cm`.
std::string_view strip_unit(std::string_view name);

/// Returns `column.units`, else the unit in the column name, as in `pwv (cm)` or `pwv_cm`, else an empty string. If
/// `expected_unit` is not empty, a suffix is used only if it is convertible to that unit: `t_m` is not a temperature in
/// metres.
std::string find_declared_unit(const Column& column, std::string_view expected_unit = {});

}  // namespace tropofit
