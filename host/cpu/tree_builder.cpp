// Builds one tree depth-first. Each node stores its rows in contiguous columns, and a split partitions every column
// with SIMD. This avoids gathers, and a subtree of up to a few thousand rows stays in cache.
#include "cpu/tree_builder.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "base/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tree_builder.cpp"
#include <hwy/foreach_target.h>

#include "cpu/split_search-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {
namespace {

using namespace forest;

/// Returns a stride of an odd number of cache lines, so that columns map to different cache sets.
HWY_INLINE std::size_t compute_column_stride(std::size_t row_count) {
  return round_up(row_count, 32) + kColumnPadding + 16;
}

/// For each mask of up to 8 lanes, the indices of its set lanes in ascending order.
constexpr auto kSetLaneIndices = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (unsigned lane = 0, set_count = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][set_count++] = lane;
    }
  }
  return table;
}();

/// Returns the permutation that moves the set lanes of `mask` to the front. Without AVX-512, the `Compress` of Highway
/// 1.0 copies its lookup table to the stack in each call, which took 20 % of the time of boosting.
HWY_INLINE auto get_compress_indices(hn::Mask<hn::ScalableTag<std::int32_t>> mask) {
  if constexpr (kLaneCount > 8) {
    return hn::IndicesFromVec(kInt, hn::Compress(hn::Iota(kInt, 0), mask));
  } else {
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(kInt, mask, bits.data());
    const hn::Rebind<std::uint8_t, decltype(kInt)> byte_tag;
    return hn::IndicesFromVec(kInt, hn::PromoteTo(kInt, hn::LoadU(byte_tag, kSetLaneIndices[bits[0]].data())));
  }
}

class TreeBuilder {
 public:
  TreeBuilder(const TreeSource& source, TreeScratch& scratch)
      : source_(source),
        feature_count_(source.ranked_rows->feature_count),
        parameters_(source.request->parameters),
        quantizes_per_node_(!source.unquantized_targets.empty()),
        column_count_(feature_count_ + (quantizes_per_node_ ? 2 : 1)),
        scratch_(scratch),
        split_search_(*source.ranked_rows, parameters_) {}

  Tree build_tree(std::uint64_t key) {
    const NodeRows root = make_root_rows(key);
    scratch_.nodes.resize(get_node_count_bound(root.get_row_count(), parameters_.min_leaf));
    build_subtree(0, root, make_root_key(key), 0, root.get_column(column_count_));
    return {scratch_.nodes.begin(), scratch_.nodes.begin() + node_count_};
  }

