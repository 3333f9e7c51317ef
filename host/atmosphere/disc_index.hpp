// A spatial index for fixed-radius neighbour queries among millions of locations on the sphere.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "atmosphere/sphere.hpp"
#include "base/buffer.hpp"

namespace tropofit {

class DiscIndex {
 public:
  /// Invalid entries of `locations` are not indexed.
  DiscIndex(std::span<const Direction> locations, double radius_km);

  /// Calls `callback` for each indexed location within the radius of `centre`.
  void for_each_neighbour(Direction centre,
                          const std::function<void(std::uint32_t index, float squared_chord)>& callback) const;

  /// Returns, for each location, the mean of `values` over the locations within its radius; NaN for an invalid
  /// location.
  [[nodiscard]] Buffer<float> compute_disc_means(std::span<const float> values) const;

 private:
  struct IndexRange {
    std::uint32_t begin = 0, end = 0;
  };

  [[nodiscard]] std::array<int, 2> find_cell(Direction location) const;
  /// Returns the ranges of sorted indices in the 3 x 3 cells around `centre`, one range per grid row.
  [[nodiscard]] std::array<IndexRange, 3> get_neighbour_ranges(Direction centre) const;
  [[nodiscard]] Direction get_location(std::size_t sorted_index) const {
    return {x_[sorted_index], y_[sorted_index], z_[sorted_index]};
  }

  float squared_radius_;
  PoleRotation rotation_;
  std::array<double, 2> min_corner_{1, 1};
  double cells_per_unit_ = 1;
  std::array<int, 2> cell_counts_{};
  std::vector<std::uint32_t> cell_offsets_;  ///< The index of each cell's first entry in the arrays below.
  Buffer<std::uint32_t> indices_;
  Buffer<float> x_, y_, z_;
};

}  // namespace tropofit
