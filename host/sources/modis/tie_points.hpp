// Interpolates the positions of MODIS's 1 km pixels from the 5 km tie points.
#pragma once

#include <span>

#include "atmosphere/sphere.hpp"
#include "base/buffer.hpp"

namespace tropofit::sources {

/// Tie point (i, j) lies at pixel (5 i + 2, 5 j + 2), and a scan has ten rows of pixels.
inline constexpr std::size_t kTieStep = 5, kTieOffset = 2, kRowsPerScan = 10;

/// Returns the pixel positions, with `column_count` columns and five times as many rows as `tie_points`. `tie_points`
/// must contain complete scans with `tie_column_count` >= 2 columns.
Buffer<Direction> interpolate_tie_points(std::span<const Direction> tie_points, std::size_t tie_column_count,
                                         std::size_t column_count);

}  // namespace tropofit::sources