 private:
  /// Draws the bootstrap sample for `key`, and copies its distinct rows to the scratch columns.
  NodeRows make_root_rows(std::uint64_t key) {
    const auto row_count = static_cast<std::uint32_t>(source_.request->rows.size());
    scratch_.draw_counts.assign(row_count + kColumnPadding, 0);
    std::uint8_t* draw_counts = scratch_.draw_counts.data();
    // With boosting, an out-of-bag row with an outlying residual would be only partly corrected in each round.
    const bool uses_all_rows = parameters_.is_extra_tree || (quantizes_per_node_ && source_.request->is_boosted());
    if (uses_all_rows) std::fill_n(draw_counts, row_count, 1);
    constexpr std::uint32_t kDrawBatchSize = 256;
    for (std::uint32_t offset = 0; offset < row_count && !uses_all_rows; offset += kDrawBatchSize) {
      std::array<std::uint32_t, kDrawBatchSize> rows;
      for (std::uint32_t draw_index = 0; draw_index < kDrawBatchSize; ++draw_index) {
        rows[draw_index] = draw_bootstrap_row(key, offset + draw_index, row_count);
      }
      for (std::uint32_t draw_index = 0; draw_index < std::min(kDrawBatchSize, row_count - offset); ++draw_index) {
        ++draw_counts[rows[draw_index]];
      }
    }
    std::size_t distinct_count = 0;
    for (std::uint32_t row = 0; row < row_count; ++row) distinct_count += draw_counts[row] != 0 ? 1 : 0;

    // A smaller child needs at most half of its parent's storage, and the recursion has fewer than 32 levels.
    const std::size_t stride = compute_column_stride(distinct_count);
    const std::size_t capacity = (2 * stride + 32 * compute_column_stride(1)) * column_count_;
    if (scratch_.columns.size() < capacity) scratch_.columns.assign(capacity + capacity / 32, 0);
    NodeRows root{scratch_.columns.data(), stride, {0, 0, static_cast<std::uint32_t>(distinct_count)}};
    std::size_t copied_count = 0;
    for (std::uint32_t offset = 0; offset < row_count; offset += kLaneCount) {
      const IntVector weights =
          hn::PromoteTo(kInt, hn::LoadU(hn::Rebind<std::uint8_t, decltype(kInt)>(), draw_counts + offset));
      const auto is_drawn = weights > hn::Zero(kInt);
      const auto compress_indices = get_compress_indices(is_drawn);
      const std::int32_t* input = &source_.columns[offset];
      for (int feature = 0; feature < feature_count_; ++feature, input += source_.stride) {
        hn::StoreU(hn::TableLookupLanes(hn::LoadU(kInt, input), compress_indices), kInt,
                   root.get_column(feature) + copied_count);
      }
      alignas(64) std::array<std::int32_t, kLaneCount> samples;
#pragma omp simd
      for (int lane = 0; lane < kLaneCount; ++lane) {
        samples[lane] = make_sample(input[lane], draw_counts[offset + lane]);
      }
      hn::StoreU(hn::TableLookupLanes(hn::Load(kInt, samples.data()), compress_indices), kInt,
                 root.get_column(feature_count_) + copied_count);
      if (quantizes_per_node_) {
        hn::StoreU(hn::TableLookupLanes(hn::Iota(kInt, offset), compress_indices), kInt,
                   root.get_column(feature_count_ + 1) + copied_count);
      }
      copied_count += hn::CountTrue(kInt, is_drawn);
    }
    for (const std::uint32_t sample : std::span(root.get_column(feature_count_), distinct_count)) {
      root.statistics.sum += static_cast<std::int64_t>(get_sample_weight(sample) * get_sample_target(sample));
      root.statistics.weight += get_sample_weight(sample);
    }
    return root;
  }

  /// Builds the subtree at `node_index`. The larger child reuses its parent's storage, and the smaller child is copied
  /// to `free_storage`.
  void build_subtree(std::uint32_t node_index, NodeRows node, std::uint32_t key, int depth,
                     std::int32_t* free_storage) {
    while (parameters_.can_split(node.statistics.row_count, depth++)) {
      const Split split = find_split(node, key);
      if (split.gain == 0) break;
      const std::uint32_t left_child = node_count_;
      node_count_ += 2;
      scratch_.nodes[node_index] = {parameters_.is_extra_tree ? split.threshold : compute_threshold(node, split),
                                    make_link(left_child, split.feature)};

      const NodeStatistics right = node.statistics - split.left;
      const bool is_smaller_right = right.row_count < split.left.row_count;
      const NodeStatistics smaller_statistics = is_smaller_right ? right : split.left;
      const NodeRows smaller_child{free_storage, compute_column_stride(smaller_statistics.row_count),
                                   smaller_statistics};
      const std::uint32_t smaller_index = left_child + (is_smaller_right ? 1 : 0);
      if (quantizes_per_node_ || parameters_.can_split(smaller_statistics.row_count, depth)) {
        partition_rows<true>(node, split, is_smaller_right, smaller_child);
        build_subtree(smaller_index, smaller_child, make_child_key(key, is_smaller_right), depth,
                      smaller_child.get_column(column_count_));
      } else {
        if (parameters_.can_split(node.statistics.row_count - smaller_statistics.row_count, depth)) {
          partition_rows<false>(node, split, is_smaller_right, smaller_child);
        }
        scratch_.nodes[smaller_index] = parameters_.make_leaf(smaller_statistics);
      }
      node.statistics = node.statistics - smaller_statistics;
      node_index = left_child + (is_smaller_right ? 0 : 1);
      key = make_child_key(key, !is_smaller_right);
    }
    scratch_.nodes[node_index] =
        quantizes_per_node_ ? make_unquantized_leaf(node) : parameters_.make_leaf(node.statistics);
  }

