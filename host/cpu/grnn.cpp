// The GRNN kernel sums on the CPU. Each task processes one query tile, with one query per SIMD lane.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "base/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/denormals.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/grnn.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp2-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {
namespace {

using namespace grnn;

constexpr int kVectorsPerTile = kTileRows / kLaneCount;

/// One value per query of a tile.
template <class T>
struct alignas(64) PerQuery : std::array<T, kTileRows> {};

HWY_INLINE FloatVector load_vector(const PerQuery<float>& values, int vector) {
  return hn::Load(kFloat, &values[vector * kLaneCount]);
}

/// Computes the kernel sums of one query tile. All distances in this class are squared.
class QueryTile {
 public:
  QueryTile(const KernelSumRequest& request, std::size_t tile)
      : sources_(*request.sources),
        tile_range_(request.tile_ranges[tile]),
        feature_count_(sources_.feature_count),
        record_width_(get_record_width(feature_count_)),
        spread_count_(static_cast<int>(request.decay_rates.size())) {
    const Tiles& queries = *request.queries;
    for (int slot = 0; slot < kTileRows; ++slot) {
      const int valid_slot = queries.rows[tile * kTileRows + slot] < 0 ? 0 : slot;
      const float fold = queries.records[(tile * kTileRows + valid_slot) * record_width_ + kFoldIndex];
      skipped_fold_[slot] = request.should_skip_query_fold ? fold : kNoFold;
      target_centre_[slot] = request.target_centres[static_cast<std::size_t>(fold)];
      for (int feature = 0; feature < feature_count_; ++feature) {
        float64_coordinates_[feature][slot] =
            queries.coordinates[(tile * feature_count_ + feature) * kTileRows + valid_slot];
        float32_coordinates_[feature][slot] = static_cast<float>(float64_coordinates_[feature][slot]);
      }
    }
    for (int feature = 0; feature < feature_count_; ++feature) {
      query_bounds_[feature] = std::ranges::minmax(float32_coordinates_[feature]);
    }
    std::ranges::copy(request.decay_rates, decay_rates_.begin());
    min_weight_sum_.fill(1);
  }

  void find_min_distances() {
    min_distance_.fill(INFINITY);
    min_distance_upper_bound_.fill(INFINITY);
    for (int visit_index = 0; visit_index < tile_range_.tile_count; ++visit_index) {
      const std::size_t tile = tile_range_.get_tile(visit_index);
      if (compute_box_distance(tile) >= max_nearest_distance_ || compute_min_gap(tile) >= 0) continue;
      for (int source = 0; source < kTileRows; ++source) {
        const PerQuery<double> distances = compute_float64_distances(tile, source);
        for (int slot = 0; slot < kTileRows; ++slot) {
          min_distance_[slot] = distances[slot] < min_distance_[slot] ? distances[slot] : min_distance_[slot];
        }
      }
      for (int slot = 0; slot < kTileRows; ++slot) {
        min_distance_upper_bound_[slot] = static_cast<float>(min_distance_[slot]) * (2 - kRoundingMargin);
      }
      max_nearest_distance_ = std::ranges::max(min_distance_upper_bound_);
    }
    for (int slot = 0; slot < kTileRows; ++slot) negated_min_distance_[slot] = -static_cast<float>(min_distance_[slot]);
  }

  void compute_sums() {
    constexpr float kUnderflowExponent = 160;  // 2^-160 is 0 in float32.
    const float min_decay_rate = *std::min_element(decay_rates_.begin(), decay_rates_.begin() + spread_count_);
    const float zero_weight_distance = max_nearest_distance_ + kUnderflowExponent / min_decay_rate;
    int float32_spread_count = 0;
    while (float32_spread_count < spread_count_ &&
           !needs_float64(decay_rates_[float32_spread_count], max_nearest_distance_)) {
      ++float32_spread_count;
    }
    int summed_tile_count = 0;
    for (int visit_index = 0; visit_index < tile_range_.tile_count; ++visit_index) {
      const std::size_t tile = tile_range_.get_tile(visit_index);
      if (compute_box_distance(tile) > zero_weight_distance) continue;
      const float gap = std::max(compute_min_gap(tile), 0.0F);
      const int active_spread_count =
          spread_count_ <= kLaneCount ? select_active_spreads<kLaneCount>(gap) : select_active_spreads<kTileRows>(gap);
      if (active_spread_count == 0) continue;
      if (active_spread_count > float32_spread_count) {
        compute_float64_gaps(tile);
      } else {
        compute_float32_gaps(tile);
      }
      centre_targets(tile);
      for (int spread = 0; spread < active_spread_count; ++spread) accumulate_spread(spread);
      visit_count_ += active_spread_count;
      if (++summed_tile_count % kTilesPerFlush == 0) flush_partial_sums();
    }
    flush_partial_sums();
  }

