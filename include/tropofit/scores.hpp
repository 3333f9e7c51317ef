// Error statistics of predictions against their targets.
#pragma once

#include <cstddef>
#include <span>

namespace tropofit {

/// Statistics of the error e = prediction - target. An undefined score, such as `r` for a constant target, is NaN.
struct Scores {
  std::size_t n = 0;
  double bias = 0;  ///< The mean of e.
  double std = 0;   ///< The standard deviation of e, with divisor n.
  double rms = 0;
  double r = 0;  ///< Pearson's correlation of prediction and target.
};

/// Scores the pairs in which neither value is NaN. Throws an InputError if the two spans differ in length.
Scores score(std::span<const double> predictions, std::span<const double> targets);

}  // namespace tropofit
