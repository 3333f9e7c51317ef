// Reads SINEX_TRO, versions 0.01, 1.00 and 2.00.
#pragma once

#include <string_view>

#include "sources/archive_stream.hpp"
#include "sources/gnss/record.hpp"
#include "table/missing_markers.hpp"

namespace tropofit::sources {

/// Detects the format from `prefix`, the first bytes of a file.
bool is_sinex_tro(std::string_view prefix);

/// Passes the records in `stream` to `sink`. The stream may contain several concatenated files.
void read_sinex_tro(ByteStream& stream, GnssSink& sink, const MissingMarkers& markers = {});

}  // namespace tropofit::sources
