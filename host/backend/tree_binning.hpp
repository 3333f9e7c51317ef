// Histogram bins for a node's split search, and the refinement of its best split. Shared by both back ends.
//
// The first pass evaluates the edges of bins that contain many rows each, so it can miss a step in the target by up to
// one bin, and underestimates a step inside the first or last bin. The second pass subdivides up to two windows of two
// adjacent bins each.
#pragma once

#include <cstdint>

#include "backend/tree_math.hpp"

namespace tropofit::forest {

/// `bin_count` bins of 2^shift ranks each, starting at `min_rank`.
struct Binning {
  std::uint32_t feature = 0, min_rank = 0;
  int shift = 0, bin_count = 0;
  NodeStatistics lower_statistics{};  ///< The sums over the node's rows with a rank below `min_rank`.

  /// Returns the bin index of `rank`, which is at least `bin_count` if `rank` is below or above all bins.
  [[nodiscard]] TROPOFIT_HOST_DEVICE std::uint32_t get_bin(std::uint32_t rank) const {
    return (rank - min_rank) >> shift;
  }
};

/// Returns the first pass's bins for a node of `row_count` rows with ranks in [min_rank, max_rank].
TROPOFIT_HOST_DEVICE Binning make_binning(std::uint32_t feature, std::uint32_t min_rank, std::uint32_t max_rank,
                                          std::uint32_t row_count) {
  const int shift = compute_bin_shift(max_rank - min_rank, row_count);
  return {feature, min_rank, shift, static_cast<int>((max_rank - min_rank) >> shift) + 1};
}

/// Subdivides the bins `first_bin` and `first_bin + 1` of `coarse` into 32 to kMaxBins bins: several per contained row,
/// unless that exceeds kMaxBins. The result has no bins if each bin of `coarse` is already a single rank.
TROPOFIT_HOST_DEVICE Binning make_window(const Binning& coarse, int first_bin, const NodeStatistics& lower_statistics,
                                         std::uint32_t row_count) {
  if (coarse.shift == 0) return {};
  const int max_bits = get_bit_width((row_count < 32 * kMaxBins ? row_count / 32 : kMaxBins) | 32) - 1;
  const int bits = coarse.shift + 1 < max_bits ? coarse.shift + 1 : max_bits;
  return {coarse.feature, coarse.min_rank + (first_bin << coarse.shift), coarse.shift + 1 - bits, 1 << bits,
          lower_statistics};
}

/// Returns true if a window's split `refined` should replace `best`. Boosted trees additionally require a step of at
/// least 1/8 of the fit's target range: on station data, refining all their splits raised the held-out RMS by 1.6 %.
TROPOFIT_HOST_DEVICE bool should_accept_refinement(const TreeParameters& parameters, const NodeStatistics& node,
                                                   const Split& refined, const Split& best) {
  constexpr float kMinBoostedStep = 1 << (kTargetBits - 2 - 3);
  if (refined.gain <= best.gain) return false;
  if (parameters.zero_point == 0) return true;
  const NodeStatistics right = node - refined.left;
  const float step = static_cast<float>(refined.left.sum) / static_cast<float>(refined.left.weight) -
                     static_cast<float>(right.sum) / static_cast<float>(right.weight);
  return step >= kMinBoostedStep || step <= -kMinBoostedStep;
}

/// The refinement windows, in search order. kEdgeWindow covers the bins on both sides of the best split. kTailWindow
/// covers the first or last two bins of a feature, whichever have the largest gain bound.
enum RefinementWindow { kEdgeWindow, kTailWindow, kWindowCount };

/// The result of the first pass. A window without bins is not searched.
struct SplitCandidates {
  Split best;
  Binning windows[kWindowCount];
  float tail_gain = 0;  ///< The gain bound of kTailWindow.

  /// Sets `best` to the upper edge of `bin`. `bin_statistics` covers only that bin, and `left` includes it.
  TROPOFIT_HOST_DEVICE void set_best_edge(const Binning& binning, int bin, float gain, const NodeStatistics& left,
                                          const NodeStatistics& bin_statistics, const NodeStatistics& node) {
    // In a node of at most kMaxMediumRowCount rows, bins are small, so refinement matters only if one side is small.
    constexpr std::uint32_t kTailDivisor = 8;
    best = {gain, binning.feature, get_bin_max_rank(binning.min_rank, bin, binning.shift), left};
    const std::uint32_t smaller_side_row_count =
        2 * left.row_count < node.row_count ? left.row_count : node.row_count - left.row_count;
    const bool is_refined =
        node.row_count > kMaxMediumRowCount || smaller_side_row_count * kTailDivisor <= node.row_count;
    windows[kEdgeWindow] = is_refined ? make_window(binning, bin, left - bin_statistics, node.row_count) : Binning{};
  }

  /// Returns true if `propose_tails` applies, which implies that `binning` has more than 100 bins.
  [[nodiscard]] TROPOFIT_HOST_DEVICE static bool has_tails(const Binning& binning, const NodeStatistics& node) {
    return node.row_count > kMaxMediumRowCount && binning.shift > 0;
  }

  /// Updates kTailWindow from `low_tail` and `high_tail`, the statistics of the first two and the last two bins. Among
  /// equal gain bounds, the earliest is retained.
  TROPOFIT_HOST_DEVICE void propose_tails(const SplitEvaluator& evaluator, const Binning& binning,
                                          const NodeStatistics& low_tail, const NodeStatistics& high_tail,
                                          const NodeStatistics& node) {
    const float low_gain = evaluator.compute_gain_bound(low_tail);
    const float high_gain = evaluator.compute_gain_bound(high_tail);
    if (low_gain <= tail_gain && high_gain <= tail_gain) return;
    const bool is_high = high_gain > low_gain;
    tail_gain = is_high ? high_gain : low_gain;
    windows[kTailWindow] = make_window(binning, is_high ? binning.bin_count - 2 : 0,
                                       is_high ? node - high_tail : NodeStatistics{}, node.row_count);
  }

  /// Completes the first pass: disables kTailWindow unless its gain bound exceeds the gain of `best`.
  TROPOFIT_HOST_DEVICE void prune_tail() {
    if (tail_gain <= best.gain) windows[kTailWindow].bin_count = 0;
  }
};

}  // namespace tropofit::forest
