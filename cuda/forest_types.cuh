// Types shared by the kernels that build a batch of trees. The node queues and their sizes stay on the device.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/tree_binning.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {

/// An entry: one distinct row of a tree's bootstrap sample. `sample` packs its target and weight.
struct alignas(8) SampledRow {
  std::uint32_t row, sample;
};

/// A node that is pending a split. Its entries are contiguous from `begin`, in unspecified order.
struct alignas(16) NodeTask {
  forest::NodeStatistics statistics;
  std::uint32_t begin, key, node;
  std::uint16_t tree, depth;  ///< `depth` may wrap around in a tree without a depth limit.
};

/// One block processes at most this many entries of a node, which bounds the sums in its histograms.
inline constexpr std::uint32_t kMaxChunkRowCount = 8192;

/// A node that several blocks split cooperatively, with one chunk of its entries per block.
struct ChunkedNode {
  NodeTask task;
  forest::SplitCandidates candidates;
  std::uint32_t chunk_count;
  std::uint32_t arrival_count;    ///< Blocks that have finished the current kernel. The last block resets it.
  std::uint32_t moved_counts[2];  ///< The numbers of entries moved to the left and to the right child.
  std::uint32_t max_left_rank, min_right_rank;  ///< The ranks adjacent to the cut.
};

struct NodeChunk {
  std::uint32_t node, index;
};

/// A feature's minimum and maximum rank in a node. The minimum is stored complemented, so both fields are updated by
/// `atomicMax`, and all zeros is the empty range.
struct RankRange {
  std::uint32_t inverted_min_rank, max_rank;
};

/// The sum of the histograms of a node's chunks. An element of `packed_counts` is `weight << 32 | row_count`.
struct GlobalHistogram {
  unsigned long long sums[forest::kMaxBins], packed_counts[forest::kMaxBins];

  [[nodiscard]] __device__ forest::NodeStatistics get_statistics(int bin) const {
    const unsigned long long packed_count = __ldcg(&packed_counts[bin]);  // Bypasses L1: other blocks wrote the bin.
    return {static_cast<std::int64_t>(__ldcg(&sums[bin])), static_cast<std::uint32_t>(packed_count >> 32),
            static_cast<std::uint32_t>(packed_count)};
  }
};

/// The thread group that splits a node that is neither chunked nor small enough for `build_subtrees`.
enum SplitExecutor { kBlockExecutor, kWarpExecutor, kExecutorCount };

struct QueueSizes {
  std::uint32_t chunked_node_count, chunk_count, task_counts[kExecutorCount];
};

/// The nodes of one level of all trees.
struct LevelQueues {
  ChunkedNode* chunked_nodes;
  NodeChunk* chunks;
  NodeTask* tasks[kExecutorCount];
  QueueSizes* sizes;
};

/// The device-side counterpart of a `forest::ForestRequest`.
struct DeviceFit {
  const std::uint32_t* rows;
  const std::uint32_t* targets;
  std::uint32_t row_count;
  float leaf_scale;
  std::uint64_t key;
  double steps_per_unit;
};

/// The device-side counterpart of a `forest::RankedRows`.
struct DeviceRows {
  const float* values;           ///< [row][feature]
  const std::uint32_t* ranks;    ///< [row][feature]. The row stride is `rank_stride`, a multiple of 4.
  const float* distinct_values;  ///< [feature][rank]. Features are `row_count` apart.
  std::size_t row_count;
  int feature_count, rank_stride;
};

/// The kernel arguments for a batch of trees. All pointers are device pointers.
struct TreeBatchView : DeviceRows {
  forest::TreeParameters parameters;  ///< `DeviceFit::leaf_scale` overrides its leaf scale.
  const DeviceFit* fits;
  bool is_boosted;      ///< If true, tree i belongs to `fits[i]`. Otherwise all trees belong to `fits[0]`.
  SampledRow* entries;  ///< A double buffer. A split moves a node's entries to the same range of the other half.
  std::uint32_t half_size;
  forest::Node* nodes;  ///< [tree][node]. Trees are `nodes_per_tree` apart.
  std::size_t nodes_per_tree;
  std::uint32_t* node_counts;

  std::uint32_t max_chunk_row_count, max_warp_row_count;
  LevelQueues current, next;
  QueueSizes* stale_sizes;  ///< The previous level's sizes, which `split_nodes` clears for reuse after `next`.
  NodeTask* subtree_roots;  ///< The nodes of all levels that are small enough for exact splits.
  std::uint32_t* subtree_count;
  RankRange* ranges;            ///< [chunked node][feature]. All zeros between levels.
  GlobalHistogram* histograms;  ///< [chunked node][histograms_per_node]. All zeros between kernels.
  int histograms_per_node;

  [[nodiscard]] __device__ std::uint32_t get_rank(std::uint32_t row, std::uint32_t feature) const {
    return __ldg(ranks + static_cast<std::size_t>(row) * rank_stride + feature);
  }

