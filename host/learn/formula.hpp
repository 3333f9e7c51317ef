// Closed-form representations of trained models, for export. Each evaluates to the target in physical units.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "backend/forest_operations.hpp"
#include "learn/feature_transform.hpp"

namespace tropofit {
namespace formula {

/// intercept + slopes . s, where s are the scaled features.
struct Linear {
  std::vector<double> slopes;
  double intercept;
};

/// The mean of the targets, weighted by exp(-decay_rate |s - training row|^2).
struct Kernel {
  /// s is clamped to this magnitude, beyond which float64 squared distances no longer distinguish the training rows.
  static constexpr double kMaxScaledMagnitude = 1e4;

  Features training_rows;  ///< Scaled like s.
  std::span<const double> targets;
  double decay_rate;
};

/// intercept + output_weights . tanh(s input_weights + biases)
struct Network {
  std::vector<double> input_weights;  ///< [feature][neuron]
  std::vector<double> biases, output_weights;
  double intercept;
};

/// base + (the sum of the leaves that the unscaled features reach) / divisor
struct Trees {
  std::span<const forest::Tree> trees;
  double base, divisor;
  std::span<const forest::FeatureEncoding> encodings;  ///< One entry per feature; thresholds are in these codes.
};

using Expression = std::variant<Linear, Kernel, Network, Trees>;

struct Term {
  Expression expression;
  std::vector<Range> ranges;                     ///< The ranges that scale the features. Empty for trees.
  std::vector<DerivedFeature> derived_features;  ///< Empty if the features are the model's inputs.
  double weight = 1;
};

}  // namespace formula

/// intercept + baseline_weight * inputs[baseline_index] + the weighted terms. Its spans point into the predictor, which
/// must outlive it.
struct Formula {
  std::vector<formula::Term> terms;
  int baseline_index = 0;
  double baseline_weight = 0, intercept = 0;
};

inline Formula make_formula(formula::Expression expression, std::vector<Range> ranges) {
  Formula formula;
  formula.terms.emplace_back(std::move(expression), std::move(ranges));
  return formula;
}

}  // namespace tropofit
