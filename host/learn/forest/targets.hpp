// Converts one fit's targets to the representation that its trees are trained on.
#pragma once

#include <cstdint>
#include <span>

#include "base/buffer.hpp"

namespace tropofit::forest {

/// Exactly one of `quantized` and `unquantized` is nonempty, with one value per training row.
struct FitTargets {
  double base = 0;  ///< Leaf values are relative to this value.
  double step = 1;  ///< The quantization step, in the target's units.
  /// zero_point + (target - base) / step, in kTargetBits bits.
  Buffer<std::uint32_t> quantized;
  /// target - base. Used if a single step for the full range would merge distinct targets.
  Buffer<double> unquantized;
};

/// `zero_point` is the quantized value of `base`: 0 for a forest, the middle of the integer range for boosted trees.
FitTargets prepare_targets(std::span<const double> targets, std::span<const std::uint32_t> rows,
                           std::uint32_t zero_point);

}  // namespace tropofit::forest