  [[nodiscard]] __device__ float compute_threshold(std::uint32_t feature, std::uint32_t max_left_rank,
                                                   std::uint32_t min_right_rank) const {
    return forest::compute_midpoint_threshold(distinct_values[feature * row_count + max_left_rank],
                                              distinct_values[feature * row_count + min_right_rank]);
  }

  [[nodiscard]] __device__ forest::Node* get_tree_nodes(std::uint32_t tree) const {
    return nodes + tree * nodes_per_tree;
  }

  [[nodiscard]] __device__ const DeviceFit& get_fit(std::uint32_t tree) const { return fits[is_boosted ? tree : 0]; }

  [[nodiscard]] __device__ forest::Node make_leaf(std::uint32_t tree, const forest::NodeStatistics& statistics) const {
    forest::TreeParameters scaled_parameters = parameters;
    scaled_parameters.leaf_scale = get_fit(tree).leaf_scale;
    return scaled_parameters.make_leaf(statistics);
  }

  /// Writes the node as a leaf if it cannot be split. Otherwise appends it to the queue for its size class.
  __device__ void enqueue_task(const NodeTask& task) const {
    const std::uint32_t node_row_count = task.statistics.row_count;
    if (!parameters.can_split(node_row_count, task.depth)) {
      get_tree_nodes(task.tree)[task.node] = make_leaf(task.tree, task.statistics);
    } else if (node_row_count <= forest::kMaxExactRowCount) {
      subtree_roots[atomicAdd(subtree_count, 1)] = task;
    } else if (node_row_count <= max_chunk_row_count) {
      const SplitExecutor executor = node_row_count <= max_warp_row_count ? kWarpExecutor : kBlockExecutor;
      next.tasks[executor][atomicAdd(&next.sizes->task_counts[executor], 1)] = task;
    } else {
      const std::uint32_t chunk_count = ceil_divide(node_row_count, static_cast<int>(max_chunk_row_count));
      const std::uint32_t node = atomicAdd(&next.sizes->chunked_node_count, 1);
      NodeChunk* chunks = next.chunks + atomicAdd(&next.sizes->chunk_count, chunk_count);
      next.chunked_nodes[node] = {task, {}, chunk_count, 0, {0, 0}, 0, UINT32_MAX};
      for (std::uint32_t index = 0; index < chunk_count; ++index) chunks[index] = {node, index};
    }
  }
};

/// Draws a node's features without replacement, by ascending priority. All lanes of a warp must participate.
class FeatureSampler {
 public:
  __device__ FeatureSampler(std::uint32_t key, int feature_count) {
    const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
    static_assert(kMaxFeatures <= 2 * kWarpSize);
    next_priority_ = lane < feature_count ? forest::draw_feature_priority(key, lane) : forest::kNoPriority;
    queued_priority_ = forest::kNoPriority;
    if (lane + kWarpSize < feature_count) {
      const std::int32_t second_priority = forest::draw_feature_priority(key, lane + kWarpSize);
      queued_priority_ = max(next_priority_, second_priority);
      next_priority_ = min(next_priority_, second_priority);
    }
  }

  /// Returns the next priority, whose low bits are the feature, or `forest::kNoPriority` after the last feature.
  __device__ std::int32_t draw_next_priority() {
    const std::int32_t priority = __reduce_min_sync(kFullWarpMask, next_priority_);
    if (priority == next_priority_) next_priority_ = queued_priority_, queued_priority_ = forest::kNoPriority;
    return priority;
  }

 private:
  std::int32_t next_priority_, queued_priority_;
};

inline constexpr int kTreeBlockSize = 256;
/// The grid of a kernel that loops over a queue is limited to four waves on the 132 multiprocessors of an H100.
inline constexpr int kMaxWaveCount = 4, kMultiprocessorCount = 132;

/// Returns a grid with one thread per item and one row of blocks per tree.
inline LaunchConfiguration make_item_grid(std::size_t item_count, std::size_t tree_count = 1) {
  return {{static_cast<unsigned>(ceil_divide(item_count, kTreeBlockSize)), static_cast<unsigned>(tree_count)},
          kTreeBlockSize};
}

__device__ inline std::size_t get_item_index() {
  return static_cast<std::size_t>(blockIdx.x) * kTreeBlockSize + threadIdx.x;
}

// The following kernels loop over a queue, so the expected count, which must be positive, only sizes the grid.

/// Splits each chunked node of `batch.current` once.
void split_chunked_nodes(const TreeBatchView& batch, std::size_t expected_chunk_count);

/// Splits each node in the queue of `batch.current` for `executor` once.
void split_nodes(const TreeBatchView& batch, SplitExecutor executor, std::size_t expected_node_count);

/// Builds the complete subtree of each node in `batch.subtree_roots`.
void build_subtrees(const TreeBatchView& batch, std::size_t expected_subtree_count);

}  // namespace tropofit::cuda
