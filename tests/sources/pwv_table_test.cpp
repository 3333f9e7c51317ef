// Tests `write_pwv_table` on generated granules.
#include "support/granules.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using PwvTable = ModisPairing;

/// Returns a PWV that varies between adjacent pixels. Far more than 0.5 % of the pixels have the maximum value, so the
/// limit drops none.
double compute_noisy_pwv(GeoPoint position) {
  return std::min(25.0,
                  std::round(200 + 90 * std::sin(170 * position.latitude) * std::cos(position.longitude * M_PI)) / 10);
}

/// Returns the mean PWV of the clear pixels within 5 km of `centre`, by exhaustive search.
double compute_disc_mean(const std::vector<SyntheticGranule>& scenes, GeoPoint centre) {
  double sum = 0;
  int count = 0;
  for (const SyntheticGranule& scene : scenes) {
    for (int pixel = 0; pixel < 10 * scene.scan_count * scene.column_count; ++pixel) {
      const auto [row, column] = std::div(pixel, scene.column_count);
      if (scene.cloud_mask(row, column) != SyntheticGranule::kClearLand ||
          compute_distance_km(scene.get_position(row, column), centre) > 5) {
        continue;
      }
      sum += scene.pwv(scene.get_position(row, column));
      ++count;
    }
  }
  return sum / count;
}

TEST_F(PwvTable, ContainsTheDiscMeanAndNearestEpochAtAnyLocation) {
  for (const GeoPoint origin : {GeoPoint{30, 110}, {-40, 180}, {89.7, -60}, {-90, 0}}) {
    SyntheticGranule scene{.origin = origin, .pwv = compute_noisy_pwv, .cloud_mask = [](int row, int column) {
                             return (row + column) % 3 == 0 ? SyntheticGranule::kCloud : SyntheticGranule::kClearLand;
                           }};
    const GeoPoint interior_position = scene.get_position(33.25, 32.25);
    const GeoPoint boundary_position = scene.get_position(59.25, 61.25);
    std::string csv_rows = format_gnss_row("BOUNDARY", scene.start_time, boundary_position, 17);
    for (const int minutes : {-20, 10, 25}) {
      csv_rows += format_gnss_row("INTERIOR", scene.start_time + 60 * minutes, interior_position, 40 + minutes);
    }
    write_pairs({scene.write_granule(input_directory.get_path()),
                 scene.make_next_granule().write_granule(input_directory.get_path())},
                {write_gnss_file(csv_rows)});
    EXPECT_THAT(table.at("station").labels, ElementsAre("INTERIOR", "BOUNDARY"));
    EXPECT_THAT(
        get_column_values("modis_pwv"),
        ElementsAre(DoubleNear(compute_disc_mean({scene}, interior_position), 1e-4),
                    DoubleNear(compute_disc_mean({scene, scene.make_next_granule()}, boundary_position), 1e-4)));
    EXPECT_THAT(get_column_values("gnss_pwv"), ElementsAre(50, 17));
    EXPECT_NEAR(get_column_values("time")[0], scene.start_time + 3 * 1.4771, 1e-3);
    EXPECT_EQ(get_column_values("lat")[0], interior_position.latitude);
    EXPECT_EQ(table.at("source").text(0), "Terra");
  }
}

TEST_F(PwvTable, ConvertsHeightsToOrthometric) {
  const SyntheticGranule scene{.origin = {49, 12.9}};
  write_pairs({scene.write_granule(input_directory.get_path())},
              {write_gnss_file(format_gnss_row("WTZR", scene.start_time, {49.144199, 12.878914}, 10, 666.022))});
  EXPECT_THAT(get_column_values("height"), ElementsAre(DoubleNear(619.189, 0.3)));
}

