// Reads UCAR SuomiNet's yearly files.
//
// In the .plt layout, lines start with a day of year and contain no station or year. In the .plot layout, the 14
// columns start with the station and an ISO time. Neither layout contains a position.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sources/archive_stream.hpp"
#include "sources/gnss/record.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {

/// Detects the format from `prefix`, the first bytes of a file.
bool is_suominet(std::string_view prefix);

/// Passes the records in `stream` to `sink`. Returns the reason if neither the lines nor the file `name` contain the
/// station and the year; otherwise std::nullopt.
std::optional<std::string> read_suominet(ByteStream& stream, std::string_view name, GnssSink& sink,
                                         const MissingMarkers& markers = {});

}  // namespace tropofit::sources
