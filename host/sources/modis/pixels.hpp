// Reads a granule's water vapour field and applies its masks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "sources/modis/extraction_settings.hpp"
#include "sources/modis/granules.hpp"
#include "sources/modis/hdf4_file.hpp"

namespace tropofit::sources {

/// `kClear`, or the first applicable reason for dropping a pixel.
enum PixelState : std::uint8_t {
  kClear,
  kNoValue,
  kCloudy,
  kNotLand,
  kLowQuality,
  kAboveLimit,
  kNotLocated,
  kNoGroundHeight,
  kTooFewPixelsForCap,
  kNegativeCap,
  kNoModel,
  kInvalidModelInput,
  kPixelStateCount
};

inline constexpr std::string_view kTooFewPixelsForCapReason = "too few clear pixels in the overpass for cap harmonics";
inline constexpr std::string_view kNegativeCapReason = "the cap harmonics are negative there";

/// Returns the warning that `granule_count` granules may contain unmasked sea pixels.
std::string format_unmasked_sea_warning(std::size_t granule_count);

struct Pixels {
  GridShape shape;
  Buffer<float> pwv;  ///< In mm. Valid only if the pixel is clear or above the limit.
  Buffer<PixelState> states;
  bool is_night = false;          ///< True if no pixel of the near-infrared field is in daylight.
  bool has_unmasked_sea = false;  ///< True if only land is requested but no land/sea mask is available.

  void add_to_counts(Tally& counts) const;
};

/// `read_field_shape` and `read_pixels` throw a CorruptRecordError if `granule` is unreadable.
GridShape read_field_shape(const Granule& granule, const ExtractionSettings& settings);
Pixels read_pixels(const Granule& granule, const ExtractionSettings& settings);

/// Returns the values of a 1 km dataset at the cells of the 5 km grid `coarse_shape`.
template <class T>
Buffer<T> read_at_tie_points(const Hdf4File& file, const char* dataset_name, GridShape coarse_shape);

/// Finds the limit that drops the top 0.5 % of a run's clear pixels.
class PwvLimitEstimator {
 public:
  void add_pixels(const Pixels& pixels);
  /// Returns the limit in mm, or infinity if there is no clear pixel.
  [[nodiscard]] double compute_limit() const;

 private:
  std::vector<std::size_t> histogram_ = std::vector<std::size_t>(std::size_t{1} << 15);  ///< Bins of 0.01 mm.
};

}  // namespace tropofit::sources
