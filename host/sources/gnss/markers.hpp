// Missing-value markers in SINEX_TRO and SuomiNet files, whose producers use various sequences of nines.
#pragma once

#include <span>

#include "sources/gnss/record.hpp"
#include "sources/measured_values.hpp"

namespace tropofit::sources {

/// SuomiNet's missing-value marker, which other producers also use.
inline constexpr double kSuomiNetMarker = -9.9;

/// Applies `convert` to `field` of one station's `records`, to obtain the unit of `quantity`. A value becomes NaN if it
/// is a declared marker, a marker outside the range of `quantity`, or a marker that is an outlier among the station's
/// values.
void decode_record_field(std::span<GnssRecord* const> records, double GnssRecord::* field, const Quantity& quantity,
                         UnitConversion convert, const MissingMarkers& markers);

}  // namespace tropofit::sources
