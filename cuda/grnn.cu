// The CUDA implementation of the GRNN kernel sums. A block processes one query tile, with one query per lane. The
// block's warps visit the source tiles round-robin, and all lanes of a warp read the same source.
#include <algorithm>
#include <memory>

#include "operations.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {
namespace {

using namespace grnn;

constexpr int kWarpsPerBlock = 4;
constexpr int kSourceBatchSize = 8;  // The number of sources whose distances are held in registers.

struct TilesView {
  const double* coordinates;
  const float* records;
  const float* bounding_boxes;
};

struct KernelSumView {
  TilesView sources, queries;
  const TileRange* tile_ranges;
  const float* target_centres;
  int feature_count, spread_count;
  bool should_skip_query_fold;
  float negated_rates[kSpreadsPerPass];
  double* min_squared_distances;
  float* weight_sums;
  float* weighted_means;
  int* visit_counts;
};

struct WarpSums {
  float weight[kSpreadsPerPass][kTileRows];
  float target[kSpreadsPerPass][kTileRows];
};

/// Returns the minimum of `value` over the warp, clamped to at least 0.
__device__ float reduce_non_negative_min(float value) {
  return __int_as_float(__reduce_min_sync(kFullWarpMask, __float_as_int(fmaxf(value, 0))));
}

template <int Width>
class Query {
 public:
  __device__ Query(const KernelSumView& request, std::size_t tile) : request_(request) {
    const float* records = request.queries.records + tile * kTileRows * Width;
    const unsigned slot = records[threadIdx.x * Width + kFoldIndex] == kPaddingFold ? 0 : threadIdx.x;
    load_record(records + slot * Width, record_);
    exact_coordinates_ = request.queries.coordinates + tile * request.feature_count * kTileRows + slot;
    skipped_fold_ = request.should_skip_query_fold ? record_[kFoldIndex] : kNoFold;
    target_centre_ = request.target_centres[static_cast<int>(record_[kFoldIndex])];
  }

  /// Returns a lower bound on the squared distance to any source in `tile`.
  [[nodiscard]] __device__ float compute_box_distance(std::size_t tile) const {
    const auto* box =
        reinterpret_cast<const float2*>(request_.sources.bounding_boxes) + tile * (Width - kFirstCoordinateIndex);
    float distance = 0;
#pragma unroll
    for (int index = kFirstCoordinateIndex; index < Width; ++index) {
      const float2 interval = __ldg(box + index - kFirstCoordinateIndex);
      const float axis_distance = record_[index] - fminf(fmaxf(record_[index], interval.x), interval.y);
      distance += axis_distance * axis_distance;
    }
    return distance * kRoundingMargin;
  }

  /// Computes the float64 squared distances to the sources of `tile` from index `first_source`. Sources in the skipped
  /// fold get infinity.
  __device__ void compute_exact_distances(std::size_t tile, int first_source,
                                          double (&distances)[kSourceBatchSize]) const {
    const float* folds = request_.sources.records + (tile * kTileRows + first_source) * Width + kFoldIndex;
#pragma unroll
    for (int source = 0; source < kSourceBatchSize; ++source) {
      distances[source] = __ldg(folds + source * Width) == skipped_fold_ ? INFINITY : 0;
    }
    const double* coordinates = request_.sources.coordinates + tile * request_.feature_count * kTileRows + first_source;
#pragma unroll 1
    for (int offset = 0; offset < request_.feature_count * kTileRows; offset += kTileRows) {
      const double query_coordinate = __ldg(exact_coordinates_ + offset);
#pragma unroll
      for (int source = 0; source < kSourceBatchSize; ++source) {
        const double difference = query_coordinate - __ldg(coordinates + offset + source);
        distances[source] = fma(difference, difference, distances[source]);
      }
    }
  }

