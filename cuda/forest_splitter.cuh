// The stages of a histogram-based node split, which one block runs on all of the node's entries or on one chunk.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "forest_types.cuh"

namespace tropofit::cuda {

/// The number of consecutive features per pass over the entries. Their ranks fill one 32-byte sector.
inline constexpr int kGroupSize = 8;

/// Shared memory has no 64-bit atomic add, so the carries of each 32-bit sum are counted in a separate byte.
template <int BinCount>
struct BlockHistogram {
  static constexpr int kRowBits = 14;
  static_assert(kMaxChunkRowCount < 1U << kRowBits && kMaxChunkRowCount * forest::kMaxWeight < 1U << (32 - kRowBits));
  static_assert(kMaxChunkRowCount * forest::kMaxWeight >> (32 - forest::kTargetBits) < 256);

  std::uint32_t sums[BinCount], packed_counts[BinCount], carries[BinCount / 4];

  __device__ void add_rows(std::uint32_t bin, std::uint32_t sum, std::uint32_t weight, std::uint32_t row_count) {
    const std::uint32_t previous_sum = atomicAdd(&sums[bin], sum);
    atomicAdd(&packed_counts[bin], weight << kRowBits | row_count);
    if (previous_sum + sum < previous_sum) atomicAdd(&carries[bin / 4], 1U << bin % 4 * 8);
  }

  __device__ void add_sample(std::uint32_t bin, std::uint32_t sample) {
    add_rows(bin, forest::get_sample_weight(sample) * forest::get_sample_target(sample),
             forest::get_sample_weight(sample), 1);
  }

  [[nodiscard]] __device__ forest::NodeStatistics get_statistics(int bin) const {
    return {static_cast<std::int64_t>(carries[bin / 4] >> bin % 4 * 8 & 0xff) << 32 | sums[bin],
            packed_counts[bin] >> kRowBits, packed_counts[bin] & ((1U << kRowBits) - 1)};
  }
};

/// The header of a block's dynamic shared memory. The block's histograms follow it.
struct alignas(16) SplitterStorage {
  RankRange ranges[kMaxFeatures];
  forest::Binning binnings[kGroupSize];  ///< One per histogram in use.
  forest::RandomCut cuts[kGroupSize];    ///< Extra trees only: one per histogram, whose bin 0 is the left side.
  forest::SplitCandidates proposals[kGroupSize];
  forest::SplitCandidates result;
  std::uint32_t moved_counts[2], tile_begins[2], max_left_rank, min_right_rank;
  bool is_last_block;
};

/// Returns the exclusive prefix sum of `value` over the lanes of the warp.
__device__ inline forest::NodeStatistics compute_warp_prefix_sum(const forest::NodeStatistics& value) {
  forest::NodeStatistics sum = value;
#pragma unroll
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const forest::NodeStatistics neighbour_sum{__shfl_up_sync(kFullWarpMask, sum.sum, distance),
                                               __shfl_up_sync(kFullWarpMask, sum.weight, distance),
                                               __shfl_up_sync(kFullWarpMask, sum.row_count, distance)};
    if (threadIdx.x % kWarpSize >= distance) sum = sum + neighbour_sum;
  }
  return sum - value;
}

/// All threads of the block must call each public method with the same arguments. When a method returns, its writes to
/// shared memory are visible to the whole block.
template <int BlockSize>
class NodeSplitter {
 public:
  using Histogram =
      BlockHistogram<BlockSize == kWarpSize ? forest::get_max_bin_count(forest::kMaxMediumRowCount) : forest::kMaxBins>;

  static std::size_t get_shared_bytes(const TreeBatchView& batch) {
    return sizeof(SplitterStorage) + std::min(batch.histograms_per_node, kGroupSize) * sizeof(Histogram);
  }

  /// Assigns `entry_count` entries of `task`, starting at `first_entry`, to the block. `entry_count` must be positive.
  __device__ NodeSplitter(const TreeBatchView& batch, const NodeTask& task, std::uint32_t first_entry,
                          std::uint32_t entry_count)
      : batch_(batch), task_(task), entries_(batch.entries + task.begin + first_entry), entry_count_(entry_count) {
    __syncthreads();  // The block has finished its previous node.
    for (int feature = threadIdx.x; feature < batch.feature_count; feature += BlockSize) {
      get_storage().ranges[feature] = {};
    }
    if (threadIdx.x == 0) {
      SplitterStorage& storage = get_storage();
      storage.result = {};
      storage.moved_counts[0] = storage.moved_counts[1] = storage.max_left_rank = 0;
      storage.min_right_rank = UINT32_MAX;
    }
    __syncthreads();
  }

