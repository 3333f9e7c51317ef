// Sorts rows into k-d tree order and packs them into tiles.
#include "learn/grnn/tiles.hpp"

#include <tbb/parallel_invoke.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/sort_key.hpp"
#include "learn/formula.hpp"

namespace tropofit::grnn {
namespace {

/// Returns the feature with the widest range in a sample of the rows in `keys`.
int find_widest_feature(const Features& scaled_features, std::span<const std::uint64_t> keys) {
  constexpr std::size_t kSampleSize = 64;
  std::array<double, kMaxFeatures> low{};
  std::array<double, kMaxFeatures> high{};
  std::fill_n(low.begin(), scaled_features.feature_count, INFINITY);
  std::fill_n(high.begin(), scaled_features.feature_count, -INFINITY);
  for (std::size_t index = 0; index < keys.size(); index += ceil_divide(keys.size(), kSampleSize)) {
    const double* row = scaled_features.get_row(static_cast<std::uint32_t>(keys[index]));
    for (int feature = 0; feature < scaled_features.feature_count; ++feature) {
      low[feature] = std::min(low[feature], row[feature]);
      high[feature] = std::max(high[feature], row[feature]);
    }
  }
  int widest_feature = 0;
  for (int feature = 1; feature < scaled_features.feature_count; ++feature) {
    if (high[feature] - low[feature] > high[widest_feature] - low[widest_feature]) widest_feature = feature;
  }
  return widest_feature;
}

/// Splits `keys` recursively near the median of the widest feature, at a tile boundary. The low 32 bits of a key are
/// its row index.
void partition_rows(const Features& scaled_features, std::span<std::uint64_t> keys) {
  constexpr std::size_t kRowsPerTask = 2048;
  if (keys.size() <= kTileRows) return;
  const int feature = find_widest_feature(scaled_features, keys);
  for_each_row(keys.size(), [&](std::size_t index) {
    const auto row = static_cast<std::uint32_t>(keys[index]);
    keys[index] = make_sort_key(static_cast<float>(scaled_features.get_row(row)[feature]), row);
  });
  const std::size_t left_count = ceil_divide(keys.size(), kTileRows) / 2 * kTileRows;
  std::ranges::nth_element(keys, keys.begin() + left_count);
  const auto partition_left = [&] { partition_rows(scaled_features, keys.first(left_count)); };
  const auto partition_right = [&] { partition_rows(scaled_features, keys.subspan(left_count)); };
  if (keys.size() > kRowsPerTask) {
    tbb::parallel_invoke(partition_left, partition_right);
  } else {
    partition_left();
    partition_right();
  }
}

void fill_tile(Tiles& tiles, std::size_t tile, const Features& scaled_features, std::span<const double> targets,
               std::span<const std::int32_t> folds) {
  constexpr double kPaddingCoordinate = 1e17;
  const int record_width = get_record_width(scaled_features.feature_count);
  float* records = &tiles.records[tile * kTileRows * record_width];
  float* box = &tiles.bounding_boxes[tile * (record_width - kFirstCoordinateIndex) * 2];
  std::fill_n(records, kTileRows * record_width, 0.0F);
  std::fill_n(box, (record_width - kFirstCoordinateIndex) * 2, 0.0F);
  for (int slot = 0; slot < kTileRows; ++slot) {
    const std::int32_t row = tiles.rows[tile * kTileRows + slot];
    float* record = records + slot * record_width;
    record[kFoldIndex] = row < 0 ? kPaddingFold : folds.empty() ? 0 : static_cast<float>(folds[row]);
    if (row >= 0 && !targets.empty()) {
      record[kTargetHighIndex] = static_cast<float>(targets[row]);
      record[kTargetLowIndex] = static_cast<float>(targets[row] - record[kTargetHighIndex]);
    }
    for (int feature = 0; feature < scaled_features.feature_count; ++feature) {
      const double value = row < 0 ? kPaddingCoordinate : scaled_features.get_row(row)[feature];
      tiles.coordinates[(tile * scaled_features.feature_count + feature) * kTileRows + slot] = value;
      const float rounded_value = record[kFirstCoordinateIndex + feature] = static_cast<float>(value);
      if (row < 0) continue;
      float* bounds = box + 2 * feature;
      bounds[0] = slot == 0 ? rounded_value - kBoxMargin : std::min(bounds[0], rounded_value - kBoxMargin);
      bounds[1] = slot == 0 ? rounded_value + kBoxMargin : std::max(bounds[1], rounded_value + kBoxMargin);
    }
  }
}

}  // namespace

Features scale_features(const Features& features, const std::vector<Range>& ranges) {
  Features scaled_features(features.row_count, features.feature_count);
  for_each_row(features.row_count, [&](std::size_t row) {
    for (int feature = 0; feature < features.feature_count; ++feature) {
      scaled_features.get_row(row)[feature] =
          ranges[feature].scale_value(features.get_row(row)[feature], formula::Kernel::kMaxScaledMagnitude);
    }
  });
  return scaled_features;
}

std::vector<std::uint32_t> sort_by_kd_tree(const Features& scaled_features, std::vector<std::uint32_t> rows) {
  Buffer<std::uint64_t> keys(rows.begin(), rows.end());
  partition_rows(scaled_features, keys);
  std::ranges::transform(keys, rows.begin(), [](std::uint64_t key) { return static_cast<std::uint32_t>(key); });
  return rows;
}

Tiles make_tiles(const Features& scaled_features, std::span<const std::vector<std::uint32_t>> sequences,
                 std::span<const double> targets, std::span<const std::int32_t> folds) {
  Tiles tiles;
  tiles.feature_count = scaled_features.feature_count;
  for (const auto& sequence : sequences) {
    tiles.rows.insert(tiles.rows.end(), sequence.begin(), sequence.end());
    tiles.rows.resize(round_up(tiles.rows.size(), kTileRows), -1);
  }
  tiles.tile_count = static_cast<int>(tiles.rows.size() / kTileRows);
  const int record_width = get_record_width(scaled_features.feature_count);
  tiles.coordinates.resize(tiles.rows.size() * scaled_features.feature_count);
  tiles.records.resize(tiles.rows.size() * record_width);
  tiles.bounding_boxes.resize(static_cast<std::size_t>(tiles.tile_count) * (record_width - kFirstCoordinateIndex) * 2);
  for_each_index(tiles.tile_count, [&](std::size_t tile) { fill_tile(tiles, tile, scaled_features, targets, folds); });
  return tiles;
}

Tiles tile_all_rows(const Features& scaled_features, std::span<const double> targets,
                    std::span<const std::int32_t> folds) {
  return make_tiles(scaled_features,
                    std::array{sort_by_kd_tree(scaled_features, make_indices(scaled_features.row_count))}, targets,
                    folds);
}

std::vector<TileRange> make_full_tile_ranges(const Tiles& sources, const Tiles& queries) {
  const int bound_count = (get_record_width(sources.feature_count) - kFirstCoordinateIndex) * 2;
  // Adjacent tiles are close in feature space, so a sample of the source tiles contains an adequate starting tile.
  constexpr int kMaxSampledTiles = 1024;
  const int stride = ceil_divide(sources.tile_count, kMaxSampledTiles);
  std::vector<TileRange> tile_ranges(queries.tile_count, {0, sources.tile_count, 0});
  for_each_index(queries.tile_count, [&](std::size_t query) {
    float min_distance = INFINITY;
    for (int source = 0; source < sources.tile_count; source += stride) {
      float distance = 0;
      for (int bound = 0; bound < 2 * sources.feature_count; ++bound) {
        distance += std::abs(queries.bounding_boxes[query * bound_count + bound] -
                             sources.bounding_boxes[std::size_t(source) * bound_count + bound]);
      }
      if (distance < min_distance) tile_ranges[query].start_tile = source;
      min_distance = std::min(min_distance, distance);
    }
  });
  return tile_ranges;
}

}  // namespace tropofit::grnn
