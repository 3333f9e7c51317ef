// Tests `calibrate` end to end, from generated granules through pairs and a sweep to a map, and tests the DEM reader.
#include <gdal_priv.h>
#include <ogr_spatialref.h>

#include "sources/modis/dem.hpp"
#include "sources/netcdf_file.hpp"
#include "support/granules.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

double compute_terrain_height(GeoPoint position) {
  return 1500 + 1000 * std::sin(9 * position.latitude) * std::cos(7 * position.longitude);
}
double compute_true_pwv(GeoPoint position) {
  return 25 + 8 * std::sin(2 * position.latitude) + 5 * std::cos(2 * position.longitude);
}
/// Returns the PWV that the simulated satellite reports.
double compute_biased_pwv(GeoPoint position) { return 1.2 * compute_true_pwv(position) + 2; }

/// Writes a square GeoTIFF with the values of `compute_height` at the cell centres. An `epsg_code` of 0 omits the
/// projection.
std::string write_dem(const std::string& path, std::array<double, 6> geotransform, int side_length, int epsg_code,
                      const std::function<double(double, double)>& compute_height) {
  GDALAllRegister();
  const GDALDatasetUniquePtr file(GetGDALDriverManager()->GetDriverByName("GTiff")->Create(
      path.c_str(), side_length, side_length, 1, GDT_Float32, nullptr));
  OGRSpatialReference spatial_reference;
  if (epsg_code != 0 && spatial_reference.importFromEPSG(epsg_code) == OGRERR_NONE) {
    file->SetSpatialRef(&spatial_reference);
  }
  file->SetGeoTransform(geotransform.data());
  std::vector<float> cells;
  for (int row = 0; row < side_length; ++row) {
    for (int column = 0; column < side_length; ++column) {
      cells.push_back(static_cast<float>(compute_height(geotransform[0] + (column + 0.5) * geotransform[1],
                                                        geotransform[3] + (row + 0.5) * geotransform[5])));
    }
  }
  file->GetRasterBand(1)->SetNoDataValue(-1);
  EXPECT_EQ(file->GetRasterBand(1)->RasterIO(GF_Write, 0, 0, side_length, side_length, cells.data(), side_length,
                                             side_length, GDT_Float32, 0, 0),
            CE_None);
  return path;
}

class Calibrate : public ModisPairing {
 protected:
  /// Writes two granules and 300 stations at their pixels, and returns a model trained on the resulting pairs.
  Model train_on_scene(const std::string& regressor, const std::string& group_by = "") {
    std::string csv_rows;
    for (int station = 0; station < 300; ++station) {
      const GeoPoint position = scene.get_position(station * 37 % 240, station * 53 % 204);
      csv_rows += format_gnss_row(fmt::format("S{}", station), scene.start_time, position, compute_true_pwv(position),
                                  compute_terrain_height(position));
    }
    granules = {scene.write_granule(input_directory.get_path()),
                scene.make_next_granule().write_granule(input_directory.get_path())};
    write_pairs(granules, {write_gnss_file(csv_rows)});
    options = {};
    const Options training_options{
        .recipe = "pwv", .outliers = 0, .models = {regressor}, .group_by = group_by, .device = "cpu"};
    sweep(read_for_training(output_directory / "pairs.h5", training_options), training_options)
        .models[0]
        .model.save(output_directory / "model.h5");
    return Model::load(output_directory / "model.h5");
  }

  void run_calibration(const Model& model) {
    map_counts = calibrate(model, granules, output_directory / "map.nc", options, observer);
    map_bytes_ = read_file(output_directory / "map.nc");
  }

  std::vector<double> read_layer(const char* name) const { return sources::NetcdfFile(map_bytes_).read_variable(name); }

  void write_terrain_dem() {
    options.dem = write_dem(output_directory / "dem.tif", {108, 0.01, 0, 33, 0, -0.01}, 400, 4326,
                            [](double x, double y) { return compute_terrain_height({y, x}); });
  }

  [[nodiscard]] GeoPoint get_pixel_position(std::size_t pixel) const {
    const auto [row, column] = std::div(static_cast<int>(pixel), scene.column_count);
    return scene.get_position(row, column);
  }

  SyntheticGranule scene{.scan_count = 12,
                         .column_count = 204,
                         .pwv = compute_biased_pwv,
                         .height = compute_terrain_height,
                         .cloud_mask = [](int row, int column) {
                           return row / 20 == 2 && column / 20 == 3 ? SyntheticGranule::kCloud
                                                                    : SyntheticGranule::kClearLand;
                         }};
  std::vector<std::string> granules;
  MapCounts map_counts;

 private:
  std::string map_bytes_;
};