TEST_F(PwvTable, AppliesEachMask) {
  SyntheticGranule scene{.scan_count = 10, .column_count = 60};
  scene.cloud_mask = [](int row, int) {
    constexpr std::array<std::uint8_t, 6> kCloudMasks{
        SyntheticGranule::kCloud,      SyntheticGranule::kLikelyClear, SyntheticGranule::kClearSea, 0x7F, 0xFE,
        SyntheticGranule::kClearDesert};
    return row < 60 ? kCloudMasks[row / 10] : SyntheticGranule::kClearLand;
  };
  scene.quality = [](int row, int) -> std::uint8_t {
    return row / 10 == 6 ? 0x06 : row / 10 == 7 ? 0x01 : SyntheticGranule::kGoodQuality;
  };
  scene.pwv = [&](GeoPoint position) {
    return compute_distance_km(position, scene.get_position(85, 5)) < 1.1    ? 60
           : compute_distance_km(position, scene.get_position(85, 50)) < 1.1 ? -0.5
           : compute_distance_km(position, scene.get_position(95, 5)) < 0.1  ? NAN
                                                                             : 20;
  };
  const std::string granule = scene.write_granule(input_directory.get_path());
  const std::string gnss_path =
      write_gnss_file(format_gnss_row("CLOUD", scene.start_time, scene.get_position(3, 30), 1) +
                      format_gnss_row("WET", scene.start_time, scene.get_position(85, 5), 2) +
                      format_gnss_row("FAR", scene.start_time, scene.get_position(200, 5), 3) +
                      format_gnss_row("LATE", scene.start_time + 1900, scene.get_position(90, 30), 4));
  write_pairs({granule}, {gnss_path});
  EXPECT_EQ(get_drop_count(counts.pixels, "no value"), 6U);
  EXPECT_EQ(get_drop_count(counts.pixels, "cloudy"), 1800U);
  EXPECT_EQ(get_drop_count(counts.pixels, "water"), 1200U);
  EXPECT_EQ(get_drop_count(counts.pixels, "low quality"), 1200U);
  EXPECT_EQ(get_drop_count(counts.pixels, "above the limit"), 5U);
  EXPECT_THAT(get_column_values("modis_pwv"), ElementsAre(20));
  EXPECT_EQ(table.at("modis_method").text(0),
            "field=nir surface=land clear=99 confidence=1 limit=20.00 interpolate=nearest radius=5");
  for (const char* reason : {"outside the swath", "no clear pixel", "no GNSS epoch"}) {
    EXPECT_EQ(get_drop_count(counts.pairs, reason), 1U) << reason;
  }

  options = {.surface = "all", .clear = 95, .confidence = 0};
  write_pairs({granule}, {gnss_path});
  EXPECT_EQ(counts.pixels.kept, 6000U - 6 - 1200 - 600 - 5);
  options = {.field = "ir"};
  write_pairs({granule}, {gnss_path});
  EXPECT_EQ(counts.pixels.read, 240U);
  EXPECT_EQ(get_drop_count(counts.pixels, "water"), 48U);
}

TEST_F(PwvTable, WritesOnePairPerOverpass) {
  SyntheticGranule terra_scene;
  SyntheticGranule aqua_scene{.product = "MYD", .has_metadata = false};
  SyntheticGranule later_scene{.start_time = terra_scene.start_time + 900};
  for (SyntheticGranule* scene : {&terra_scene, &aqua_scene, &later_scene}) {
    scene->write_granule(input_directory.get_path());
  }
  for (int granule = 1; granule < 8; ++granule) {
    (aqua_scene = aqua_scene.make_next_granule()).write_granule(input_directory.get_path());
  }
  std::filesystem::copy(terra_scene.write_granule(input_directory.get_path()), input_directory / "renamed");
  const std::string gnss_path =
      write_gnss_file(format_gnss_row("A", terra_scene.start_time, terra_scene.get_position(30, 30), 1) +
                      format_gnss_row("SPLIT", terra_scene.start_time + 1500, terra_scene.get_position(359.5, 30), 2));
  write_pairs({input_directory.get_path()}, {gnss_path});
  EXPECT_THAT(get_column_values("gnss_pwv"), ElementsAre(1, 1, 1, 2));
  EXPECT_EQ(get_drop_count(counts.granules, "the same satellite"), 1U);
  options.from = format_time(later_scene.start_time);
  write_pairs({input_directory.get_path()}, {gnss_path});
  EXPECT_THAT(get_column_values("gnss_pwv"), ElementsAre(1, 2));
}

TEST_F(PwvTable, PrefersTheLatestVersionOfAGranule) {
  for (const auto& [version, pwv] : {std::pair("006.2019183", 10), {"061.2019184", 11}, {"061.NRT", 12}}) {
    const SyntheticGranule scene{.pwv = [pwv](GeoPoint) { return pwv; }};
    std::filesystem::rename(scene.write_granule(output_directory.get_path()),
                            input_directory / fmt::format("MOD05_L2.A2019182.0300.{}.hdf", version));
  }
  write_pairs({input_directory.get_path()},
              {write_gnss_file(
                  format_gnss_row("A", SyntheticGranule().start_time, SyntheticGranule().get_position(30, 30), 1))});
  EXPECT_THAT(get_column_values("modis_pwv"), ElementsAre(11));
  EXPECT_THAT(messages, HasSubstr("061.NRT.hdf, because"));
}

