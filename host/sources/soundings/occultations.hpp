// Reads radio-occultation profiles: CDAAC's wetPrf and wetPf2, and the Wegener Center's daily files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sources/soundings/sounding.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {

/// Passes the profiles of the netCDF file in `bytes` to `sink`. Returns the reason if the file is not a supported
/// product; otherwise std::nullopt.
std::optional<std::string> read_occultations(std::string_view bytes, const std::string& file_name, SoundingSink& sink,
                                             const MissingMarkers& markers = {});

}  // namespace tropofit::sources