TEST_F(Calibrate, RemovesASyntheticBias) {
  for (const auto& [interpolate, regressor, max_rms] :
       {std::tuple("nearest", "mlr", 0.05), {"sch", "mlr", 0.05}, {"nearest", "rf", 0.8}, {"sch", "rf", 0.8}}) {
    options = {.interpolate = interpolate};
    const Model model = train_on_scene(regressor);
    write_terrain_dem();
    run_calibration(model);
    const std::vector<double> original = read_layer("pwv_original"), calibrated = read_layer("pwv_calibrated"),
                              heights = read_layer("height");
    std::vector<double> expected(calibrated.size());
    for (std::size_t pixel = 0; pixel < calibrated.size(); ++pixel) {
      expected[pixel] = compute_true_pwv(get_pixel_position(pixel));
      ASSERT_NEAR(heights[pixel], compute_terrain_height(get_pixel_position(pixel)), 3);
    }
    EXPECT_GT(score(original, expected).bias, 6);
    EXPECT_LT(score(calibrated, expected).rms, max_rms) << interpolate << ' ' << regressor;
    EXPECT_EQ(score(calibrated, expected).n, map_counts.pixels.kept);
    EXPECT_EQ(get_drop_count(map_counts.pixels, "cloudy"), 800U);
    const std::size_t cloudy_pixel = 45 * 204 + 65;
    for (const char* name : {"pwv_original", "pwv_input", "pwv_calibrated", "outside_training_range"}) {
      EXPECT_TRUE(std::isnan(read_layer(name)[cloudy_pixel])) << name;
    }
    EXPECT_NEAR(read_layer("lon")[cloudy_pixel], get_pixel_position(cloudy_pixel).longitude, 1e-4);
    EXPECT_NEAR(read_layer("time")[130], scene.start_time + 300 + 1.4771, 1e-3);
  }
}

TEST_F(Calibrate, ComputesTheSameInputsAsTheTrainingPairs) {
  scene.pwv = [](GeoPoint position) {
    return compute_biased_pwv(position) + 3 * std::sin(300 * position.latitude) * std::sin(300 * position.longitude);
  };
  for (const char* interpolate : {"nearest", "sch"}) {
    options = {.interpolate = interpolate, .radius = 3.5};
    const Model model = train_on_scene("mlr");
    write_terrain_dem();
    run_calibration(model);
    const std::vector<double> inputs = read_layer("pwv_input");
    int compared_count = 0;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const int station = std::stoi(table.at("station").text(row).substr(1));
      const double input = inputs[station * 37 % 240 * 204 + station * 53 % 204];
      if (std::isnan(input)) continue;
      ASSERT_NEAR(input, table.at("modis_pwv").values[row], 1e-3) << interpolate;
      ++compared_count;
    }
    EXPECT_GT(compared_count, 280);
    options.radius = 5;
    EXPECT_THAT(capture_input_error([&] { run_calibration(model); }), HasSubstr("radius=3.5"));
  }
}

TEST_F(Calibrate, FlagsPixelsOutsideTheTrainingRange) {
  const Model model = train_on_scene("mlr");
  scene.height = [](GeoPoint position) {
    return position.longitude < 109.5 ? 5000 : position.longitude > 110.5 ? NAN : 1500;
  };
  scene.pwv = [](GeoPoint position) { return position.latitude < 30.1 ? 90 : compute_biased_pwv(position); };
  granules = {scene.write_granule(input_directory.get_path())};
  EXPECT_THAT(capture_input_error([&] { run_calibration(model); }), AllOf(HasSubstr("--dem"), HasSubstr("MOD03")));
  EXPECT_FALSE(std::filesystem::exists(output_directory / "map.nc"));
  granules.push_back(scene.write_geolocation(input_directory.get_path()));
  run_calibration(model);
  const std::vector<double> flags = read_layer("outside_training_range"), calibrated = read_layer("pwv_calibrated");
  const std::size_t high_elevation_pixel = 100 * 204 + 20, in_range_pixel = high_elevation_pixel + 80,
                    missing_height_pixel = high_elevation_pixel + 170, high_pwv_pixel = 100;
  EXPECT_THAT((std::array{flags[high_elevation_pixel], flags[in_range_pixel], flags[high_pwv_pixel]}),
              testing::ElementsAre(1, 0, 1));
  EXPECT_NEAR(calibrated[high_elevation_pixel], compute_true_pwv(get_pixel_position(high_elevation_pixel)), 0.1);
  EXPECT_TRUE(std::isnan(calibrated[missing_height_pixel]) && std::isnan(calibrated[high_pwv_pixel]));
  EXPECT_EQ(read_layer("pwv_original")[high_pwv_pixel], 90);
  EXPECT_GT(get_drop_count(map_counts.pixels, "no height"), 5000U);
}

