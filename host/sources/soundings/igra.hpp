// Reads NOAA's Integrated Global Radiosonde Archive (IGRA) v2: sounding data, derived parameters and the station list.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>

#include "sources/archive_stream.hpp"
#include "sources/soundings/sounding.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {

/// An entry of the station list. Unknown values, such as the position of a ship, are NaN.
struct Site {
  double latitude, longitude, elevation;
};
/// Keys are the results of `normalize_station_name`.
using StationList = std::unordered_map<std::string, Site>;

StationList read_station_list(const std::filesystem::path& path);

/// `is_station_list` and `is_igra` detect the format from `prefix`, the first bytes of a file.
bool is_station_list(std::string_view prefix);
bool is_igra(std::string_view prefix);

/// Reads sounding data and derived parameters, which may be mixed, into `sink`. `markers`, if not null, supplements the
/// format's missing-value codes.
void read_igra(ByteStream& stream, const StationList& stations, SoundingSink& sink,
               const MissingMarkers* markers = nullptr);

}  // namespace tropofit::sources
