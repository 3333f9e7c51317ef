// Evaluates trees for a set of queries on the CPU.
#pragma once

#include <cstdint>
#include <span>

#include "backend/forest_operations.hpp"
#include "base/buffer.hpp"
#include "base/parallel.hpp"

namespace tropofit::cpu {

/// Accumulates each query's leaf values over the trees passed to `add_trees`.
class LeafSums {
 public:
  /// The number of queries that traverse a tree together, so that their memory accesses overlap.
  static constexpr int kBatchSize = 512;

  /// The layout of `values` is [query][feature].
  LeafSums(std::span<const float> values, int feature_count);

  void add_trees(std::span<const forest::Tree> trees);
  /// Calls `callback(query, sum)` for each query, in parallel.
  void for_each_sum(const auto& callback) const {
    for_each_row(sort_keys_.size(), [&](std::size_t sorted_index) {
      callback(static_cast<std::uint32_t>(sort_keys_[sorted_index]), sums_[sorted_index]);
    });
  }
  void copy_sums(std::span<double> sums) const;

 private:
  int feature_count_;
  Buffer<std::uint64_t> sort_keys_;  // Z-order key << 32 | query index, ascending.
  Buffer<float> values_;             // [batch][feature][query in batch], in the order of `sort_keys_`.
  Buffer<double> sums_;
};

}  // namespace tropofit::cpu
