// Splits large nodes with one block per chunk of entries. Each kernel is one pass over the entries: the blocks combine
// their integer results by atomics in global memory, and the last block of a node to finish evaluates them.
#include "forest_splitter.cuh"

namespace tropofit::cuda {
namespace {

using ChunkSplitter = NodeSplitter<kTreeBlockSize>;

/// Calls `process_chunk(splitter, node, chunk)` for this block's chunks.
template <class Callback>
__device__ void for_each_chunk(const TreeBatchView& batch, Callback process_chunk) {
  const std::uint32_t chunk_count = batch.current.sizes->chunk_count;
  for (std::uint32_t index = blockIdx.x; index < chunk_count; index += gridDim.x) {
    const NodeChunk chunk = batch.current.chunks[index];
    ChunkedNode& node = batch.current.chunked_nodes[chunk.node];
    // The first `remainder` chunks have one more entry.
    const std::uint32_t chunk_size = node.task.statistics.row_count / node.chunk_count;
    const std::uint32_t remainder = node.task.statistics.row_count % node.chunk_count;
    process_chunk(ChunkSplitter(batch, node.task, chunk.index * chunk_size + min(chunk.index, remainder),
                                chunk_size + (chunk.index < remainder ? 1 : 0)),
                  node, chunk);
  }
}

/// Returns true in the last block of `node` to arrive, to which the other blocks' global writes are then visible.
__device__ bool register_arrival(ChunkedNode& node) {
  bool& is_last_block = ChunkSplitter::get_storage().is_last_block;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last_block = atomicInc(&node.arrival_count, node.chunk_count - 1) == node.chunk_count - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last_block;
}

/// Adds the block's first `histogram_count` histograms to `destination`. `binnings` gives their bin counts.
__device__ void flush_histograms(const forest::Binning* binnings, int histogram_count, GlobalHistogram* destination) {
  for (int slot = 0; slot < histogram_count; ++slot) {
    for (int bin = threadIdx.x; bin < binnings[slot].bin_count; bin += kTreeBlockSize) {
      const forest::NodeStatistics statistics = ChunkSplitter::get_histograms()[slot].get_statistics(bin);
      if (statistics.row_count == 0) continue;
      atomicAdd(&destination[slot].sums[bin], statistics.sum);
      atomicAdd(&destination[slot].packed_counts[bin],
                static_cast<unsigned long long>(statistics.weight) << 32 | statistics.row_count);
    }
  }
  __syncthreads();
}

__device__ void clear_global_histograms(const forest::Binning* binnings, int histogram_count,
                                        GlobalHistogram* histograms) {
  for (int slot = 0; slot < histogram_count; ++slot) {
    for (int bin = threadIdx.x; bin < binnings[slot].bin_count; bin += kTreeBlockSize) {
      histograms[slot].sums[bin] = histograms[slot].packed_counts[bin] = 0;
    }
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kTreeBlockSize)
    find_chunk_ranges_kernel(const __grid_constant__ TreeBatchView batch) {
  for_each_chunk(batch, [&](const ChunkSplitter& splitter, ChunkedNode&, NodeChunk chunk) {
    splitter.find_ranges();
    if (threadIdx.x >= batch.feature_count) return;
    splitter.extend_range(batch.ranges[chunk.node * batch.feature_count + threadIdx.x],
                          splitter.get_storage().ranges[threadIdx.x]);
  });
}

__global__ void __launch_bounds__(kTreeBlockSize, 4)
    build_chunk_histograms_kernel(const __grid_constant__ TreeBatchView batch) {
  for_each_chunk(batch, [&](const ChunkSplitter& splitter, ChunkedNode& node, NodeChunk chunk) {
    SplitterStorage& storage = splitter.get_storage();
    if (threadIdx.x < batch.feature_count) {
      storage.ranges[threadIdx.x] = batch.ranges[chunk.node * batch.feature_count + threadIdx.x];
    }
    __syncthreads();
    const std::uint64_t selected_mask = splitter.select_features();
    const auto get_group_histograms = [&](int first_feature) {
      return batch.histograms + chunk.node * batch.histograms_per_node +
             __popcll(selected_mask & ((std::uint64_t{1} << first_feature) - 1));
    };
    splitter.for_each_group(selected_mask, [&](int first_feature, unsigned mask) {
      splitter.accumulate_group(first_feature, mask);
      flush_histograms(storage.binnings, __popc(mask), get_group_histograms(first_feature));
    });
    if (!register_arrival(node)) return;
    splitter.for_each_group(selected_mask, [&](int first_feature, unsigned mask) {
      splitter.evaluate_group(get_group_histograms(first_feature), __popc(mask));
      clear_global_histograms(storage.binnings, __popc(mask), get_group_histograms(first_feature));
    });
    if (threadIdx.x == 0) node.candidates = storage.result;
    if (threadIdx.x < batch.feature_count) batch.ranges[chunk.node * batch.feature_count + threadIdx.x] = {};
  });
}

__global__ void __launch_bounds__(kTreeBlockSize, 4)
    refine_chunk_splits_kernel(const __grid_constant__ TreeBatchView batch) {
  for_each_chunk(batch, [&](const ChunkSplitter& splitter, ChunkedNode& node, NodeChunk chunk) {
    forest::SplitCandidates& result = splitter.get_storage().result;
    if (threadIdx.x == 0) result = node.candidates;
    __syncthreads();
    if (!splitter.accumulate_windows()) return;
    GlobalHistogram* histograms = batch.histograms + chunk.node * batch.histograms_per_node;
    flush_histograms(result.windows, forest::kWindowCount, histograms);
    if (!register_arrival(node)) return;
    splitter.evaluate_windows(histograms);
    clear_global_histograms(result.windows, forest::kWindowCount, histograms);
    if (threadIdx.x == 0) node.candidates.best = result.best;
  });
}

__global__ void __launch_bounds__(kTreeBlockSize, 4)
    partition_chunks_kernel(const __grid_constant__ TreeBatchView batch) {
  for_each_chunk(batch, [&](const ChunkSplitter& splitter, ChunkedNode& node, NodeChunk chunk) {
    const forest::Split split = node.candidates.best;
    if (split.gain == 0) {
      if (chunk.index == 0) splitter.write_leaf();
      return;
    }
    splitter.partition_entries(split, node.moved_counts);
    if (threadIdx.x == 0) {
      atomicMax(&node.max_left_rank, splitter.get_storage().max_left_rank);
      atomicMin(&node.min_right_rank, splitter.get_storage().min_right_rank);
    }
    if (register_arrival(node)) splitter.write_split(split, __ldcg(&node.max_left_rank), __ldcg(&node.min_right_rank));
  });
}

}  // namespace

void split_chunked_nodes(const TreeBatchView& batch, std::size_t expected_chunk_count) {
  const auto block_count = static_cast<unsigned>(expected_chunk_count);
  const LaunchConfiguration base_configuration{block_count, kTreeBlockSize, sizeof(SplitterStorage)};
  const LaunchConfiguration histogram_configuration{block_count, kTreeBlockSize,
                                                    ChunkSplitter::get_shared_bytes(batch)};
  launch_kernel<find_chunk_ranges_kernel>(base_configuration, batch);
  launch_kernel<build_chunk_histograms_kernel>(histogram_configuration, batch);
  if (!batch.parameters.is_extra_tree) launch_kernel<refine_chunk_splits_kernel>(histogram_configuration, batch);
  launch_kernel<partition_chunks_kernel>(base_configuration, batch);
}

}  // namespace tropofit::cuda