  [[nodiscard]] __device__ static SplitterStorage& get_storage() {
    extern __shared__ uint4 splitter_memory[];
    return *reinterpret_cast<SplitterStorage*>(splitter_memory);
  }
  [[nodiscard]] __device__ static Histogram* get_histograms() {
    return reinterpret_cast<Histogram*>(&get_storage() + 1);
  }

  /// Computes `SplitterStorage::ranges` over the block's entries.
  __device__ void find_ranges() const {
    for (int first_feature = 0; first_feature < batch_.feature_count; first_feature += kGroupSize) {
      const unsigned mask = (1U << min(kGroupSize, batch_.feature_count - first_feature)) - 1;
      RankRange thread_ranges[kGroupSize] = {};
      visit_group(first_feature, mask, [&](SampledRow, const Ranks<kGroupSize>& ranks, bool) {
#pragma unroll
        for (int index = 0; index < kGroupSize; ++index) {
          thread_ranges[index] = {max(thread_ranges[index].inverted_min_rank, ~ranks.values[index]),
                                  max(thread_ranges[index].max_rank, ranks.values[index])};
        }
      });
#pragma unroll
      for (int index = 0; index < kGroupSize; ++index) {
        if ((mask >> index & 1) == 0) break;
        const RankRange range{__reduce_max_sync(kFullWarpMask, thread_ranges[index].inverted_min_rank),
                              __reduce_max_sync(kFullWarpMask, thread_ranges[index].max_rank)};
        if (get_lane() == 0) extend_range(get_storage().ranges[first_feature + index], range);
      }
    }
    __syncthreads();
  }

  __device__ static void extend_range(RankRange& range, RankRange included_range) {
    atomicMax(&range.inverted_min_rank, included_range.inverted_min_rank);
    atomicMax(&range.max_rank, included_range.max_rank);
  }

  /// Returns the bit mask of the node's candidate features. `SplitterStorage::ranges` must cover the entire node.
  [[nodiscard]] __device__ std::uint64_t select_features() const {
    const auto find_varying_features = [&](int feature) -> std::uint64_t {
      const RankRange* ranges = get_storage().ranges;
      return __ballot_sync(kFullWarpMask, feature < batch_.feature_count &&
                                              ~ranges[feature].inverted_min_rank < ranges[feature].max_rank);
    };
    const std::uint64_t varying_mask =
        find_varying_features(get_lane()) | (find_varying_features(get_lane() + kWarpSize) << kWarpSize);
    if (__popcll(varying_mask) <= batch_.parameters.mtry) return varying_mask;
    std::uint64_t selected_mask = 0;
    FeatureSampler sampler(task_.key, batch_.feature_count);
    while (__popcll(selected_mask) < batch_.parameters.mtry) {
      selected_mask |= varying_mask & std::uint64_t{1} << forest::get_priority_feature(sampler.draw_next_priority());
    }
    return selected_mask;
  }

  /// For each feature group in `selected_mask`, sets the binnings and calls `process_group(first_feature, mask)`.
  template <class Callback>
  __device__ void for_each_group(std::uint64_t selected_mask, Callback process_group) const {
    for (int first_feature = 0; first_feature < batch_.feature_count; first_feature += kGroupSize) {
      const unsigned mask = selected_mask >> first_feature & ((1U << kGroupSize) - 1);
      if (mask == 0) continue;
      if (threadIdx.x < kGroupSize && (mask >> threadIdx.x & 1) != 0) {
        set_binning(first_feature + threadIdx.x, count_lower_bits(mask, threadIdx.x));
      }
      __syncthreads();
      process_group(first_feature, mask);
    }
  }

  /// Builds one histogram for each bit of `mask`, in one pass.
  __device__ void accumulate_group(int first_feature, unsigned mask) const {
    clear_histograms(__popc(mask));
    if (batch_.parameters.is_extra_tree) {
      accumulate_cuts(first_feature, mask);
    } else {
      accumulate_bins(first_feature, mask);
    }
    __syncthreads();
  }