  /// Returns the best split of `node`. An extra tree's node becomes a leaf if each random cut leaves a side too small,
  /// and an outlying target would then bias all rows of that leaf, so fits with per-node quantization redraw the cuts.
  HWY_INLINE Split find_split(NodeRows& node, std::uint32_t key) {
    constexpr int kMaxAttemptCount = 16;
    if (quantizes_per_node_) quantize_targets(node);
    const bool may_retry = quantizes_per_node_ && parameters_.is_extra_tree && node.statistics.sum > 0;
    for (int attempt = 1;; ++attempt, key = mix_bits(key + attempt)) {
      const Split split = split_search_.find_best_split(node, key);
      if (split.gain > 0 || !may_retry || attempt == kMaxAttemptCount) return split;
    }
  }

  /// Quantizes the node's target range to kTargetBits bits, and updates its samples and statistics.
  HWY_NOINLINE void quantize_targets(NodeRows& node) const {
    const std::span rows(node.get_column(feature_count_ + 1), node.get_row_count());
    const double* targets = source_.unquantized_targets.data();
    double min_target = HUGE_VAL;
    double max_target = -HUGE_VAL;
    for (const std::int32_t row : rows) {
      min_target = std::min(min_target, targets[row]), max_target = std::max(max_target, targets[row]);
    }
    double scale = ((1 << kTargetBits) - 1) / (max_target - min_target);
    if (!std::isfinite(scale)) scale = 0;
    std::int32_t* samples = node.get_column(feature_count_);
    node.statistics.sum = 0;
    for (int index = 0; index < node.get_row_count(); ++index) {
      const auto target = static_cast<std::uint32_t>((targets[rows[index]] - min_target) * scale);
      const std::uint32_t weight = get_sample_weight(samples[index]);
      samples[index] = static_cast<std::int32_t>(make_sample(target, weight));
      node.statistics.sum += static_cast<std::int64_t>(weight * target);
    }
  }

  /// Returns a leaf computed from the unquantized targets. `partition_rows` is stable, so every instruction set sums in
  /// the same order.
  [[nodiscard]] HWY_NOINLINE Node make_unquantized_leaf(const NodeRows& node) const {
    double sum = 0;
    for (int index = 0; index < node.get_row_count(); ++index) {
      sum += get_sample_weight(node.get_column(feature_count_)[index]) *
             source_.unquantized_targets[node.get_column(feature_count_ + 1)[index]];
    }
    return {static_cast<float>(sum / node.statistics.weight * parameters_.leaf_scale), 0};
  }

  /// Returns the midpoint between the node's highest value on the left of `split` and its lowest value on the right.
  [[nodiscard]] HWY_INLINE float compute_threshold(const NodeRows& node, const Split& split) const {
    const std::int32_t* ranks = node.get_column(split.feature);
    const IntVector cut_rank = hn::Set(kInt, static_cast<std::int32_t>(split.cut_rank));
    IntVector max_left_rank = hn::Zero(kInt);
    IntVector min_right_rank = hn::Set(kInt, INT_MAX);
    for (int offset = 0; offset < node.get_row_count(); offset += kLaneCount) {
      const IntVector values = hn::LoadU(kInt, ranks + offset);
      const auto is_valid = mask_lanes_before(offset, node.get_row_count());
      max_left_rank =
          hn::IfThenElse(hn::AndNot(values > cut_rank, is_valid), hn::Max(max_left_rank, values), max_left_rank);
      min_right_rank =
          hn::IfThenElse(hn::And(values > cut_rank, is_valid), hn::Min(min_right_rank, values), min_right_rank);
    }
    const float* distinct_values =
        &source_.ranked_rows->distinct_values[split.feature * source_.ranked_rows->row_count];
    return compute_midpoint_threshold(distinct_values[reduce_max(max_left_rank)],
                                      distinct_values[reduce_min(min_right_rank)]);
  }

