// The tree ensemble operations on the CPU. Each task builds one tree, or traverses all trees for one block of queries.
#include <tbb/enumerable_thread_specific.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <optional>

#include "base/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/tree_builder.hpp"
#include "cpu/tree_traversal.hpp"

namespace tropofit::cpu {
namespace {

using namespace forest;

class CpuForestBuilder final : public ForestBuilder {
 public:
  explicit CpuForestBuilder(RankedRows rows) : rows_(std::move(rows)) {}

  [[nodiscard]] ForestResult build_forest(const ForestRequest& request,
                                          const ProgressCallback& on_progress) const override {
    TreeSource source(rows_, request);
    std::optional<LeafSums> training_sums;
    if (request.is_boosted()) training_sums.emplace(gather_features(request.rows), rows_.feature_count);
    LeafSums query_sums(gather_features(request.queries), rows_.feature_count);
    const std::size_t tree_count = request.tree_counts.back();
    const std::size_t batch_size = training_sums                 ? 1
                                   : request.trees_per_batch > 0 ? request.trees_per_batch
                                                                 : compute_batch_size(request);
    ForestResult result;
    result.leaf_sums.resize(request.tree_counts.size() * request.queries.size());
    auto next_ensemble_size = request.tree_counts.begin();
    for (std::size_t first_tree = 0; first_tree < tree_count; first_tree += batch_size) {
      std::vector<Tree> trees(std::min(batch_size, tree_count - first_tree));
      for_each_index(trees.size(), [&](std::size_t tree_index) {
        trees[tree_index] =
            build_tree(source, draw_random_bits(request.key, first_tree + tree_index), scratch_.local());
        on_progress(1.0 / static_cast<double>(tree_count));
      });
      if (training_sums) {
        training_sums->add_trees(trees);
        training_sums->for_each_sum([&, targets = source.get_targets()](std::uint32_t row, double sum) {
          if (request.unquantized_targets.empty()) {
            targets[row] =
                static_cast<std::int32_t>(compute_residual(request.targets[row], sum, request.steps_per_unit));
          } else {
            source.unquantized_targets[row] = request.unquantized_targets[row] - sum;
          }
        });
      }
      for (std::size_t summed_count = 0; summed_count < trees.size();) {
        const std::size_t segment_end = std::min(trees.size(), *next_ensemble_size - first_tree);
        query_sums.add_trees(std::span(trees).subspan(summed_count, segment_end - summed_count));
        summed_count = segment_end;
        if (std::cmp_equal(first_tree + summed_count, *next_ensemble_size)) {
          query_sums.copy_sums(
              std::span(result.leaf_sums)
                  .subspan((next_ensemble_size - request.tree_counts.begin()) * request.queries.size()));
          ++next_ensemble_size;
        }
      }
      if (request.should_keep_trees) std::ranges::move(trees, std::back_inserter(result.trees));
    }
    return result;
  }

 private:
  /// Returns the number of trees that fit in kTreeBatchBytes at half their maximum size, but at least one per thread.
  static std::size_t compute_batch_size(const ForestRequest& request) {
    const std::size_t tree_bytes =
        get_node_count_bound(request.rows.size(), request.parameters.min_leaf) * sizeof(Node) / 2;
    return std::max<std::size_t>(kTreeBatchBytes / tree_bytes, tbb::this_task_arena::max_concurrency());
  }

  /// Returns the feature codes of the rows `row_indices`, as [row][feature].
  [[nodiscard]] Buffer<float> gather_features(std::span<const std::uint32_t> row_indices) const {
    const std::size_t feature_count = rows_.feature_count;
    Buffer<float> values(row_indices.size() * feature_count);
    for_each_row(row_indices.size(), [&](std::size_t index) {
      std::copy_n(&rows_.values[row_indices[index] * feature_count], feature_count, &values[index * feature_count]);
    });
    return values;
  }

  RankedRows rows_;
  mutable tbb::enumerable_thread_specific<TreeScratch> scratch_;
};

class ForestOperations final : public forest::Operations {
 public:
  [[nodiscard]] std::unique_ptr<ForestBuilder> load_rows(RankedRows rows) const override {
    return std::make_unique<CpuForestBuilder>(std::move(rows));
  }

  [[nodiscard]] Buffer<double> sum_leaves(std::span<const Tree> trees, std::span<const float> values,
                                          int feature_count) const override {
    LeafSums sums(values, feature_count);
    sums.add_trees(trees);
    Buffer<double> result(values.size() / feature_count);
    sums.copy_sums(result);
    return result;
  }
};

}  // namespace

const forest::Operations& get_forest_operations() {
  static const ForestOperations operations;
  return operations;
}

}  // namespace tropofit::cpu