  void write_sums(std::size_t tile, KernelSums& sums) const {
    sums.visit_counts[tile] = visit_count_;
    std::ranges::copy(min_distance_, &sums.min_squared_distances[tile * kTileRows]);
    for (int spread = 0; spread < spread_count_; ++spread) {
      const std::size_t offset = (tile * spread_count_ + spread) * kTileRows;
      for (int slot = 0; slot < kTileRows; ++slot) {
        sums.weight_sums[offset + slot] = totals_[spread].weight[slot];
        sums.weighted_means[offset + slot] = totals_[spread].target[slot] / totals_[spread].weight[slot];
      }
    }
  }

 private:
  struct WeightedSums {
    PerQuery<float> weight, target;
  };

  [[nodiscard]] const float* get_record(std::size_t tile, int source) const {
    return &sources_.records[(tile * kTileRows + source) * record_width_];
  }

  [[nodiscard]] const float* get_bounding_box(std::size_t tile) const {
    return &sources_.bounding_boxes[tile * (record_width_ - kFirstCoordinateIndex) * 2];
  }

  /// Returns a lower bound on the distance between the bounding boxes of the queries and of `tile`. It is looser than
  /// the per-query distances of `compute_min_gap`, even after rounding, and cheaper.
  [[nodiscard]] HWY_INLINE float compute_box_distance(std::size_t tile) const {
    const float* box = get_bounding_box(tile);
    float distance = 0;
    for (int feature = 0; feature < feature_count_; ++feature) {
      const auto [low, high] = query_bounds_[feature];
      const float separation = std::max(box[2 * feature] - high, low - box[2 * feature + 1]);
      distance += std::max(separation * std::abs(separation), 0.0F);
    }
    return distance * (kRoundingMargin * kRoundingMargin);
  }

  /// Returns a lower bound on the gap between any query and any source in `tile`.
  [[nodiscard]] HWY_INLINE float compute_min_gap(std::size_t tile) const {
    const float* box = get_bounding_box(tile);
    FloatVector min_gap = hn::Set(kFloat, INFINITY);
    for (int vector = 0; vector < kVectorsPerTile; ++vector) {
      FloatVector distance = hn::Zero(kFloat);
      for (int feature = 0; feature < feature_count_; ++feature) {
        const FloatVector query = load_vector(float32_coordinates_[feature], vector);
        const FloatVector distance_to_box =
            query - hn::Clamp(query, hn::Set(kFloat, box[2 * feature]), hn::Set(kFloat, box[2 * feature + 1]));
        distance = hn::MulAdd(distance_to_box, distance_to_box, distance);
      }
      min_gap = hn::Min(min_gap, hn::MulSub(distance, hn::Set(kFloat, kRoundingMargin),
                                            load_vector(min_distance_upper_bound_, vector)));
    }
    return hn::GetLane(hn::MinOfLanes(kFloat, min_gap));
  }

  /// Returns the number of spreads, counted from the widest, that must sum a tile whose minimum gap is `gap`. For each
  /// remaining spread, adds the tile's weight bound to `skipped_weight_`. `MaxSpreadCount` is a multiple of kLaneCount,
  /// and at least `spread_count_`.
  template <int MaxSpreadCount>
  HWY_INLINE int select_active_spreads(float gap) {
    PerQuery<float> weight_bounds;
    for (int vector = 0; vector < MaxSpreadCount / kLaneCount; ++vector) {
      const FloatVector weight =
          approximate_exp2(load_vector(decay_rates_, vector) * hn::Set(kFloat, -gap), kCoarseExp2);
      hn::Store(weight * hn::Set(kFloat, kTileRows), kFloat, &weight_bounds[vector * kLaneCount]);
    }
    int active_spread_count = 0;
#pragma GCC unroll 1  // Complete unrolling can prevent vectorisation.
    for (int spread = 0; spread < MaxSpreadCount; ++spread) {
      const bool is_needed = (spread < spread_count_) &
                             !can_skip_tile(weight_bounds[spread], skipped_weight_[spread], min_weight_sum_[spread]);
      active_spread_count = std::max(active_spread_count, is_needed ? spread + 1 : 0);
    }
#pragma GCC unroll 1
    for (int spread = 0; spread < MaxSpreadCount; ++spread) {
      skipped_weight_[spread] += spread >= active_spread_count ? weight_bounds[spread] : 0;
    }
    return active_spread_count;
  }