  /// Merges the best splits and tail windows of `histogram_count` histograms into `SplitterStorage::result`.
  template <class HistogramType>
  __device__ void evaluate_group(const HistogramType* histograms, int histogram_count) const {
    SplitterStorage& storage = get_storage();
    const forest::SplitEvaluator evaluator(task_.statistics, batch_.parameters.min_leaf);
    for (int slot = threadIdx.x / kWarpSize; slot < histogram_count; slot += BlockSize / kWarpSize) {
      const HistogramType& histogram = histograms[slot];
      const forest::Binning binning = storage.binnings[slot];
      forest::SplitCandidates& proposal = storage.proposals[slot];
      if (!batch_.parameters.is_extra_tree) {
        scan_edges(histogram, binning, evaluator, proposal);
      } else if (get_lane() == 0) {
        const forest::NodeStatistics left_statistics = histogram.get_statistics(0);
        proposal = {{evaluator.compute_gain(left_statistics), binning.feature, storage.cuts[slot].rank, left_statistics,
                     storage.cuts[slot].threshold}};
      }
      if (get_lane() == 0 && forest::SplitCandidates::has_tails(binning, task_.statistics)) {
        const int last_bin = binning.bin_count - 1;
        proposal.propose_tails(evaluator, binning, histogram.get_statistics(0) + histogram.get_statistics(1),
                               histogram.get_statistics(last_bin - 1) + histogram.get_statistics(last_bin),
                               task_.statistics);
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int slot = 0; slot < histogram_count; ++slot) merge_proposal(storage.proposals[slot], storage.result);
    }
    __syncthreads();
  }

  /// Builds one histogram for each window of `SplitterStorage::result`. Returns false if there is no window.
  [[nodiscard]] __device__ bool accumulate_windows() const {
    const forest::SplitCandidates& result = get_storage().result;
    const forest::Binning windows[] = {result.windows[forest::kEdgeWindow], result.windows[forest::kTailWindow]};
    if (windows[0].bin_count + windows[1].bin_count == 0) return false;
    clear_histograms(forest::kWindowCount);
    visit_entries<4>(
        [&](std::uint32_t row) {
          return Ranks<forest::kWindowCount>{{windows[0].bin_count > 0 ? batch_.get_rank(row, windows[0].feature) : 0,
                                              windows[1].bin_count > 0 ? batch_.get_rank(row, windows[1].feature) : 0}};
        },
        [&](SampledRow entry, const Ranks<forest::kWindowCount>& ranks, bool is_valid) {
#pragma unroll
          for (int slot = 0; slot < forest::kWindowCount; ++slot) {
            const std::uint32_t bin = windows[slot].get_bin(ranks.values[slot]);
            if (is_valid && bin < windows[slot].bin_count) get_histograms()[slot].add_sample(bin, entry.sample);
          }
        });
    __syncthreads();
    return true;
  }

  /// Refines the best split of `SplitterStorage::result` with the histograms of its windows.
  template <class HistogramType>
  __device__ void evaluate_windows(const HistogramType* histograms) const {
    SplitterStorage& storage = get_storage();
    const forest::SplitEvaluator evaluator(task_.statistics, batch_.parameters.min_leaf);
    for (int slot = threadIdx.x / kWarpSize; slot < forest::kWindowCount; slot += BlockSize / kWarpSize) {
      scan_edges(histograms[slot], storage.result.windows[slot], evaluator, storage.proposals[slot]);
    }
    __syncthreads();
    for (int slot = 0; slot < forest::kWindowCount && threadIdx.x == 0; ++slot) {
      const forest::Split& refined_split = storage.proposals[slot].best;
      if (forest::should_accept_refinement(batch_.parameters, task_.statistics, refined_split, storage.result.best)) {
        storage.result.best = refined_split;
      }
    }
    __syncthreads();
  }

