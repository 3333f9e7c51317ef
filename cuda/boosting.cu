// Runs the rounds of gradient boosting for several fits on the device.
#include <algorithm>
#include <cstdint>

#include "boosting.cuh"
#include "forest_batch.cuh"

namespace tropofit::cuda {
namespace {

using namespace forest;

/// The size of each of the two device buffers that hold results until their download: trees, and query sums.
constexpr std::size_t kResultBufferBytes = std::size_t{64} << 20;

/// Adds each fit's latest tree to `leaf_sums`, which is [fit][row]. A tree's entries exclude the held-out rows and the
/// 37 % of training rows that are out of bag, so every row traverses the tree, in memory order.
__global__ void add_leaves_kernel(const __grid_constant__ TreeBatchView batch, double* leaf_sums) {
  const std::size_t row = get_item_index();
  if (row >= batch.row_count) return;
  const float* values = batch.values + row * batch.feature_count;
  const Node* nodes = batch.get_tree_nodes(blockIdx.y);
  double* sum = &leaf_sums[blockIdx.y * batch.row_count + row];
  const double previous_sum = *sum;
  Node node = nodes[0];
  while (node.link != 0) {
    node = nodes[node.get_left_child() + (__ldg(values + node.get_feature()) > node.value ? 1 : 0)];
  }
  *sum = previous_sum + node.value;
}

__global__ void gather_sums_kernel(const double* leaf_sums, const std::size_t* indices, std::size_t query_count,
                                   double* gathered_sums) {
  if (get_item_index() < query_count) gathered_sums[get_item_index()] = leaf_sums[indices[get_item_index()]];
}

/// Records the sums of all fits' queries after each round that is listed in `ForestRequest::tree_counts`.
class QueryRecorder {
 public:
  QueryRecorder(std::span<const ForestRequest> requests, std::size_t row_count) : requests_(requests) {
    std::vector<std::size_t> indices;
    for (std::size_t fit = 0; fit < requests.size(); ++fit) {
      for (const std::uint32_t query : requests[fit].queries) indices.push_back(fit * row_count + query);
    }
    indices_ = DeviceArray<std::size_t>(std::span<const std::size_t>(indices));
    const std::size_t max_capacity = kResultBufferBytes / (sizeof(double) * (indices.size() + 1));
    capacity_ = std::clamp<std::size_t>(requests[0].trees_per_batch > 0 ? requests[0].trees_per_batch : max_capacity, 1,
                                        requests[0].tree_counts.size());
    pending_sums_ = DeviceArray<double>(capacity_ * indices.size());
  }

  /// Must be called after each round. Appends to each result's `leaf_sums` when the buffer is full, and at the end.
  void record_round(int round_count, const double* leaf_sums, std::span<ForestResult> results) {
    const std::span tree_counts = requests_[0].tree_counts;
    if (round_count != tree_counts[recorded_count_]) return;
    const std::size_t slot = recorded_count_++ % capacity_;
    launch_kernel<gather_sums_kernel>(make_item_grid(indices_.size()), leaf_sums, indices_.data(), indices_.size(),
                                      pending_sums_.data() + slot * indices_.size());
    if (slot + 1 < capacity_ && recorded_count_ < tree_counts.size()) return;
    Buffer<double> sums((slot + 1) * indices_.size());
    pending_sums_.copy_to(sums);
    for (auto next_sum = sums.begin(); next_sum != sums.end();) {
      for (std::size_t fit = 0; fit < requests_.size(); next_sum += std::ssize(requests_[fit++].queries)) {
        results[fit].leaf_sums.reserve(tree_counts.size() * requests_[fit].queries.size());
        results[fit].leaf_sums.insert(results[fit].leaf_sums.end(), next_sum,
                                      next_sum + std::ssize(requests_[fit].queries));
      }
    }
  }

 private:
  std::span<const ForestRequest> requests_;
  DeviceArray<std::size_t> indices_;  // The indices in `leaf_sums` of all fits' queries.
  DeviceArray<double> pending_sums_;  // [slot][query]
  std::size_t capacity_ = 0, recorded_count_ = 0;
};

}  // namespace

std::size_t count_concurrent_fits(std::size_t row_count, const TreeParameters& parameters, std::size_t budget_bytes) {
  constexpr std::size_t kMaxFitCount = 32;
  // In addition to its tree, a fit stores a sum per row, and either a row index and a target or a query index.
  const std::size_t fit_bytes = TreeBatch::estimate_tree_bytes(row_count, parameters) +
                                get_max_node_count(row_count, parameters) * sizeof(Node) +
                                2 * sizeof(double) * row_count;
  return std::clamp<std::size_t>((budget_bytes - std::min(budget_bytes, 2 * kResultBufferBytes)) / fit_bytes, 1,
                                 kMaxFitCount);
}

std::vector<ForestResult> boost_fits(const DeviceRows& rows, std::span<const ForestRequest> requests,
                                     const ProgressCallback& on_progress) {
  const int round_count = requests[0].tree_counts.back();
  const std::size_t round_bytes =
      requests.size() * get_max_node_count(rows.row_count, requests[0].parameters) * sizeof(Node);
  const std::size_t max_slot_count =
      requests[0].trees_per_batch > 0 ? requests[0].trees_per_batch : kResultBufferBytes / round_bytes;
  const std::size_t slot_count = std::ranges::any_of(requests, &ForestRequest::should_keep_trees)
                                     ? std::clamp<std::size_t>(max_slot_count, 1, round_count)
                                     : 1;
  TreeBatch batch(rows, requests, requests.size(), slot_count);
  QueryRecorder recorder(requests, rows.row_count);
  DeviceArray<double> leaf_sums(requests.size() * rows.row_count);
  leaf_sums.fill_with_zeros();

  std::vector<ForestResult> results(requests.size());
  for (int round = 0; round < round_count; ++round) {
    const std::size_t slot = round % slot_count;
    batch.build_trees(round, requests.size(), slot, leaf_sums.data());
    launch_kernel<add_leaves_kernel>(make_item_grid(rows.row_count, requests.size()), batch.get_view(),
                                     leaf_sums.data());
    recorder.record_round(round + 1, leaf_sums.data(), results);
    const bool needs_download = slot + 1 == slot_count || round + 1 == round_count;
    for (std::size_t fit = 0; fit < requests.size(); ++fit) {
      if (needs_download && requests[fit].should_keep_trees) batch.download_rounds(fit, slot + 1, results[fit].trees);
    }
    on_progress(1.0 / round_count);
  }
  return results;
}

}  // namespace tropofit::cuda
