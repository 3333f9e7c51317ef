// Maps a model's inputs to the features and the target that its regressor is trained on.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "learn/problem.hpp"

namespace tropofit {

/// sin(angular_frequency * input + phase), or the unchanged input if `angular_frequency` is 0.
struct DerivedFeature {
  int input_index;
  double angular_frequency = 0, phase = 0;

  [[nodiscard]] double compute_value(const double* inputs) const {
    return angular_frequency == 0 ? inputs[input_index] : std::sin(angular_frequency * inputs[input_index] + phase);
  }
};

struct FeatureTransform {
  std::vector<DerivedFeature> derived_features;
  bool is_residual = false;  ///< If true, the regressor is trained on target - baseline.
};

/// Returns derived features that copy the first `input_count` inputs.
std::vector<DerivedFeature> make_identity_features(int input_count);

/// Returns a sine and a cosine for each input with a nonzero period, and a copy of each other input.
std::vector<DerivedFeature> make_circular_features(std::span<const double> periods);

Features transform_features(const Features& inputs, std::span<const DerivedFeature> derived_features);

/// Returns the rows and folds of `source` with transformed features and target, and recomputed ranges.
Problem transform_problem(const Problem& source, const FeatureTransform& transform);

}  // namespace tropofit