TEST_F(Calibrate, DropsPixelsWhereTheCapHarmonicsAreNegative) {
  options.interpolate = "sch";
  const Model model = train_on_scene("mlr");
  scene.pwv = [](GeoPoint position) { return position.longitude < 110 ? 0.1 : 30; };
  granules = {scene.write_granule(input_directory.get_path())};
  write_terrain_dem();
  run_calibration(model);
  EXPECT_GT(get_drop_count(map_counts.pixels, "the cap harmonics are negative"), 100U);
  EXPECT_THAT(read_layer("pwv_input"), testing::Each(testing::Not(testing::Lt(0))));
}

TEST_F(Calibrate, SelectsTheMonthlyModelByGranuleTime) {
  train_on_scene("mlr");
  Table two_month_table = table;
  for (Column& column : two_month_table.columns) {
    const double shift = column.name == "time"       ? 31 * 86400
                         : column.name == "doy"      ? 31
                         : column.name == "gnss_pwv" ? 10
                                                     : 0;
    for (const double value : table.at(column.name).values) column.values.push_back(value + shift);
  }
  const Model model =
      train(two_month_table,
            {.recipe = "pwv", .features = {"modis_pwv"}, .outliers = 0, .models = {"mlr"}, .group_by = "month"})
          .models[0]
          .model;
  for (const auto& [day_count, shift] : {std::pair(3, 0), {31, 10}}) {
    scene.start_time += day_count * 86400;
    granules = {scene.write_granule(input_directory.get_path())};
    run_calibration(model);
    EXPECT_NEAR(read_layer("pwv_calibrated")[20'100], compute_true_pwv(get_pixel_position(20'100)) + shift, 0.1);
  }
  scene.start_time += 31 * 86400;
  granules = {scene.write_granule(input_directory.get_path())};
  EXPECT_THAT(capture_input_error([&] { run_calibration(model); }), HasSubstr("no part for its time"));
}

TEST_F(Calibrate, RejectsUnavailableFeaturesAndMixedExtractionSettings) {
  const Model zwd_model = train(simulate("zwd", 100), {.recipe = "zwd", .models = {"mlr"}}).models[0].model;
  EXPECT_THAT(capture_input_error([&] { run_calibration(zwd_model); }), HasSubstr("needs es, ts"));
  train_on_scene("mlr");
  Column& method_column = *std::ranges::find(table.columns, "modis_method", &Column::name);
  method_column.labels.emplace_back("field=ir ,");
  method_column.values[0] = 1;
  const Model mixed_model = train(table, {.recipe = "pwv", .outliers = 0, .models = {"mlr"}}).models[0].model;
  EXPECT_THAT(capture_input_error([&] { run_calibration(mixed_model); }), HasSubstr("a mixture"));
}

TEST(Dem, AppliesTheBandMaskAndUnit) {
  const TemporaryDirectory directory;
  const std::string path =
      write_dem(directory / "a.tif", {10, 0.1, 0, 41, 0, -0.1}, 10, 4326, [](double, double) { return 2; });
  const auto update_band = [&](const std::function<void(GDALRasterBand&)>& action) {
    action(*GDALDatasetUniquePtr(GDALDataset::Open(path.c_str(), GDAL_OF_UPDATE))->GetRasterBand(1));
  };
  const auto sample_heights = [&] {
    return sources::Dem(path).sample_heights(std::array{40.9F, 40.1F}, std::array{10.5F, 10.5F});
  };
  update_band([](GDALRasterBand& band) {
    std::vector<std::uint8_t> upper_half(50, 255);
    band.SetUnitType("kilometers");
    band.DeleteNoDataValue();
    band.CreateMaskBand(GMF_PER_DATASET);
    EXPECT_EQ(band.GetMaskBand()->RasterIO(GF_Write, 0, 0, 10, 5, upper_half.data(), 10, 5, GDT_Byte, 0, 0), CE_None);
  });
  EXPECT_THAT(sample_heights(), testing::ElementsAre(2000, testing::IsNan()));
  update_band([](GDALRasterBand& band) { band.SetUnitType("m**2 s**-2"); });
  EXPECT_THAT(capture_input_error(sample_heights), HasSubstr("in 'm**2 s**-2'"));
}

/// Writes a DEM of 100 m cells with a constant height of 1000 m and `void_value` in every seventh column.
std::string write_constant_dem(const std::string& path, double void_value) {
  return write_dem(path, {8, 0.001, 0, 45.1, 0, -0.001}, 100, 4326,
                   [=](double x, double) { return static_cast<int>(1000 * (x - 8)) % 7 == 0 ? void_value : 1000; });
}

float sample_height(const std::string& path, const std::string& missing_markers = "") {
  return sources::Dem(path, missing_markers).sample_heights(std::array{45.05F}, std::array{8.05F})[0];
}

