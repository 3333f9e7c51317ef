// Reads radiosonde soundings from a CSV file with one row per level.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "sources/reader_context.hpp"
#include "sources/soundings/igra.hpp"

namespace tropofit::sources {

/// Passes the soundings in `path` to `sink`. Returns the reason if the file is not a table of levels; otherwise
/// std::nullopt. Throws an InputError if it is such a table but is malformed.
std::optional<std::string> read_level_table(const std::filesystem::path& path, ReaderContext& context,
                                            const StationList& stations, SoundingSink& sink);

}  // namespace tropofit::sources
