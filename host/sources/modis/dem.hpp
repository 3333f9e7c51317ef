// Reads heights from a digital elevation model (DEM) in any raster format that GDAL supports.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/buffer.hpp"

namespace tropofit::sources {

/// An elevation raster. Not thread-safe. Methods throw an InputError if the raster is unreadable or invalid.
class Dem {
 public:
  /// `missing_markers` is the value of `--missing`.
  explicit Dem(const std::string& source, const std::string& missing_markers = "");

  /// Returns the paths of the raster's files, including the sources of a VRT.
  [[nodiscard]] std::vector<std::string> list_files() const;

  /// Returns bilinearly interpolated heights in m; NaN outside the raster and at voids. Tiles are cached, so nearby
  /// positions should be consecutive.
  [[nodiscard]] Buffer<float> sample_heights(std::span<const float> latitudes, std::span<const float> longitudes) const;

 private:
  class Raster;
  std::shared_ptr<Raster> raster_;
};

}  // namespace tropofit::sources
