// The back-end interface of the GRNN: the kernel sums of its pattern layer, and numerical rules for both back ends.
//
// A source row's weight is 2^(-decay_rate * gap). The gap is the source's squared distance from the query minus that of
// the query's nearest source, so the largest weight is 1 and the sum of weights cannot underflow.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/host_device.hpp"
#include "base/progress_callback.hpp"

namespace tropofit::grnn {

inline constexpr int kTileRows = 32;
inline constexpr int kSpreadsPerPass = 20;

/// Field indices in a row's record. The target is stored as the sum of two floats, so each fold can centre it exactly.
inline constexpr int kTargetHighIndex = 0, kTargetLowIndex = 1, kFoldIndex = 2, kFirstCoordinateIndex = 3;

/// The fold value of a padding slot. Its coordinates are large enough that its weight is 0.
inline constexpr float kPaddingFold = -1;
/// A fold value that matches no row.
inline constexpr float kNoFold = -2;

/// Enlarges a bounding box to cover the rounding of a source and a query in [-1, 1] to float32.
inline constexpr float kBoxMargin = 2.4e-7F;

/// Returns the number of floats in a record. The set of widths is small, so a kernel can be compiled for each.
constexpr int get_record_width(int feature_count) {
  for (const int width : {4, 8, 12, 16, 24, 36}) {
    if (kFirstCoordinateIndex + feature_count <= width) return width;
  }
  return round_up(kFirstCoordinateIndex + kMaxFeatures, 4);
}

/// Scaled rows, partitioned into tiles of spatial neighbours. A tile's first slot is never padding.
struct Tiles {
  int feature_count = 0;
  int tile_count = 0;
  std::vector<std::int32_t> rows;  ///< [tile][slot]: the row index, or -1 for padding.
  Buffer<double> coordinates;      ///< [tile][feature][slot]
  Buffer<float> records;           ///< [tile][slot][record field]. Unused coordinates are 0.
  Buffer<float> bounding_boxes;    ///< [tile][record coordinate][min, max], slightly enlarged.
};

/// The arrays of a `Tiles`, in host or device memory.
struct MutableTilesView {
  int feature_count, record_width;
  double* coordinates;
  float* records;
  float* bounding_boxes;

  /// Multiplies the coordinates of `feature` in `tile` by `factor`, except in padding, and recomputes their bounds.
  TROPOFIT_HOST_DEVICE void multiply_coordinates(std::size_t tile, int feature, double factor) const {
    double* values = coordinates + (tile * feature_count + feature) * kTileRows;
    float* record = records + tile * kTileRows * record_width;
    float low = INFINITY;
    float high = -INFINITY;
    for (int slot = 0; slot < kTileRows && record[kFoldIndex] != kPaddingFold; ++slot, record += record_width) {
      values[slot] *= factor;
      const float value = record[kFirstCoordinateIndex + feature] = static_cast<float>(values[slot]);
      low = value < low ? value : low;
      high = value > high ? value : high;
    }
    float* bounds = bounding_boxes + (tile * (record_width - kFirstCoordinateIndex) + feature) * 2;
    bounds[0] = low - kBoxMargin;
    bounds[1] = high + kBoxMargin;
  }
};

/// The source tiles that a query tile sums over. They are visited alternately after and before `start_tile`, which
/// approximates ascending distance.
struct TileRange {
  int first_tile, tile_count, start_tile;

  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_tile(int visit_index) const {
    const int offset = start_tile - first_tile + ((visit_index & 1) != 0 ? (visit_index + 1) / 2 : -(visit_index / 2));
    return first_tile + (offset < 0 ? offset + tile_count : offset >= tile_count ? offset - tile_count : offset);
  }
};

struct KernelSumRequest {
  const Tiles* sources;
  const Tiles* queries;
  std::span<const TileRange> tile_ranges;  ///< One per query tile.
  std::span<const float> target_centres;   ///< Subtracted from every target; indexed by the query's fold.
  bool should_skip_query_fold;
  std::span<const float> decay_rates;  ///< Ascending (widest spread first); at most kSpreadsPerPass.
};

struct KernelSums {
  Buffer<double> min_squared_distances;  ///< [query tile][slot]: the squared distance to the nearest source.
  Buffer<float> weight_sums;             ///< [query tile][spread][slot]
  Buffer<float> weighted_means;          ///< [query tile][spread][slot]: the mean of the centred targets.
  Buffer<int> visit_counts;              ///< [query tile]: the number of (source tile, spread) pairs summed.

