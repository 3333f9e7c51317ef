// Builds the HTML report of a calibrated map.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "report/bins.hpp"
#include "sources/modis/map_file.hpp"
#include "tropofit/observations.hpp"

namespace tropofit::sources {

class MapReport {
 public:
  void add_rows(const MapRows& rows);
  /// `attributes` are the global attributes of the map file.
  void write_report_page(const std::filesystem::path& path, const MapCounts& counts,
                         const std::map<std::string, std::string>& attributes) const;

 private:
  static constexpr std::size_t kMaxBinCount = 6000;

  report::SpatialBins spatial_bins_{kMaxBinCount};
};

}  // namespace tropofit::sources
