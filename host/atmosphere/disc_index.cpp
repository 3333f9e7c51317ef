// Implements DiscIndex with a uniform grid. Locations are projected orthographically onto the tangent plane at their
// centre, and sorted into square cells at least one radius wide. The projection never increases a distance, so a disc
// is contained in 3 x 3 cells.
#include "atmosphere/disc_index.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"

namespace tropofit {
namespace {

constexpr double kMaxCellsPerAxis = 2048;

Direction estimate_centre(std::span<const Direction> locations) {
  constexpr std::size_t kSampleStride = 101;
  DirectionSum sum{0, 0, 1e-9};  // Nonzero, so that the mean is defined without a valid location.
  for (std::size_t index = 0; index < locations.size(); index += kSampleStride) {
    if (locations[index].is_valid()) sum.add_direction(locations[index]);
  }
  return sum.get_mean_direction();
}

}  // namespace

DiscIndex::DiscIndex(std::span<const Direction> locations, double radius_km)
    : squared_radius_(static_cast<float>(std::pow(2 * std::sin(radius_km / kEarthRadiusKm / 2), 2))),
      rotation_(estimate_centre(locations)) {
  std::array<double, 2> max_corner{-1, -1};
  for (const Direction location : locations) {
    const auto rotated = rotation_(location);
    for (const int axis : {0, 1}) {
      // std::min and std::max ignore a NaN second argument.
      min_corner_[axis] = std::min(min_corner_[axis], rotated[axis]);
      max_corner[axis] = std::max(max_corner[axis], rotated[axis]);
    }
  }
  cells_per_unit_ =
      1 / std::max({1.001 * radius_km / kEarthRadiusKm, (max_corner[0] - min_corner_[0]) / kMaxCellsPerAxis,
                    (max_corner[1] - min_corner_[1]) / kMaxCellsPerAxis});
  for (const int axis : {0, 1}) {
    cell_counts_[axis] = static_cast<int>(std::max(0.0, max_corner[axis] - min_corner_[axis]) * cells_per_unit_) + 1;
  }

  const std::uint32_t invalid_cell = cell_counts_[0] * cell_counts_[1];
  Buffer<std::uint32_t> cell_indices(locations.size());
  for_each_row(locations.size(), [&](std::size_t index) {
    const auto [row, column] =
        locations[index].is_valid() ? find_cell(locations[index]) : std::array{cell_counts_[0], 0};
    cell_indices[index] = row * cell_counts_[1] + column;
  });
  cell_offsets_.resize(invalid_cell + 3);
  for (const std::uint32_t cell : cell_indices) ++cell_offsets_[cell + 2];
  std::partial_sum(cell_offsets_.begin(), cell_offsets_.end(), cell_offsets_.begin());
  indices_.resize(locations.size());
  for (std::uint32_t index = 0; index < locations.size(); ++index) {
    indices_[cell_offsets_[cell_indices[index] + 1]++] = index;
  }
  for (Buffer<float>* axis : {&x_, &y_, &z_}) axis->resize(cell_offsets_[invalid_cell]);
  for_each_row(x_.size(), [&](std::size_t sorted_index) {
    const Direction location = locations[indices_[sorted_index]];
    x_[sorted_index] = location.x;
    y_[sorted_index] = location.y;
    z_[sorted_index] = location.z;
  });
}

std::array<int, 2> DiscIndex::find_cell(Direction location) const {
  const auto rotated = rotation_(location);
  const auto get_cell_coordinate = [&](int axis) {
    return std::clamp(static_cast<int>((rotated[axis] - min_corner_[axis]) * cells_per_unit_), 0,
                      cell_counts_[axis] - 1);
  };
  return {get_cell_coordinate(0), get_cell_coordinate(1)};
}

std::array<DiscIndex::IndexRange, 3> DiscIndex::get_neighbour_ranges(Direction centre) const {
  const auto [centre_row, column] = find_cell(centre);
  std::array<IndexRange, 3> ranges_by_row;
  for (int row = std::max(centre_row - 1, 0); row < std::min(centre_row + 2, cell_counts_[0]); ++row) {
    ranges_by_row[row - centre_row + 1] = {
        cell_offsets_[row * cell_counts_[1] + std::max(column - 1, 0)],
        cell_offsets_[row * cell_counts_[1] + std::min(column + 2, cell_counts_[1])]};
  }
  return ranges_by_row;
}

void DiscIndex::for_each_neighbour(Direction centre, const std::function<void(std::uint32_t, float)>& callback) const {
  for (const auto [begin, end] : get_neighbour_ranges(centre)) {
    for (std::uint32_t sorted_index = begin; sorted_index < end; ++sorted_index) {
      if (const float squared_distance = compute_squared_chord(centre, get_location(sorted_index));
          squared_distance <= squared_radius_) {
        callback(indices_[sorted_index], squared_distance);
      }
    }
  }
}

Buffer<float> DiscIndex::compute_disc_means(std::span<const float> values) const {
  Buffer<float> sorted_values(x_.size());
  for_each_row(sorted_values.size(),
               [&](std::size_t sorted_index) { sorted_values[sorted_index] = values[indices_[sorted_index]]; });
  Buffer<float> means(values.size(), NAN);
  for_each_row(sorted_values.size(), [&](std::size_t centre_index) {
    const Direction centre = get_location(centre_index);
    const float squared_radius = squared_radius_;
    const float *xs = x_.data(), *ys = y_.data(), *zs = z_.data(), *terms = sorted_values.data();
    float sum = 0;
    float neighbour_count = 0;
    for (const IndexRange range : get_neighbour_ranges(centre)) {
#pragma omp simd reduction(+ : sum, neighbour_count)
      for (std::size_t neighbour = range.begin; neighbour < range.end; ++neighbour) {
        const float x = xs[neighbour] - centre.x, y = ys[neighbour] - centre.y, z = zs[neighbour] - centre.z;
        const float weight = x * x + y * y + z * z <= squared_radius ? 1.0F : 0.0F;
        sum += weight * terms[neighbour];
        neighbour_count += weight;
      }
    }
    means[indices_[centre_index]] = sum / neighbour_count;
  });
  return means;
}

}  // namespace tropofit
