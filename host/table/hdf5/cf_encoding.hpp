// The attributes of the CF conventions and the netCDF User Guide that define how stored numbers are decoded.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "table/calendar.hpp"
#include "table/hdf5/library.hpp"

namespace tropofit::hdf5 {

struct CfEncoding {
  std::vector<long double> fill_values;
  double scale = 1, offset = 0;
  std::optional<TimeUnits> time_units;
  /// The valid range of the stored values, before unpacking.
  long double valid_min = -INFINITY, valid_max = INFINITY;
  std::optional<bool> is_unsigned;  ///< Set if the attributes override the signedness of an integer type.

  [[nodiscard]] bool is_packed() const { return scale != 1 || offset != 0; }
  [[nodiscard]] bool has_valid_range() const { return std::isfinite(valid_min) || std::isfinite(valid_max); }
};

/// Reads every field of the encoding except `time_units`.
CfEncoding read_encoding(hid_t dataset);

/// Parses a dataset's `units`, or returns std::nullopt if they are not CF time units. ARM's `time_offset` may be
/// relative to `base_time`. Throws an InputError if the calendar has no UTC times.
std::optional<TimeUnits> read_time_units(hid_t dataset, const std::string& path, const std::string& units);

}  // namespace tropofit::hdf5
