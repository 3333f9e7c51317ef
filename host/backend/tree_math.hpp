// The formulas that determine a tree's structure. Both back ends use them, and therefore build identical trees.
//
// Sums are integers, so they are independent of summation order. Each floating-point operation is rounded separately,
// which requires -ffp-contract=off and --fmad=false. Ties in gain go to the feature drawn first, then to the lowest
// threshold.
#pragma once

#include <cstdint>

#include "base/host_device.hpp"

namespace tropofit::forest {

/// A fit's targets are quantized to integers of this many bits.
inline constexpr int kTargetBits = 22;
/// A row's weight is its bootstrap draw count, clamped to 15. The probability of a higher count is 2e-14.
inline constexpr int kWeightBits = 4;
inline constexpr std::uint32_t kMaxWeight = (1U << kWeightBits) - 1;
/// Nodes of at most this many distinct rows evaluate every threshold, with 32-bit sums. Larger nodes use histograms.
inline constexpr int kMaxExactRowCount = 64;
inline constexpr int kMaxBins = 512;
/// Nodes of at most this many distinct rows use fewer bins, and refine fewer splits.
inline constexpr int kMaxMediumRowCount = 1024;
/// The limit on nodes per tree: `Node::link` stores a child index and a feature in 31 bits.
inline constexpr std::uint32_t kMaxNodeCount = 1U << (31 - kFeatureBits);

/// Packs a row's quantized target and weight into one 32-bit sample.
TROPOFIT_HOST_DEVICE std::uint32_t make_sample(std::uint32_t target, std::uint32_t draw_count) {
  return target << kWeightBits | (draw_count < kMaxWeight ? draw_count : kMaxWeight);
}
TROPOFIT_HOST_DEVICE std::uint32_t get_sample_weight(std::uint32_t sample) { return sample & kMaxWeight; }
TROPOFIT_HOST_DEVICE std::uint32_t get_sample_target(std::uint32_t sample) { return sample >> kWeightBits; }

/// Returns the index, in [0, row_count), of the training row that a tree's bootstrap selects in draw `draw_index`.
TROPOFIT_HOST_DEVICE std::uint32_t draw_bootstrap_row(std::uint64_t tree_key, std::uint32_t draw_index,
                                                      std::uint32_t row_count) {
  return reduce_to_range(draw_random_bits(tree_key, draw_index), row_count);
}

/// Sums over a set of training rows.
struct NodeStatistics {
  std::int64_t sum;  ///< The sum of weight times target.
  std::uint32_t weight;
  std::uint32_t row_count;  ///< The number of distinct rows.

  TROPOFIT_HOST_DEVICE NodeStatistics operator+(const NodeStatistics& other) const {
    return {sum + other.sum, weight + other.weight, row_count + other.row_count};
  }
  TROPOFIT_HOST_DEVICE NodeStatistics operator-(const NodeStatistics& other) const {
    return {sum - other.sum, weight - other.weight, row_count - other.row_count};
  }
};

/// A tree node. A split's children are adjacent, and a query goes left if its feature code is at most `value`.
struct alignas(8) Node {
  float value;         ///< A split's threshold code, or a leaf's increment to the forest's base value.
  std::uint32_t link;  ///< 0 for a leaf; otherwise left child index << kFeatureBits | feature.

  [[nodiscard]] TROPOFIT_HOST_DEVICE std::uint32_t get_left_child() const { return link >> kFeatureBits; }
  [[nodiscard]] TROPOFIT_HOST_DEVICE std::uint32_t get_feature() const { return link & (kMaxFeatures - 1); }
  bool operator==(const Node&) const = default;
};

TROPOFIT_HOST_DEVICE std::uint32_t make_link(std::uint32_t left_child, std::uint32_t feature) {
  return left_child << kFeatureBits | feature;
}

/// The parameters shared by the trees of one fit.
struct TreeParameters {
  int mtry;          ///< The number of non-constant features evaluated per split.
  int min_leaf;      ///< The minimum number of distinct rows in a leaf.
  float leaf_scale;  ///< Leaf value = (mean quantized target - `zero_point`) * `leaf_scale`.
  std::uint32_t zero_point = 0;
  int max_depth = INT32_MAX;
  bool is_extra_tree = false;  ///< If true, use every row once and one random threshold per feature.