  /// Returns each query's distance to `source`, or infinity if the query skips the source's fold.
  [[nodiscard]] HWY_INLINE PerQuery<double> compute_float64_distances(std::size_t tile, int source) const {
    PerQuery<double> distances;
    const float fold = get_record(tile, source)[kFoldIndex];
    for (int slot = 0; slot < kTileRows; ++slot) distances[slot] = fold == skipped_fold_[slot] ? INFINITY : 0;
    for (int feature = 0; feature < feature_count_; ++feature) {
      const double coordinate = sources_.coordinates[(tile * feature_count_ + feature) * kTileRows + source];
      for (int slot = 0; slot < kTileRows; ++slot) {
        const double difference = float64_coordinates_[feature][slot] - coordinate;
        distances[slot] += difference * difference;
      }
    }
    return distances;
  }

  void compute_float64_gaps(std::size_t tile) {
    for (int source = 0; source < kTileRows; ++source) {
      const PerQuery<double> distances = compute_float64_distances(tile, source);
      for (int slot = 0; slot < kTileRows; ++slot) {
        gaps_[source][slot] = static_cast<float>(distances[slot] - min_distance_[slot]);
      }
    }
  }

  HWY_INLINE void compute_float32_gaps(std::size_t tile) {
    constexpr int kSourceBatchSize = 8;
    const float* records = get_record(tile, 0);
    const std::size_t record_width = record_width_;
    for (int vector = 0; vector < kVectorsPerTile; ++vector) {
      for (int first_source = 0; first_source < kTileRows; first_source += kSourceBatchSize) {
        std::array<FloatVector, kSourceBatchSize> gaps;
        for (int source = 0; source < kSourceBatchSize; ++source) {
          const auto is_same_fold = hn::Set(kFloat, records[(first_source + source) * record_width + kFoldIndex]) ==
                                    load_vector(skipped_fold_, vector);
          gaps[source] =
              hn::IfThenElse(is_same_fold, hn::Set(kFloat, INFINITY), load_vector(negated_min_distance_, vector));
        }
        for (int feature = 0; feature < feature_count_; ++feature) {
          const FloatVector query = load_vector(float32_coordinates_[feature], vector);
          for (int source = 0; source < kSourceBatchSize; ++source) {
            const FloatVector difference =
                query -
                hn::Set(kFloat, records[(first_source + source) * record_width + kFirstCoordinateIndex + feature]);
            gaps[source] = hn::MulAdd(difference, difference, gaps[source]);
          }
        }
        for (int source = 0; source < kSourceBatchSize; ++source) {
          hn::Store(gaps[source], kFloat, &gaps_[first_source + source][vector * kLaneCount]);
        }
      }
    }
  }

  HWY_INLINE void centre_targets(std::size_t tile) {
    const float* values = get_record(tile, 0);
    for (int source = 0; source < kTileRows; ++source, values += record_width_) {
      const FloatVector high = hn::Set(kFloat, values[kTargetHighIndex]);
      const FloatVector low = hn::Set(kFloat, values[kTargetLowIndex]);
      for (int vector = 0; vector < kVectorsPerTile; ++vector) {
        hn::Store(high - load_vector(target_centre_, vector) + low, kFloat, &targets_[source][vector * kLaneCount]);
      }
    }
  }

  HWY_INLINE void accumulate_spread(int spread) {
    const FloatVector negated_rate = hn::Set(kFloat, -decay_rates_[spread]);
    WeightedSums& partial_sums = partial_sums_[spread];
    for (int first_vector = 0; first_vector < kVectorsPerTile; first_vector += 2) {
      std::array weights{load_vector(partial_sums.weight, first_vector),
                         load_vector(partial_sums.weight, first_vector + 1)};
      std::array targets{load_vector(partial_sums.target, first_vector),
                         load_vector(partial_sums.target, first_vector + 1)};
#pragma GCC unroll 4
      for (int source = 0; source < kTileRows; ++source) {
        for (int pair_index = 0; pair_index < 2; ++pair_index) {
          const FloatVector weight =
              approximate_exp2(load_vector(gaps_[source], first_vector + pair_index) * negated_rate, kCoarseExp2);
          weights[pair_index] += weight;
          targets[pair_index] =
              hn::MulAdd(weight, load_vector(targets_[source], first_vector + pair_index), targets[pair_index]);
        }
      }
      for (int pair_index = 0; pair_index < 2; ++pair_index) {
        hn::Store(weights[pair_index], kFloat, &partial_sums.weight[(first_vector + pair_index) * kLaneCount]);
        hn::Store(targets[pair_index], kFloat, &partial_sums.target[(first_vector + pair_index) * kLaneCount]);
      }
    }
  }

