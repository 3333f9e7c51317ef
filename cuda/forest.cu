// The CUDA implementation of the forest operations. Trees are built level by level in batches that reuse one workspace.
#include <algorithm>
#include <iterator>

#include "boosting.cuh"
#include "forest_batch.cuh"
#include "operations.hpp"

namespace tropofit::cuda {
namespace {

using namespace forest;

__global__ void transpose_kernel(const std::uint32_t* columns, std::size_t row_count, int feature_count,
                                 int rank_stride, std::uint32_t* ranks) {
  const std::size_t index = get_item_index();
  if (index >= row_count * rank_stride) return;
  const int feature = static_cast<int>(index % rank_stride);
  ranks[index] = feature < feature_count ? columns[feature * row_count + index / rank_stride] : 0;
}

struct TraversalArguments {
  const Node* nodes;
  std::size_t nodes_per_tree;
  int tree_count;
  const float* values;
  int feature_count;
  const std::uint32_t* queries;  ///< Row indices into `values`, or null for all rows.
  std::size_t query_count;
  double* sums;                   ///< One per query, accumulated across batches.
  const int* size_index_by_tree;  ///< Per tree: the index of the forest size that it completes, or -1. May be null.
  double* sums_by_size;
};

/// Each thread traverses several trees concurrently for one query, to overlap the node loads.
__global__ void traverse_kernel(TraversalArguments arguments) {
  constexpr int kConcurrentTreeCount = 4;
  const std::size_t query = get_item_index();
  if (query >= arguments.query_count) return;
  const float* values =
      arguments.values + (arguments.queries != nullptr ? arguments.queries[query] : query) * arguments.feature_count;
  double sum = arguments.sums[query];
  for (int first_tree = 0; first_tree < arguments.tree_count; first_tree += kConcurrentTreeCount) {
    const auto get_tree_root = [&](int item) {
      return arguments.nodes + min(first_tree + item, arguments.tree_count - 1) * arguments.nodes_per_tree;
    };
    Node nodes[kConcurrentTreeCount];
    for (int item = 0; item < kConcurrentTreeCount; ++item) nodes[item] = *get_tree_root(item);
    for (bool is_traversing = true; is_traversing;) {
      is_traversing = false;
      for (int item = 0; item < kConcurrentTreeCount; ++item) {
        const Node node = nodes[item];
        const bool is_right = __ldg(values + node.get_feature()) > node.value;
        if (node.link != 0) nodes[item] = get_tree_root(item)[node.get_left_child() + (is_right ? 1 : 0)];
        is_traversing |= node.link != 0;
      }
    }
    for (int item = 0; item < kConcurrentTreeCount && first_tree + item < arguments.tree_count; ++item) {
      sum += nodes[item].value;
      const int size_index =
          arguments.size_index_by_tree != nullptr ? arguments.size_index_by_tree[first_tree + item] : -1;
      if (size_index >= 0) arguments.sums_by_size[size_index * arguments.query_count + query] = sum;
    }
  }
  arguments.sums[query] = sum;
}

class CudaForestBuilder final : public ForestBuilder {
 public:
  CudaForestBuilder(int device, const RankedRows& rows)
      : device_(device), values_(rows.values), distinct_values_(rows.distinct_values) {
    // This stride minimises the number of 32-byte sectors that a row's ranks span.
    const int rank_stride = rows.feature_count <= 4 ? 4 : round_up(rows.feature_count, 8);
    const DeviceArray<std::uint32_t> columns(rows.ranks);
    ranks_ = DeviceArray<std::uint32_t>(rows.row_count * rank_stride);
    launch_kernel<transpose_kernel>(make_item_grid(ranks_.size()), columns.data(), rows.row_count, rows.feature_count,
                                    rank_stride, ranks_.data());
    synchronize_stream();
    rows_ = {values_.data(), ranks_.data(), distinct_values_.data(), rows.row_count, rows.feature_count, rank_stride};
  }

  [[nodiscard]] ForestResult build_forest(const ForestRequest& request,
                                          const ProgressCallback& on_progress) const override {
    set_current_device(device_);
    return request.is_boosted() ? std::move(boost_fits(rows_, {&request, 1}, on_progress)[0])
                                : build_independent_trees(request, on_progress);
  }

  [[nodiscard]] std::vector<ForestResult> build_forests(std::span<const ForestRequest> requests,
                                                        const ProgressCallback& on_progress) const override {
    if (!requests[0].is_boosted()) return ForestBuilder::build_forests(requests, on_progress);
    set_current_device(device_);
    const std::size_t max_fit_count =
        count_concurrent_fits(rows_.row_count, requests[0].parameters, get_workspace_bytes());
    std::vector<ForestResult> results;
    while (results.size() < requests.size()) {
      const auto batch = requests.subspan(results.size(), std::min(max_fit_count, requests.size() - results.size()));
      std::ranges::move(
          boost_fits(rows_, batch, scale_progress(on_progress, static_cast<double>(batch.size()) / requests.size())),
          std::back_inserter(results));
    }
    return results;
  }

