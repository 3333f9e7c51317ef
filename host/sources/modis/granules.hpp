// Lists the MODIS granules among the input files and groups them into overpasses.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sources/input_files.hpp"
#include "table/period.hpp"

namespace tropofit::sources {

inline constexpr double kGranuleSeconds = 300;
inline constexpr const char* kNearInfraredDataset = "Water_Vapor_Near_Infrared";
inline constexpr const char* kInfraredDataset = "Water_Vapor_Infrared";

/// A MOD05_L2 or MYD05_L2 file.
struct Granule {
  std::filesystem::path path;
  std::string satellite;                   ///< "Terra" or "Aqua".
  double start_time;                       ///< Unix time in seconds.
  std::filesystem::path geolocation_path;  ///< The matching MOD03 or MYD03 file; empty if there is none.
};

/// Returns the granules that start in `period`, sorted by start time. Adds the dropped granules and the file counts to
/// `counts`. Throws an InputError if no granule remains.
std::vector<Granule> list_granules(InputFileSet& input_files, const Period& period, Tally& counts);

using Overpass = std::vector<Granule>;

/// Groups each satellite's consecutive granules. An overpass is limited to 30 minutes, so that it cannot span an orbit.
std::vector<Overpass> split_into_overpasses(std::span<const Granule> granules);

}  // namespace tropofit::sources
