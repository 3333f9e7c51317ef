// Unit conversion and missing-value markers for one column of an observation table.
#pragma once

#include <string>
#include <string_view>

#include "preprocess/quantities.hpp"
#include "sources/reader_context.hpp"
#include "tropofit/table.hpp"

namespace tropofit::sources {

/// Converts a value without a declared unit, for a quantity whose magnitude identifies the unit.
using UnitInferenceFunction = double (*)(double);

/// Replaces markers with NaN, and converts `column` to the unit of `quantity`. `column.units` stays empty if the file
/// declares no unit. `infer_unit` may be null. Throws an InputError that starts with `source` if the declared unit has
/// another dimension, if most values are out of range, or if a value within the range is an undeclared marker.
void decode_column(Column& column, const Quantity& quantity, UnitInferenceFunction infer_unit,
                   const std::string& source, const ReaderContext& context);

/// Throws an InputError stating that `column` is not in `unit`. `evidence` is the reason, as a clause, and
/// `likely_unit` is suggested.
[[noreturn]] void throw_wrong_unit(const std::string& source, const Column& column, std::string_view unit,
                                   std::string_view evidence, std::string_view likely_unit);

}  // namespace tropofit::sources