  /// Moves the entries to the other half of the double buffer, left child first, and sets the storage's `max_left_rank`
  /// and `min_right_rank`. `global_counts` is `ChunkedNode::moved_counts` for a chunked node, and null otherwise.
  __device__ void partition_entries(const forest::Split& split, std::uint32_t* global_counts) const {
    constexpr int kItemsPerThread = 4;
    SplitterStorage& storage = get_storage();
    SampledRow* destination = batch_.entries + get_child_begin();
    const int lane = get_lane();
    std::uint32_t max_left_rank = 0;
    std::uint32_t min_right_rank = UINT32_MAX;
    for (std::uint32_t tile_begin = 0; tile_begin < entry_count_; tile_begin += BlockSize * kItemsPerThread) {
      SampledRow entries[kItemsPerThread];
      std::uint32_t ranks[kItemsPerThread];
      load_tile(tile_begin, [&](std::uint32_t row) { return batch_.get_rank(row, split.feature); }, entries, ranks);
      // Indices among the warp's entries of this tile that go to the same child.
      std::uint32_t offsets[kItemsPerThread];
      std::uint32_t left_count = 0;
      std::uint32_t right_count = 0;
#pragma unroll
      for (int item = 0; item < kItemsPerThread; ++item) {
        const bool is_valid = tile_begin + item * BlockSize + threadIdx.x < entry_count_;
        const bool is_right = ranks[item] > split.cut_rank;
        const unsigned left_mask = __ballot_sync(kFullWarpMask, is_valid && !is_right);
        const unsigned right_mask = __ballot_sync(kFullWarpMask, is_valid && is_right);
        offsets[item] =
            (is_right ? right_count : left_count) + count_lower_bits(is_right ? right_mask : left_mask, lane);
        left_count += __popc(left_mask);
        right_count += __popc(right_mask);
        max_left_rank = is_right ? max_left_rank : max(max_left_rank, ranks[item]);
        min_right_rank = is_right ? min(min_right_rank, ranks[item]) : min_right_rank;
      }
      std::uint32_t begin = lane < 2 ? atomicAdd(&storage.moved_counts[lane], lane == 0 ? left_count : right_count) : 0;
      if (global_counts != nullptr) {
        __syncthreads();
        if (threadIdx.x < 2) {
          storage.tile_begins[lane] = atomicAdd(&global_counts[lane], storage.moved_counts[lane]);
          storage.moved_counts[lane] = 0;
        }
        __syncthreads();
        if (lane < 2) begin += storage.tile_begins[lane];
      }
      const std::uint32_t left_begin = __shfl_sync(kFullWarpMask, begin, 0);
      const std::uint32_t right_begin = __shfl_sync(kFullWarpMask, begin, 1) + split.left.row_count;
#pragma unroll
      for (int item = 0; item < kItemsPerThread; ++item) {
        if (tile_begin + item * BlockSize + threadIdx.x >= entry_count_) break;
        destination[(ranks[item] > split.cut_rank ? right_begin : left_begin) + offsets[item]] = entries[item];
      }
    }
    max_left_rank = __reduce_max_sync(kFullWarpMask, max_left_rank);
    min_right_rank = __reduce_min_sync(kFullWarpMask, min_right_rank);
    if (lane == 0) atomicMax(&storage.max_left_rank, max_left_rank), atomicMin(&storage.min_right_rank, min_right_rank);
    __syncthreads();
  }

  /// Writes the node and enqueues its children. `max_left_rank` and `min_right_rank` must cover the entire node.
  __device__ void write_split(const forest::Split& split, std::uint32_t max_left_rank,
                              std::uint32_t min_right_rank) const {
    if (threadIdx.x >= kWarpSize) return;
    const std::uint32_t left_child =
        __shfl_sync(kFullWarpMask, threadIdx.x == 0 ? atomicAdd(&batch_.node_counts[task_.tree], 2) : 0, 0);
    if (threadIdx.x == 0) {
      batch_.get_tree_nodes(task_.tree)[task_.node] = {
          batch_.parameters.is_extra_tree ? split.threshold
                                          : batch_.compute_threshold(split.feature, max_left_rank, min_right_rank),
          forest::make_link(left_child, split.feature)};
    }
    if (threadIdx.x < 2) {
      const bool is_right = threadIdx.x == 1;
      batch_.enqueue_task({is_right ? task_.statistics - split.left : split.left,
                           get_child_begin() + (is_right ? split.left.row_count : 0),
                           forest::make_child_key(task_.key, is_right), left_child + threadIdx.x, task_.tree,
                           static_cast<std::uint16_t>(task_.depth + 1)});
    }
  }

  __device__ void write_leaf() const {
    if (threadIdx.x == 0) {
      batch_.get_tree_nodes(task_.tree)[task_.node] = batch_.make_leaf(task_.tree, task_.statistics);
    }
  }

 private:
  template <int Count>
  struct Ranks {
    std::uint32_t values[Count];
  };

  __device__ static int get_lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
  __device__ static int count_lower_bits(unsigned mask, int bit) { return __popc(mask & ((1U << bit) - 1)); }

  [[nodiscard]] __device__ std::uint32_t get_child_begin() const {
    return task_.begin < batch_.half_size ? task_.begin + batch_.half_size : task_.begin - batch_.half_size;
  }

