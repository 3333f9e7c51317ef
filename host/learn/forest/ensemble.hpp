// A trained tree ensemble. Its `make_for_grid_point` returns a prefix of its trees.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit::forest {

/// A prediction is `base` plus the sum (if `is_sum`) or the mean of the leaves that a query reaches.
struct LeafAggregation {
  double base;
  bool is_sum;

  [[nodiscard]] double get_divisor(std::size_t tree_count) const {
    return is_sum ? 1 : static_cast<double>(tree_count);
  }
  void aggregate_sums(std::span<double> sums, std::size_t tree_count) const {
    for (double& sum : sums) sum = base + sum / get_divisor(tree_count);
  }
};

std::shared_ptr<const Predictor> make_ensemble(std::vector<Tree> trees, std::vector<FeatureEncoding> encodings,
                                               LeafAggregation aggregation);

std::shared_ptr<const Predictor> load_ensemble(const ArchiveGroupReader& reader, std::size_t feature_count,
                                               std::size_t tree_count, bool is_sum);

}  // namespace tropofit::forest
