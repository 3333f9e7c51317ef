// Maps float64 features to the float32 codes that tree nodes compare, without merging values that must stay distinct.
#pragma once

#include <span>
#include <vector>

#include "backend/tree_math.hpp"

namespace tropofit::forest {

/// A non-decreasing map from one feature's values to codes: `value - offset` rounded to float32, then advanced by one
/// unit in the last place for each breakpoint below `value`. The default is the plain conversion to float32.
struct FeatureEncoding {
  /// Non-plain encodings clamp magnitudes to this limit, which leaves 2^27 finite codes for the breakpoints.
  static constexpr double kMaxMagnitude = 0x1p100;

  double offset = 0;                ///< If nonzero, all training values are within a factor of 2 of it.
  std::vector<double> breakpoints;  ///< Strictly ascending.

  [[nodiscard]] bool is_plain() const { return offset == 0 && breakpoints.empty(); }
  [[nodiscard]] float encode_value(double value) const;
  /// Returns the largest value whose code is at most `threshold`, which must be between two training values' codes.
  [[nodiscard]] double decode_threshold(float threshold) const;
};

/// Returns true if rounding to float32 already separates the values up to `threshold` from those above it.
bool is_rounding_boundary(double threshold);

/// Returns true if a forest's thresholds must be stored and exported as float64. `encodings` has one entry per feature.
bool needs_float64(std::span<const FeatureEncoding> encodings);

/// Returns a leaf's value, or a split's threshold in original units, for comparison with the unrounded feature.
double decode_node_value(Node node, std::span<const FeatureEncoding> encodings);

}  // namespace tropofit::forest