  /// Loads `ItemsPerThread` entries per thread, overlapping the loads. Indices past the end repeat the last entry.
  template <int ItemsPerThread, class RankLoader, class LoadedRanks>
  __device__ void load_tile(std::uint32_t tile_begin, RankLoader load_ranks, SampledRow (&entries)[ItemsPerThread],
                            LoadedRanks (&loaded_ranks)[ItemsPerThread]) const {
#pragma unroll
    for (int item = 0; item < ItemsPerThread; ++item) {
      entries[item] = entries_[min(tile_begin + item * BlockSize + threadIdx.x, entry_count_ - 1)];
    }
#pragma unroll
    for (int item = 0; item < ItemsPerThread; ++item) loaded_ranks[item] = load_ranks(entries[item].row);
  }

  /// Calls `visit_entry(entry, load_ranks(entry.row), is_valid)` the same number of times in every thread.
  template <int ItemsPerThread, class RankLoader, class Visitor>
  __device__ void visit_entries(RankLoader load_ranks, Visitor visit_entry) const {
    for (std::uint32_t tile_begin = 0; tile_begin < entry_count_; tile_begin += BlockSize * ItemsPerThread) {
      SampledRow entries[ItemsPerThread];
      decltype(load_ranks(0)) loaded_ranks[ItemsPerThread];
      load_tile(tile_begin, load_ranks, entries, loaded_ranks);
#pragma unroll
      for (int item = 0; item < ItemsPerThread; ++item) {
        if (tile_begin + item * BlockSize >= entry_count_) break;
        visit_entry(entries[item], loaded_ranks[item], tile_begin + item * BlockSize + threadIdx.x < entry_count_);
      }
    }
  }

  /// Calls `visit_entries` with the ranks of a feature group. Only the 16-byte vectors that `mask` selects are loaded.
  template <class Visitor>
  __device__ void visit_group(int first_feature, unsigned mask, Visitor visit_entry) const {
    const auto load_group = [&](std::uint32_t row) {
      const auto* vectors = reinterpret_cast<const uint4*>(
          batch_.ranks + static_cast<std::size_t>(row) * batch_.rank_stride + first_feature);
      const uint4 low_ranks = (mask & 0x0f) != 0 ? __ldg(vectors) : uint4{};
      const uint4 high_ranks = (mask & 0xf0) != 0 ? __ldg(vectors + 1) : uint4{};
      return Ranks<kGroupSize>{
          {low_ranks.x, low_ranks.y, low_ranks.z, low_ranks.w, high_ranks.x, high_ranks.y, high_ranks.z, high_ranks.w}};
    };
    visit_entries<2>(load_group, visit_entry);
  }

  __device__ void set_binning(std::uint32_t feature, int slot) const {
    SplitterStorage& storage = get_storage();
    const std::uint32_t min_rank = ~storage.ranges[feature].inverted_min_rank;
    const std::uint32_t max_rank = storage.ranges[feature].max_rank;
    if (batch_.parameters.is_extra_tree) {
      storage.binnings[slot] = {feature, min_rank, 0, 1};
      storage.cuts[slot] = forest::draw_random_cut(
          task_.key, feature, batch_.distinct_values + feature * batch_.row_count, min_rank, max_rank);
    } else {
      storage.binnings[slot] = forest::make_binning(feature, min_rank, max_rank, task_.statistics.row_count);
    }
  }

  __device__ static void clear_histograms(int histogram_count) {
    static_assert(sizeof(Histogram) % sizeof(uint4) == 0);
    auto* vectors = reinterpret_cast<uint4*>(get_histograms());
    const int vector_count = histogram_count * static_cast<int>(sizeof(Histogram) / sizeof(uint4));
    for (int index = threadIdx.x; index < vector_count; index += BlockSize) vectors[index] = {};
    __syncthreads();
  }

  __device__ void accumulate_bins(int first_feature, unsigned mask) const {
    forest::Binning binnings[kGroupSize];  // A copy in registers, indexed by the feature within the group.
#pragma unroll
    for (int index = 0; index < kGroupSize; ++index) {
      if ((mask >> index & 1) != 0) binnings[index] = get_storage().binnings[count_lower_bits(mask, index)];
    }
    visit_group(first_feature, mask, [&](SampledRow entry, const Ranks<kGroupSize>& ranks, bool is_valid) {
      Histogram* histogram = get_histograms();
#pragma unroll
      for (int index = 0; index < kGroupSize; ++index) {
        if (!is_valid || (mask >> index & 1) == 0) continue;
        histogram++->add_sample(binnings[index].get_bin(ranks.values[index]), entry.sample);
      }
    });
  }