  [[nodiscard]] TROPOFIT_HOST_DEVICE bool can_split(std::uint32_t row_count, int depth) const {
    return static_cast<int>(row_count) >= 2 * min_leaf && depth < max_depth;
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE Node make_leaf(const NodeStatistics& statistics) const {
    const std::int64_t sum = statistics.sum - std::int64_t{zero_point} * statistics.weight;
    return {static_cast<float>(sum) / static_cast<float>(statistics.weight) * leaf_scale, 0};
  }
};

/// Returns a row's quantized target for the next boosted tree: `target` minus `leaf_sum`, the sum of its leaf values in
/// the preceding trees, converted to quantization steps. The result is clamped to kTargetBits bits.
TROPOFIT_HOST_DEVICE std::uint32_t compute_residual(std::uint32_t target, double leaf_sum, double steps_per_unit) {
  constexpr double kMaxTarget = (1 << kTargetBits) - 1;
  const double residual = target - leaf_sum * steps_per_unit + 0.5;
  return static_cast<std::uint32_t>(residual < 0 ? 0 : residual > kMaxTarget ? kMaxTarget : residual);
}

/// Returns the midpoint of the two values, or `lower_value` if the midpoint rounds to `upper_value`.
TROPOFIT_HOST_DEVICE float compute_midpoint_threshold(float lower_value, float upper_value) {
  const float midpoint = lower_value * 0.5F + upper_value * 0.5F;
  return midpoint >= lower_value && midpoint < upper_value ? midpoint : lower_value;
}

/// Applies the finaliser of MurmurHash3.
TROPOFIT_HOST_DEVICE std::uint32_t mix_bits(std::uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bU;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
  return bits ^ bits >> 16;
}

TROPOFIT_HOST_DEVICE std::uint32_t make_root_key(std::uint64_t tree_key) {
  return static_cast<std::uint32_t>(tree_key >> 32);
}

TROPOFIT_HOST_DEVICE std::uint32_t make_child_key(std::uint32_t key, bool is_right) {
  return mix_bits(key + (is_right ? 0x3c6ef372U : 0xa54ff53aU));
}

/// Returns a random priority whose low kFeatureBits bits are `feature`. A node evaluates features in ascending order of
/// priority until `mtry` of them are non-constant in its rows.
TROPOFIT_HOST_DEVICE std::int32_t draw_feature_priority(std::uint32_t key, std::uint32_t feature) {
  const std::uint32_t bits = mix_bits(key ^ (feature + 1) * 0x9e3779b9U);
  return static_cast<std::int32_t>(bits >> (kFeatureBits + 2) << kFeatureBits | feature);
}
TROPOFIT_HOST_DEVICE std::uint32_t get_priority_feature(std::int32_t priority) { return priority & (kMaxFeatures - 1); }
inline constexpr std::int32_t kNoPriority = INT32_MAX;

/// An extra tree's threshold, drawn uniformly from the node's value range, and the highest rank that goes left.
struct RandomCut {
  float threshold;
  std::uint32_t rank;
};

TROPOFIT_HOST_DEVICE float draw_random_threshold(std::uint32_t key, std::uint32_t feature, float low, float high) {
  const float fraction = static_cast<float>(mix_bits(key + (feature + 1) * 0x7f4a7c15U) >> 8) * 0x1p-24F;
  const float threshold = low * (1 - fraction) + high * fraction;
  return threshold >= low && threshold < high ? threshold : low;
}

/// `distinct_values` contains the feature's values, indexed by rank.
TROPOFIT_HOST_DEVICE RandomCut draw_random_cut(std::uint32_t key, std::uint32_t feature, const float* distinct_values,
                                               std::uint32_t min_rank, std::uint32_t max_rank) {
  RandomCut cut{draw_random_threshold(key, feature, distinct_values[min_rank], distinct_values[max_rank]), min_rank};
  for (std::uint32_t rank_span = max_rank - min_rank; rank_span > 1; rank_span -= rank_span / 2) {
    cut.rank += distinct_values[cut.rank + rank_span / 2] <= cut.threshold ? rank_span / 2 : 0;
  }
  return cut;
}

TROPOFIT_HOST_DEVICE constexpr int get_max_bin_count(std::uint32_t row_count) {
  return row_count <= kMaxMediumRowCount ? 128 : kMaxBins;
}

TROPOFIT_HOST_DEVICE int get_bit_width(std::uint32_t value) {
#ifdef __CUDA_ARCH__
  return 32 - __clz(static_cast<int>(value));
#else
  return value == 0 ? 0 : 32 - __builtin_clz(value);
#endif
}

/// Returns log2 of the bin width in ranks. `rank_span` is the node's maximum rank minus its minimum rank.
TROPOFIT_HOST_DEVICE int compute_bin_shift(std::uint32_t rank_span, std::uint32_t row_count) {
  return get_bit_width(rank_span / get_max_bin_count(row_count));
}

/// Returns the highest rank in `bin`.
TROPOFIT_HOST_DEVICE std::uint32_t get_bin_max_rank(std::uint32_t min_rank, int bin, int shift) {
  return min_rank + ((bin + 1) << shift) - 1;
}

/// Computes the gains of one node's splits. The mean is subtracted in integer arithmetic, so the gain is exactly 0 if
/// all targets are equal.
class SplitEvaluator {
 public:
  TROPOFIT_HOST_DEVICE SplitEvaluator(const NodeStatistics& node, int min_leaf)
      : mean_floor_(static_cast<std::int32_t>(node.row_count <= kMaxExactRowCount
                                                  ? static_cast<std::uint32_t>(node.sum) / node.weight
                                                  : node.sum / node.weight)),
        node_weight_(static_cast<std::int32_t>(node.weight)),
        mean_fraction_(
            static_cast<float>(static_cast<std::int32_t>(node.sum - std::int64_t{mean_floor_} * node_weight_)) /
            static_cast<float>(node_weight_)),
        min_left_row_count_(min_leaf),
        max_left_row_count_(static_cast<std::int32_t>(node.row_count) - min_leaf) {}

