// Writes synthetic MODIS granules and geolocation files in HDF4.
#include "support/granules.hpp"

#include <netcdf.h>

#include <mfhdf.h>

#include <array>
#include <cmath>

#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

constexpr double kDegreesToRadians = M_PI / 180, kEarthRadiusKm = 6371;

class GranuleWriter {
 public:
  GranuleWriter(const SyntheticGranule& scene, const std::filesystem::path& directory,
                const std::string& product_suffix) {
    const std::string time = format_time(scene.start_time);
    path = directory / fmt::format("{}{}.A{}{:03}.{}{}.061.2020001000000.hdf", scene.product, product_suffix,
                                   time.substr(0, 4), static_cast<int>(compute_day_of_year(scene.start_time)),
                                   time.substr(11, 2), time.substr(14, 2));
    file_id_ = SDstart(path.c_str(), DFACC_CREATE);
    std::string metadata;
    for (const auto& [name, value] : {std::pair("SHORTNAME", scene.product + product_suffix),
                                      {"RANGEBEGINNINGDATE", time.substr(0, 10)},
                                      {"RANGEBEGINNINGTIME", time.substr(11, 8) + ".000000"}}) {
      metadata += fmt::format("    OBJECT = {0}\n      NUM_VAL = 1\n      VALUE = \"{1}\"\n    END_OBJECT = {0}\n",
                              name, value);
    }
    if (scene.has_metadata) {
      SDsetattr(file_id_, "CoreMetadata.0", DFNT_CHAR8, static_cast<int32>(metadata.size()), metadata.data());
    }
  }
  GranuleWriter(const GranuleWriter&) = delete;
  GranuleWriter& operator=(const GranuleWriter&) = delete;
  ~GranuleWriter() { SDend(file_id_); }

  /// Writes a compressed dataset, with `fill_value` for NaN. Each value is repeated along a third dimension, if any.
  template <class T>
  void write_dataset(const char* name, int32 type, std::vector<int32> sizes, T fill_value,
                     const std::function<double(int, int)>& get_value, double scale = 0) {
    std::vector<T> values;
    for (int row = 0; row < sizes[0]; ++row) {
      for (int column = 0; column < sizes[1]; ++column) {
        const double value = get_value(row, column);
        values.insert(values.end(), sizes.size() > 2 ? sizes[2] : 1,
                      std::isnan(value) ? fill_value : static_cast<T>(value));
      }
    }
    const int32 dataset_id = SDcreate(file_id_, name, type, static_cast<int32>(sizes.size()), sizes.data());
    SDsetfillvalue(dataset_id, &fill_value);
    if (scale > 0) SDsetcal(dataset_id, scale, 0, 0, 0, type);
    comp_info compression{.deflate = {1}};
    SDsetcompress(dataset_id, COMP_CODE_DEFLATE, &compression);
    std::array<int32, 3> start{};
    EXPECT_EQ(SDwritedata(dataset_id, start.data(), nullptr, sizes.data(), values.data()), SUCCEED);
    SDendaccess(dataset_id);
  }

  std::string path;

 private:
  int32 file_id_;
};

}  // namespace

double compute_distance_km(GeoPoint a, GeoPoint b) {
  const auto compute_haversine = [](double degrees) { return std::pow(std::sin(degrees * kDegreesToRadians / 2), 2); };
  const double cosine_product = std::cos(a.latitude * kDegreesToRadians) * std::cos(b.latitude * kDegreesToRadians);
  return 2 * kEarthRadiusKm *
         std::asin(std::sqrt(compute_haversine(a.latitude - b.latitude) +
                             cosine_product * compute_haversine(a.longitude - b.longitude)));
}

GeoPoint SyntheticGranule::get_position(double row, double column) const {
  const double along_track_angle = origin.latitude * kDegreesToRadians + (first_row + row) / kEarthRadiusKm;
  const double cross_track_angle = (column - column_count / 2.0) / kEarthRadiusKm;
  const double longitude_offset =
      std::atan2(std::sin(cross_track_angle), std::cos(cross_track_angle) * std::cos(along_track_angle)) /
      kDegreesToRadians;
  return {std::asin(std::cos(cross_track_angle) * std::sin(along_track_angle)) / kDegreesToRadians,
          std::remainder(origin.longitude + longitude_offset, 360)};
}

