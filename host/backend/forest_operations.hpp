// The back-end interface of the tree ensembles.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/feature_encoding.hpp"
#include "backend/tree_math.hpp"
#include "base/buffer.hpp"
#include "base/progress_callback.hpp"

namespace tropofit::forest {

/// The root has index 0, and each child has a higher index than its parent.
using Tree = std::vector<Node>;

/// A group's features as float32 codes, and as ranks among each feature's distinct values.
struct RankedRows {
  std::size_t row_count = 0;
  int feature_count = 0;
  Buffer<float> values;                    ///< [row][feature]
  Buffer<std::uint32_t> ranks;             ///< [feature][row]
  Buffer<float> distinct_values;           ///< [feature][rank], with a stride of `row_count`.
  std::vector<FeatureEncoding> encodings;  ///< One per feature; applied to `values` and `distinct_values`.
};

/// The inputs for building the forest of one fit.
struct ForestRequest {
  std::span<const std::uint32_t> rows;     ///< Indices of the training rows.
  std::span<const std::uint32_t> targets;  ///< Quantized targets, one per training row.
  TreeParameters parameters;
  std::uint64_t key;                       ///< Tree t uses `draw_random_bits(key, t)`.
  std::span<const int> tree_counts;        ///< Ensemble sizes to evaluate, ascending.
  std::span<const std::uint32_t> queries;  ///< Indices of the rows to predict.
  bool should_keep_trees;
  std::size_t trees_per_batch = 0;  ///< 0 derives it from available memory. Does not affect the result.
  /// Quantization steps per target unit for boosting, where each tree fits `compute_residual`; 0 without boosting.
  double steps_per_unit = 0;
  /// If not empty, replaces `targets`, and each node quantizes the targets of its rows. Supported only on the CPU.
  std::span<const double> unquantized_targets{};

  [[nodiscard]] bool is_boosted() const { return steps_per_unit != 0; }
};

struct ForestResult {
  Buffer<double> leaf_sums;  ///< [ensemble size][query]: leaf values, summed in tree order.
  std::vector<Tree> trees;   ///< Empty unless `should_keep_trees`. Node order depends on the back end.
};

/// Builds forests from one group's rows, which it holds in the back end's memory.
class ForestBuilder {
 public:
  virtual ~ForestBuilder() = default;
  [[nodiscard]] virtual ForestResult build_forest(const ForestRequest& request,
                                                  const ProgressCallback& on_progress) const = 0;
  /// Builds several forests whose requests have equal `tree_counts`, and equal `parameters` except for `leaf_scale`.
  /// Each result equals that of `build_forest`.
  [[nodiscard]] virtual std::vector<ForestResult> build_forests(std::span<const ForestRequest> requests,
                                                                const ProgressCallback& on_progress) const {
    std::vector<ForestResult> results;
    results.reserve(requests.size());
    for (const ForestRequest& request : requests) {
      results.push_back(build_forest(request, scale_progress(on_progress, 1 / static_cast<double>(requests.size()))));
    }
    return results;
  }
};

class Operations {
 public:
  virtual ~Operations() = default;
  [[nodiscard]] virtual std::unique_ptr<ForestBuilder> load_rows(RankedRows rows) const = 0;
  /// Returns each query's sum of leaf values over `trees`. The layout of `values` is [query][feature].
  [[nodiscard]] virtual Buffer<double> sum_leaves(std::span<const Tree> trees, std::span<const float> values,
                                                  int feature_count) const = 0;
  /// Returns the number of boosting requests to pass to one `build_forests` call, for a group of `row_count` rows.
  [[nodiscard]] virtual std::size_t get_boosting_batch_size(std::size_t /*row_count*/,
                                                            const TreeParameters& /*parameters*/) const {
    return 1;
  }
};

/// The CPU's memory budget for a batch of trees. It is exceeded to keep all trees or to build one tree per thread.
inline constexpr std::size_t kTreeBatchBytes = std::size_t{32} << 20;

/// Returns an upper bound on the node count of a tree with `row_count` training rows.
inline std::size_t get_node_count_bound(std::size_t row_count, int min_leaf) { return 2 * (row_count / min_leaf) + 1; }

/// Returns `get_node_count_bound`, reduced to the bound that `parameters.max_depth` implies.
inline std::size_t get_max_node_count(std::size_t row_count, const TreeParameters& parameters) {
  return std::min(get_node_count_bound(row_count, parameters.min_leaf),
                  std::size_t{2} << std::min(parameters.max_depth, 40));
}

}  // namespace tropofit::forest