  /// Compacts the larger child's rows within `node` and, if CopySmallerChild, copies the others to `smaller_child`.
  template <bool CopySmallerChild>
  HWY_INLINE void partition_rows(const NodeRows& node, const Split& split, bool is_smaller_right,
                                 const NodeRows& smaller_child) const {
    const std::int32_t* ranks = node.get_column(split.feature);
    const IntVector cut_rank = hn::Set(kInt, static_cast<std::int32_t>(split.cut_rank));
    const auto invert_mask = hn::Set(kInt, is_smaller_right ? 0 : 1) > hn::Zero(kInt);
    const int column_count = column_count_;
    const int row_count = node.get_row_count();
    const std::size_t stride = node.stride;
    const std::size_t smaller_stride = smaller_child.stride;
    std::int32_t* larger_end = node.data;
    std::int32_t* smaller_end = smaller_child.data;
    const std::int32_t* input = node.data;
    // Lanes past the end are assigned to either child, and are written past that child's last row.
    for (int offset = 0; offset < row_count; offset += kLaneCount, input += kLaneCount) {
      const auto is_in_smaller = hn::Xor(hn::LoadU(kInt, ranks + offset) > cut_rank, invert_mask);
      const auto larger_indices = get_compress_indices(hn::Not(is_in_smaller));
      const auto smaller_indices = get_compress_indices(is_in_smaller);
      for (int column = 0; column < column_count; ++column) {
        const IntVector values = hn::LoadU(kInt, input + column * stride);
        hn::StoreU(hn::TableLookupLanes(values, larger_indices), kInt, larger_end + column * stride);
        if (CopySmallerChild) {
          hn::StoreU(hn::TableLookupLanes(values, smaller_indices), kInt, smaller_end + column * smaller_stride);
        }
      }
      const std::size_t smaller_count = hn::CountTrue(kInt, is_in_smaller);
      smaller_end += smaller_count;
      larger_end += kLaneCount - smaller_count;
    }
  }

  const TreeSource& source_;
  const int feature_count_;
  const TreeParameters parameters_;
  const bool quantizes_per_node_;  ///< If true, a node has an extra column of training row indices.
  const int column_count_;
  TreeScratch& scratch_;
  std::uint32_t node_count_ = 1;
  SplitSearch split_search_;
};

}  // namespace

forest::Tree run_tree_builder(const TreeSource& source, std::uint64_t key, TreeScratch& scratch) {
  return TreeBuilder(source, scratch).build_tree(key);
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {

HWY_EXPORT(run_tree_builder);

TreeSource::TreeSource(const forest::RankedRows& rows, const forest::ForestRequest& forest_request)
    : ranked_rows(&rows),
      request(&forest_request),
      stride(forest_request.rows.size() + kColumnPadding),
      unquantized_targets(forest_request.unquantized_targets.begin(), forest_request.unquantized_targets.end()) {
  columns.resize(stride * (rows.feature_count + 1));
  for_each_index(rows.feature_count + 1, [&](std::size_t column) {
    const bool is_target = std::cmp_equal(column, rows.feature_count);
    std::int32_t* output = &columns[column * stride];
    const std::size_t row_count = is_target ? forest_request.targets.size() : forest_request.rows.size();
    for (std::size_t row = 0; row < row_count; ++row) {
      output[row] = static_cast<std::int32_t>(
          is_target ? forest_request.targets[row] : rows.ranks[column * rows.row_count + forest_request.rows[row]]);
    }
    std::fill(output + row_count, output + stride, 0);
  });
}

forest::Tree build_tree(const TreeSource& source, std::uint64_t key, TreeScratch& scratch) {
  return HWY_DYNAMIC_DISPATCH(run_tree_builder)(source, key, scratch);
}

}  // namespace tropofit::cpu
#endif
