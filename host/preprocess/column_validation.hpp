// Rejects columns whose values are too large, or physically impossible.
#pragma once

#include <optional>
#include <string>

#include "learn/problem.hpp"
#include "preprocess/quantities.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

/// A numeric column with its physical quantity and unit.
struct QuantityColumn {
  const Column* column;
  const Quantity* quantity = nullptr;   ///< Null for a user-defined column.
  std::string unit;                     ///< The unit of `column`; empty if unknown.
  bool is_unit_declared = false;        ///< False if `unit` is assumed from a recipe or a model.
  std::optional<Range> training_range;  ///< Set for an input of a saved model.
};

/// Throws an InputError if the magnitude of a finite value exceeds 1e30.
void check_magnitudes(const Column& column);

/// Returns true if more than 2 values, and over 25 % of the finite values, are impossible. Returns false if
/// `input.quantity` is null.
bool has_excess_impossible_values(const QuantityColumn& input);

/// Throws an InputError if `has_excess_impossible_values` returns true.
void check_impossible_values(const QuantityColumn& input);

/// Returns text such as "170 to 345 K".
std::string format_possible_range(const Quantity& quantity);

}  // namespace tropofit
