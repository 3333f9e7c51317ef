// Reads the heights in one raster band: converts their unit, masks voids, and averages blocks of cells.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "table/missing_markers.hpp"

class GDALRasterBand;

namespace tropofit::sources {

/// A rectangle of cells. In both arrays, index 0 is the column axis and index 1 the row axis.
struct RasterWindow {
  std::array<int, 2> origin, size;
};

/// A raster band of heights. Methods throw an InputError if the band is unreadable or invalid.
class HeightBand {
 public:
  /// `band` must outlive this object. `label` prefixes each error message, and `missing_markers` is the value of
  /// `--missing`.
  HeightBand(GDALRasterBand& band, std::string label, const std::string& missing_markers);

  /// Selects the coarsest overview that is downsampled by at most `max_factor`. Keeps the full resolution if overviews
  /// may include voids in their means.
  void select_overview(double max_factor);
  /// Returns the column and row counts of the band or the selected overview.
  [[nodiscard]] std::array<int, 2> get_size() const;

  /// Returns the mean height in m of each block of `step` x `step` cells, in row-major order. Voids are omitted, and a
  /// block of only voids is NaN.
  [[nodiscard]] std::vector<float> read_block_means(const RasterWindow& window, int step);

  /// Throws an InputError if the cells read so far contain an undeclared marker that is a possible height, or are not
  /// in m.
  void check_values() const;

 private:
  /// Fills `heights` with the cells of `window` in m, with NaN for voids.
  void read_heights(const RasterWindow& window, std::vector<double>& heights);
  void record_raw_value(double raw_value);

  GDALRasterBand* band_;
  std::string label_;
  MissingMarkers markers_;
  bool has_declared_markers_;
  double scale_ = 1, offset_ = 0;
  // The next five members contain raw values, before `scale_` and `offset_` are applied.
  double valid_min_ = -INFINITY, valid_max_ = INFINITY;
  double min_value_ = INFINITY, max_value_ = -INFINITY;  ///< Range of the heights, excluding conventional markers.
  std::set<double> marker_candidates_;
  std::size_t land_cell_count_ = 0, above_range_cell_count_ = 0;
};

}  // namespace tropofit::sources
