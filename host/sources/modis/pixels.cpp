// Decodes a granule's water vapour field, cloud mask and quality flags.
#include "sources/modis/pixels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "sources/errors.hpp"
#include "sources/modis/tie_points.hpp"

namespace tropofit::sources {
namespace {

constexpr std::array<std::string_view, kPixelStateCount> kDropReasons{
    "",
    "no value",
    "cloudy, or not clear enough (see --clear)",
    "water or coast (see --surface)",
    "low quality (see --confidence)",
    "above the limit that dropped the top 0.5 %",
    "no position or time",
    "no height",
    kTooFewPixelsForCapReason,
    kNegativeCapReason,
    "the model has no part for its time",
    "an input is impossible, or over ten training ranges outside the model's"};

constexpr const char* kCloudMaskDataset = "Cloud_Mask_QA";
constexpr const char* kLandSeaMaskDataset = "Land/SeaMask";

/// A byte of the cloud mask.
struct CloudMask {
  std::uint8_t bits;

  [[nodiscard]] bool is_determined() const { return (bits & 1) != 0; }
  /// Returns 0 for cloudy, and 1, 2 or 3 for clear with a probability of 66, 95 and 99 %.
  [[nodiscard]] int get_clear_sky_level() const { return (bits >> 1) & 3; }
  [[nodiscard]] bool is_day() const { return (bits & 8) != 0; }
  /// Returns true for land and desert.
  [[nodiscard]] bool is_land() const { return bits >> 6 >= 2; }
};

const char* get_field_dataset_name(const ExtractionSettings& settings) {
  return settings.is_infrared ? kInfraredDataset : kNearInfraredDataset;
}

/// Returns cloud mask bytes that encode only land or sea, because the infrared retrieval screens clouds itself. A night
/// granule has no cloud mask, so it needs the land/sea mask of a MOD03. Sets `is_surface_unknown` if both are absent.
Buffer<std::uint8_t> read_infrared_masks(const Hdf4File& file, const Granule& granule, GridShape shape,
                                         bool& is_surface_unknown) {
  constexpr std::uint8_t kClearSea = 0x0F, kClearLand = 0xCF;
  Buffer<std::uint8_t> cloud_masks = file.has_dataset(kCloudMaskDataset)
                                         ? read_at_tie_points<std::uint8_t>(file, kCloudMaskDataset, shape)
                                         : Buffer<std::uint8_t>(shape.get_cell_count(), 0);
  Buffer<std::uint8_t> surface_types(shape.get_cell_count(), 1);
  is_surface_unknown =
      std::ranges::none_of(cloud_masks, [](std::uint8_t bits) { return CloudMask{bits}.is_determined(); });
  if (!granule.geolocation_path.empty()) {
    const Hdf4File geolocation(granule.geolocation_path);
    is_surface_unknown &= !geolocation.has_dataset(kLandSeaMaskDataset);
    if (geolocation.has_dataset(kLandSeaMaskDataset)) {
      surface_types = read_at_tie_points<std::uint8_t>(geolocation, kLandSeaMaskDataset, shape);
    }
  }
  for (std::size_t cell = 0; cell < cloud_masks.size(); ++cell) {
    const CloudMask cloud_mask{cloud_masks[cell]};
    cloud_masks[cell] =
        (cloud_mask.is_determined() ? cloud_mask.is_land() : surface_types[cell] == 1) ? kClearLand : kClearSea;
  }
  return cloud_masks;
}

}  // namespace

template <class T>
Buffer<T> read_at_tie_points(const Hdf4File& file, const char* dataset_name, GridShape coarse_shape) {
  const GridShape fine_shape{kTieStep * coarse_shape.row_count,
                             std::max(file.get_shape(dataset_name).column_count, kTieStep * coarse_shape.column_count)};
  const Buffer<T> values = file.read_dataset<T>(dataset_name, fine_shape);
  Buffer<T> samples(coarse_shape.get_cell_count());
  for (std::size_t cell = 0; cell < samples.size(); ++cell) {
    samples[cell] = values[(cell / coarse_shape.column_count * kTieStep + kTieOffset) * fine_shape.column_count +
                           cell % coarse_shape.column_count * kTieStep + kTieOffset];
  }
  return samples;
}

template Buffer<std::int16_t> read_at_tie_points(const Hdf4File&, const char*, GridShape);

std::string format_unmasked_sea_warning(std::size_t granule_count) {
  return fmt::format(
      "the sea is not masked in {} granule(s), which have no land mask, as at night. Add their MOD03 or MYD03 files",
      granule_count);
}

void Pixels::add_to_counts(Tally& counts) const {
  counts.keep(std::ranges::count(states, kClear));
  for (int state = kClear + 1; state < kPixelStateCount; ++state) {
    counts.drop(kDropReasons[state], std::ranges::count(states, static_cast<PixelState>(state)));
  }
}

GridShape read_field_shape(const Granule& granule, const ExtractionSettings& settings) {
  return Hdf4File(granule.path).get_shape(get_field_dataset_name(settings));
}

Pixels read_pixels(const Granule& granule, const ExtractionSettings& settings) {
  const Hdf4File file(granule.path);
  const char* field_name = get_field_dataset_name(settings);
  const GridShape shape = file.get_shape(field_name);
  const auto raw_values = file.read_dataset<std::int16_t>(field_name, shape);
  const auto quality = file.read_dataset<std::uint8_t>(
      settings.is_infrared ? "Quality_Assurance_Infrared" : "Quality_Assurance_Near_Infrared", shape);
  bool is_surface_unknown = false;
  const auto cloud_masks = settings.is_infrared ? read_infrared_masks(file, granule, shape, is_surface_unknown)
                                                : file.read_dataset<std::uint8_t>(kCloudMaskDataset, shape);
  // MODIS subtracts the offset before scaling. `scale_factor` is for cm and has float precision, so convert it to mm
  // and round it.
  const double scale = std::round(1e9 * file.read_numeric_attribute(field_name, "scale_factor", 0.001)) / 1e8;
  const double offset = file.read_numeric_attribute(field_name, "add_offset", 0);
  const double fill_value = file.read_numeric_attribute(field_name, "_FillValue", -9999);
  const double valid_max = file.read_numeric_attribute(field_name, "valid_range", 20'000, 1);
  const MarkerContext packing{.scale = scale, .offset = -scale * offset};
  const int min_clear_sky_level = settings.min_clear_percent == 99 ? 3 : settings.min_clear_percent == 95 ? 2 : 1;

  Pixels pixels{shape, Buffer<float>(shape.get_cell_count()), Buffer<PixelState>(shape.get_cell_count())};
  for_each_row(shape.get_cell_count(), [&](std::size_t cell) {
    const double pwv = scale * (raw_values[cell] - offset);
    const CloudMask cloud_mask{cloud_masks[cell]};
    const bool is_usable = (quality[cell] & 1) != 0 && ((quality[cell] >> 1) & 7) >= settings.min_confidence;
    pixels.pwv[cell] = static_cast<float>(pwv);
    const bool is_marker =
        raw_values[cell] == fill_value || (settings.markers && settings.markers->is_declared(pwv, packing));
    pixels.states[cell] = is_marker || raw_values[cell] > valid_max || !(pwv >= 0) || !cloud_mask.is_day() ? kNoValue
                          : !cloud_mask.is_determined() || cloud_mask.get_clear_sky_level() < min_clear_sky_level
                              ? kCloudy
                          : settings.is_land_only && !cloud_mask.is_land() ? kNotLand
                          : !is_usable                                     ? kLowQuality
                          : pwv > settings.max_pwv_mm + 0.005              ? kAboveLimit
                                                                           : kClear;
  });
  pixels.is_night = std::ranges::none_of(cloud_masks, [](std::uint8_t bits) { return CloudMask{bits}.is_day(); });
  pixels.has_unmasked_sea = is_surface_unknown && settings.is_land_only;
  return pixels;
}

void PwvLimitEstimator::add_pixels(const Pixels& pixels) {
  const auto last_bin = static_cast<float>(histogram_.size() - 1);
  for (std::size_t cell = 0; cell < pixels.pwv.size(); ++cell) {
    if (pixels.states[cell] == kClear) ++histogram_[std::lrint(std::min(100 * pixels.pwv[cell], last_bin))];
  }
}

double PwvLimitEstimator::compute_limit() const {
  std::size_t remaining_drop_count = std::reduce(histogram_.begin(), histogram_.end()) / 200;
  for (std::size_t bin = histogram_.size(); bin-- > 0; remaining_drop_count -= histogram_[bin]) {
    if (histogram_[bin] > remaining_drop_count) return static_cast<double>(bin) / 100;
  }
  return INFINITY;
}

}  // namespace tropofit::sources
