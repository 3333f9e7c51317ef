// Vectorised tree traversal. Neighbouring queries follow similar paths, so queries are sorted along a Z-order curve and
// traverse a tree in groups that are four vectors wide. A bit mask selects the group's queries that reach a node, so a
// group visits each node at most once.
#include "cpu/tree_traversal.hpp"

#include <hwy/contrib/sort/vqsort.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tree_traversal.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Adds one tree's leaf values to `sums` for the first `query_count` queries of a batch, rounded up to kMaskWidth.
void traverse_tree(const forest::Node* nodes, const float* values, std::uint32_t query_count, double* sums) {
  constexpr hn::ScalableTag<float> kFloat;
  constexpr int kLaneCount = hn::MaxLanes(kFloat);
  constexpr int kMaskWidth = 4 * kLaneCount;
  struct QueryMask {
    std::uint64_t bits;  // Bit i selects query `first_query` + i.
    std::uint32_t first_query, node_index;
  };
  struct SplitMasks {
    std::uint64_t left, right;
    std::uint32_t left_child;  // 0 at a leaf.
  };
  std::array<SplitMasks, LeafSums::kBatchSize> splits;
  // No mask is empty. Each list has one extra entry, because the branchless append writes before it tests.
  std::array<std::array<QueryMask, LeafSums::kBatchSize + 1>, 2> frontiers;
  std::array<QueryMask, LeafSums::kBatchSize + 1> leaf_masks;
  QueryMask* leaf_masks_end = leaf_masks.data();
  QueryMask* frontier_end = frontiers[0].data();
  for (std::uint32_t first_query = 0; first_query < query_count; first_query += kMaskWidth) {
    *frontier_end++ = {UINT64_MAX >> (64 - kMaskWidth), first_query, 0};
  }

  for (int frontier_index = 0; frontier_end != frontiers[frontier_index].data(); frontier_index ^= 1) {
    const std::span query_masks(frontiers[frontier_index].data(), frontier_end);
    frontier_end = frontiers[frontier_index ^ 1].data();
    // Use two loops, because a store whose address depends on a load stalls subsequent loads.
    for (std::size_t index = 0; index < query_masks.size(); ++index) {
      const QueryMask query_mask = query_masks[index];
      const forest::Node node = nodes[query_mask.node_index];
      const float* column = values + node.get_feature() * LeafSums::kBatchSize + query_mask.first_query;
      std::uint64_t right_bits = 0;
      for (int lane = 0; lane < kMaskWidth; lane += kLaneCount) {
        std::uint64_t bits = 0;
        hn::StoreMaskBits(kFloat, hn::Load(kFloat, column + lane) > hn::Set(kFloat, node.value),
                          reinterpret_cast<std::uint8_t*>(&bits));
        right_bits |= bits << lane;
      }
      __builtin_prefetch(nodes + node.get_left_child());
      const std::uint64_t active_bits = query_mask.bits & -static_cast<std::uint64_t>(node.link != 0);
      splits[index] = {active_bits & ~right_bits, active_bits & right_bits, node.get_left_child()};
    }
    for (std::size_t index = 0; index < query_masks.size(); ++index) {
      const QueryMask query_mask = query_masks[index];
      const SplitMasks split = splits[index];
      *leaf_masks_end = query_mask;
      leaf_masks_end += split.left_child == 0 ? 1 : 0;
      *frontier_end = {split.left, query_mask.first_query, split.left_child};
      frontier_end += split.left != 0 ? 1 : 0;
      *frontier_end = {split.right, query_mask.first_query, split.left_child + 1};
      frontier_end += split.right != 0 ? 1 : 0;
    }
  }

  alignas(64) std::array<float, LeafSums::kBatchSize> leaf_values{};
  for (const QueryMask query_mask : std::span(leaf_masks.data(), leaf_masks_end)) {
    const auto leaf_value = hn::Set(kFloat, nodes[query_mask.node_index].value);
    for (int lane = 0; lane < kMaskWidth; lane += kLaneCount) {
      const std::uint64_t bits = query_mask.bits >> lane;
      const auto is_selected = hn::LoadMaskBits(kFloat, reinterpret_cast<const std::uint8_t*>(&bits));
      float* address = &leaf_values[query_mask.first_query + lane];
      hn::Store(hn::IfThenElse(is_selected, leaf_value, hn::Load(kFloat, address)), kFloat, address);
    }
  }
  for (int query = 0; query < LeafSums::kBatchSize; ++query) sums[query] += leaf_values[query];
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {
namespace {

HWY_EXPORT(traverse_tree);

/// Computes Z-order keys within the bounding box of a sample of the queries.
class MortonEncoder {
 public:
  MortonEncoder(std::span<const float> values, int feature_count) {
    constexpr int kSampleSize = 4096;
    const std::size_t sample_stride = ceil_divide(values.size() / feature_count, kSampleSize) * feature_count;
    for (int feature = 0; feature < feature_count && std::ssize(axes_) < kKeyBits; ++feature) {
      float min_value = INFINITY;
      float max_value = -INFINITY;
      for (std::size_t index = feature; index < values.size(); index += sample_stride) {
        min_value = std::min(min_value, values[index]);
        max_value = std::max(max_value, values[index]);
      }
      if (max_value > min_value) {
        axes_.push_back({feature, min_value, max_value, kMaxCell / (double{max_value} - min_value)});
      }
    }
    const int axis_count = std::max<int>(1, std::ssize(axes_));
    for (std::uint32_t cell = 0; cell <= kMaxCell; ++cell) {
      for (int bit = 0; bit < kCellBits && bit * axis_count < kKeyBits; ++bit) {
        dilated_bits_[cell] |= (cell >> (kCellBits - 1 - bit) & 1) << (kKeyBits - 1 - bit * axis_count);
      }
    }
  }

  [[nodiscard]] std::uint32_t compute_key(const float* query) const {
    std::uint32_t bits = 0;
    for (std::size_t index = 0; index < axes_.size(); ++index) {
      const auto [feature, min_value, max_value, scale] = axes_[index];
      bits |= dilated_bits_[static_cast<int>((double{std::clamp(query[feature], min_value, max_value)} - min_value) *
                                             scale)] >>
              index;
    }
    return bits;
  }

 private:
  static constexpr int kKeyBits = 32, kCellBits = 10, kMaxCell = (1 << kCellBits) - 1;
  struct Axis {
    int feature;
    float min_value, max_value;
    double scale;
  };
  std::vector<Axis> axes_;
  std::array<std::uint32_t, kMaxCell + 1> dilated_bits_{};  // A cell index, dilated to interleave with the other axes.
};

}  // namespace

LeafSums::LeafSums(std::span<const float> values, int feature_count)
    : feature_count_(feature_count),
      sort_keys_(values.size() / feature_count),
      values_(round_up(sort_keys_.size(), kBatchSize) * feature_count),
      sums_(round_up(sort_keys_.size(), kBatchSize), 0.0) {
  const MortonEncoder encoder(values, feature_count);
  for_each_row(sort_keys_.size(), [&](std::size_t query) {
    sort_keys_[query] = std::uint64_t{encoder.compute_key(&values[query * feature_count])} << 32 | query;
  });
  hwy::Sorter()(sort_keys_.data(), sort_keys_.size(), hwy::SortAscending());
  for_each_row(sums_.size(), [&](std::size_t sorted_index) {
    const std::size_t query = static_cast<std::uint32_t>(sort_keys_[std::min(sorted_index, sort_keys_.size() - 1)]);
    float* output = &values_[sorted_index / kBatchSize * kBatchSize * feature_count + sorted_index % kBatchSize];
    for (int feature = 0; feature < feature_count; ++feature) {
      output[feature * kBatchSize] = values[query * feature_count + feature];
    }
  });
}

void LeafSums::add_trees(std::span<const forest::Tree> trees) {
  // Large blocks reuse a tree's nodes in cache, and small blocks balance the load between threads.
  constexpr std::size_t kMaxBatchesPerBlock = 32;
  const std::size_t batch_count = sums_.size() / kBatchSize;
  const std::size_t batches_per_block =
      std::clamp<std::size_t>(batch_count / (4 * tbb::this_task_arena::max_concurrency()), 1, kMaxBatchesPerBlock);
  for_each_block(sort_keys_.size(), batches_per_block * kBatchSize, [&](std::size_t begin, std::size_t end) {
    for (const forest::Tree& tree : trees) {
      for (std::size_t first_query = begin; first_query < end; first_query += kBatchSize) {
        const auto query_count = static_cast<std::uint32_t>(std::min<std::size_t>(kBatchSize, end - first_query));
        HWY_DYNAMIC_DISPATCH(traverse_tree)(tree.data(), &values_[first_query * feature_count_], query_count,
                                            &sums_[first_query]);
      }
    }
  });
}

void LeafSums::copy_sums(std::span<double> sums) const {
  for_each_sum([&](std::uint32_t query, double sum) { sums[query] = sum; });
}

}  // namespace tropofit::cpu
#endif