  /// Computes the centred targets of the sources of `tile` from index `first_source`, and their gaps: the
  /// squared distance minus that of the nearest source.
  __device__ void compute_gaps_and_targets(std::size_t tile, int first_source, float negated_nearest_distance,
                                           float (&gaps)[kSourceBatchSize], float (&targets)[kSourceBatchSize]) const {
    const float* __restrict__ records = request_.sources.records + (tile * kTileRows + first_source) * Width;
#pragma unroll
    for (int source = 0; source < kSourceBatchSize; ++source) {
      float source_record[Width];
      load_record(records + source * Width, source_record);
      gaps[source] = source_record[kFoldIndex] == skipped_fold_ ? INFINITY : negated_nearest_distance;
#pragma unroll
      for (int index = kFirstCoordinateIndex; index < Width; ++index) {
        const float difference = record_[index] - source_record[index];
        gaps[source] += difference * difference;
      }
      targets[source] = source_record[kTargetHighIndex] - target_centre_ + source_record[kTargetLowIndex];
    }
  }

 private:
  const KernelSumView& request_;
  float record_[Width];
  const double* exact_coordinates_;
  float skipped_fold_, target_centre_;
};

__device__ float get_upper_bound(double distance) { return static_cast<float>(distance) * (2 - kRoundingMargin); }

template <int Width>
__global__ void __launch_bounds__(kTileRows* kWarpsPerBlock)
    find_nearest_kernel(const __grid_constant__ KernelSumView request, std::size_t first_tile) {
  __shared__ double warp_minima[kWarpsPerBlock][kTileRows];
  const std::size_t query_tile = first_tile + blockIdx.x;
  const Query<Width> query(request, query_tile);
  const TileRange tile_range = request.tile_ranges[query_tile];
  double nearest_distance = INFINITY;
  float nearest_upper_bound = INFINITY;
  for (int visit_index = threadIdx.y; visit_index < tile_range.tile_count; visit_index += kWarpsPerBlock) {
    const std::size_t tile = tile_range.get_tile(visit_index);
    if (__all_sync(kFullWarpMask, query.compute_box_distance(tile) >= nearest_upper_bound)) continue;
    for (int first_source = 0; first_source < kTileRows; first_source += kSourceBatchSize) {
      double distances[kSourceBatchSize];
      query.compute_exact_distances(tile, first_source, distances);
#pragma unroll
      for (const double distance : distances) nearest_distance = fmin(nearest_distance, distance);
    }
    nearest_upper_bound = get_upper_bound(nearest_distance);
  }
  warp_minima[threadIdx.y][threadIdx.x] = nearest_distance;
  __syncthreads();
  for (const auto& lane_minima : warp_minima) nearest_distance = fmin(nearest_distance, lane_minima[threadIdx.x]);
  if (threadIdx.y == 0) request.min_squared_distances[query_tile * kTileRows + threadIdx.x] = nearest_distance;
}

/// Accumulates a warp's kernel sums. Lane s also tracks a bound on the weight that spread s has skipped.
class Accumulator {
 public:
  __device__ Accumulator(const KernelSumView& request, WarpSums& warp_sums)
      : request_(request),
        warp_sums_(warp_sums),
        has_spread_(static_cast<int>(threadIdx.x) < request.spread_count),
        negated_rate_(request.negated_rates[has_spread_ ? threadIdx.x : 0]) {
    for (int spread = 0; spread < kSpreadsPerPass; ++spread) {
      warp_sums.weight[spread][threadIdx.x] = warp_sums.target[spread][threadIdx.x] = 0;
    }
  }

  /// Returns the number of spreads, starting from the widest, for which float32 distances suffice.
  [[nodiscard]] __device__ int count_float32_spreads(float nearest_distance) const {
    const float max_nearest_distance =
        __int_as_float(__reduce_max_sync(kFullWarpMask, __float_as_int(nearest_distance)));
    return __popc(__ballot_sync(kFullWarpMask, has_spread_ && !needs_float64(-negated_rate_, max_nearest_distance)));
  }

