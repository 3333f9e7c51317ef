// Groups rows into tiles of near neighbours.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/grnn_operations.hpp"
#include "learn/problem.hpp"

namespace tropofit::grnn {

/// Returns `features` scaled by `ranges`.
Features scale_features(const Features& features, const std::vector<Range>& ranges);

/// Returns `rows` in the order of a k-d tree whose leaves are tiles.
std::vector<std::uint32_t> sort_by_kd_tree(const Features& scaled_features, std::vector<std::uint32_t> rows);

/// Tiles each sequence of rows separately, padding its last tile. If `targets` or `folds` is empty, its values are 0.
Tiles make_tiles(const Features& scaled_features, std::span<const std::vector<std::uint32_t>> sequences,
                 std::span<const double> targets, std::span<const std::int32_t> folds);

Tiles tile_all_rows(const Features& scaled_features, std::span<const double> targets,
                    std::span<const std::int32_t> folds);

/// Returns an index into `weight_sums` and `weighted_means` of a `KernelSums`.
inline std::size_t get_sum_index(std::size_t slot, std::size_t spread_index, std::size_t spread_count) {
  return (slot / kTileRows * spread_count + spread_index) * kTileRows + slot % kTileRows;
}

/// Returns one range per query tile. Each covers all source tiles, starting at approximately the nearest one.
std::vector<TileRange> make_full_tile_ranges(const Tiles& sources, const Tiles& queries);

}  // namespace tropofit::grnn