TEST_F(PwvTable, PrefersTheGeolocationFile) {
  SyntheticGranule scene;
  scene.write_granule(input_directory.get_path());
  scene.origin.longitude += 2;
  const std::string gnss_path = write_gnss_file(format_gnss_row("A", scene.start_time, scene.get_position(30, 30), 1));
  const std::string message = capture_input_error([&] { write_pairs({input_directory.get_path()}, {gnss_path}); });
  EXPECT_THAT(message, HasSubstr("MODIS covers 2019-07-01T03:00:00Z to 2019-07-01T03:00:07Z, latitudes 30.0 to 30.5, "
                                 "longitudes 109.7 to 110.3"));
  EXPECT_THAT(message, HasSubstr("latitudes 30.3 to 30.3, longitudes 112.0 to 112.0"));
  EXPECT_FALSE(std::filesystem::exists(output_directory / "pairs.h5"));
  scene.write_geolocation(input_directory.get_path());
  write_pairs({input_directory.get_path()}, {gnss_path});
  EXPECT_EQ(table.rows(), 1U);
}

TEST_F(PwvTable, EvaluatesCapHarmonicsOnlyNearClearPixels) {
  const auto compute_smooth_pwv = [](GeoPoint position) {
    return 30 - 4 * std::pow(position.latitude - 31, 2) - 3 * std::pow(position.longitude - 110, 2);
  };
  SyntheticGranule scene{
      .scan_count = 12, .column_count = 204, .pwv = compute_smooth_pwv, .cloud_mask = [](int, int column) {
        return column > 150 ? SyntheticGranule::kCloud : SyntheticGranule::kClearLand;
      }};
  const GeoPoint clear_position = scene.get_position(150, 40);
  const std::string gnss_path = write_gnss_file(format_gnss_row("A", scene.start_time, clear_position, 1) +
                                                format_gnss_row("B", scene.start_time, scene.get_position(50, 170), 1));
  options.interpolate = "sch";
  write_pairs({scene.write_granule(input_directory.get_path()),
               scene.make_next_granule().write_granule(input_directory.get_path())},
              {gnss_path});
  EXPECT_THAT(get_column_values("modis_pwv"), ElementsAre(DoubleNear(compute_smooth_pwv(clear_position), 0.02)));
  EXPECT_EQ(get_drop_count(counts.pairs, "no clear pixel"), 1U);
  options.order = 12;
  EXPECT_THAT(capture_input_error([&] { write_pairs({input_directory.get_path()}, {gnss_path}); }),
              HasSubstr("too few clear pixels"));
}

TEST_F(PwvTable, DropsOnlyTheCorruptGranule) {
  const SyntheticGranule scene;
  const std::string gnss_path = write_gnss_file(format_gnss_row("A", scene.start_time, scene.get_position(30, 30), 1));
  const std::string second_path = scene.make_next_granule().write_granule(input_directory.get_path());
  const std::string readme_path = input_directory.write_file("readme.xml", "<a/>");
  scene.write_granule(input_directory.get_path());
  std::filesystem::resize_file(second_path, std::filesystem::file_size(second_path) / 2);
  write_pairs({input_directory.get_path()}, {gnss_path});
  EXPECT_EQ(table.rows(), 1U);
  EXPECT_THAT(messages, AllOf(HasSubstr(second_path + " is corrupt"), HasSubstr("skipped " + readme_path)));
  EXPECT_THAT(capture_input_error([&] { write_pairs({readme_path}, {gnss_path}); }), HasSubstr("is not HDF4"));
}

TEST_F(PwvTable, RejectsInvalidOptions) {
  for (const auto& [name, text] : {std::pair("field", "uv"),
                                   {"surface", "sea"},
                                   {"clear", "80"},
                                   {"confidence", "4"},
                                   {"interpolate", "kriging"},
                                   {"radius", "5000"},
                                   {"order", "13"},
                                   {"order", "3"}}) {
    options = {};
    options.set(name, text);
    EXPECT_THAT(capture_input_error([&] { write_pairs({"absent"}, {"absent"}); }),
                HasSubstr(fmt::format("--{} is", name)));
  }
  options = {.field = "ir", .confidence = 2};
  EXPECT_THAT(capture_input_error([&] { write_pairs({"absent"}, {"absent"}); }), HasSubstr("0 or 1 with --field ir"));
}

}  // namespace
}  // namespace tropofit::test
