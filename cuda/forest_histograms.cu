// Splits nodes by histograms in shared memory, one block per node.
#include <algorithm>

#include "forest_splitter.cuh"

namespace tropofit::cuda {
namespace {

/// The occupancy that the launch bounds request.
constexpr int kThreadsPerMultiprocessor = 768;

template <int BlockSize>
__global__ void __launch_bounds__(BlockSize, kThreadsPerMultiprocessor / BlockSize)
    split_kernel(const __grid_constant__ TreeBatchView batch) {
  constexpr SplitExecutor kExecutor = BlockSize == kWarpSize ? kWarpExecutor : kBlockExecutor;
  if (blockIdx.x == 0 && threadIdx.x == 0) *batch.stale_sizes = {};
  const std::uint32_t task_count = batch.current.sizes->task_counts[kExecutor];
  for (std::uint32_t index = blockIdx.x; index < task_count; index += gridDim.x) {
    const NodeTask task = batch.current.tasks[kExecutor][index];
    const NodeSplitter<BlockSize> splitter(batch, task, 0, task.statistics.row_count);
    splitter.find_ranges();
    splitter.for_each_group(splitter.select_features(), [&](int first_feature, unsigned mask) {
      splitter.accumulate_group(first_feature, mask);
      splitter.evaluate_group(splitter.get_histograms(), __popc(mask));
    });
    if (splitter.accumulate_windows()) splitter.evaluate_windows(splitter.get_histograms());
    const SplitterStorage& storage = splitter.get_storage();
    const forest::Split split = storage.result.best;
    if (split.gain == 0) {
      splitter.write_leaf();
    } else {
      splitter.partition_entries(split, nullptr);
      splitter.write_split(split, storage.max_left_rank, storage.min_right_rank);
    }
  }
}

template <int BlockSize>
void launch_split_kernel(const TreeBatchView& batch, std::size_t expected_node_count) {
  constexpr std::size_t kMaxBlockCount = kMaxWaveCount * kMultiprocessorCount * kThreadsPerMultiprocessor / BlockSize;
  const auto block_count = static_cast<unsigned>(std::min(expected_node_count, kMaxBlockCount));
  launch_kernel<split_kernel<BlockSize>>({block_count, BlockSize, NodeSplitter<BlockSize>::get_shared_bytes(batch)},
                                         batch);
}

}  // namespace

void split_nodes(const TreeBatchView& batch, SplitExecutor executor, std::size_t expected_node_count) {
  if (executor == kWarpExecutor) {
    launch_split_kernel<kWarpSize>(batch, expected_node_count);
  } else {
    launch_split_kernel<kTreeBlockSize>(batch, expected_node_count);
  }
}

}  // namespace tropofit::cuda
