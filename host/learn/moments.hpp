// Mergeable first and second moments of predictions and targets, from which scores are computed.
#pragma once

#include <span>

#include "tropofit/scores.hpp"

namespace tropofit {

class Moments {
 public:
  Moments() = default;
  /// Skips pairs that contain a NaN. Throws an InputError if the lengths differ.
  Moments(std::span<const double> predictions, std::span<const double> targets);

  Moments& operator+=(const Moments& other);
  [[nodiscard]] Scores compute_scores() const;

 private:
  static Moments compute_block_moments(std::span<const double> predictions, std::span<const double> targets);

  double pair_count_ = 0;
  double mean_prediction_ = 0, mean_target_ = 0, mean_error_ = 0;
  // Sums of products of deviations from the means.
  double prediction_squares_ = 0, target_squares_ = 0, error_squares_ = 0, cross_products_ = 0;
};

}  // namespace tropofit
