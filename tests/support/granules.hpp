// Generates MODIS granules in NASA's layout, and matching GNSS files.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/record_counts.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {

struct GeoPoint {
  double latitude, longitude;
};

/// Returns the great-circle distance by the haversine formula.
double compute_distance_km(GeoPoint a, GeoPoint b);

/// A swath of square 1 km pixels that runs north along a meridian, and may cross the pole.
struct SyntheticGranule {
  static constexpr std::uint8_t kClearLand = 0xFF, kClearDesert = 0xBF, kClearSea = 0x3F, kCloud = 0xF9,
                                kLikelyClear = 0xFD;
  static constexpr std::uint8_t kGoodQuality = 0x07;
  using MaskFunction = std::function<std::uint8_t(int row, int column)>;

  std::string product = "MOD";
  double start_time = 1'561'950'000;  ///< 2019-07-01 03:00 UTC.
  GeoPoint origin{30, 110};           ///< Position of the centre of row 0.
  int first_row = 0, scan_count = 6, column_count = 64;
  std::function<double(GeoPoint)> pwv = [](GeoPoint) { return 20; };  ///< In mm.
  std::function<double(GeoPoint)> height = [](GeoPoint) { return 500; };
  MaskFunction cloud_mask = [](int, int) { return kClearLand; };
  MaskFunction quality = [](int, int) { return kGoodQuality; };
  bool has_metadata = true;

  [[nodiscard]] GeoPoint get_position(double row, double column) const;
  /// Returns the next granule of the same overpass.
  [[nodiscard]] SyntheticGranule make_next_granule() const;

  /// Each `write_*` method returns the path of the file that it creates.
  std::string write_granule(const std::filesystem::path& directory) const;
  std::string write_geolocation(const std::filesystem::path& directory) const;
  /// Writes a product such as "021KM" that has Latitude, Longitude and Height at 5 km.
  std::string write_other_product(const std::filesystem::path& directory, const std::string& product_suffix) const;
};

inline constexpr const char* kGnssHeader = "station,time,lat,lon,height,pwv\n";

/// Returns a CSV row with the columns of `kGnssHeader`.
std::string format_gnss_row(const std::string& station, double time, GeoPoint position, double pwv,
                            double height = 500);

class ModisPairing : public testing::Test {
 protected:
  /// Runs `write_pwv_table`, and stores the table, the counts and the log messages in the fixture.
  void write_pairs(const std::vector<std::string>& modis_paths, const std::vector<std::string>& gnss_paths) {
    messages.clear();
    counts = write_pwv_table(modis_paths, gnss_paths, output_directory / "pairs.h5", options, observer);
    table = read_table(output_directory / "pairs.h5");
    EXPECT_EQ(table.rows(), counts.pairs.kept);
  }

  std::string write_gnss_file(const std::string& csv_rows) {
    return output_directory.write_file("gnss.csv", kGnssHeader + csv_rows);
  }

  [[nodiscard]] std::vector<double> get_column_values(const std::string& column) const {
    return table.at(column).values;
  }

  TemporaryDirectory input_directory, output_directory;
  Options options;
  PairCounts counts;
  Table table;
  std::string messages;
  Observer observer{[this](std::string_view line) { messages += fmt::format("{}\n", line); }};
};

}  // namespace tropofit::test
