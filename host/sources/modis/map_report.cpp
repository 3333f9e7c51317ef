// Bins the calibrated pixels by location and writes the HTML report of a map.
#include "sources/modis/map_report.hpp"

#include <array>
#include <cmath>
#include <ranges>

#include "base/file_io.hpp"

namespace tropofit {

std::filesystem::path report_of_map(std::filesystem::path map_path) {
  return map_path.replace_extension(".report.html");
}

namespace sources {

void MapReport::add_rows(const MapRows& rows) {
  for (const auto& [lat, lon, original_pwv, calibrated_pwv] :
       std::views::zip(rows.latitudes, rows.longitudes, rows.original_pwv, rows.calibrated_pwv)) {
    if (!std::isnan(original_pwv + calibrated_pwv)) {
      spatial_bins_.add_row(lat, lon, std::array<double, 2>{original_pwv, calibrated_pwv});
    }
  }
}

void MapReport::write_report_page(const std::filesystem::path& path, const MapCounts& counts,
                                  const std::map<std::string, std::string>& attributes) const {
  write_text_atomically(path, report::render_page({{"kind", "calibration"},
                                                   {"places", spatial_bins_.to_json(std::array{0UZ, 1UZ})},
                                                   {"counts", counts.summary()},
                                                   {"attributes", attributes}}));
}

}  // namespace sources
}  // namespace tropofit