  /// Returns the node's mean target, rounded down.
  [[nodiscard]] TROPOFIT_HOST_DEVICE std::int32_t get_mean_floor() const { return mean_floor_; }

  /// Returns the reduction in squared error divided by the node's weight, or 0 if a side has fewer than `min_leaf`
  /// rows. The arguments describe the left side; `centred_sum` is its sum of weight * (target - mean floor).
  [[nodiscard]] TROPOFIT_HOST_DEVICE float compute_gain(float centred_sum, std::int32_t weight,
                                                        std::int32_t row_count) const {
    const float deviation = centred_sum - mean_fraction_ * static_cast<float>(weight);
    const float gain = deviation * deviation / (static_cast<float>(weight) * static_cast<float>(node_weight_ - weight));
    return row_count >= min_left_row_count_ && row_count <= max_left_row_count_ ? gain : 0;
  }

  [[nodiscard]] TROPOFIT_HOST_DEVICE float compute_gain(const NodeStatistics& left) const {
    return compute_gain(static_cast<float>(left.sum - std::int64_t{mean_floor_} * left.weight),
                        static_cast<std::int32_t>(left.weight), static_cast<std::int32_t>(left.row_count));
  }

  /// Returns the gain that would result if the entire deviation of `subset`, some rows of a large node, came from
  /// `min_leaf` rows. Returns 0 unless `subset` has more than `min_leaf` rows.
  [[nodiscard]] TROPOFIT_HOST_DEVICE float compute_gain_bound(const NodeStatistics& subset) const {
    const float deviation = static_cast<float>(subset.sum - std::int64_t{mean_floor_} * subset.weight) -
                            mean_fraction_ * static_cast<float>(subset.weight);
    const float gain =
        deviation * deviation / (static_cast<float>(min_left_row_count_) * static_cast<float>(node_weight_));
    return static_cast<std::int32_t>(subset.row_count) > min_left_row_count_ ? gain : 0;
  }

  /// In a node of at most kMaxExactRowCount rows, a side's statistics are two 32-bit words: the centred sum, and the
  /// packed counts, which are weight << kPackedWeightShift | row count.
  static constexpr int kPackedWeightShift = 8;
  [[nodiscard]] TROPOFIT_HOST_DEVICE std::int32_t compute_centred_term(std::uint32_t sample) const {
    return static_cast<std::int32_t>(get_sample_weight(sample)) *
           (static_cast<std::int32_t>(get_sample_target(sample)) - mean_floor_);
  }
  TROPOFIT_HOST_DEVICE static std::int32_t pack_counts(std::uint32_t sample) {
    return static_cast<std::int32_t>(get_sample_weight(sample) << kPackedWeightShift | 1);
  }
  TROPOFIT_HOST_DEVICE static std::int32_t unpack_row_count(std::int32_t packed_counts) {
    return packed_counts & ((1 << kPackedWeightShift) - 1);
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE float compute_exact_gain(std::int32_t centred_sum,
                                                              std::int32_t packed_counts) const {
    return compute_gain(static_cast<float>(centred_sum), packed_counts >> kPackedWeightShift,
                        unpack_row_count(packed_counts));
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE NodeStatistics unpack_statistics(std::int32_t centred_sum,
                                                                      std::int32_t packed_counts) const {
    const std::uint32_t weight = packed_counts >> kPackedWeightShift;
    return {centred_sum + std::int64_t{mean_floor_} * weight, weight,
            static_cast<std::uint32_t>(unpack_row_count(packed_counts))};
  }

 private:
  std::int32_t mean_floor_, node_weight_;
  float mean_fraction_;
  std::int32_t min_left_row_count_, max_left_row_count_;
};

/// A candidate split. Ranks up to and including `cut_rank` go left.
struct Split {
  float gain = 0;
  std::uint32_t feature = 0;
  std::uint32_t cut_rank = 0;
  NodeStatistics left{};
  float threshold = 0;  ///< Set only in extra trees.
};

}  // namespace tropofit::forest
