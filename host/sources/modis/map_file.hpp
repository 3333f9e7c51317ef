// Writes a calibrated map as CF netCDF, with the granules concatenated along the dimension y.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "sources/modis/hdf4_file.hpp"

namespace tropofit::sources {

/// The map rows of one granule. NaN is written as the fill value.
struct MapRows {
  static constexpr std::int8_t kOutsideRangeFillValue = -1;
  static constexpr std::uint8_t kFlagFillValue = 255;  ///< The fill value; no pixel has every flag bit set.

  std::vector<double> times;  ///< One entry per row. The other members have one entry per pixel.
  Buffer<float> latitudes, longitudes, heights, original_pwv, input_pwv, calibrated_pwv;
  Buffer<std::int8_t> is_outside;  ///< 1 if an input is outside the training range, else 0.
  Buffer<std::uint8_t> flags;      ///< `PredictionFlag` bits.
};

/// Throws an InputError unless the extension of `path` is .nc or .nc4.
void check_map_extension(const std::filesystem::path& path);

/// Returns true if `path` is a file that `MapFile` wrote.
bool is_map_file(const std::filesystem::path& path);

/// A map file open for writing. Methods throw an Error if a netCDF call fails.
class MapFile {
 public:
  MapFile(const std::filesystem::path& path, GridShape shape, const std::map<std::string, std::string>& attributes);
  MapFile(const MapFile&) = delete;
  MapFile& operator=(const MapFile&) = delete;
  ~MapFile();

  void append_rows(MapRows rows);
  /// Flushes and closes the file. Must be called after the last `append_rows`.
  void close();

 private:
  int define_variable(const char* name, int type, int rank, const void* fill_value,
                      const std::map<std::string, std::string>& attributes);
  void define_flag_variable();
  void write_attributes(int variable_id, const std::map<std::string, std::string>& attributes) const;

  int file_id_ = -1;
  std::size_t column_count_, written_row_count_ = 0;
};

}  // namespace tropofit::sources
