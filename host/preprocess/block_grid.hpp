// A grid of spatial or temporal blocks, specified by a block size such as "5deg", "200km" or "10days".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tropofit {

class BlockGrid {
 public:
  /// Returns std::nullopt if `name` is not a block size. Throws an InputError if the size is out of range.
  static std::optional<BlockGrid> from_name(std::string_view name);

  [[nodiscard]] bool is_temporal() const { return unit_ == kDays; }

  /// Both methods return a block identifier, which ascends with time, or from south to north and then west to east.
  [[nodiscard]] double get_temporal_block(double seconds) const;
  [[nodiscard]] double get_spatial_block(double lat, double lon) const;
  /// Returns the first day or the south-west corner of `block`.
  [[nodiscard]] std::string format_label(double block) const;

 private:
  enum SizeUnit { kDays, kDegrees, kKilometres };

  BlockGrid(SizeUnit unit, double size) : unit_(unit), size_(size) {}

  /// Returns the block width in degrees of longitude at the latitude `band`. For a size in kilometres, the width grows
  /// towards the poles and divides 360 exactly.
  [[nodiscard]] double get_block_width(double band) const;

  SizeUnit unit_;
  double size_;  ///< In days, or degrees of latitude.
};

}  // namespace tropofit
