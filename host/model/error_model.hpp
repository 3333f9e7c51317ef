// The distribution of a model's errors, estimated from its out-of-fold predictions.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit {

/// Models an error as the product of a scale, which a small forest predicts from the inputs, and a random variable
/// whose quantiles depend on the prediction.
class ErrorModel {
 public:
  /// The highest coverage level that the stored quantiles support.
  static constexpr double kMaxLevel = 0.99;

  /// `predictions[row]` is the out-of-fold prediction for that row of `training_problem`, and `folds[row]` its fold.
  ErrorModel(const Problem& training_problem, std::span<const std::int32_t> folds, std::span<const double> predictions);
  ErrorModel(const ArchiveGroupReader& reader, const std::vector<Range>& ranges);

  void save(const ArchiveGroupWriter& writer) const;
  [[nodiscard]] std::size_t estimate_bytes() const {
    return sizeof(double) * (bin_medians_.size() + quantiles_.size()) +
           (magnitude_predictor_ ? magnitude_predictor_->estimate_memory_bytes() : 0);
  }

  /// Returns, for each query, the offsets from its prediction to the bounds that enclose the fraction `level` of
  /// targets. Both offsets are NaN if a bin has too few errors to estimate those quantiles.
  [[nodiscard]] std::vector<Range> compute_margins(const Features& queries, std::span<const double> predictions,
                                                   double level) const;

 private:
  /// Fits the forest that predicts error magnitudes. Returns the out-of-fold scale of each row of `sample`.
  std::vector<double> fit_scale(Problem sample, std::span<const double> errors);
  [[nodiscard]] double compute_scale(double magnitude) const { return 1 - scale_weight_ + scale_weight_ * magnitude; }
  [[nodiscard]] double get_quantile(std::size_t bin, double probability) const;

  /// Predicts the absolute error divided by its mean. Null if `scale_weight_` is 0.
  std::shared_ptr<const Predictor> magnitude_predictor_;
  double scale_weight_ = 0;
  double rows_per_bin_ = 0;
  std::vector<double> bin_medians_;  ///< The median prediction of each bin, ascending.
  std::vector<double> quantiles_;    ///< [bin][probability]: quantiles of (target - prediction) / scale.
};

}  // namespace tropofit
