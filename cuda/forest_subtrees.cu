// Builds the complete subtree of a small node in shared memory, with one warp per subtree and exact split search.
#include <algorithm>

#include "forest_types.cuh"

namespace tropofit::cuda {
namespace {

using namespace forest;

constexpr int kWarpsPerBlock = 2;
/// The occupancy that the launch bounds request.
constexpr int kBlocksPerMultiprocessor = 20;

struct alignas(16) LocalNode {
  std::uint32_t sum, key;
  std::uint16_t weight;
  std::uint8_t begin, row_count;
  std::uint8_t left_child, feature;  // `left_child` is 0 for a leaf.
  std::uint16_t depth;

  [[nodiscard]] __device__ NodeStatistics get_statistics() const { return {sum, weight, row_count}; }
};

__device__ LocalNode make_local_node(const NodeStatistics& statistics, std::uint32_t key, int begin, int depth) {
  return {static_cast<std::uint32_t>(statistics.sum),
          key,
          static_cast<std::uint16_t>(statistics.weight),
          static_cast<std::uint8_t>(begin),
          static_cast<std::uint8_t>(statistics.row_count),
          0,
          0,
          static_cast<std::uint16_t>(depth)};
}

struct SubtreeStorage {
  int4 staged_records[kMaxExactRowCount];  // The row records of the node being split.
  LocalNode nodes[2 * kMaxExactRowCount - 1];
  uint2 rank_bounds[kMaxExactRowCount - 1];  // Per split: the ranks adjacent to the cut, or an extra tree's rank range.
  std::uint32_t samples[kMaxExactRowCount];
  std::uint8_t row_order[kMaxExactRowCount];  // Slot indices. Each node's rows are contiguous.
};

// Two kinds of int4 are used below. A row record holds the row's rank (x), its weighted target relative to the node's
// mean (y), and its packed weight and row count (z). A cut candidate holds a row's rank (x), the sums of y and z over
// the rows with at most that rank, and the bit pattern of the gain (w).

/// Accumulates the left-side sums of every cut candidate.
template <int RowsPerLane>
__device__ void accumulate_cut_candidates(SubtreeStorage& tree, int row_count, const int4 (&records)[RowsPerLane],
                                          int4 (&candidates)[RowsPerLane]) {
  __syncwarp();
  for (int item = 0; item < RowsPerLane; ++item) tree.staged_records[item * kWarpSize + threadIdx.x] = records[item];
  __syncwarp();
#pragma unroll 1
  for (int first_row = 0; first_row < row_count; first_row += 4) {
#pragma unroll
    for (int row = first_row; row < first_row + 4; ++row) {
      const int4 record = tree.staged_records[row];
      for (int4& candidate : candidates) {
        if (record.x <= candidate.x) candidate.y += record.y, candidate.z += record.z;
      }
    }
  }
}

template <int RowsPerLane>
__device__ uint2 find_rank_range(const int4 (&records)[RowsPerLane]) {
  return {static_cast<unsigned>(__reduce_min_sync(kFullWarpMask, min(records[0].x, records[RowsPerLane - 1].x))),
          static_cast<unsigned>(__reduce_max_sync(kFullWarpMask, max(records[0].x, records[RowsPerLane - 1].x)))};
}

/// Sets the left-side sums of only the candidates with the highest rank at or below an extra tree's random threshold.
/// Each lane compares its rows' values with the threshold, which avoids a binary search.
template <int RowsPerLane>
__device__ void accumulate_random_cut(const float* distinct_values, std::uint32_t key, std::uint32_t feature,
                                      const int4 (&records)[RowsPerLane], int4 (&candidates)[RowsPerLane]) {
  const uint2 rank_range = find_rank_range(records);
  const float threshold =
      draw_random_threshold(key, feature, distinct_values[rank_range.x], distinct_values[rank_range.y]);
  int4 left_sums{};
  for (const int4& record : records) {
    if (distinct_values[record.x] <= threshold) {
      left_sums = {max(left_sums.x, record.x), left_sums.y + record.y, left_sums.z + record.z, 0};
    }
  }
  left_sums.x = __reduce_max_sync(kFullWarpMask, left_sums.x);
  left_sums.y = __reduce_add_sync(kFullWarpMask, left_sums.y);
  left_sums.z = __reduce_add_sync(kFullWarpMask, left_sums.z);
  for (int4& candidate : candidates) {
    if (candidate.x == left_sums.x) candidate = left_sums;
  }
}

/// The rows of a node that one lane holds. Item i is the node's row `i * kWarpSize + lane`. An item past the last row
/// is padding: it has the first row's rank and no weight, so it changes no result.
template <int RowsPerLane>
struct LaneRows {
  int slots[RowsPerLane];     // Indices into `SubtreeStorage::samples`.
  int4 records[RowsPerLane];  // Row records, for the feature under evaluation.
  bool is_valid[RowsPerLane];
};

/// The best feature of a node, and this lane's cut candidates for that feature.
template <int RowsPerLane>
struct BestFeature {
  int gain_bits = 0;  // Gains are non-negative, so their bit patterns have the same order. 0 if no split is valid.
  std::uint32_t feature = 0;
  int4 candidates[RowsPerLane] = {};
};

struct SelectedCut {
  int rank;           // Rows with ranks up to this go to the left child.
  uint2 rank_bounds;  // The entry for `SubtreeStorage::rank_bounds`.
  NodeStatistics left_statistics;
};

template <int RowsPerLane>
__device__ __forceinline__ LaneRows<RowsPerLane> load_lane_rows(const SubtreeStorage& tree, const LocalNode& node,
                                                                const SplitEvaluator& evaluator) {
  const int lane = threadIdx.x;
  LaneRows<RowsPerLane> lane_rows;
  for (int item = 0; item < RowsPerLane; ++item) {
    const bool is_valid = item * kWarpSize + lane < node.row_count;
    lane_rows.is_valid[item] = is_valid;
    lane_rows.slots[item] = tree.row_order[node.begin + (is_valid ? item * kWarpSize + lane : 0)];
    const std::uint32_t sample = is_valid ? tree.samples[lane_rows.slots[item]] : 0;
    lane_rows.records[item] = {0, evaluator.compute_centred_term(sample),
                               is_valid ? SplitEvaluator::pack_counts(sample) : 0, 0};
  }
  return lane_rows;
}

/// Evaluates features in the order of the draw until `mtry` of them vary in `node`. Ties go to the first feature.
template <int RowsPerLane>
__device__ __forceinline__ BestFeature<RowsPerLane> find_best_feature(const TreeBatchView& batch, SubtreeStorage& tree,
                                                                      const std::uint32_t* ranks, const LocalNode& node,
                                                                      const SplitEvaluator& evaluator,
                                                                      LaneRows<RowsPerLane>& lane_rows) {
  auto& records = lane_rows.records;
  BestFeature<RowsPerLane> best;
  FeatureSampler sampler(node.key, batch.feature_count);
  for (int varying_count = 0, draw_count = 0; varying_count < batch.parameters.mtry && draw_count < batch.feature_count;
       ++draw_count) {
    const std::uint32_t feature = get_priority_feature(sampler.draw_next_priority());
    int4 candidates[RowsPerLane];
    for (int item = 0; item < RowsPerLane; ++item) {
      records[item].x = static_cast<int>(ranks[feature * kMaxExactRowCount + lane_rows.slots[item]]);
      candidates[item] = {records[item].x, 0, 0, 0};
    }
    const int first_rank = __shfl_sync(kFullWarpMask, records[0].x, 0);
    if (__all_sync(kFullWarpMask, records[0].x == first_rank && records[RowsPerLane - 1].x == first_rank)) continue;
    ++varying_count;
    if (batch.parameters.is_extra_tree) {
      accumulate_random_cut(batch.distinct_values + feature * batch.row_count, node.key, feature, records, candidates);
    } else {
      accumulate_cut_candidates(tree, node.row_count, records, candidates);
    }
    for (int4& candidate : candidates) {
      candidate.w = __float_as_int(evaluator.compute_exact_gain(candidate.y, candidate.z));
    }
    const int max_gain_bits = __reduce_max_sync(kFullWarpMask, max(candidates[0].w, candidates[RowsPerLane - 1].w));
    if (max_gain_bits <= best.gain_bits) continue;
    best.gain_bits = max_gain_bits;
    best.feature = feature;
    for (int item = 0; item < RowsPerLane; ++item) best.candidates[item] = candidates[item];
  }
  return best;
}

/// Returns, in every lane, the cut of the lowest rank among the candidates with the gain `best.gain_bits`.
template <int RowsPerLane>
__device__ __forceinline__ SelectedCut select_lowest_cut(const TreeBatchView& batch, const SplitEvaluator& evaluator,
                                                         const BestFeature<RowsPerLane>& best) {
  int cut_rank = INT32_MAX;
  for (const int4& candidate : best.candidates) {
    cut_rank = candidate.w == best.gain_bits ? min(cut_rank, candidate.x) : cut_rank;
  }
  cut_rank = __reduce_min_sync(kFullWarpMask, cut_rank);
  int min_right_rank = INT32_MAX;
  int centred_sum = INT32_MIN;
  int packed_counts = 0;
  for (const int4& candidate : best.candidates) {
    min_right_rank = candidate.x > cut_rank ? min(min_right_rank, candidate.x) : min_right_rank;
    if (candidate.x == cut_rank) centred_sum = candidate.y, packed_counts = candidate.z;
  }
  min_right_rank = __reduce_min_sync(kFullWarpMask, min_right_rank);
  const NodeStatistics left_statistics = evaluator.unpack_statistics(__reduce_max_sync(kFullWarpMask, centred_sum),
                                                                     __reduce_max_sync(kFullWarpMask, packed_counts));
  const uint2 rank_bounds = batch.parameters.is_extra_tree
                                ? find_rank_range(best.candidates)
                                : uint2{static_cast<unsigned>(cut_rank), static_cast<unsigned>(min_right_rank)};
  return {cut_rank, rank_bounds, left_statistics};
}

/// Stably partitions the node's range of `tree.row_order`, with the left child's rows first.
template <int RowsPerLane>
__device__ __forceinline__ void partition_row_order(SubtreeStorage& tree, const LocalNode& node,
                                                    const LaneRows<RowsPerLane>& lane_rows,
                                                    const BestFeature<RowsPerLane>& best, const SelectedCut& cut) {
  const int lane = threadIdx.x;
  int left_count = 0;
  for (int item = 0; item < RowsPerLane; ++item) {
    const bool is_right = best.candidates[item].x > cut.rank;
    const unsigned left_mask = __ballot_sync(kFullWarpMask, lane_rows.is_valid[item] && !is_right);
    const int preceding_left_count = left_count + __popc(left_mask & ((1U << lane) - 1));
    const int offset =
        is_right ? static_cast<int>(cut.left_statistics.row_count) + item * kWarpSize + lane - preceding_left_count
                 : preceding_left_count;
    if (lane_rows.is_valid[item]) tree.row_order[node.begin + offset] = lane_rows.slots[item];
    left_count += __popc(left_mask);
  }
}

/// Lanes 0 and 1 write the children of `node` at `left_child_index` and `left_child_index + 1`.
__device__ __forceinline__ void write_child_nodes(SubtreeStorage& tree, const LocalNode& node,
                                                  const NodeStatistics& left_statistics, int left_child_index) {
  const int lane = threadIdx.x;
  if (lane >= 2) return;
  const bool is_right = lane == 1;
  tree.nodes[left_child_index + lane] = make_local_node(
      is_right ? node.get_statistics() - left_statistics : left_statistics, make_child_key(node.key, is_right),
      node.begin + (is_right ? static_cast<int>(left_statistics.row_count) : 0), node.depth + 1);
}

/// Splits the node `node_index` into children at `left_child_index`. Returns false if no split has a positive gain.
/// The node has at most `RowsPerLane * kWarpSize` rows.
template <int RowsPerLane>
__device__ bool try_split_node(const TreeBatchView& batch, SubtreeStorage& tree, const std::uint32_t* ranks,
                               int node_index, int left_child_index) {
  const LocalNode node = tree.nodes[node_index];
  const SplitEvaluator evaluator(node.get_statistics(), batch.parameters.min_leaf);
  LaneRows<RowsPerLane> lane_rows = load_lane_rows<RowsPerLane>(tree, node, evaluator);
  const BestFeature<RowsPerLane> best = find_best_feature(batch, tree, ranks, node, evaluator, lane_rows);
  if (best.gain_bits == 0) return false;
  const SelectedCut cut = select_lowest_cut(batch, evaluator, best);

  __syncwarp();  // All lanes have read the node and its range of `row_order`.
  partition_row_order(tree, node, lane_rows, best, cut);
  write_child_nodes(tree, node, cut.left_statistics, left_child_index);
  if (threadIdx.x == 0) {
    tree.nodes[node_index].left_child = left_child_index;
    tree.nodes[node_index].feature = best.feature;
    tree.rank_bounds[left_child_index / 2] = cut.rank_bounds;
  }
  __syncwarp();
  return true;
}

/// Builds the subtree of `task` in the output tree. `ranks` is the warp's shared memory, as [feature][row].
__device__ void build_subtree(const TreeBatchView& batch, const NodeTask task, SubtreeStorage& tree,
                              std::uint32_t* ranks) {
  const int lane = threadIdx.x;
  for (std::uint32_t slot = lane; slot < task.statistics.row_count; slot += kWarpSize) {
    const SampledRow entry = batch.entries[task.begin + slot];
    tree.samples[slot] = entry.sample;
    tree.row_order[slot] = slot;
    for (int feature = 0; feature < batch.feature_count; ++feature) {
      ranks[feature * kMaxExactRowCount + slot] = batch.get_rank(entry.row, feature);
    }
  }
  if (lane == 0) tree.nodes[0] = make_local_node(task.statistics, task.key, 0, task.depth);
  __syncwarp();

  int node_count = 1;
  for (int index = 0; index < node_count; ++index) {
    const int row_count = tree.nodes[index].row_count;
    if (!batch.parameters.can_split(row_count, tree.nodes[index].depth)) continue;
    const bool is_split = row_count <= kWarpSize ? try_split_node<1>(batch, tree, ranks, index, node_count)
                                                 : try_split_node<2>(batch, tree, ranks, index, node_count);
    node_count += is_split ? 2 : 0;
  }

  // Node 0 already has an index in the output tree, so only the other nodes are allocated.
  const std::uint32_t offset =
      __shfl_sync(kFullWarpMask, lane == 0 ? atomicAdd(&batch.node_counts[task.tree], node_count - 1) - 1 : 0, 0);
  for (int index = lane; index < node_count; index += kWarpSize) {
    const LocalNode node = tree.nodes[index];
    Node& output_node = batch.get_tree_nodes(task.tree)[index == 0 ? task.node : offset + index];
    if (node.left_child == 0) {
      output_node = batch.make_leaf(task.tree, node.get_statistics());
    } else {
      const uint2 rank_bounds = tree.rank_bounds[node.left_child / 2];
      const float* distinct_values = batch.distinct_values + node.feature * batch.row_count;
      output_node = {batch.parameters.is_extra_tree
                         ? draw_random_threshold(node.key, node.feature, distinct_values[rank_bounds.x],
                                                 distinct_values[rank_bounds.y])
                         : batch.compute_threshold(node.feature, rank_bounds.x, rank_bounds.y),
                     make_link(offset + node.left_child, node.feature)};
    }
  }
}

__global__ void __launch_bounds__(kWarpSize* kWarpsPerBlock, kBlocksPerMultiprocessor)
    build_subtrees_kernel(const __grid_constant__ TreeBatchView batch) {
  __shared__ SubtreeStorage subtrees[kWarpsPerBlock];
  extern __shared__ std::uint32_t rank_storage[];  // [warp][feature][row]
  const std::uint32_t task_count = *batch.subtree_count;
  for (std::uint32_t index = blockIdx.x * kWarpsPerBlock + threadIdx.y; index < task_count;
       index += gridDim.x * kWarpsPerBlock) {
    build_subtree(batch, batch.subtree_roots[index], subtrees[threadIdx.y],
                  rank_storage + threadIdx.y * batch.feature_count * kMaxExactRowCount);
    __syncwarp();
  }
}

}  // namespace

void build_subtrees(const TreeBatchView& batch, std::size_t expected_subtree_count) {
  constexpr std::size_t kMaxBlockCount = kMaxWaveCount * kMultiprocessorCount * kBlocksPerMultiprocessor;
  const auto block_count =
      static_cast<unsigned>(std::min(ceil_divide(expected_subtree_count, kWarpsPerBlock), kMaxBlockCount));
  const std::size_t rank_bytes = sizeof(std::uint32_t) * kWarpsPerBlock * batch.feature_count * kMaxExactRowCount;
  launch_kernel<build_subtrees_kernel>({block_count, {kWarpSize, kWarpsPerBlock}, rank_bytes}, batch);
}

}  // namespace tropofit::cuda