  /// Returns the number of spreads, starting from the widest, that must sum a tile at `min_gap`. The other
  /// spreads add the tile's weight bound to their skipped weight.
  __device__ int select_active_spreads(float min_gap) {
    const float weight_bound = kTileRows * approximate_exp2(negated_rate_ * min_gap);
    const bool is_needed = has_spread_ && !can_skip_tile(weight_bound, skipped_weight_, min_weight_sum_);
    const int active_spread_count = kWarpSize - __clz(static_cast<int>(__ballot_sync(kFullWarpMask, is_needed)));
    skipped_weight_ += static_cast<int>(threadIdx.x) >= active_spread_count ? weight_bound : 0;
    return active_spread_count;
  }

  __device__ void add_sources(int active_spread_count, const float (&gaps)[kSourceBatchSize],
                              const float (&targets)[kSourceBatchSize]) {
#pragma unroll
    for (int spread = 0; spread < kSpreadsPerPass; ++spread) {
      if (spread >= active_spread_count) break;
#pragma unroll
      for (int source = 0; source < kSourceBatchSize; ++source) {
        const float weight = approximate_exp2(gaps[source] * request_.negated_rates[spread]);
        weights_[spread] += weight;
        targets_[spread] += weight * targets[source];
      }
    }
  }

  __device__ void flush_sums() {
#pragma unroll
    for (int spread = 0; spread < kSpreadsPerPass; ++spread) {
      if (spread >= request_.spread_count) break;
      flush_partial_sum(weights_[spread], warp_sums_.weight[spread][threadIdx.x]);
      flush_partial_sum(targets_[spread], warp_sums_.target[spread][threadIdx.x]);
      const float min_weight = reduce_non_negative_min(warp_sums_.weight[spread][threadIdx.x]);
      if (static_cast<int>(threadIdx.x) == spread) min_weight_sum_ = fmaxf(min_weight_sum_, min_weight);
    }
  }

