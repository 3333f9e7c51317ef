// A reference GRNN that evaluates the definition directly in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "reference/data.hpp"

namespace tropofit::reference {

inline double compute_kernel_mean(const Samples& training, const Vector& query, double spread) {
  Vector squared_distances;
  for (const Vector& x : training.x) {
    double squared_distance = 0;
    for (std::size_t feature = 0; feature < x.size(); ++feature) {
      squared_distance += (x[feature] - query[feature]) * (x[feature] - query[feature]);
    }
    squared_distances.push_back(squared_distance);
  }
  const double min_squared_distance = *std::ranges::min_element(squared_distances);
  double weight_sum = 0;
  double sum = 0;
  for (std::size_t row = 0; row < squared_distances.size(); ++row) {
    const double weight = std::exp((min_squared_distance - squared_distances[row]) / (2 * spread * spread));
    weight_sum += weight;
    sum += weight * training.y[row];
  }
  return sum / weight_sum;
}

}  // namespace tropofit::reference
