// Replaces the markers in one field of GNSS records, and converts its unit.
#include "sources/gnss/markers.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace tropofit::sources {

void decode_record_field(std::span<GnssRecord* const> records, double GnssRecord::* field, const Quantity& quantity,
                         UnitConversion convert, const MissingMarkers& markers) {
  // A unit with an offset is degrees Celsius, where `kSuomiNetMarker` is a valid value.
  const double default_marker = convert.offset == 0 ? kSuomiNetMarker : NAN;
  std::vector<double> values(records.size());
  std::ranges::transform(records, values.begin(), [&](const GnssRecord* record) {
    const double value = record->*field;
    return value == default_marker || is_impossible_marker(value, convert(value), quantity) ? NAN : value;
  });
  markers.replace_declared(values);
  const std::vector<double> detected_markers = markers.detect_markers(values, {.name = quantity.name});
  for (std::size_t index = 0; index < records.size(); ++index) {
    records[index]->*field = std::ranges::contains(detected_markers, values[index]) ? NAN : convert(values[index]);
  }
}

}  // namespace tropofit::sources
