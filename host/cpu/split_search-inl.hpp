// Finds the best split of one node. Highway includes this file once for each instruction set.
#if defined(TROPOFIT_CPU_SPLIT_SEARCH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROPOFIT_CPU_SPLIT_SEARCH_INL
#undef TROPOFIT_CPU_SPLIT_SEARCH_INL
#else
#define TROPOFIT_CPU_SPLIT_SEARCH_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <span>

#include "backend/forest_operations.hpp"
#include "backend/tree_binning.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using IntVector = hn::Vec<hn::ScalableTag<std::int32_t>>;
/// The Highway tag that selects full-width int32 vectors.
inline constexpr hn::ScalableTag<std::int32_t> kInt;
inline constexpr int kLaneCount = hn::MaxLanes(kInt);

HWY_INLINE std::int32_t reduce_min(IntVector values) { return hn::GetLane(hn::MinOfLanes(kInt, values)); }
HWY_INLINE std::int32_t reduce_max(IntVector values) { return hn::GetLane(hn::MaxOfLanes(kInt, values)); }

/// Converts `integer` exactly if it is in [0, 2^52]. Unlike a cast, this vectorises on every instruction set.
HWY_INLINE double to_double(std::int64_t integer) {
  constexpr double kTwoToThe52 = 0x1p52;
  return __builtin_bit_cast(double, integer | std::bit_cast<std::int64_t>(kTwoToThe52)) - kTwoToThe52;
}

/// Returns the mask of the lanes for which `offset` + lane < `row_count`.
HWY_INLINE auto mask_lanes_before(int offset, int row_count) {
  return hn::Iota(kInt, 0) < hn::Set(kInt, row_count - offset);
}

/// A node's rows in column-major order: one column of ranks per feature, then one column of packed samples.
struct NodeRows {
  std::int32_t* data;
  std::size_t stride;
  forest::NodeStatistics statistics;

  [[nodiscard]] HWY_INLINE std::int32_t* get_column(std::size_t index) const { return data + index * stride; }
  [[nodiscard]] HWY_INLINE int get_row_count() const { return static_cast<int>(statistics.row_count); }
};

class SplitSearch {
 public:
  SplitSearch(const forest::RankedRows& ranked_rows, const forest::TreeParameters& parameters)
      : ranked_rows_(ranked_rows), feature_count_(ranked_rows.feature_count), parameters_(parameters) {}

  [[nodiscard]] HWY_INLINE forest::Split find_best_split(const NodeRows& node, std::uint32_t key) {
    for (int offset = 0; offset < feature_count_; offset += kLaneCount) {
      for (int lane = 0; lane < kLaneCount; ++lane) {
        const int feature = offset + lane;
        priorities_[feature] = feature < feature_count_ ? forest::draw_feature_priority(key, feature) : -1;
      }
    }
    const forest::SplitEvaluator evaluator(node.statistics, parameters_.min_leaf);
    if (parameters_.is_extra_tree) return search_random_cuts(node, evaluator, key);
    return node.get_row_count() <= forest::kMaxExactRowCount ? search_all_thresholds(node, evaluator)
                                                             : search_bin_edges(node, evaluator);
  }

 private:
  /// With at most kMaxPackedRowCount rows, a bin packs into 64 bits: sum, weight (14 bits) and row count (10 bits).
  static constexpr int kMaxPackedRowCount = 1008, kPackedRowCountBits = 10, kPackedWeightBits = 14;
  static constexpr std::int32_t kSentinel = forest::kNoPriority;

  struct Histogram {
    forest::Binning binning;
    int padded_bin_count;  // `binning.bin_count`, rounded up to a multiple of kLaneCount.
    alignas(64) std::array<std::int64_t, forest::kMaxBins> sums, packed_counts;  // Counts: weight << 32 | row count.
  };