  KernelSums(int tile_count, std::size_t spread_count)
      : min_squared_distances(static_cast<std::size_t>(tile_count) * kTileRows),
        weight_sums(min_squared_distances.size() * spread_count),
        weighted_means(weight_sums.size()),
        visit_counts(tile_count) {}
};

/// A squared distance computed in float32, times this factor, is a lower bound on the exact value.
inline constexpr float kRoundingMargin = 1 - 1e-5F;

/// Partial sums are added to compensated totals after this many tiles, before rounding would discard small weights.
inline constexpr int kTilesPerFlush = 16;

/// Returns true if a spread may skip a tile whose weights sum to at most `tile_weight_bound`. The total skipped weight
/// is limited to 1e-5 of `min_weight_sum`, a lower bound on the spread's sum, and `skipped_weight` is the total so far.
/// Each tile may use 1/64 of the remaining tolerance, so that some remains for the distant tiles, which are visited
/// last. The rule ignores targets, so no target can leak into the predictions of its fold.
TROPOFIT_HOST_DEVICE bool can_skip_tile(float tile_weight_bound, float skipped_weight, float min_weight_sum) {
  constexpr float kRelativeTolerance = 1e-5F;
  constexpr float kToleranceDivisor = 64;
  return tile_weight_bound * kToleranceDivisor <= kRelativeTolerance * min_weight_sum - skipped_weight;
}

/// Returns true if float32 distances would change the significant weights by more than about 1e-5, which occurs for
/// narrow spreads and isolated queries. `min_squared_distance` is the maximum over the queries of a tile.
TROPOFIT_HOST_DEVICE bool needs_float64(float decay_rate, float min_squared_distance) {
  const float squared_distance = min_squared_distance + 4 / decay_rate;
  return decay_rate * (0.6F * sqrtf(squared_distance) + squared_distance) > 300;
}

/// Adds `partial_sum` to `total`, and stores the rounding error in `partial_sum` (Kahan 1965).
TROPOFIT_HOST_DEVICE void flush_partial_sum(float& partial_sum, float& total) {
  const float sum = total + partial_sum;
  partial_sum -= sum - total;
  total = sum;
}

/// The inputs of kernel sums in which each query skips its fold. See `KernelSumRequest` for the fields.
struct CrossValidationTiles {
  Tiles sources, queries;
  std::vector<TileRange> tile_ranges;
  std::vector<float> target_centres;
};

/// `CrossValidationTiles` that stay in a device's memory between calls. Calls must not be concurrent.
class ResidentTiles {
 public:
  virtual ~ResidentTiles() = default;
  /// Multiplies the coordinates of all sources and queries by `factors`, which has one positive entry per feature. The
  /// products must be in [-1, 1]. No row changes its tile, so later sums are as accurate but may skip fewer tiles.
  virtual void multiply_coordinates(std::span<const double> factors) = 0;
  /// As `Operations::compute_kernel_sums`, at the current coordinates.
  [[nodiscard]] virtual KernelSums compute_kernel_sums(std::span<const float> decay_rates,
                                                       const ProgressCallback& on_progress) const = 0;
};

class Operations {
 public:
  virtual ~Operations() = default;
  /// Requires at least one source per query. A padding slot receives the sums of its tile's first slot.
  [[nodiscard]] virtual KernelSums compute_kernel_sums(const KernelSumRequest& request,
                                                       const ProgressCallback& on_progress) const = 0;
  /// Moves `tiles` to the device.
  [[nodiscard]] virtual std::unique_ptr<ResidentTiles> load_tiles(CrossValidationTiles&& tiles) const = 0;
};

}  // namespace tropofit::grnn
