// Interpolates pixel positions. Adjacent scans overlap towards the swath's edges, so each scan uses only its own two
// rows of tie points.
#include "sources/modis/tie_points.hpp"

#include <algorithm>
#include <vector>

#include "base/parallel.hpp"

namespace tropofit::sources {
namespace {

/// Returns the angle at the Earth's centre between `column` and the nadir, in radians. Pixel width grows fivefold
/// towards the edges, so positions are nearly linear in this angle but not in the column index.
double compute_angle_from_nadir(std::size_t column) {
  constexpr double kAltitudeKm = 705, kNadirColumn = 676.5;
  const double scan_angle = (static_cast<double>(column) - kNadirColumn) / kAltitudeKm;
  return std::asin((1 + kAltitudeKm / kEarthRadiusKm) * std::sin(scan_angle)) - scan_angle;
}

Direction interpolate_direction(Direction first, Direction second, double fraction) {
  return DirectionSum().add_direction(first, 1 - fraction).add_direction(second, fraction).get_mean_direction();
}

}  // namespace

Buffer<Direction> interpolate_tie_points(std::span<const Direction> tie_points, std::size_t tie_column_count,
                                         std::size_t column_count) {
  constexpr std::size_t kFullSwathColumnCount = 1354;
  // The offset of a subset within the full swath is unknown, so a subset is interpolated linearly in the column index.
  const auto compute_scan_coordinate = [&](std::size_t column) {
    return column_count == kFullSwathColumnCount ? compute_angle_from_nadir(column) : static_cast<double>(column);
  };
  std::vector<std::size_t> left_tie_indices(column_count);
  std::vector<double> fractions(column_count);
  for (std::size_t column = 0; column < column_count; ++column) {
    left_tie_indices[column] = std::min((std::max(column, kTieOffset) - kTieOffset) / kTieStep, tie_column_count - 2);
    const std::size_t left_column = kTieStep * left_tie_indices[column] + kTieOffset;
    fractions[column] = (compute_scan_coordinate(column) - compute_scan_coordinate(left_column)) /
                        (compute_scan_coordinate(left_column + kTieStep) - compute_scan_coordinate(left_column));
  }
  const std::size_t scan_count = tie_points.size() / tie_column_count / 2;
  Buffer<Direction> positions(scan_count * kRowsPerScan * column_count);
  for_each_index(scan_count, [&](std::size_t scan) {
    for (std::size_t column = 0; column < column_count; ++column) {
      const Direction* left_tie_point = &tie_points[2 * scan * tie_column_count + left_tie_indices[column]];
      const Direction first_row_position =
          interpolate_direction(left_tie_point[0], left_tie_point[1], fractions[column]);
      const Direction second_row_position = interpolate_direction(
          left_tie_point[tie_column_count], left_tie_point[tie_column_count + 1], fractions[column]);
      for (std::size_t row = 0; row < kRowsPerScan; ++row) {
        positions[(scan * kRowsPerScan + row) * column_count + column] = interpolate_direction(
            first_row_position, second_row_position, (static_cast<double>(row) - kTieOffset) / kTieStep);
      }
    }
  });
  return positions;
}

}  // namespace tropofit::sources
