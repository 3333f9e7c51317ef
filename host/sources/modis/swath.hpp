// A granule's pixels, with their positions and scan times.
#pragma once

#include <optional>
#include <vector>

#include "atmosphere/cap_harmonics.hpp"
#include "sources/coverage.hpp"
#include "sources/modis/pixels.hpp"

namespace tropofit::sources {

struct Swath : Pixels {
  Buffer<Direction> positions;  ///< Read from the MOD03 file if present, otherwise interpolated from the tie points.
  std::vector<double> times;    ///< One entry per row: the scan's start time in UTC, or NaN.

  [[nodiscard]] double get_scan_time(std::size_t cell) const { return times[cell / shape.column_count]; }
  void add_to_coverage(Coverage& coverage) const;
};

/// Throws a CorruptRecordError if the granule or its geolocation file is unreadable.
Swath read_swath(const Granule& granule, const ExtractionSettings& settings);
/// Returns the heights in the granule's MOD03 file, in m above sea level, or NaN where missing. Throws like
/// `read_swath`.
Buffer<float> read_heights(const Granule& granule, const ExtractionSettings& settings, GridShape shape);

/// Fits cap harmonics to the clear pixels of an overpass, one granule after another.
class CapFitter {
 public:
  explicit CapFitter(const ExtractionSettings& settings) : settings_(settings) {}

  void add_swath(const Swath& swath);
  /// Returns std::nullopt if there are too few clear pixels to determine the coefficients.
  [[nodiscard]] std::optional<CapField> fit_field() const;

 private:
  const ExtractionSettings& settings_;
  std::vector<FieldSample> blocks_;
};

}  // namespace tropofit::sources
