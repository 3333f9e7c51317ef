// Tests the MODIS readers and the interpolation on real granules, geolocation files and a daytime field.
#include <numeric>

#include "atmosphere/disc_index.hpp"
#include "sources/modis/swath.hpp"
#include "sources/modis/tie_points.hpp"
#include "support/granules.hpp"
#include "table/calendar.hpp"
#include "table/hdf5/library.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

std::string get_real_modis_path(const std::string& name) { return get_shared_data_path("pwv/modis") / name; }

class RealModis : public ModisPairing {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(get_real_modis_path(""))) GTEST_SKIP() << "the real MODIS files are not available";
  }

  const std::string atlantic_path = get_real_modis_path("MOD05_L2.A2019336.0000.061.2019336211522.hdf");
  const std::string arctic_path = get_real_modis_path("MOD05_L2.A2019336.2315.061.2019337071952.hdf");
};

TEST_F(RealModis, MatchesReferenceCountsSumsAndTimes) {
  for (const auto& [path, expected_count, expected_sum, expected_time] :
       {std::tuple(atlantic_path, 6320, 3'236'358, "2019-12-02T00:00:01.175022Z"),
        {arctic_path, 65'126, 11'781'116, "2019-12-02T23:15:01.946358Z"}}) {
    const sources::Swath swath = read_swath({path}, sources::ExtractionSettings({.field = "ir"}));
    long clear_pixel_count = 0;
    long raw_sum = 0;
    for (std::size_t cell = 0; cell < swath.pwv.size(); ++cell) {
      if (swath.states[cell] != sources::kClear) continue;
      ++clear_pixel_count;
      raw_sum += std::lround(100 * swath.pwv[cell]);
    }
    EXPECT_EQ(clear_pixel_count, expected_count);
    EXPECT_EQ(raw_sum, expected_sum);
    EXPECT_EQ(format_time(swath.times[0]), expected_time);
  }
}

TEST_F(RealModis, PairsAtNightOnlyInTheInfrared) {
  const sources::Swath swath = read_swath({arctic_path}, sources::ExtractionSettings({.field = "ir"}));
  std::string csv_rows;
  for (std::size_t cell = 0; cell < swath.pwv.size(); cell += 97) {
    if (swath.states[cell] != sources::kClear || swath.pwv[cell] > 3) continue;
    csv_rows +=
        format_gnss_row(std::to_string(cell), swath.get_scan_time(cell),
                        {swath.positions[cell].get_latitude(), swath.positions[cell].get_longitude()}, swath.pwv[cell]);
  }
  const std::string gnss_path = write_gnss_file(csv_rows);
  EXPECT_THAT(capture_input_error([&] { write_pairs({atlantic_path, arctic_path}, {gnss_path}); }),
              testing::AllOf(HasSubstr("no daylight"), HasSubstr("--field ir")));
  options = {.field = "ir", .radius = 1};
  write_pairs({atlantic_path, arctic_path}, {gnss_path});
  EXPECT_EQ(std::ssize(get_column_values("lon")), std::ranges::count(csv_rows, '\n'));
  EXPECT_LT(std::ranges::min(get_column_values("lon")), -179);
  EXPECT_GT(std::ranges::max(get_column_values("lon")), 179);
  EXPECT_LT(score(get_column_values("modis_pwv"), get_column_values("gnss_pwv")).rms, 0.05);
}

std::vector<Direction> read_reference_positions(const std::string& path, std::size_t position_count) {
  const hdf5::Lock lock;
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const auto read_dataset = [&](const char* name) {
    std::vector<double> values(position_count);
    const hid_t dataset_id = H5Dopen2(file, name, H5P_DEFAULT);
    EXPECT_GE(H5Dread(dataset_id, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
    H5Dclose(dataset_id);
    return values;
  };
  std::vector<Direction> positions(position_count);
  std::ranges::transform(
      read_dataset("latitude"), read_dataset("longitude"), positions.begin(),
      [](double latitude, double longitude) { return Direction::from_degrees(latitude / 1000, longitude / 1000); });
  H5Fclose(file);
  return positions;
}

TEST_F(RealModis, InterpolatesTiePointsToTheTruePositions) {
  const std::vector<Direction> expected =
      read_reference_positions(get_real_modis_path("geolocation_1km_5scans.h5"), 50 * 1354);
  std::vector<Direction> tie_points =
      read_reference_positions(get_real_modis_path("geolocation_5km_5scans.h5"), 10 * 271);
  for (int row = 10; row > 0; --row) tie_points.erase(tie_points.begin() + 271 * row - 1);
  const Buffer<Direction> actual = sources::interpolate_tie_points(tie_points, 270, 1354);
  std::vector<double> errors(expected.size());
  std::ranges::transform(actual, expected, errors.begin(),
                         [](Direction a, Direction b) { return 1000 * kEarthRadiusKm * compute_central_angle(a, b); });
  const double mean_error = std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
  fmt::print("position error: mean {:.0f} m, maximum {:.0f} m\n", mean_error, std::ranges::max(errors));
  EXPECT_LT(mean_error, 100);
  EXPECT_LT(std::ranges::max(errors), 1500);  // The maximum is at the swath edge, where a pixel is 4.8 km wide.
}

// Cells lie 5.5 km apart, so a radius of 6 km includes the four nearest cells.
TEST_F(RealModis, PredictsHeldOutCellsOfADaytimeField) {
  const Table field = read_table(get_real_modis_path("MYD05_2013222_2105_daytime_grid.csv.gz"));
  std::vector<FieldSample> training_samples, held_out_samples;
  std::vector<Direction> positions;
  for (std::size_t row = 0; row < field.rows(); ++row) {
    const FieldSample sample{Direction::from_degrees(field.at("lat").values[row], field.at("lon").values[row]),
                             field.at("pwv_nir_mm").values[row]};
    (row % 97 == 0 ? held_out_samples : training_samples).push_back(sample);
    if (row % 97 != 0) positions.push_back(sample.location);
  }
  const DiscIndex disc_index(positions, 6);
  const CapField harmonics(SphericalCap::enclose_samples(training_samples, 0.01), 5, training_samples);
  std::vector<double> expected, disc_means, harmonic_values;
  for (const FieldSample& sample : held_out_samples) {
    double sum = 0;
    double neighbour_count = 0;
    disc_index.for_each_neighbour(sample.location, [&](std::uint32_t neighbour_index, float) {
      sum += training_samples[neighbour_index].value;
      ++neighbour_count;
    });
    expected.push_back(sample.value);
    disc_means.push_back(sum / neighbour_count);
    harmonic_values.push_back(harmonics(sample.location));
  }
  fmt::print("RMS on {} cells: nearest {:.2f} mm, cap harmonics {:.2f} mm\n", score(disc_means, expected).n,
             score(disc_means, expected).rms, score(harmonic_values, expected).rms);
  EXPECT_LT(score(disc_means, expected).rms, 3.5);
  EXPECT_LT(score(harmonic_values, expected).rms, 6.5);
}

}  // namespace
}  // namespace tropofit::test