  /// Sums the left side of each random cut, reducing within each warp before the atomic add. All row weights are 1.
  __device__ void accumulate_cuts(int first_feature, unsigned mask) const {
    visit_group(first_feature, mask, [&](SampledRow entry, const Ranks<kGroupSize>& ranks, bool is_valid) {
      int slot = 0;
#pragma unroll
      for (int index = 0; index < kGroupSize; ++index) {
        if ((mask >> index & 1) == 0) continue;
        const bool is_left = is_valid && ranks.values[index] <= get_storage().cuts[slot].rank;
        const std::uint32_t sum =
            __reduce_add_sync(kFullWarpMask, is_left ? forest::get_sample_target(entry.sample) : 0U);
        const std::uint32_t row_count = __popc(__ballot_sync(kFullWarpMask, is_left));
        if (get_lane() == 0) get_histograms()[slot].add_rows(0, sum, row_count, row_count);
        ++slot;
      }
    });
  }

  /// Overwrites `proposal` with the best bin edge of `histogram`. Each lane of the calling warp scans a bin range.
  template <class HistogramType>
  __device__ void scan_edges(const HistogramType& histogram, const forest::Binning& binning,
                             const forest::SplitEvaluator& evaluator, forest::SplitCandidates& proposal) const {
    const int bins_per_lane = ceil_divide(binning.bin_count, kWarpSize) | 1;  // An odd stride has no bank conflicts.
    const int begin = get_lane() * bins_per_lane;
    const int end = min(begin + bins_per_lane, binning.bin_count);
    forest::NodeStatistics lane_statistics{};
#pragma unroll 4
    for (int bin = begin; bin < end; ++bin) lane_statistics = lane_statistics + histogram.get_statistics(bin);
    forest::NodeStatistics left_statistics = binning.lower_statistics + compute_warp_prefix_sum(lane_statistics);
    float best_gain = 0;
    int best_bin = 0;
    forest::NodeStatistics best_left_statistics{};
#pragma unroll 4
    for (int bin = begin; bin < end; ++bin) {
      left_statistics = left_statistics + histogram.get_statistics(bin);
      const float gain = evaluator.compute_gain(left_statistics);
      if (gain > best_gain) best_gain = gain, best_bin = bin, best_left_statistics = left_statistics;
    }
    // Gains are non-negative, so their bit patterns have the same order. The lowest lane has the lowest threshold.
    const int max_gain_bits = __reduce_max_sync(kFullWarpMask, __float_as_int(best_gain));
    if (get_lane() ==
        __ffs(static_cast<int>(__ballot_sync(kFullWarpMask, __float_as_int(best_gain) == max_gain_bits))) - 1) {
      proposal = {};
      if (max_gain_bits > 0) {
        proposal.set_best_edge(binning, best_bin, best_gain, best_left_statistics, histogram.get_statistics(best_bin),
                               task_.statistics);
      }
    }
    __syncwarp();
  }

  /// Groups are processed in feature order, so ties in gain are broken by feature priority, which is the draw order.
  __device__ void merge_proposal(const forest::SplitCandidates& proposal, forest::SplitCandidates& result) const {
    const auto has_better_gain = [&](float gain, std::uint32_t feature, float other_gain, std::uint32_t other_feature) {
      return gain > other_gain || (gain == other_gain && gain > 0 &&
                                   forest::draw_feature_priority(task_.key, feature) <
                                       forest::draw_feature_priority(task_.key, other_feature));
    };
    if (has_better_gain(proposal.best.gain, proposal.best.feature, result.best.gain, result.best.feature)) {
      result.best = proposal.best;
      result.windows[forest::kEdgeWindow] = proposal.windows[forest::kEdgeWindow];
    }
    const forest::Binning& tail_window = proposal.windows[forest::kTailWindow];
    if (has_better_gain(proposal.tail_gain, tail_window.feature, result.tail_gain,
                        result.windows[forest::kTailWindow].feature)) {
      result.tail_gain = proposal.tail_gain;
      result.windows[forest::kTailWindow] = tail_window;
    }
    // The best gain never decreases, so a tail that is pruned now would also be pruned after the last group.
    result.prune_tail();
  }

  const TreeBatchView& batch_;
  const NodeTask task_;
  const SampledRow* entries_;
  std::uint32_t entry_count_;
};

}  // namespace tropofit::cuda
