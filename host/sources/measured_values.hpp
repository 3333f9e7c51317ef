// Converts stored numbers to physical quantities: units and missing-value markers.
#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "preprocess/physical_units.hpp"
#include "preprocess/quantities.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {

/// Extends `find_unit_conversion` to ratios such as "%", "fraction" and "g/kg". Returns std::nullopt if `from` and `to`
/// are incompatible.
std::optional<UnitConversion> find_reader_conversion(std::string_view from, std::string_view to);

/// Returns true if `height`, in m above sea level, can occur on land. Other values in a terrain model are voids or the
/// sea floor.
inline bool is_land_height(double height) { return height > -500 && height < 9000; }

/// Returns true if `stored_value` is a conventional marker and `converted_value`, its value in the unit of `quantity`,
/// is out of range. Every observation reader treats such a value as missing.
inline bool is_impossible_marker(double stored_value, double converted_value, const Quantity& quantity) {
  return !quantity.is_possible(converted_value) && !std::isnan(stored_value) && is_conventional_marker(stored_value);
}

}  // namespace tropofit::sources