  void flush_partial_sums() {
    for (int spread = 0; spread < spread_count_; ++spread) {
      for (int slot = 0; slot < kTileRows; ++slot) {
        flush_partial_sum(partial_sums_[spread].weight[slot], totals_[spread].weight[slot]);
        flush_partial_sum(partial_sums_[spread].target[slot], totals_[spread].target[slot]);
      }
      FloatVector min_weight = load_vector(totals_[spread].weight, 0);
      for (int vector = 1; vector < kVectorsPerTile; ++vector) {
        min_weight = hn::Min(min_weight, load_vector(totals_[spread].weight, vector));
      }
      min_weight_sum_[spread] = std::max(1.0F, hn::GetLane(hn::MinOfLanes(kFloat, min_weight)));
    }
  }

  const Tiles& sources_;
  const TileRange tile_range_;
  const int feature_count_, record_width_, spread_count_;
  int visit_count_ = 0;
  float max_nearest_distance_ = INFINITY;  // The maximum of `min_distance_upper_bound_`.
  PerQuery<float> skipped_fold_, target_centre_, min_distance_upper_bound_, negated_min_distance_;
  PerQuery<double> min_distance_;
  PerQuery<float> decay_rates_{}, skipped_weight_{}, min_weight_sum_;  // One entry per spread.
  std::array<PerQuery<float>, kTileRows> gaps_, targets_;              // [source][query]
  std::array<WeightedSums, kSpreadsPerPass> partial_sums_{}, totals_{};
  std::array<PerQuery<float>, kMaxFeatures> float32_coordinates_;
  std::array<PerQuery<double>, kMaxFeatures> float64_coordinates_;
  std::array<std::ranges::minmax_result<float>, kMaxFeatures> query_bounds_;
};

}  // namespace

void compute_tile_sums(const grnn::KernelSumRequest& request, std::size_t tile, grnn::KernelSums& sums) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  QueryTile query_tile(request, tile);
  query_tile.find_min_distances();
  query_tile.compute_sums();
  query_tile.write_sums(tile, sums);
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {
namespace {

HWY_EXPORT(compute_tile_sums);

class HostResidentTiles final : public grnn::ResidentTiles {
 public:
  explicit HostResidentTiles(grnn::CrossValidationTiles tiles) : tiles_(std::move(tiles)) {}

  void multiply_coordinates(std::span<const double> factors) override {
    for (grnn::Tiles* tiles : {&tiles_.sources, &tiles_.queries}) {
      const grnn::MutableTilesView view{tiles->feature_count, grnn::get_record_width(tiles->feature_count),
                                        tiles->coordinates.data(), tiles->records.data(), tiles->bounding_boxes.data()};
      for_each_index(tiles->tile_count, [&](std::size_t tile) {
        for (int feature = 0; feature < view.feature_count; ++feature) {
          if (factors[feature] != 1) view.multiply_coordinates(tile, feature, factors[feature]);
        }
      });
    }
  }

  [[nodiscard]] grnn::KernelSums compute_kernel_sums(std::span<const float> decay_rates,
                                                     const ProgressCallback& on_progress) const override {
    return get_grnn_operations().compute_kernel_sums(
        {&tiles_.sources, &tiles_.queries, tiles_.tile_ranges, tiles_.target_centres, true, decay_rates}, on_progress);
  }

 private:
  grnn::CrossValidationTiles tiles_;
};

class GrnnOperations final : public grnn::Operations {
 public:
  [[nodiscard]] grnn::KernelSums compute_kernel_sums(const grnn::KernelSumRequest& request,
                                                     const ProgressCallback& on_progress) const override {
    grnn::KernelSums sums(request.queries->tile_count, request.decay_rates.size());
    for_each_index(request.queries->tile_count, [&](std::size_t tile) {
      HWY_DYNAMIC_DISPATCH(compute_tile_sums)(request, tile, sums);
      on_progress(1.0 / request.queries->tile_count);
    });
    return sums;
  }

  [[nodiscard]] std::unique_ptr<grnn::ResidentTiles> load_tiles(grnn::CrossValidationTiles&& tiles) const override {
    return std::make_unique<HostResidentTiles>(std::move(tiles));
  }
};

}  // namespace

const grnn::Operations& get_grnn_operations() {
  static const GrnnOperations operations;
  return operations;
}

}  // namespace tropofit::cpu
#endif