SyntheticGranule SyntheticGranule::make_next_granule() const {
  SyntheticGranule next_granule = *this;
  next_granule.start_time += 300;
  next_granule.first_row += 10 * scan_count;
  return next_granule;
}

std::string SyntheticGranule::write_granule(const std::filesystem::path& directory) const {
  constexpr double kScale = 0.001F, kLeapSeconds = 10, kUnixTimeOf1993 = 725846400;
  GranuleWriter file(*this, directory, "05_L2");
  const int row_count = 10 * scan_count;
  const int tie_row_count = row_count / 5;
  const int tie_column_count = column_count / 5;
  const auto sample_at_tie_points = [](const auto& get_fine_value) {
    return [=](int row, int column) { return get_fine_value(5 * row + 2, 5 * column + 2); };
  };
  const auto compute_raw_pwv = [&](int row, int column) { return std::round(100 * pwv(get_position(row, column))); };
  file.write_dataset<float>(
      "Latitude", DFNT_FLOAT32, {tie_row_count, tie_column_count}, -999.9F,
      sample_at_tie_points([&](int row, int column) { return get_position(row, column).latitude; }));
  file.write_dataset<float>(
      "Longitude", DFNT_FLOAT32, {tie_row_count, tie_column_count}, -999.9F,
      sample_at_tie_points([&](int row, int column) { return get_position(row, column).longitude; }));
  file.write_dataset<double>(
      "Scan_Start_Time", DFNT_FLOAT64, {tie_row_count, tie_column_count}, -999.9,
      [&](int row, int) { return start_time - kUnixTimeOf1993 + kLeapSeconds + 1.4771 * std::floor(row / 2.0); });
  file.write_dataset<std::int16_t>("Water_Vapor_Near_Infrared", DFNT_INT16, {row_count, column_count}, -9999,
                                   compute_raw_pwv, kScale);
  file.write_dataset<std::uint8_t>("Cloud_Mask_QA", DFNT_INT8, {row_count, column_count}, 0, cloud_mask);
  file.write_dataset<std::uint8_t>("Quality_Assurance_Near_Infrared", DFNT_INT8, {row_count, column_count, 1}, 0,
                                   quality);
  file.write_dataset<std::int16_t>("Water_Vapor_Infrared", DFNT_INT16, {tie_row_count, tie_column_count}, -9999,
                                   sample_at_tie_points(compute_raw_pwv), kScale);
  file.write_dataset<std::uint8_t>("Quality_Assurance_Infrared", DFNT_INT8, {tie_row_count, tie_column_count, 5}, 0,
                                   sample_at_tie_points(quality));
  return file.path;
}

std::string SyntheticGranule::write_geolocation(const std::filesystem::path& directory) const {
  GranuleWriter file(*this, directory, "03");
  const int row_count = 10 * scan_count;
  file.write_dataset<float>("Latitude", DFNT_FLOAT32, {row_count, column_count}, -999,
                            [&](int row, int column) { return get_position(row, column).latitude; });
  file.write_dataset<float>("Longitude", DFNT_FLOAT32, {row_count, column_count}, -999,
                            [&](int row, int column) { return get_position(row, column).longitude; });
  file.write_dataset<std::int16_t>("Height", DFNT_INT16, {row_count, column_count}, -32767,
                                   [&](int row, int column) { return std::round(height(get_position(row, column))); });
  file.write_dataset<std::uint8_t>("Land/SeaMask", DFNT_UINT8, {row_count, column_count}, 221,
                                   [&](int row, int column) { return cloud_mask(row, column) == kClearSea ? 7 : 1; });
  return file.path;
}

std::string SyntheticGranule::write_other_product(const std::filesystem::path& directory,
                                                  const std::string& product_suffix) const {
  GranuleWriter file(*this, directory, product_suffix);
  for (const char* name : {"Latitude", "Longitude", "Height"}) {
    file.write_dataset<float>(name, DFNT_FLOAT32, {2 * scan_count, column_count / 5}, -999, [](int, int) { return 0; });
  }
  return file.path;
}

std::string format_gnss_row(const std::string& station, double time, GeoPoint position, double pwv, double height) {
  return fmt::format("{},{},{},{},{},{}\n", station, format_time(time), position.latitude, position.longitude, height,
                     pwv);
}

}  // namespace tropofit::test