  /// Returns the smallest priority above `previous_priority`, or kSentinel if there is none.
  [[nodiscard]] HWY_INLINE std::int32_t find_next_priority(std::int32_t previous_priority) const {
    std::int32_t next_priority = kSentinel;
    if (feature_count_ <= 8) {
      for (int feature = 0; feature < feature_count_; ++feature) {
        next_priority =
            std::min(next_priority, priorities_[feature] > previous_priority ? priorities_[feature] : kSentinel);
      }
      return next_priority;
    }
    IntVector min_priorities = hn::Set(kInt, kSentinel);
    for (int offset = 0; offset < feature_count_; offset += kLaneCount) {
      const IntVector priorities = hn::Load(kInt, &priorities_[offset]);
      min_priorities = hn::Min(
          min_priorities, hn::IfThenElse(priorities > hn::Set(kInt, previous_priority), priorities, min_priorities));
    }
    return reduce_min(min_priorities);
  }

  /// For each row in the VectorCount vectors at `offset`, sums the statistics of all rows of lower or equal rank.
  template <int VectorCount>
  HWY_INLINE void sum_lower_rows(const std::int32_t* ranks, int row_count, int offset) {
    std::array<IntVector, VectorCount> rank_limits, centred_sum, packed_counts;
    for (int vector = 0; vector < VectorCount; ++vector) {
      rank_limits[vector] = hn::LoadU(kInt, ranks + offset + vector * kLaneCount) + hn::Set(kInt, 1);
      centred_sum[vector] = packed_counts[vector] = hn::Zero(kInt);
    }
    for (int row = 0; row < row_count; ++row) {
      for (int vector = 0; vector < VectorCount; ++vector) {
        const auto is_lower = hn::Set(kInt, ranks[row]) < rank_limits[vector];
        centred_sum[vector] =
            hn::IfThenElse(is_lower, centred_sum[vector] + hn::Set(kInt, centred_terms_[row]), centred_sum[vector]);
        packed_counts[vector] =
            hn::IfThenElse(is_lower, packed_counts[vector] + hn::Set(kInt, packed_counts_[row]), packed_counts[vector]);
      }
    }
    for (int vector = 0; vector < VectorCount; ++vector) {
      const int vector_offset = offset + vector * kLaneCount;
      hn::Store(centred_sum[vector], kInt, &left_centred_sums_[vector_offset]);
      hn::Store(hn::IfThenElseZero(mask_lanes_before(vector_offset, row_count), packed_counts[vector]), kInt,
                &left_packed_counts_[vector_offset]);
    }
  }

  [[nodiscard]] HWY_INLINE static bool has_distinct_ranks(const std::int32_t* ranks, int row_count) {
    for (int offset = 0; offset < row_count; offset += kLaneCount) {
      const auto is_different = hn::LoadU(kInt, ranks + offset) != hn::Set(kInt, ranks[0]);
      if (!hn::AllFalse(kInt, hn::And(is_different, mask_lanes_before(offset, row_count)))) return true;
    }
    return false;
  }

