// Tests --residual, --circular and folds by spatial or temporal blocks.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <ranges>
#include <set>

#include "preprocess/block_grid.hpp"
#include "support/tables.hpp"
#include "support/temporary_directory.hpp"
#include "tropofit/bench.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

Options make_transform_options(const std::string& models) {
  Options options = make_fast_options(models);
  options.grid = {{"spread", {0.2}}, {"hidden", {3}}, {"trees", {4}}, {"rounds", {6}}, {"depth", {3}}};
  options.folds = 3;
  options.no_checks = true;
  return options;
}

TEST(Residual, EqualsAModelOfTheResidualsPlusTheBaseline) {
  const TemporaryDirectory directory;
  Table table = simulate("pwv", 600);
  const std::vector<double> baseline = table.at("modis_pwv").values;
  add_column(table, "residual", [&](std::size_t row) { return table.at("gnss_pwv").values[row] - baseline[row]; });
  Options options = make_transform_options("grnn,bpnn,rf,mlr,et,gbt,agrnn");
  options.features = {"lat", "lon", "doy"};
  Options manual_options = options;
  manual_options.target = "residual";
  options.residual = true;
  const Results actual = sweep(table, options);
  const Results expected = sweep(table, manual_options);
  for (const auto& [residual_model, manual_model] : std::views::zip(actual.models, expected.models)) {
    SCOPED_TRACE(residual_model.name);
    residual_model.model.save(directory / "model.h5");
    const Model loaded_model = Model::load(directory / "model.h5");
    EXPECT_THAT(loaded_model.features(), testing::ElementsAre("lat", "lon", "doy", "modis_pwv"));
    const std::vector<double> fitted_values = loaded_model.predict(table).values;
    const std::vector<double> residuals = manual_model.model.predict(table).values;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      ASSERT_EQ(residual_model.predictions[row], std::max(manual_model.predictions[row] + baseline[row], 0.0));
      ASSERT_EQ(fitted_values[row], std::max(residuals[row] + baseline[row], 0.0));
    }
    EXPECT_NEAR(get_selected_row(actual, residual_model.name, "fit").scores.r,
                score(fitted_values, table.at("gnss_pwv").values).r, 1e-6);
    EXPECT_NEAR(get_selected_row(actual, residual_model.name, "cv").scores.r,
                score(residual_model.predictions, table.at("gnss_pwv").values).r, 1e-12);
  }
}

TEST(Residual, HasTheSameScoreInBenchmarkAndSweep) {
  const Table table = simulate("pwv", 300);
  Options options = make_transform_options("mlr");
  options.residual = true;
  EXPECT_DOUBLE_EQ(bench(table, options).timings[0].rms,
                   get_selected_row(sweep(table, options), "mlr", "cv").scores.rms);
}

TEST(Residual, RequiresABaseline) {
  Options options = make_transform_options("mlr");
  options.residual = true;
  options.baselines.emplace();
  EXPECT_THAT(capture_input_error([&] { sweep(simulate("pwv", 50), options); }), HasSubstr("--baseline COLUMN"));
}

TEST(Circular, LetsALinearModelFitPeriodicFunctions) {
  Table table = simulate("zwd", 500);
  const auto compute_target = [](double doy, double lon) {
    return 3 * std::cos(2 * std::numbers::pi * (doy - 40) / 365.25) + std::sin((lon + 20) * std::numbers::pi / 180);
  };
  add_column(table, "y",
             [&](std::size_t row) { return compute_target(table.at("doy").values[row], table.at("lon").values[row]); });
  const Options options{.features = {"doy", "height", "lon"}, .target = "y", .models = {"mlr"}, .circular = true};
  const Table queries{{{.name = "doy", .values = {1, 366.25, 100}},
                       {.name = "lon", .values = {-180, 180, 359}},
                       {.name = "height", .values = {0, 0, 0}}}};
  EXPECT_THAT(train(table, options).models[0].model.predict(queries).values,
              testing::Pointwise(testing::DoubleNear(1e-9),
                                 {compute_target(1, 180), compute_target(1, 180), compute_target(100, -1)}));
}

TEST(Circular, RequiresAPeriodicFeature) {
  const Options options{.features = {"lat"}, .target = "zwd", .models = {"mlr"}, .circular = true};
  EXPECT_THAT(capture_input_error([&] { train(simulate("zwd", 50), options); }), HasSubstr("doy or a longitude"));
}

TEST(SpatiotemporalBlocks, AreEachAssignedToOneFold) {
  const Table table = simulate("zwd", 3000);
  const auto get_block_index = [&](const char* name, std::int64_t row, double size) {
    return std::floor(table.at(name).values[row] / size);
  };
  const std::map<std::string, std::function<std::pair<double, double>(std::int64_t)>> block_functions{
      {"30deg",
       [&](std::int64_t row) { return std::pair(get_block_index("lat", row, 30), get_block_index("lon", row, 30)); }},
      {"20days", [&](std::int64_t row) { return std::pair(get_block_index("time", row, 20 * 86400), 0.0); }}};
  for (const auto& [name, get_block] : block_functions) {
    const Results results = sweep(table, {.recipe = "zwd", .models = {"mlr"}, .fold_by = name, .no_checks = true});
    std::map<std::pair<double, double>, std::int64_t> folds;
    for (const auto& [row, fold] : std::views::zip(results.rows, results.folds)) {
      ASSERT_EQ(folds.try_emplace(get_block(row), fold).first->second, fold) << name;
    }
    EXPECT_EQ(std::set(std::from_range, results.folds).size(), 10U) << name;
  }
}

TEST(SpatiotemporalBlocks, HaveTheSameWidthInKilometresAtEveryLatitude) {
  const BlockGrid block_grid = *BlockGrid::from_name("500km");
  for (const double lat : {-61.0, 1.0, 44.0, 75.0}) {
    std::set<double> band_blocks;
    for (int step = 0; step < 3600; ++step) band_blocks.insert(block_grid.get_spatial_block(lat, step / 10.0));
    EXPECT_NEAR(40'030 * std::cos(lat * std::numbers::pi / 180) / band_blocks.size(), 500, 60) << lat;
  }
  EXPECT_EQ(block_grid.get_spatial_block(10, 200), block_grid.get_spatial_block(10, -160));
  EXPECT_FALSE(BlockGrid::from_name("station"));
  for (const char* invalid_size : {"0km", "-5deg", "1.5days", "nankm"}) {
    EXPECT_THAT(capture_input_error([&] { BlockGrid::from_name(invalid_size); }), HasSubstr("the block size"));
  }
}

}  // namespace
}  // namespace tropofit::test