 private:
  const KernelSumView& request_;
  WarpSums& warp_sums_;
  float weights_[kSpreadsPerPass] = {};
  float targets_[kSpreadsPerPass] = {};
  bool has_spread_;
  float negated_rate_;
  float skipped_weight_ = 0;
  float min_weight_sum_ = 1.0F / kWarpsPerBlock;  // Initially this warp's fraction of the nearest source's weight.
};

template <int Width>
__global__ void __launch_bounds__(kTileRows* kWarpsPerBlock, Width <= 12 ? 4 : 2)
    sum_weights_kernel(const __grid_constant__ KernelSumView request, std::size_t first_tile) {
  __shared__ WarpSums warp_sums[kWarpsPerBlock];
  const std::size_t query_tile = first_tile + blockIdx.x;
  const Query<Width> query(request, query_tile);
  const TileRange tile_range = request.tile_ranges[query_tile];
  const double nearest_distance = request.min_squared_distances[query_tile * kTileRows + threadIdx.x];
  const float nearest_upper_bound = get_upper_bound(nearest_distance);
  const float negated_nearest_distance = -static_cast<float>(nearest_distance);
  Accumulator accumulator(request, warp_sums[threadIdx.y]);
  const int float32_spread_count = accumulator.count_float32_spreads(nearest_upper_bound);

  int summed_tile_count = 0;
  int visit_count = 0;
  for (int visit_index = threadIdx.y; visit_index < tile_range.tile_count; visit_index += kWarpsPerBlock) {
    const std::size_t tile = tile_range.get_tile(visit_index);
    const int active_spread_count = accumulator.select_active_spreads(
        reduce_non_negative_min(query.compute_box_distance(tile) - nearest_upper_bound));
    if (active_spread_count == 0) continue;
#pragma unroll 1
    for (int first_source = 0; first_source < kTileRows; first_source += kSourceBatchSize) {
      float gaps[kSourceBatchSize];
      float targets[kSourceBatchSize];
      query.compute_gaps_and_targets(tile, first_source, negated_nearest_distance, gaps, targets);
      if (active_spread_count > float32_spread_count) {
        double distances[kSourceBatchSize];
        query.compute_exact_distances(tile, first_source, distances);
#pragma unroll
        for (int source = 0; source < kSourceBatchSize; ++source) {
          gaps[source] = static_cast<float>(distances[source] - nearest_distance);
        }
      }
      accumulator.add_sources(active_spread_count, gaps, targets);
    }
    visit_count += active_spread_count;
    if (++summed_tile_count % kTilesPerFlush == 0) accumulator.flush_sums();
  }
  accumulator.flush_sums();
  if (threadIdx.x == 0) atomicAdd(&request.visit_counts[query_tile], visit_count);
  __syncthreads();

  for (int spread = threadIdx.y; spread < request.spread_count; spread += kWarpsPerBlock) {
    float weight = 0;
    float target = 0;
    for (const WarpSums& partial_sums : warp_sums) {
      weight += partial_sums.weight[spread][threadIdx.x];
      target += partial_sums.target[spread][threadIdx.x];
    }
    const std::size_t index = (query_tile * request.spread_count + spread) * kTileRows + threadIdx.x;
    request.weight_sums[index] = weight;
    request.weighted_means[index] = target / weight;
  }
}

template <int Width, int... RemainingWidths>
void launch_sum_kernels(const KernelSumView& request, std::size_t first_tile, unsigned tile_count) {
  if (get_record_width(request.feature_count) == Width) {
    launch_kernel<find_nearest_kernel<Width>>({tile_count, {kTileRows, kWarpsPerBlock}}, request, first_tile);
    launch_kernel<sum_weights_kernel<Width>>({tile_count, {kTileRows, kWarpsPerBlock}}, request, first_tile);
  } else if constexpr (sizeof...(RemainingWidths) > 0) {
    launch_sum_kernels<RemainingWidths...>(request, first_tile, tile_count);
  } else {
    throw Error("no GRNN kernel was compiled for " + std::to_string(request.feature_count) + " features");
  }
}

struct FeatureFactors {
  double values[kMaxFeatures];
};

/// A thread processes one feature of one tile.
__global__ void multiply_coordinates_kernel(MutableTilesView tiles, int tile_count,
                                            const __grid_constant__ FeatureFactors factors) {
  const unsigned tile = blockIdx.x * blockDim.x + threadIdx.x;
  const int feature = static_cast<int>(blockIdx.y);
  if (tile < static_cast<unsigned>(tile_count) && factors.values[feature] != 1) {
    tiles.multiply_coordinates(tile, feature, factors.values[feature]);
  }
}

struct DeviceTiles {
  int feature_count = 0, tile_count = 0;
  DeviceArray<double> coordinates;
  DeviceArray<float> records, bounding_boxes;

  DeviceTiles() = default;
  explicit DeviceTiles(const Tiles& tiles)
      : feature_count(tiles.feature_count),
        tile_count(tiles.tile_count),
        coordinates(tiles.coordinates),
        records(tiles.records),
        bounding_boxes(tiles.bounding_boxes) {}
  [[nodiscard]] TilesView get_view() const { return {coordinates.data(), records.data(), bounding_boxes.data()}; }

  void multiply_coordinates(const FeatureFactors& factors) {
    constexpr int kThreadsPerBlock = 128;
    const MutableTilesView view{feature_count, get_record_width(feature_count), coordinates.data(), records.data(),
                                bounding_boxes.data()};
    launch_kernel<multiply_coordinates_kernel>(
        {dim3(ceil_divide(tile_count, kThreadsPerBlock), feature_count), kThreadsPerBlock}, view, tile_count, factors);
  }
};

/// The device's copy of a request, without its decay rates. The constructor enqueues the uploads on the current device.
class DeviceRequest final : public ResidentTiles {
 public:
  DeviceRequest(int device, const KernelSumRequest& request)
      : device_(device),
        are_queries_sources_(request.queries == request.sources),
        should_skip_query_fold_(request.should_skip_query_fold),
        sources_(*request.sources),
        queries_(are_queries_sources_ ? DeviceTiles() : DeviceTiles(*request.queries)),
        tile_ranges_(request.tile_ranges),
        target_centres_(request.target_centres) {}

