// Writes the inputs of time_commands.py: full-size, cloud-free MODIS granules, their MOD03 files, and 1,317 GNSS
// stations within the first granule.
#include <cstdio>
#include <fstream>
#include <random>

#include "support/granules.hpp"

int main(int argc, char** argv) try {
  using namespace tropofit::test;
  if (argc != 3) throw std::invalid_argument("usage: write_granules DIRECTORY COUNT");
  const std::filesystem::path directory = argv[1];
  std::filesystem::create_directories(directory / "mod05");
  std::filesystem::create_directories(directory / "mod03");
  std::mt19937 generator(1);
  std::uniform_real_distribution<double> uniform;
  SyntheticGranule granule{.origin = {22, 105}, .scan_count = 203, .column_count = 1354};
  granule.height = [](GeoPoint position) {
    return 2000 + 1500 * std::sin(position.latitude) * std::cos(3 * position.longitude);
  };
  granule.pwv = [&](GeoPoint position) {
    return 40 + 15 * std::sin(position.latitude / 3) - granule.height(position) / 200 + uniform(generator);
  };

  std::ofstream gnss_file(directory / "gnss.csv");
  gnss_file << kGnssHeader;
  for (int station = 0; station < 1317; ++station) {
    const GeoPoint position = granule.get_position(2030 * uniform(generator), 1354 * uniform(generator));
    gnss_file << format_gnss_row(fmt::format("S{}", station), granule.start_time, position, 0.9 * granule.pwv(position),
                                 granule.height(position));
  }
  for (int remaining_granule_count = std::stoi(argv[2]); remaining_granule_count > 0;
       --remaining_granule_count, granule = granule.make_next_granule()) {
    granule.write_granule(directory / "mod05");
    granule.write_geolocation(directory / "mod03");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
