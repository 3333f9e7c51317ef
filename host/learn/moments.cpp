// Numerically stable accumulation and merging of moments.
#include "learn/moments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/host_device.hpp"
#include "base/parallel.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

Moments::Moments(std::span<const double> predictions, std::span<const double> targets) {
  if (predictions.size() != targets.size()) {
    throw InputError(
        fmt::format("predictions and targets differ in length: {} and {}", predictions.size(), targets.size()));
  }
  constexpr int kBlockSize = 4096;
  std::vector<Moments> blocks(ceil_divide(targets.size(), kBlockSize));
  for_each_block(targets.size(), kBlockSize, [&](std::size_t begin, std::size_t end) {
    blocks[begin / kBlockSize] =
        compute_block_moments(predictions.subspan(begin, end - begin), targets.subspan(begin, end - begin));
  });
  for (const Moments& block : blocks) *this += block;
}

// Shifts the values by the first valid pair. This limits cancellation, and is exact for constant values.
Moments Moments::compute_block_moments(std::span<const double> predictions, std::span<const double> targets) {
  std::size_t first_row = 0;
  while (first_row < targets.size() && std::isnan(predictions[first_row] - targets[first_row])) ++first_row;
  if (first_row == targets.size()) return {};
  const double first_error = predictions[first_row] - targets[first_row];
  Moments sums;
  for (std::size_t row = first_row; row < targets.size(); ++row) {
    const double error = predictions[row] - targets[row] - first_error;
    if (std::isnan(error)) continue;
    const double prediction = predictions[row] - predictions[first_row];
    const double target = targets[row] - targets[first_row];
    sums.pair_count_ += 1;
    sums.mean_prediction_ += prediction;
    sums.mean_target_ += target;
    sums.mean_error_ += error;
    sums.prediction_squares_ += prediction * prediction;
    sums.target_squares_ += target * target;
    sums.error_squares_ += error * error;
    sums.cross_products_ += prediction * target;
  }
  sums.prediction_squares_ -= sums.mean_prediction_ * sums.mean_prediction_ / sums.pair_count_;
  sums.target_squares_ -= sums.mean_target_ * sums.mean_target_ / sums.pair_count_;
  sums.error_squares_ -= sums.mean_error_ * sums.mean_error_ / sums.pair_count_;
  sums.cross_products_ -= sums.mean_prediction_ * sums.mean_target_ / sums.pair_count_;
  sums.mean_prediction_ = predictions[first_row] + sums.mean_prediction_ / sums.pair_count_;
  sums.mean_target_ = targets[first_row] + sums.mean_target_ / sums.pair_count_;
  sums.mean_error_ = first_error + sums.mean_error_ / sums.pair_count_;
  return sums;
}

// The pairwise update of Chan, Golub and LeVeque (1979).
Moments& Moments::operator+=(const Moments& other) {
  if (other.pair_count_ == 0) return *this;
  const double fraction = other.pair_count_ / (pair_count_ + other.pair_count_);
  const double weight = pair_count_ * fraction;
  const double prediction_delta = other.mean_prediction_ - mean_prediction_;
  const double target_delta = other.mean_target_ - mean_target_;
  const double error_delta = other.mean_error_ - mean_error_;
  prediction_squares_ += other.prediction_squares_ + weight * prediction_delta * prediction_delta;
  target_squares_ += other.target_squares_ + weight * target_delta * target_delta;
  error_squares_ += other.error_squares_ + weight * error_delta * error_delta;
  cross_products_ += other.cross_products_ + weight * prediction_delta * target_delta;
  mean_prediction_ += fraction * prediction_delta;
  mean_target_ += fraction * target_delta;
  mean_error_ += fraction * error_delta;
  pair_count_ += other.pair_count_;
  return *this;
}

Scores Moments::compute_scores() const {
  if (pair_count_ == 0) return {0, NAN, NAN, NAN, NAN};
  const double standard_deviation = std::sqrt(std::max(error_squares_, 0.0) / pair_count_);
  const bool has_variance = prediction_squares_ > 0 && target_squares_ > 0;
  return {
      static_cast<std::size_t>(pair_count_), mean_error_, standard_deviation,
      std::hypot(mean_error_, standard_deviation),
      has_variance ? std::clamp(cross_products_ / std::sqrt(prediction_squares_ * target_squares_), -1.0, 1.0) : NAN};
}

Scores score(std::span<const double> predictions, std::span<const double> targets) {
  return Moments(predictions, targets).compute_scores();
}

}  // namespace tropofit