  // Compares all pairs of rows, which needs no sorting or branches and is faster for at most kMaxExactRowCount rows.
  HWY_INLINE forest::Split search_all_thresholds(const NodeRows& node, const forest::SplitEvaluator evaluator) {
    const int row_count = node.get_row_count();
    const std::int32_t* __restrict samples = node.get_column(feature_count_);
    for (int offset = 0; offset < row_count; offset += kLaneCount) {
#pragma omp simd
      for (int lane = 0; lane < kLaneCount; ++lane) {
        // Lanes past the end contain stale data, so mask them to the bit width of a sample to prevent overflow.
        const std::uint32_t sample = samples[offset + lane] & ((1 << (forest::kTargetBits + forest::kWeightBits)) - 1);
        centred_terms_[offset + lane] = evaluator.compute_centred_term(sample);
        packed_counts_[offset + lane] = forest::SplitEvaluator::pack_counts(sample);
      }
    }
    forest::Split best;
    std::int32_t priority = -1;
    for (int tried_count = 0;
         tried_count < parameters_.mtry && (priority = find_next_priority(priority)) != kSentinel;) {
      const std::uint32_t feature = forest::get_priority_feature(priority);
      const std::int32_t* ranks = node.get_column(feature);
      if (!has_distinct_ranks(ranks, row_count)) continue;
      ++tried_count;
      int summed_count = 0;
      for (; summed_count + kLaneCount < row_count; summed_count += 2 * kLaneCount) {
        sum_lower_rows<2>(ranks, row_count, summed_count);
      }
      if (summed_count < row_count) sum_lower_rows<1>(ranks, row_count, summed_count);

      IntVector max_gain_bits = hn::Zero(kInt);
      for (int offset = 0; offset < row_count; offset += kLaneCount) {
#pragma omp simd
        for (int lane = 0; lane < kLaneCount; ++lane) {
          gains_[offset + lane] =
              evaluator.compute_exact_gain(left_centred_sums_[offset + lane], left_packed_counts_[offset + lane]);
        }
        max_gain_bits = hn::Max(max_gain_bits, load_gain_bits(offset));
      }
      max_gain_bits = hn::MaxOfLanes(kInt, max_gain_bits);
      IntVector min_key = hn::Set(kInt, kSentinel);  // Orders by the left side's counts, then by row index.
      for (int offset = 0; offset < row_count; offset += kLaneCount) {
        const IntVector sort_keys =
            hn::ShiftLeft<8>(hn::Load(kInt, &left_packed_counts_[offset])) | hn::Iota(kInt, offset);
        min_key = hn::Min(min_key, hn::IfThenElse(load_gain_bits(offset) == max_gain_bits, sort_keys, min_key));
      }
      const int row = reduce_min(min_key) & 0xff;
      if (gains_[row] > best.gain) {
        best = {gains_[row], feature, static_cast<std::uint32_t>(ranks[row]),
                evaluator.unpack_statistics(left_centred_sums_[row], left_packed_counts_[row])};
      }
    }
    return best;
  }

  /// Returns the bit patterns of the gains at `offset`. Gains are non-negative, so the integers have the same order.
  [[nodiscard]] HWY_INLINE IntVector load_gain_bits(int offset) const {
    return hn::BitCast(kInt, hn::Load(hn::ScalableTag<float>(), &gains_[offset]));
  }

  HWY_INLINE static std::array<std::int32_t, 2> find_rank_range(const std::int32_t* ranks, int row_count) {
    const int last_offset = (row_count - 1) / kLaneCount * kLaneCount;
    IntVector min_ranks = hn::IfThenElse(mask_lanes_before(last_offset, row_count),
                                         hn::LoadU(kInt, ranks + last_offset), hn::Set(kInt, ranks[0]));
    IntVector max_ranks = min_ranks;
    for (int offset = 0; offset < last_offset; offset += kLaneCount) {
      min_ranks = hn::Min(min_ranks, hn::LoadU(kInt, ranks + offset));
      max_ranks = hn::Max(max_ranks, hn::LoadU(kInt, ranks + offset));
    }
    return {reduce_min(min_ranks), reduce_max(max_ranks)};
  }

  /// Returns the statistics of the rows with a rank of at most `cut_rank`. Assumes weights of 1, as in an extra tree.
  [[nodiscard]] HWY_INLINE forest::NodeStatistics compute_left_statistics(const NodeRows& node, std::uint32_t feature,
                                                                          std::uint32_t cut_rank) const {
    constexpr int kRowsPerSum = 1 << (31 - forest::kTargetBits);
    const IntVector rank_limit = hn::Set(kInt, static_cast<std::int32_t>(cut_rank) + 1);
    forest::NodeStatistics left{};
    for (int begin = 0; begin < node.get_row_count(); begin += kRowsPerSum) {
      IntVector sum = hn::Zero(kInt);
      for (int offset = begin; offset < std::min(node.get_row_count(), begin + kRowsPerSum); offset += kLaneCount) {
        const auto is_left = hn::And(hn::LoadU(kInt, node.get_column(feature) + offset) < rank_limit,
                                     mask_lanes_before(offset, node.get_row_count()));
        const IntVector targets =
            hn::ShiftRight<forest::kWeightBits>(hn::LoadU(kInt, node.get_column(feature_count_) + offset));
        sum = sum + hn::IfThenElseZero(is_left, targets);
        left.row_count += hn::CountTrue(kInt, is_left);
      }
      left.sum += hn::GetLane(hn::SumOfLanes(kInt, sum));
    }
    left.weight = left.row_count;
    return left;
  }

