// Tests the empirical formulas, the wet delay integral and GPT3.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "atmosphere/column.hpp"
#include "reference/atmosphere.hpp"
#include "sources/soundings/gpt3_file.hpp"
#include "support/soundings.hpp"

namespace tropofit::test {
namespace {

TEST(AtmosphereFormulas, MatchReferenceValues) {
  EXPECT_NEAR(compute_saastamoinen_zwd(10, 288.15), 100.31, 0.005);
  EXPECT_NEAR(compute_askne_nordius_zwd(10.9621, 273.872, 2.8071), 117.595, 0.0005);
  EXPECT_NEAR(compute_inverse_compressibility(30, 300), 1.001467, 5e-7);
  EXPECT_NEAR(GeometricHeight(0)(10'000), 10'042.8, 0.05);
  EXPECT_NEAR(GeometricHeight(-45)(10'000), 10'016.2, 0.05);
  EXPECT_NEAR(GeometricHeight(90)(10'000), 9'989.7, 0.05);
}

TEST(WetDelay, MatchesReferenceIntegralAtAnyLevelSpacing) {
  EXPECT_TRUE(rc::check([] {
    const Atmosphere atmosphere{1000, 1.0 * *rc::gen::inRange(250, 305), *rc::gen::inRange(1, 150) / 10.0,
                                1.0 * *rc::gen::inRange(1200, 2800)};
    std::vector<Level> levels;
    for (int height = 0; height < 25'000; height += *rc::gen::inRange(1, 2000)) {
      levels.push_back({0, 1.0 * height, atmosphere.get_temperature(height), atmosphere.get_vapour_pressure(height)});
    }
    const WetDelay delay = compute_wet_delay(levels);
    RC_ASSERT(std::abs(delay.zwd / atmosphere.compute_zwd() - 1) < 2e-3);
    RC_ASSERT(
        std::abs(atmosphere.compute_pwv() * compute_zwd_per_pwv(delay.mean_temperature) / atmosphere.compute_zwd() -
                 1) < 5e-4);
  }));
}

TEST(WetDelay, IsFiniteForDryAndUniformLayers) {
  const std::vector<Level> uniform_layer{{0, 0, 250, 1}, {0, 1000, 250, 1}};
  const double expected = (22.974 + 375463.0 / 250) / 250 * compute_inverse_compressibility(1, 250);
  EXPECT_NEAR(compute_wet_delay(uniform_layer).zwd, expected, 1e-9);
  EXPECT_NEAR(compute_wet_delay(std::vector<Level>{uniform_layer[0], {0, 1000, 250, 0}, {0, 2000, 250, 0}}).zwd,
              expected / 2, 1e-9);
}

TEST(Gpt3, InterpolatesBothResolutionsAtPrimeMeridianAndPoles) {
  const TemporaryDirectory directory;
  for (const int row_count : {36, 180}) {
    const Gpt3 model = sources::read_gpt3(directory.write_file("grid", format_gpt3_grid(row_count)));
    const double half_cell = 90.0 / row_count;
    EXPECT_NEAR(model.compute_terrain(-33.3, 17).undulation, 26.67, 1e-9);
    EXPECT_NEAR(model.compute_terrain(90, 17).undulation, 39 - half_cell / 10, 1e-9);
    EXPECT_NEAR(model.compute_terrain(-90, 360).undulation, 21 + half_cell / 10, 1e-9);
    for (const double longitude : {-180.0, -0.2, -1e-20, 0.0, 0.3, 77.7, 180.0, 359.9, 360.0}) {
      const Gpt3::Weather weather = model.compute_weather(10, longitude, 31, 100);
      EXPECT_NEAR(weather.mean_temperature, 270 + std::cos(longitude * M_PI / 180), 4e-5 * 4 * half_cell * half_cell);
      EXPECT_NEAR(weather.pressure, 1000, 1e-4);
    }
    EXPECT_NEAR(model.compute_weather(10, 0, 1031, 100).temperature, 284, 1e-9);
  }
}

TEST(Gpt3, RejectsTruncatedOrMisorderedGrid) {
  const TemporaryDirectory directory;
  const std::string grid = format_gpt3_grid(36);
  const std::size_t line_offset = grid.find('\n', 5000) + 1;
  const auto capture_read_error = [&](const std::string& text) {
    return capture_input_error([&] { sources::read_gpt3(directory.write_file("grid", text)); });
  };
  EXPECT_THAT(capture_read_error(grid.substr(0, line_offset)), testing::HasSubstr("the file ends after"));
  EXPECT_THAT(capture_read_error(grid.substr(0, line_offset + 40)), testing::HasSubstr("does not contain 64 numbers"));
  EXPECT_THAT(capture_read_error(grid.substr(0, line_offset) + grid.substr(grid.find('\n', line_offset) + 1)),
              testing::HasSubstr("coordinates of the next cell"));
  EXPECT_THAT(capture_read_error(grid + grid), testing::HasSubstr("coordinates of the next cell"));
}

}  // namespace
}  // namespace tropofit::test
