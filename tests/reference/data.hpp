// The sample types and statistics that the serial reference implementations share.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "learn/problem.hpp"

namespace tropofit::reference {

using Vector = std::vector<double>;

struct Samples {
  std::vector<Vector> x;
  Vector y;
};

inline Vector copy_row(const Features& features, std::size_t row) {
  return {features.get_row(row), features.get_row(row) + features.feature_count};
}

/// Maps each feature's range in `problem` to [-1, 1].
class Scaler {
 public:
  explicit Scaler(const Problem& problem) : low_(copy_row(problem.features, 0)), high_(low_) {
    for (std::size_t index = 0; index < problem.features.values.size(); ++index) {
      const std::size_t feature = index % low_.size();
      low_[feature] = std::min(low_[feature], problem.features.values[index]);
      high_[feature] = std::max(high_[feature], problem.features.values[index]);
    }
  }

  Vector operator()(Vector x) const {
    for (std::size_t feature = 0; feature < x.size(); ++feature) {
      const double width = high_[feature] - low_[feature];
      x[feature] = width > 0 ? 2 * (x[feature] - low_[feature]) / width - 1 : 0;
    }
    return x;
  }

 private:
  Vector low_, high_;
};

template <class Rows, class Transform = std::identity>
Samples make_samples(const Problem& problem, const Rows& rows, const Transform& transform = {}) {
  Samples samples;
  for (const auto row : rows) {
    samples.x.push_back(transform(copy_row(problem.features, row)));
    samples.y.push_back(problem.target[row]);
  }
  return samples;
}

template <class Values>
double compute_rms_error(const Values& predictions, const Vector& targets) {
  double squared_error = 0;
  for (std::size_t row = 0; row < targets.size(); ++row) squared_error += std::pow(predictions[row] - targets[row], 2);
  return std::sqrt(squared_error / static_cast<double>(targets.size()));
}

inline double compute_standard_deviation(const Vector& values) {
  double mean = 0;
  for (const double value : values) mean += value / static_cast<double>(values.size());
  return compute_rms_error(Vector(values.size(), mean), values);
}

}  // namespace tropofit::reference