 private:
  [[nodiscard]] ForestResult build_independent_trees(const ForestRequest& request,
                                                     const ProgressCallback& on_progress) const {
    const int total_tree_count = request.tree_counts.back();
    const std::size_t tree_bytes = TreeBatch::estimate_tree_bytes(request.rows.size(), request.parameters) +
                                   get_max_node_count(request.rows.size(), request.parameters) * sizeof(Node);
    const std::size_t max_tree_count = std::clamp<std::size_t>(
        request.trees_per_batch > 0 ? request.trees_per_batch : get_workspace_bytes() / tree_bytes, 1,
        total_tree_count);
    const int batch_size =
        ceil_divide(total_tree_count, ceil_divide(total_tree_count, static_cast<int>(max_tree_count)));
    TreeBatch tree_batch(rows_, {&request, 1}, batch_size, 1);

    std::vector<int> size_index_by_tree(total_tree_count, -1);
    for (int size_index = 0; size_index < std::ssize(request.tree_counts); ++size_index) {
      size_index_by_tree[request.tree_counts[size_index] - 1] = size_index;
    }
    const DeviceArray<int> device_size_indices(size_index_by_tree);
    const DeviceArray<std::uint32_t> queries(request.queries);
    DeviceArray<double> sums(queries.size());
    const DeviceArray<double> sums_by_size(queries.size() * request.tree_counts.size());
    sums.fill_with_zeros();

    ForestResult result;
    for (int first_tree = 0; first_tree < total_tree_count; first_tree += batch_size) {
      const int tree_count = std::min(batch_size, total_tree_count - first_tree);
      tree_batch.build_trees(first_tree, tree_count, 0, nullptr);
      launch_kernel<traverse_kernel>(
          make_item_grid(queries.size()),
          TraversalArguments{tree_batch.get_view().nodes, tree_batch.get_view().nodes_per_tree, tree_count,
                             values_.data(), rows_.feature_count, queries.data(), queries.size(), sums.data(),
                             device_size_indices.data() + first_tree, sums_by_size.data()});
      if (request.should_keep_trees) tree_batch.download_forest(tree_count, result.trees);
      on_progress(static_cast<double>(tree_count) / total_tree_count);
    }
    result.leaf_sums.resize(sums_by_size.size());
    sums_by_size.copy_to(result.leaf_sums);
    return result;
  }

  int device_;
  DeviceArray<float> values_, distinct_values_;
  DeviceArray<std::uint32_t> ranks_;
  DeviceRows rows_{};
};

class ForestOperations final : public Operations {
 public:
  explicit ForestOperations(int device) : device_(device) {}

  [[nodiscard]] std::unique_ptr<ForestBuilder> load_rows(RankedRows rows) const override {
    set_current_device(device_);
    return std::make_unique<CudaForestBuilder>(device_, rows);
  }

  [[nodiscard]] std::size_t get_boosting_batch_size(std::size_t row_count,
                                                    const TreeParameters& parameters) const override {
    return count_concurrent_fits(row_count, parameters, kMaxWorkspaceBytes);
  }

  [[nodiscard]] Buffer<double> sum_leaves(std::span<const Tree> trees, std::span<const float> values,
                                          int feature_count) const override {
    constexpr std::size_t kBatchBytes = 8 << 20;  // A batch of this size stays in the L2 cache.
    set_current_device(device_);
    const std::size_t max_node_count = std::ranges::max_element(trees, {}, &Tree::size)->size();
    const std::size_t batch_size =
        std::clamp<std::size_t>(kBatchBytes / (max_node_count * sizeof(Node)), 1, trees.size());
    const DeviceArray<float> queries(values);
    const DeviceArray<Node> nodes(batch_size * max_node_count);
    DeviceArray<double> sums(values.size() / feature_count);
    sums.fill_with_zeros();
    for (std::size_t first_tree = 0; first_tree < trees.size(); first_tree += batch_size) {
      const std::size_t tree_count = std::min(batch_size, trees.size() - first_tree);
      for (std::size_t tree = 0; tree < tree_count; ++tree) {
        copy_to_device<Node>(trees[first_tree + tree], nodes.data() + tree * max_node_count);
      }
      launch_kernel<traverse_kernel>(
          make_item_grid(sums.size()),
          TraversalArguments{nodes.data(), max_node_count, static_cast<int>(tree_count), queries.data(), feature_count,
                             nullptr, sums.size(), sums.data(), nullptr, nullptr});
    }
    Buffer<double> result(sums.size());
    sums.copy_to(result);
    return result;
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<forest::Operations> make_forest_operations(int device) {
  return std::make_unique<ForestOperations>(device);
}

}  // namespace tropofit::cuda
