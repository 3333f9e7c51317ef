// Detects columns whose values indicate an undeclared unit that differs from the assumed unit.
#pragma once

#include <span>

#include "preprocess/column_validation.hpp"

namespace tropofit {

/// Throws an InputError that names the probable unit and the remedy. `inputs` must belong to one table, because the
/// tests compare columns. The tests use aggregate statistics, so isolated wrong rows pass. See docs/commands.md.
void check_undeclared_units(std::span<const QuantityColumn> inputs);

}  // namespace tropofit