  void multiply_coordinates(std::span<const double> factors) override {
    set_current_device(device_);
    FeatureFactors feature_factors{};
    std::ranges::copy(factors, feature_factors.values);
    sources_.multiply_coordinates(feature_factors);
    queries_.multiply_coordinates(feature_factors);
    synchronize_stream();
  }

  [[nodiscard]] KernelSums compute_kernel_sums(std::span<const float> decay_rates,
                                               const ProgressCallback& on_progress) const override {
    set_current_device(device_);
    const DeviceTiles& queries = are_queries_sources_ ? sources_ : queries_;
    const int tile_count = queries.tile_count;
    KernelSums sums(tile_count, decay_rates.size());
    const DeviceArray<double> min_squared_distances(sums.min_squared_distances.size());
    const DeviceArray<float> weight_sums(sums.weight_sums.size());
    const DeviceArray<float> weighted_means(sums.weighted_means.size());
    DeviceArray<int> visit_counts(tile_count);
    visit_counts.fill_with_zeros();
    KernelSumView view{.sources = sources_.get_view(),
                       .queries = queries.get_view(),
                       .tile_ranges = tile_ranges_.data(),
                       .target_centres = target_centres_.data(),
                       .feature_count = sources_.feature_count,
                       .spread_count = static_cast<int>(decay_rates.size()),
                       .should_skip_query_fold = should_skip_query_fold_,
                       .negated_rates = {},
                       .min_squared_distances = min_squared_distances.data(),
                       .weight_sums = weight_sums.data(),
                       .weighted_means = weighted_means.data(),
                       .visit_counts = visit_counts.data()};
    std::ranges::transform(decay_rates, view.negated_rates, std::negate());

    // Each launch takes under a second on a large GPU, so that progress is reported and the work can be cancelled.
    constexpr int kMinTilesPerLaunch = 4096, kTilePairsPerLaunch = 400'000'000;
    const int tiles_per_launch = std::max(kMinTilesPerLaunch, kTilePairsPerLaunch / sources_.tile_count);
    for (int first_tile = 0; first_tile < tile_count; first_tile += tiles_per_launch) {
      const int launch_tile_count = std::min(tiles_per_launch, tile_count - first_tile);
      launch_sum_kernels<4, 8, 12, 16, 24, 36, get_record_width(kMaxFeatures)>(view, first_tile, launch_tile_count);
      synchronize_stream();
      on_progress(static_cast<double>(launch_tile_count) / tile_count);
    }
    min_squared_distances.copy_to(sums.min_squared_distances);
    weight_sums.copy_to(sums.weight_sums);
    weighted_means.copy_to(sums.weighted_means);
    visit_counts.copy_to(sums.visit_counts);
    return sums;
  }

 private:
  int device_;
  bool are_queries_sources_, should_skip_query_fold_;
  DeviceTiles sources_, queries_;  // `queries_` is empty if `are_queries_sources_`.
  DeviceArray<TileRange> tile_ranges_;
  DeviceArray<float> target_centres_;
};

class GrnnOperations final : public Operations {
 public:
  explicit GrnnOperations(int device) : device_(device) {}

  [[nodiscard]] KernelSums compute_kernel_sums(const KernelSumRequest& request,
                                               const ProgressCallback& on_progress) const override {
    set_current_device(device_);
    return DeviceRequest(device_, request).compute_kernel_sums(request.decay_rates, on_progress);
  }

  [[nodiscard]] std::unique_ptr<ResidentTiles> load_tiles(CrossValidationTiles&& tiles) const override {
    set_current_device(device_);
    auto resident_tiles = std::make_unique<DeviceRequest>(
        device_, KernelSumRequest{&tiles.sources, &tiles.queries, tiles.tile_ranges, tiles.target_centres, true, {}});
    synchronize_stream();
    return resident_tiles;
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<grnn::Operations> make_grnn_operations(int device) { return std::make_unique<GrnnOperations>(device); }

}  // namespace tropofit::cuda