  HWY_NOINLINE forest::Split search_random_cuts(const NodeRows& node, const forest::SplitEvaluator evaluator,
                                                std::uint32_t key) {
    forest::Split best;
    std::int32_t priority = -1;
    for (int tried_count = 0;
         tried_count < parameters_.mtry && (priority = find_next_priority(priority)) != kSentinel;) {
      const std::uint32_t feature = forest::get_priority_feature(priority);
      const auto [min_rank, max_rank] = find_rank_range(node.get_column(feature), node.get_row_count());
      if (min_rank == max_rank) continue;
      ++tried_count;
      const forest::RandomCut cut = forest::draw_random_cut(
          key, feature, &ranked_rows_.distinct_values[feature * ranked_rows_.row_count], min_rank, max_rank);
      const forest::NodeStatistics left = compute_left_statistics(node, feature, cut.rank);
      if (const float gain = evaluator.compute_gain(left); gain > best.gain) {
        best = {gain, feature, cut.rank, left, cut.threshold};
      }
    }
    return best;
  }

  /// Initialises the binning of `histogram` for `feature`. Returns false if the feature is constant in `node`.
  static bool init_histogram(Histogram& histogram, const NodeRows& node, std::uint32_t feature) {
    const auto [min_rank, max_rank] = find_rank_range(node.get_column(feature), node.get_row_count());
    histogram.binning = forest::make_binning(feature, min_rank, max_rank, node.get_row_count());
    histogram.padded_bin_count = round_up(histogram.binning.bin_count, kLaneCount);
    return max_rank > min_rank;
  }

  /// Adds the rows in `packed_rows_` to `histogram`. If `is_first_batch` is true, discards its previous content.
  HWY_INLINE void add_rows(Histogram& histogram, const std::int32_t* ranks, int row_count, bool is_first_batch) {
    const IntVector min_rank = hn::Set(kInt, static_cast<std::int32_t>(histogram.binning.min_rank));
    const int shift = histogram.binning.shift;
    for (int offset = 0; offset < row_count; offset += kLaneCount) {
      hn::Store(hn::ShiftRightSame(hn::LoadU(kInt, ranks + offset) - min_rank, shift), kInt, &bin_indices_[offset]);
    }
#pragma GCC unroll 4
    for (int row = 0; row < row_count; ++row) {
      packed_bins_[static_cast<std::uint32_t>(bin_indices_[row])] += packed_rows_[row];
    }
    const std::int64_t retain_mask = is_first_batch ? 0 : -1;
    for (int offset = 0; offset < histogram.padded_bin_count; offset += kLaneCount) {
#pragma omp simd
      for (int bin = offset; bin < offset + kLaneCount; ++bin) {
        const std::uint64_t packed = packed_bins_[bin];
        const std::uint64_t weight = packed >> kPackedRowCountBits & ((1 << kPackedWeightBits) - 1);
        histogram.sums[bin] =
            (histogram.sums[bin] & retain_mask) + (packed >> (kPackedRowCountBits + kPackedWeightBits));
        histogram.packed_counts[bin] =
            (histogram.packed_counts[bin] & retain_mask) + (weight << 32 | (packed & ((1 << kPackedRowCountBits) - 1)));
        packed_bins_[bin] = 0;
      }
    }
  }

