// Tests the selection of MODIS input files, the validation of models, and the protection of inputs from overwriting.
#include <filesystem>
#include <string>

#include "sources/netcdf_file.hpp"
#include "support/granules.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

class ModisInputs : public ModisPairing {
 protected:
  /// Returns a linear model whose target is `factor` times modis_pwv, which ranges from 10 to 13 mm.
  static Model train_model(const std::string& target, const std::string& unit, double factor) {
    const Table pairs{
        {{.name = "modis_pwv", .values = {10, 11, 12, 13}},
         {.name = target, .values = {10 * factor, 11 * factor, 12 * factor, 13 * factor}, .units = unit}}};
    return train(pairs, {.features = {"modis_pwv"}, .target = target, .models = {"mlr"}}).models[0].model;
  }

  std::vector<double> read_variable(const char* name) const {
    return sources::NetcdfFile(read_file(output_directory / "map.nc")).read_variable(name);
  }

  MapCounts write_map(const Model& model) {
    return calibrate(model, {input_directory.get_path()}, output_directory / "map.nc", options, observer);
  }

  SyntheticGranule scene;
};

TEST_F(ModisInputs, SkipsOtherProductsAndMetadataFiles) {
  const std::string gnss_path = write_gnss_file(format_gnss_row("A", scene.start_time, scene.get_position(30, 30), 21));
  for (const bool has_metadata : {true, false}) {
    scene.has_metadata = has_metadata;
    const std::string name = std::filesystem::path(scene.write_granule(input_directory.get_path())).filename();
    scene.write_geolocation(input_directory.get_path());
    const std::string radiance_path = scene.write_other_product(input_directory.get_path(), "021KM");
    std::filesystem::resize_file(scene.write_other_product(input_directory.get_path(), "35_L2"), 100);
    for (const char* extension : {".xml", ".met"}) {
      static_cast<void>(input_directory.write_file(name + extension, "metadata"));
    }
    write_pairs({input_directory.get_path()}, {gnss_path});
    EXPECT_THAT(get_column_values("modis_pwv"), testing::ElementsAre(20));
    EXPECT_EQ(counts.granules.skipped_files, 4U);
    EXPECT_EQ(write_map(train_model("pwv", "mm", 1)).pixels.kept, 60U * 64);
    EXPECT_THAT(capture_input_error([&] { write_pairs({radiance_path}, {gnss_path}); }), HasSubstr("is MOD021KM"));
  }
}

TEST_F(ModisInputs, RejectsANetcdfGranule) {
  const std::string granule = input_directory.write_file("MOD05_L2.A2019182.0300.007.nc", "\x89HDF\r\n");
  EXPECT_THAT(capture_input_error([&] { write_pairs({granule}, {write_gnss_file("")}); }),
              AllOf(HasSubstr("is netCDF"), HasSubstr(".hdf")));
}

TEST_F(ModisInputs, NeverReplacesAnInput) {
  const std::string granule = scene.write_granule(input_directory.get_path());
  const std::string gnss_path = write_gnss_file(format_gnss_row("A", scene.start_time, scene.get_position(30, 30), 21));
  EXPECT_THAT(capture_input_error([&] { write_pwv_table({granule}, {output_directory.get_path()}, gnss_path, {}); }),
              HasSubstr("is an input"));
  const Model model = train_model("pwv", "mm", 1);
  for (int repetition = 0; repetition < 2; ++repetition) {
    EXPECT_EQ(
        write_pwv_table({granule}, {output_directory.get_path()}, output_directory / "pairs.csv", {}).epochs.files, 1U);
    EXPECT_EQ(calibrate(model, {input_directory.get_path()}, input_directory / "map.nc", {}).granules.files, 1U);
  }
  std::filesystem::rename(granule, input_directory / "granule.nc");
  EXPECT_THAT(
      capture_input_error([&] { calibrate(model, {input_directory.get_path()}, input_directory / "granule.nc", {}); }),
      HasSubstr("is an input"));
  EXPECT_THAT(
      capture_input_error([&] { calibrate(model, {input_directory.get_path()}, input_directory / "map.tif", {}); }),
      HasSubstr("must be .nc"));
}

TEST_F(ModisInputs, ConvertsTheTargetUnitToMillimetres) {
  scene.write_granule(input_directory.get_path());
  for (const auto& [target, unit] : {std::pair("pwv", "cm"), {"pwv_cm", ""}}) {
    write_map(train_model(target, unit, 0.11));
    EXPECT_THAT(read_variable("pwv_calibrated"), Each(testing::DoubleNear(22, 1e-3))) << target;
  }
  EXPECT_THAT(capture_input_error([&] { write_map(train_model("pwv", "", 0.11)); }), HasSubstr("'pwv (cm)'"));
  EXPECT_THAT(capture_input_error([&] { write_map(train_model("zwd", "mm", 6)); }), HasSubstr("predicts 'zwd'"));
}

TEST_F(ModisInputs, RejectsAModelWhoseInputIsInUndeclaredCentimetres) {
  scene.write_granule(input_directory.get_path());
  const auto train_in_centimetres = [](const std::string& feature_unit) {
    const Table pairs{{{.name = "modis_pwv", .values = {0.01, 2, 3, 4}, .units = feature_unit},
                       {.name = "pwv", .values = {0.011, 2.2, 3.3, 4.4}, .units = "cm"}}};
    return train(pairs, {.features = {"modis_pwv"}, .target = "pwv", .models = {"mlr"}}).models[0].model;
  };
  EXPECT_THAT(capture_input_error([&] { write_map(train_in_centimetres("")); }), HasSubstr("'modis_pwv (cm)'"));
  write_map(train_in_centimetres("cm"));
  EXPECT_THAT(read_variable("pwv_calibrated"), Each(testing::DoubleNear(22, 1e-3)));
}

TEST_F(ModisInputs, WritesPredictionFlagsAndAppliesDeclaredMarkers) {
  scene.pwv = [](GeoPoint position) {
    return position.latitude < 30.13 ? 12 : position.latitude < 30.26 ? 20 : position.latitude < 30.4 ? 90 : 7.77;
  };
  scene.write_granule(input_directory.get_path());
  options = {.missing = "777", .radius = 0.5};
  const MapCounts map_counts = write_map(train_model("pwv", "mm", 1));
  const std::vector<double> flags = read_variable("flag"), calibrated = read_variable("pwv_calibrated");
  const auto sample_pixels = [](const std::vector<double>& cells) {
    return std::array{cells[5 * 64 + 30], cells[20 * 64 + 30], cells[35 * 64 + 30], cells[55 * 64 + 30]};
  };
  using testing::DoubleNear, testing::IsNan;
  EXPECT_THAT(sample_pixels(flags), testing::ElementsAre(0, 4, 6, IsNan()));
  EXPECT_THAT(sample_pixels(calibrated),
              testing::ElementsAre(DoubleNear(12, 1e-3), DoubleNear(20, 1e-3), IsNan(), IsNan()));
  EXPECT_GT(get_drop_count(map_counts.pixels, "an input is impossible"), 800U);
}

}  // namespace
}  // namespace tropofit::test
