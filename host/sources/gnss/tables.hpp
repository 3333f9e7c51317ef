// Reads GNSS epochs and station positions from CSV files.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "sources/gnss/record.hpp"
#include "sources/reader_context.hpp"

namespace tropofit::sources {

/// Passes the records in `path` to `sink`. Returns the reason if the file is not a table of epochs; otherwise
/// std::nullopt. Throws an InputError if it is such a table but is malformed.
std::optional<std::string> read_gnss_table(const std::filesystem::path& path, ReaderContext& context, GnssSink& sink);

/// The station positions in the file `options.stations`.
class PositionList {
 public:
  explicit PositionList(ReaderContext& context);

  /// Looks up `station` by its normalised name, or else by `make_station_key` if that identifies one position. Returns
  /// NaN coordinates if there is no match.
  [[nodiscard]] Position find_position(const std::string& station) const;

 private:
  std::map<std::string, Position> positions_by_name_, positions_by_key_;
};

}  // namespace tropofit::sources