  /// Converts `histogram` to prefix sums, and updates `candidates.best` if a bin edge has a higher gain.
  HWY_INLINE void scan_histogram(Histogram& histogram, const forest::SplitEvaluator evaluator,
                                 const forest::NodeStatistics& node, forest::SplitCandidates& candidates) {
    std::int64_t sum = 0;
    std::int64_t packed_counts = 0;
#pragma GCC unroll 4
    for (int bin = 0; bin < histogram.padded_bin_count; ++bin) {
      histogram.sums[bin] = sum += histogram.sums[bin];
      histogram.packed_counts[bin] = packed_counts += histogram.packed_counts[bin];
    }
    IntVector max_gain_bits = hn::Zero(kInt);
    for (int offset = 0; offset < histogram.padded_bin_count; offset += kLaneCount) {
#pragma omp simd
      for (int bin = offset; bin < offset + kLaneCount; ++bin) {
        const auto weight = static_cast<std::int32_t>(histogram.packed_counts[bin] >> 32);
        const double centred_sum =
            to_double(histogram.sums[bin]) - static_cast<double>(evaluator.get_mean_floor()) * weight;
        gains_[bin] = evaluator.compute_gain(static_cast<float>(centred_sum), weight,
                                             static_cast<std::int32_t>(histogram.packed_counts[bin]));
      }
      max_gain_bits = hn::Max(max_gain_bits, load_gain_bits(offset));
    }
    max_gain_bits = hn::MaxOfLanes(kInt, max_gain_bits);
    if (std::bit_cast<float>(hn::GetLane(max_gain_bits)) <= candidates.best.gain) return;
    IntVector min_key = hn::Set(kInt, kSentinel);
    for (int offset = 0; offset < histogram.padded_bin_count; offset += kLaneCount) {
      min_key =
          hn::Min(min_key, hn::IfThenElse(load_gain_bits(offset) == max_gain_bits, hn::Iota(kInt, offset), min_key));
    }
    const int bin = reduce_min(min_key);
    const forest::NodeStatistics left = get_prefix_statistics(histogram, bin);
    candidates.set_best_edge(histogram.binning, bin, gains_[bin], left,
                             bin > 0 ? left - get_prefix_statistics(histogram, bin - 1) : left, node);
  }

  [[nodiscard]] HWY_INLINE static forest::NodeStatistics get_prefix_statistics(const Histogram& histogram, int bin) {
    return {histogram.sums[bin], static_cast<std::uint32_t>(histogram.packed_counts[bin] >> 32),
            static_cast<std::uint32_t>(histogram.packed_counts[bin])};
  }

  HWY_NOINLINE forest::Split search_bin_edges(const NodeRows& node, const forest::SplitEvaluator evaluator) {
    forest::SplitCandidates candidates;
    std::int32_t priority = -1;
    for (int tried_count = 0; tried_count < parameters_.mtry && priority != kSentinel;) {
      int histogram_count = 0;
      while (histogram_count < std::ssize(histograms_) && tried_count + histogram_count < parameters_.mtry &&
             (priority = find_next_priority(priority)) != kSentinel) {
        histogram_count +=
            init_histogram(histograms_[histogram_count], node, forest::get_priority_feature(priority)) ? 1 : 0;
      }
      tried_count += histogram_count;
      for (int begin = 0; begin < node.get_row_count(); begin += kMaxPackedRowCount) {
        const int row_count = std::min(kMaxPackedRowCount, node.get_row_count() - begin);
        pack_rows(node.get_column(feature_count_) + begin, row_count);
        for (int index = 0; index < histogram_count; ++index) {
          add_rows(histograms_[index], node.get_column(histograms_[index].binning.feature) + begin, row_count,
                   begin == 0);
        }
      }
      for (Histogram& histogram : std::span(histograms_).first(histogram_count)) {
        scan_histogram(histogram, evaluator, node.statistics, candidates);
        if (!forest::SplitCandidates::has_tails(histogram.binning, node.statistics)) continue;
        candidates.propose_tails(evaluator, histogram.binning, get_prefix_statistics(histogram, 1),
                                 node.statistics - get_prefix_statistics(histogram, histogram.binning.bin_count - 3),
                                 node.statistics);
      }
    }
    candidates.prune_tail();
    for (const forest::Binning& window : candidates.windows) {
      if (window.bin_count > 0) search_window(node, window, evaluator, candidates.best);
    }
    return candidates.best;
  }

