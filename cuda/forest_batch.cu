// Samples the rows of a batch of trees, allocates its node queues and launches the kernels of each level.
#include <algorithm>
#include <cmath>
#include <cub/block/block_scan.cuh>

#include "forest_batch.cuh"

namespace tropofit::cuda {
namespace {

using namespace forest;

struct Bootstrap {
  std::size_t first_tree;
  std::uint32_t max_row_count;
  std::uint32_t* draw_counts;       ///< [tree][training row]: one byte per count. All zeros between batches.
  NodeStatistics* root_statistics;  ///< All zeros between batches.
  const double* leaf_sums;

  [[nodiscard]] __host__ __device__ std::size_t count_words() const { return ceil_divide(max_row_count, 4); }
  [[nodiscard]] __device__ std::uint64_t get_tree_key(const TreeBatchView& batch, std::uint32_t tree) const {
    return draw_random_bits(batch.get_fit(tree).key, first_tree + (batch.is_boosted ? 0 : tree));
  }
};

__global__ void draw_rows_kernel(const __grid_constant__ TreeBatchView batch, Bootstrap bootstrap) {
  const std::uint32_t row_count = batch.get_fit(blockIdx.y).row_count;
  if (get_item_index() >= row_count) return;
  const std::uint32_t row = draw_bootstrap_row(bootstrap.get_tree_key(batch, blockIdx.y), get_item_index(), row_count);
  atomicAdd(&bootstrap.draw_counts[blockIdx.y * bootstrap.count_words() + row / 4], 1U << row % 4 * 8);
}

/// Writes each tree's sampled rows with their targets or residuals, and sums the root. Each thread handles four rows.
__global__ void __launch_bounds__(kTreeBlockSize)
    write_entries_kernel(const __grid_constant__ TreeBatchView batch, Bootstrap bootstrap) {
  using Scan = cub::BlockScan<NodeStatistics, kTreeBlockSize, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  __shared__ std::uint32_t block_begin;
  const std::size_t tree = blockIdx.y;
  const DeviceFit fit = batch.get_fit(tree);
  const std::size_t word = get_item_index();
  std::uint32_t packed_draw_counts = 0x01010101;
  if (!batch.parameters.is_extra_tree && word * 4 < fit.row_count) {
    std::uint32_t& stored_draw_counts = bootstrap.draw_counts[tree * bootstrap.count_words() + word];
    packed_draw_counts = stored_draw_counts;
    stored_draw_counts = 0;
  }
  SampledRow entries[4] = {};
  NodeStatistics thread_statistics{};
#pragma unroll
  for (int item = 0; item < 4; ++item) {
    const std::uint32_t draw_count = packed_draw_counts >> item * 8 & 0xff;
    if (draw_count == 0 || word * 4 + item >= fit.row_count) continue;
    const std::uint32_t row = fit.rows[word * 4 + item];
    std::uint32_t target = fit.targets[word * 4 + item];
    if (batch.is_boosted) {
      target = compute_residual(target, bootstrap.leaf_sums[tree * batch.row_count + row], fit.steps_per_unit);
    }
    entries[item] = {row, make_sample(target, draw_count)};
    thread_statistics = thread_statistics + NodeStatistics{get_sample_weight(entries[item].sample) * target,
                                                           get_sample_weight(entries[item].sample), 1};
  }
  NodeStatistics prefix_statistics{};
  NodeStatistics block_statistics{};
  Scan(storage).ExclusiveScan(
      thread_statistics, prefix_statistics, NodeStatistics{},
      [](const NodeStatistics& a, const NodeStatistics& b) { return a + b; }, block_statistics);
  if (threadIdx.x == 0) {
    NodeStatistics& root = bootstrap.root_statistics[tree];
    atomicAdd(reinterpret_cast<unsigned long long*>(&root.sum), block_statistics.sum);
    atomicAdd(&root.weight, block_statistics.weight);
    block_begin = atomicAdd(&root.row_count, block_statistics.row_count);
  }
  __syncthreads();
  SampledRow* next_entry = batch.entries + tree * bootstrap.max_row_count + block_begin + prefix_statistics.row_count;
#pragma unroll
  for (const SampledRow entry : entries) {
    if (entry.sample != 0) *next_entry++ = entry;
  }
}

__global__ void init_roots_kernel(const __grid_constant__ TreeBatchView batch, Bootstrap bootstrap,
                                  std::uint32_t tree_count) {
  const auto tree = static_cast<std::uint32_t>(get_item_index());
  if (tree >= tree_count) return;
  batch.node_counts[tree] = 1;
  batch.enqueue_task({bootstrap.root_statistics[tree], tree * bootstrap.max_row_count,
                      make_root_key(bootstrap.get_tree_key(batch, tree)), 0, static_cast<std::uint16_t>(tree), 0});
  bootstrap.root_statistics[tree] = {};
}

template <class T>
DeviceArray<T> allocate_zeroed(std::size_t size) {
  DeviceArray<T> array(size);
  if (size > 0) array.fill_with_zeros();
  return array;
}

/// Returns an upper bound on the number of splittable nodes in one level of `tree_count` trees.
std::size_t get_max_level_width(std::size_t tree_count, const TreeParameters& parameters) {
  return tree_count << std::clamp(parameters.max_depth - 1, 0, 40);
}

}  // namespace

std::size_t TreeBatch::estimate_tree_bytes(std::size_t row_count, const TreeParameters& parameters) {
  const std::size_t level_width = get_max_level_width(1, parameters);
  const std::size_t task_count = std::min(row_count / (2 * parameters.min_leaf), level_width) +
                                 2 * kExecutorCount * std::min(row_count / kMaxExactRowCount, level_width);
  const std::size_t histogram_count = std::min(row_count / kMaxChunkRowCount + 1, level_width) * (parameters.mtry + 1);
  return row_count * (2 * sizeof(SampledRow) + 1) + task_count * sizeof(NodeTask) +
         histogram_count * sizeof(GlobalHistogram);
}

TreeBatch::TreeBatch(const DeviceRows& rows, std::span<const ForestRequest> requests, std::size_t max_tree_count,
                     std::size_t slot_count)
    : view_{rows}, max_tree_count_(max_tree_count) {
  view_.parameters = requests[0].parameters;
  view_.is_boosted = requests[0].is_boosted();
  upload_fits(requests);
  max_node_count_ = get_max_node_count(max_row_count_, view_.parameters);
  draw_counts_ = allocate_zeroed<std::uint32_t>(
      view_.parameters.is_extra_tree ? 0 : max_tree_count * ceil_divide(max_row_count_, 4));
  root_statistics_ = allocate_zeroed<NodeStatistics>(max_tree_count);
  view_.half_size = max_tree_count * max_row_count_;
  entries_ = DeviceArray<SampledRow>(2 * std::size_t{view_.half_size});
  view_.entries = entries_.data();
  view_.nodes_per_tree = slot_count * max_node_count_;
  nodes_ = DeviceArray<Node>(max_tree_count * view_.nodes_per_tree);
  if (view_.is_boosted) nodes_.fill_with_zeros();  // `download_rounds` copies unused nodes too.
  node_counts_ = DeviceArray<std::uint32_t>(slot_count * max_tree_count);
  allocate_queues();
}

void TreeBatch::upload_fits(std::span<const ForestRequest> requests) {
  const double drawn_fraction = view_.parameters.is_extra_tree ? 1 : 1 - std::exp(-1.0);
  std::vector<DeviceFit> device_fits;
  for (const ForestRequest& request : requests) {
    const auto row_count = static_cast<std::uint32_t>(request.rows.size());
    const std::uint32_t* rows = fit_columns_.emplace_back(request.rows).data();
    const std::uint32_t* targets = fit_columns_.emplace_back(request.targets).data();
    device_fits.push_back(
        {rows, targets, row_count, request.parameters.leaf_scale, request.key, request.steps_per_unit});
    max_row_count_ = std::max(max_row_count_, row_count);
    mean_entry_count_ += drawn_fraction * row_count / static_cast<double>(requests.size());
  }
  device_fits_ = DeviceArray<DeviceFit>(std::span<const DeviceFit>(device_fits));
  view_.fits = device_fits_.data();
}

void TreeBatch::allocate_queues() {
  // About the number of blocks resident on an H100. Smaller chunks would only add atomics on the global histograms.
  constexpr double kTargetChunkCount = 512;
  // This minimum keeps the global histograms under 64 bytes per row.
  constexpr std::size_t kMinChunkRowsPerFeature = 128;
  const auto chunk_row_count = static_cast<std::size_t>(mean_entry_count_ * max_tree_count_ / kTargetChunkCount);
  view_.max_chunk_row_count = std::clamp<std::size_t>(
      round_up(std::max(chunk_row_count, kMinChunkRowsPerFeature * view_.parameters.mtry), 2 * kTreeBlockSize),
      kMaxMediumRowCount, kMaxChunkRowCount);

  const auto compute_max_node_count = [&](std::size_t min_row_count) {
    return std::min(max_tree_count_ * (max_row_count_ / min_row_count),
                    get_max_level_width(max_tree_count_, view_.parameters));
  };
  const std::size_t chunked_node_count = compute_max_node_count(view_.max_chunk_row_count + 1);
  for (QueueStorage& queues : queues_) {
    queues.chunked_nodes = allocate_zeroed<ChunkedNode>(chunked_node_count);
    queues.chunks = DeviceArray<NodeChunk>(view_.half_size / view_.max_chunk_row_count + chunked_node_count);
    for (DeviceArray<NodeTask>& tasks : queues.tasks) {
      tasks = DeviceArray<NodeTask>(compute_max_node_count(kMaxExactRowCount + 1));
    }
  }
  subtree_roots_ = DeviceArray<NodeTask>(compute_max_node_count(2 * view_.parameters.min_leaf));
  counters_ = DeviceArray<Counters>(1);
  view_.histograms_per_node = std::max<int>(view_.parameters.mtry, kWindowCount);
  ranges_ = allocate_zeroed<RankRange>(chunked_node_count * view_.feature_count);
  histograms_ = allocate_zeroed<GlobalHistogram>(chunked_node_count * view_.histograms_per_node);
  view_.subtree_roots = subtree_roots_.data();
  view_.subtree_count = &counters_.data()->subtree_count;
  view_.ranges = ranges_.data();
  view_.histograms = histograms_.data();
}

LevelQueues TreeBatch::get_queues(int depth) const {
  const QueueStorage& queues = queues_[depth % 2];
  return {queues.chunked_nodes.data(),
          queues.chunks.data(),
          {queues.tasks[kBlockExecutor].data(), queues.tasks[kWarpExecutor].data()},
          &counters_.data()->sizes[depth % 3]};
}

void TreeBatch::select_output_queues(int depth, std::size_t max_node_count) {
  // A warp takes several times as long as a block per node, so it is faster only if the nodes occupy all warps.
  constexpr std::size_t kMinNodesForWarps = 4096;
  view_.next = get_queues(depth);
  view_.max_warp_row_count = !view_.is_boosted || max_node_count >= kMinNodesForWarps ? kMaxMediumRowCount : 0;
}

void TreeBatch::build_trees(std::size_t first_tree, std::size_t tree_count, std::size_t slot, const double* leaf_sums) {
  view_.nodes = nodes_.data() + slot * max_node_count_;
  view_.node_counts = node_counts_.data() + slot * max_tree_count_;
  counters_.fill_with_zeros();
  select_output_queues(0, tree_count);
  const Bootstrap bootstrap{first_tree, max_row_count_, draw_counts_.data(), root_statistics_.data(), leaf_sums};
  if (!view_.parameters.is_extra_tree) {
    launch_kernel<draw_rows_kernel>(make_item_grid(max_row_count_, tree_count), view_, bootstrap);
  }
  launch_kernel<write_entries_kernel>(make_item_grid(bootstrap.count_words(), tree_count), view_, bootstrap);
  launch_kernel<init_roots_kernel>(make_item_grid(tree_count), view_, bootstrap,
                                   static_cast<std::uint32_t>(tree_count));
  if (max_row_count_ > kMaxExactRowCount) build_levels(tree_count);
  if (subtree_roots_.size() > 0) build_subtrees(view_, subtree_roots_.size());
}

// Boosted trees have a depth limit, and the kernels of an empty level return immediately. A forest has no depth limit,
// so the host reads the queue sizes every `kLevelsPerDownload` levels.
void TreeBatch::build_levels(std::size_t tree_count) {
  constexpr int kLevelsPerDownload = 4;
  const std::size_t max_level_width = tree_count * (max_row_count_ / (kMaxExactRowCount + 1));
  const auto entry_count = static_cast<std::size_t>(mean_entry_count_ * tree_count);
  std::size_t node_count = tree_count;  // An upper bound for the current level.
  std::size_t chunk_count =
      max_row_count_ > view_.max_chunk_row_count ? entry_count / view_.max_chunk_row_count + tree_count : 0;
  for (int depth = 0; depth < view_.parameters.max_depth; ++depth) {
    view_.current = view_.next;
    if (!view_.is_boosted && depth > 0 && depth % kLevelsPerDownload == 0) {
      QueueSizes sizes{};
      copy_to_host<QueueSizes>(view_.current.sizes, {&sizes, 1});
      node_count = sizes.chunked_node_count + sizes.task_counts[kBlockExecutor] + sizes.task_counts[kWarpExecutor];
      chunk_count = sizes.chunk_count;
      if (node_count == 0) return;
    }
    const bool has_warp_tasks = view_.max_warp_row_count > 0;
    const std::size_t child_count = std::min(2 * node_count, max_level_width);
    select_output_queues(depth + 1, child_count);
    view_.stale_sizes = get_queues(depth + 2).sizes;
    if (chunk_count > 0) split_chunked_nodes(view_, chunk_count);
    split_nodes(view_, kBlockExecutor,
                has_warp_tasks ? std::min(node_count, entry_count / kMaxMediumRowCount + 1) : node_count);
    if (has_warp_tasks) split_nodes(view_, kWarpExecutor, node_count);
    node_count = child_count;
  }
}

void TreeBatch::download_forest(std::size_t tree_count, std::vector<Tree>& trees) const {
  std::vector<std::uint32_t> node_counts(tree_count);
  node_counts_.copy_to(node_counts);
  for (std::size_t tree = 0; tree < tree_count; ++tree) {
    copy_to_host<Node>(nodes_.data() + tree * view_.nodes_per_tree, trees.emplace_back(node_counts[tree]));
  }
}

void TreeBatch::download_rounds(std::size_t fit, std::size_t slot_count, std::vector<Tree>& trees) const {
  std::vector<std::uint32_t> node_counts(slot_count * max_tree_count_);
  node_counts_.copy_to(node_counts);
  Buffer<Node> nodes(slot_count * max_node_count_);
  copy_to_host<Node>(nodes_.data() + fit * view_.nodes_per_tree, nodes);
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const Node* root = &nodes[slot * max_node_count_];
    trees.emplace_back(root, root + node_counts[slot * max_tree_count_ + fit]);
  }
}

}  // namespace tropofit::cuda
