// Builds a batch of trees level by level: several trees of one forest, or one round of several boosted fits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/forest_operations.hpp"
#include "forest_types.cuh"

namespace tropofit::cuda {

class TreeBatch {
 public:
  /// Returns the device memory per tree of a batch, excluding its nodes.
  static std::size_t estimate_tree_bytes(std::size_t row_count, const forest::TreeParameters& parameters);

  /// `requests` is one forest, or `max_tree_count` boosted fits. The batch stores the trees of `slot_count` calls of
  /// `build_trees`.
  TreeBatch(const DeviceRows& rows, std::span<const forest::ForestRequest> requests, std::size_t max_tree_count,
            std::size_t slot_count);

  /// Builds a forest's trees starting at index `first_tree`, or round `first_tree` of each boosted fit. `leaf_sums` is
  /// null for a forest. For boosting it is [fit][row of the group], summed over the earlier rounds, and the call never
  /// synchronises the stream.
  void build_trees(std::size_t first_tree, std::size_t tree_count, std::size_t slot, const double* leaf_sums);

  /// The view's `nodes` points to the trees of the last call of `build_trees`.
  [[nodiscard]] const TreeBatchView& get_view() const { return view_; }

  /// Appends the first `tree_count` trees of slot 0 to `trees`.
  void download_forest(std::size_t tree_count, std::vector<forest::Tree>& trees) const;
  /// Appends the trees of `fit` in the first `slot_count` slots to `trees`, using two device-to-host copies.
  void download_rounds(std::size_t fit, std::size_t slot_count, std::vector<forest::Tree>& trees) const;

 private:
  struct QueueStorage {
    DeviceArray<ChunkedNode> chunked_nodes;
    DeviceArray<NodeChunk> chunks;
    std::array<DeviceArray<NodeTask>, kExecutorCount> tasks;
  };
  /// `sizes` is a ring buffer: a level reads its entry, fills the next level's and clears the previous level's.
  struct Counters {
    QueueSizes sizes[3];
    std::uint32_t subtree_count;
  };

  void upload_fits(std::span<const forest::ForestRequest> requests);
  void allocate_queues();
  [[nodiscard]] LevelQueues get_queues(int depth) const;
  /// Makes `enqueue_task` append to the queues of level `depth`, which has at most `max_node_count` nodes.
  void select_output_queues(int depth, std::size_t max_node_count);
  void build_levels(std::size_t tree_count);

  TreeBatchView view_;
  std::size_t max_tree_count_, max_node_count_;
  std::uint32_t max_row_count_ = 0;  // The maximum over the fits.
  double mean_entry_count_ = 0;      // The expected number of distinct sampled rows per tree.
  std::vector<DeviceArray<std::uint32_t>> fit_columns_;
  DeviceArray<DeviceFit> device_fits_;
  DeviceArray<std::uint32_t> draw_counts_;
  DeviceArray<forest::NodeStatistics> root_statistics_;
  DeviceArray<SampledRow> entries_;
  DeviceArray<forest::Node> nodes_;         // [tree][slot][node]
  DeviceArray<std::uint32_t> node_counts_;  // [slot][tree]
  std::array<QueueStorage, 2> queues_;      // Indexed by the parity of the depth.
  DeviceArray<NodeTask> subtree_roots_;
  DeviceArray<Counters> counters_;
  DeviceArray<RankRange> ranges_;
  DeviceArray<GlobalHistogram> histograms_;
};

}  // namespace tropofit::cuda