  /// Replaces `best` with the best bin edge of `window` if `should_accept_refinement` allows it. Optimised for a window
  /// that contains few of the node's rows.
  HWY_NOINLINE void search_window(const NodeRows& node, const forest::Binning window,
                                  const forest::SplitEvaluator evaluator, forest::Split& best) {
    constexpr int kRowsPerMask = 64;
    Histogram& histogram = histograms_[0];
    histogram.binning = window;
    histogram.padded_bin_count = round_up(window.bin_count, kLaneCount);
    std::fill_n(histogram.sums.begin(), histogram.padded_bin_count, 0);
    std::fill_n(histogram.packed_counts.begin(), histogram.padded_bin_count, 0);
    histogram.sums[0] = window.lower_statistics.sum;
    histogram.packed_counts[0] = std::int64_t{window.lower_statistics.weight} << 32 | window.lower_statistics.row_count;
    const std::int32_t* ranks = node.get_column(window.feature);
    const std::int32_t* samples = node.get_column(feature_count_);
    const IntVector lower_bound = hn::Set(kInt, static_cast<std::int32_t>(window.min_rank) - 1);
    const IntVector upper_bound =
        hn::Set(kInt, static_cast<std::int32_t>(window.min_rank) + (window.bin_count << window.shift));
    for (int begin = 0, node_row_count = node.get_row_count(); begin < node_row_count; begin += kRowsPerMask) {
      const int row_count = std::min(kRowsPerMask, node_row_count - begin);
      std::uint64_t window_mask = 0;
      for (int offset = 0; offset < row_count; offset += kLaneCount) {
        const IntVector values = hn::LoadU(kInt, ranks + begin + offset);
        std::uint64_t bits = 0;
        hn::StoreMaskBits(kInt, hn::And(values > lower_bound, values < upper_bound),
                          reinterpret_cast<std::uint8_t*>(&bits));
        window_mask |= bits << offset;
      }
      for (window_mask &= UINT64_MAX >> (kRowsPerMask - row_count); window_mask != 0; window_mask &= window_mask - 1) {
        const int row = begin + std::countr_zero(window_mask);
        const std::uint32_t bin = window.get_bin(ranks[row]);
        const std::int64_t weight = forest::get_sample_weight(samples[row]);
        histogram.sums[bin] += weight * forest::get_sample_target(samples[row]);
        histogram.packed_counts[bin] += weight << 32 | 1;
      }
    }
    forest::SplitCandidates refined{best};
    scan_histogram(histogram, evaluator, node.statistics, refined);
    if (forest::should_accept_refinement(parameters_, node.statistics, refined.best, best)) best = refined.best;
  }

  /// Converts `samples` to the packed bin format, and stores them in `packed_rows_`.
  HWY_INLINE void pack_rows(const std::int32_t* __restrict samples, int row_count) {
    for (int offset = 0; offset < row_count; offset += kLaneCount) {
#pragma omp simd
      for (int row = offset; row < offset + kLaneCount; ++row) {
        const std::uint32_t weight = forest::get_sample_weight(samples[row]);
        const std::uint32_t term = weight * forest::get_sample_target(samples[row]);
        packed_rows_[row] =
            std::uint64_t{term} << (kPackedRowCountBits + kPackedWeightBits) | (weight << kPackedRowCountBits | 1);
      }
    }
  }

  const forest::RankedRows& ranked_rows_;
  const int feature_count_;
  const forest::TreeParameters parameters_;
  alignas(64) std::array<std::int32_t, kMaxFeatures> priorities_;
  alignas(64) std::array<std::int32_t, forest::kMaxExactRowCount> centred_terms_, packed_counts_, left_centred_sums_,
      left_packed_counts_;
  alignas(64) std::array<float, forest::kMaxBins> gains_;
  alignas(64) std::array<std::int32_t, kMaxPackedRowCount> bin_indices_;
  alignas(64) std::array<std::uint64_t, kMaxPackedRowCount> packed_rows_;
  alignas(64) std::array<std::uint64_t, forest::kMaxBins> packed_bins_{};
  std::array<Histogram, 4> histograms_{};
};

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
