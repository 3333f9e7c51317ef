// Maps times and locations to block identifiers, and formats block labels.
#include "preprocess/block_grid.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "atmosphere/sphere.hpp"
#include "base/ascii.hpp"
#include "table/calendar.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

constexpr double kKilometresPerDegree = kEarthRadiusKm * kRadiansPerDegree;
constexpr double kBlocksPerBand = 1 << 24;

}  // namespace

std::optional<BlockGrid> BlockGrid::from_name(std::string_view name) {
  double size = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), size);
  const std::string_view unit = trim_whitespace({end, name.data() + name.size()});
  if (error != std::errc() || !equals_any_ignore_case(unit, {"day", "days", "deg", "km"})) return std::nullopt;
  const bool is_time = !equals_any_ignore_case(unit, {"deg", "km"});
  if (!(size >= (is_time ? 1 : 0.01) && size <= 1e5) || (is_time && size != std::floor(size))) {
    throw InputError(fmt::format("the block size {} is invalid. Choose {} to 100000", name,
                                 is_time ? "an integer number of days from 1" : "a size from 0.01"));
  }
  if (is_time) return BlockGrid(kDays, size);
  return equals_ignore_case(unit, "km") ? BlockGrid(kKilometres, size / kKilometresPerDegree)
                                        : BlockGrid(kDegrees, size);
}

double BlockGrid::get_temporal_block(double seconds) const { return std::floor(seconds / (kSecondsPerDay * size_)); }

double BlockGrid::get_block_width(double band) const {
  if (unit_ == kDegrees) return size_;
  const double circumference_degrees = 360 * std::cos(((band + 0.5) * size_ - 90) * kRadiansPerDegree);
  return 360 / std::max(1.0, std::round(circumference_degrees / size_));
}

double BlockGrid::get_spatial_block(double lat, double lon) const {
  if (!is_valid_position(lat, lon)) return NAN;
  const double band = std::min(std::floor((lat + 90) / size_), std::ceil(180 / size_) - 1);
  return band * kBlocksPerBand + std::floor((to_signed_longitude(lon) + 180) / get_block_width(band));
}

std::string BlockGrid::format_label(double block) const {
  if (is_temporal()) return format_time(block * size_ * kSecondsPerDay).substr(0, 10);
  const double band = std::floor(block / kBlocksPerBand);
  return fmt::format("{:.8g}/{:.8g}", band * size_ - 90, (block - band * kBlocksPerBand) * get_block_width(band) - 180);
}

}  // namespace tropofit