void update_raster(const std::string& path, const std::function<void(GDALDataset&)>& update) {
  update(*GDALDatasetUniquePtr(GDALDataset::Open(path.c_str(), GDAL_OF_UPDATE)));
}

TEST(Dem, OmitsVoidsBeforeAveraging) {
  const TemporaryDirectory directory;
  for (const double marker : {-9999.0, -32768.0, -999.0, 9999.0, 32767.0, -3.4e38, -1.0}) {
    const std::string path = write_constant_dem(directory / "a.tif", marker);
    EXPECT_EQ(sample_height(path), 1000) << marker;
    update_raster(path, [&](GDALDataset& file) {
      if (marker != -1) file.GetRasterBand(1)->DeleteNoDataValue();
      const int factor = 4;
      EXPECT_EQ(file.BuildOverviews("AVERAGE", 1, &factor, 0, nullptr, nullptr, nullptr, nullptr), CE_None);
    });
    EXPECT_EQ(sample_height(path), 1000) << marker;
  }
  EXPECT_THAT(capture_input_error([&] { sample_height(write_constant_dem(directory / "b.tif", -99)); }),
              HasSubstr("--missing -99"));
  EXPECT_EQ(sample_height(directory / "b.tif", "-99"), 1000);
  EXPECT_THAT(capture_input_error([&] { sample_height(write_constant_dem(directory / "c.tif", 14'000)); }),
              HasSubstr("not heights in m"));
}

TEST(Dem, TransformsToARotatedPoleOrAnotherPrimeMeridian) {
  const TemporaryDirectory directory;
  // With the pole at 70 N on the meridian opposite 8.05 E, 45.05 N 8.05 E lies at 25.05 N 0 E.
  for (const auto& [definition, x, y] :
       {std::tuple("+proj=ob_tran +o_proj=longlat +o_lat_p=70 +o_lon_p=0 +lon_0=8.05 +R=6371229", 0.0, 25.05),
        {"+proj=longlat +ellps=WGS84 +pm=5", 3.05, 45.05}}) {
    const std::string path = write_dem(directory / "a.tif", {-10, 0.5, 0, 55, 0, -0.5}, 80, 0,
                                       [](double east, double north) { return 100 * east + 50 * north; });
    update_raster(path, [&](GDALDataset& file) {
      OGRSpatialReference spatial_reference;
      spatial_reference.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
      EXPECT_EQ(spatial_reference.importFromProj4(definition), OGRERR_NONE);
      file.SetSpatialRef(&spatial_reference);
    });
    EXPECT_NEAR(sample_height(path), 100 * x + 50 * y, 0.5) << definition;
  }
}

TEST(Dem, InterpolatesInAnyProjectionAndResolution) {
  const TemporaryDirectory directory;
  const auto sample_dem = [&](const std::string& path, float latitude, float longitude) {
    return sources::Dem(path).sample_heights({&latitude, 1}, {&longitude, 1})[0];
  };
  const std::string antimeridian_dem =
      write_dem(directory / "a.tif", {179, 0.001, 0, 1, 0, -0.001}, 1500, 0,
                [](double x, double y) { return y < -0.25 ? -1 : 1000 * (x - 179) + 2000 * (1 - y); });
  EXPECT_NEAR(sample_dem(antimeridian_dem, 0.5, 179.25), 1250, 0.1);
  EXPECT_NEAR(sample_dem(antimeridian_dem, -0.125, -179.875), 3375, 0.1);
  EXPECT_TRUE(std::isnan(sample_dem(antimeridian_dem, -0.4F, 179.5)) &&
              std::isnan(sample_dem(antimeridian_dem, 2, 179.5)));
  // In UTM zone 32, the meridian of 9 degrees has an easting of 500 km, and reaches 45 degrees at a northing of
  // 4,982,950 m.
  const auto compute_slope_height = [](double x, double y) { return (x - 4.9e5) / 10 + (y - 4.97e6) / 10; };
  const std::array<double, 6> utm_geotransform{4.9e5, 1000, 0, 4.99e6, 0, -1000};
  EXPECT_NEAR(sample_dem(write_dem(directory / "b.tif", utm_geotransform, 20, 32632, compute_slope_height), 45, 9),
              2295, 0.2);
  EXPECT_THAT(capture_input_error([&] {
                sample_dem(write_dem(directory / "c.tif", utm_geotransform, 20, 0, compute_slope_height), 45, 9);
              }),
              HasSubstr("declares no projection"));
  EXPECT_THAT(capture_input_error([&] { sample_dem(directory.write_file("d.tif", "not a raster"), 45, 9); }),
              HasSubstr("--dem"));
}

}  // namespace
}  // namespace tropofit::test
