// Tests of trees on features and targets that float32 or a single quantization step cannot resolve.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "learn/forest/ranking.hpp"
#include "learn/registry.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

/// Returns named columns of 12 ascending values, some of which are equal in float32.
std::map<std::string, std::vector<double>> make_float64_columns() {
  std::map<std::string, std::vector<double>> columns;
  for (int index = 0; index < 12; ++index) {
    const int cluster = index / 4;
    columns["Julian date"].push_back(2460000 + index / 48.0);
    columns["yyyymmdd"].push_back(20180120 + index);
    columns["Unix time over 30 years"].push_back(7e8 + 5e8 * cluster + 0.001 * index);
    columns["both signs"].push_back(1e12 * (cluster - 1) + index);
    columns["beyond float32"].push_back(1e200 * (index - 5));
    columns["below float32"].push_back(1e-200 * (index - 5));
    columns["adjacent float64 values"].push_back(0x1p52 + index);
  }
  return columns;
}

Buffer<double> predict_after_reload(const std::string& name, const GridPoint& point, const Predictor& model,
                                    const Features& queries, const Backend& backend) {
  Archive archive;
  model.save({archive, ""});
  return find_regressor(name)
      .load_predictor({archive, ""}, std::vector<Range>(queries.feature_count), point)
      ->predict(queries, backend, ignore_progress);
}

TEST(FeatureEncoding, DecodesEachThresholdToTheMaxValueOfItsLeftSide) {
  for (const auto& [name, values] : make_float64_columns()) {
    SCOPED_TRACE(name);
    Features features(values.size(), 1);
    std::ranges::copy(values, features.values.begin());
    const forest::RankedRows ranked_rows = forest::rank_rows(features);
    const forest::FeatureEncoding& encoding = ranked_rows.encodings[0];
    for (std::size_t low_index = 0; low_index < values.size(); ++low_index) {
      EXPECT_EQ(ranked_rows.ranks[low_index], low_index);
      EXPECT_EQ(ranked_rows.values[low_index], encoding.encode_value(values[low_index]));
      for (std::size_t high_index = low_index + 1; high_index < values.size(); ++high_index) {
        const float code = forest::compute_midpoint_threshold(ranked_rows.distinct_values[low_index],
                                                              ranked_rows.distinct_values[high_index]);
        const double threshold = encoding.decode_threshold(code);
        EXPECT_TRUE(values[low_index] <= threshold && threshold < values[high_index])
            << low_index << " to " << high_index;
        EXPECT_LE(encoding.encode_value(threshold), code);
        EXPECT_GT(encoding.encode_value(std::nextafter(threshold, HUGE_VAL)), code);
      }
    }
  }
}

TEST(FeatureEncoding, IsPlainForOrdinaryValuesAndForSinesThatDifferByRounding) {
  Features features(4, 1);
  features.values = {0.3, -12.5, std::nextafter(0.3, 1), 4000};
  const forest::RankedRows ranked_rows = forest::rank_rows(features);
  EXPECT_TRUE(ranked_rows.encodings[0].is_plain());
  EXPECT_EQ(std::vector(ranked_rows.ranks.begin(), ranked_rows.ranks.end()), (std::vector<std::uint32_t>{1, 0, 1, 2}));
}

class ForestPrecision : public DeviceTest {};

TEST_P(ForestPrecision, SeparatesValuesThatFloat32Merges) {
  const std::map<std::string, GridPoint> points{
      {"rf", make_named_point("rf", {{"trees", 1}, {"mtry", 1}, {"min_leaf", 1}})},
      {"et", make_named_point("et", {{"trees", 1}, {"tries", 1}, {"min_leaf", 1}})},
      {"gbt",
       make_named_point(
           "gbt",
           {{"rounds", 1}, {"tries", 1}, {"min_leaf", 1}, {"depth", 24}, {"learning_rate", 1}, {"random_cuts", 0}})}};
  for (const auto& [column, values] : make_float64_columns()) {
    Problem problem =
        replace_feature(make_smooth_problem(240, 1, 2), 0, [&](std::size_t row) { return values[row / 20]; });
    for (std::size_t row = 0; row < 240; ++row) problem.target[row] = std::sqrt(row / 20 * 5 % 12);
    for (const auto& [name, point] : points) {
      SCOPED_TRACE(testing::Message() << name << " on " << column);
      const GridPointResult result = fit_regressor(name, problem, {{point}}, get_backend())[0];
      const Buffer<double> predictions = result.model->predict(problem.features, get_backend(), ignore_progress);
      for (std::size_t row = 0; row < 240; ++row) {
        ASSERT_NEAR(result.out_of_fold[row], problem.target[row], 1e-4) << row;
        ASSERT_NEAR(predictions[row], problem.target[row], 1e-4) << row;
      }
      EXPECT_TRUE(predict_after_reload(name, point, *result.model, problem.features, get_backend()) == predictions);
    }
  }
}

TEST_P(ForestPrecision, PreservesPredictionsAfterReloadingFloat64Thresholds) {
  const auto make_problem = [](unsigned seed) {
    std::mt19937 generator(seed);
    return replace_feature(make_smooth_problem(300, 2, 2, seed), 0, [&](std::size_t /*row*/) {
      return 1e9 * static_cast<double>(generator() % 2) + static_cast<double>(generator() % 100'000) / 100;
    });
  };
  const GridPoint point = make_named_point("rf", {{"trees", 2}, {"mtry", 2}, {"min_leaf", 2}});
  const GridPointResult result =
      fit_regressor("rf", make_problem(1), {.grid = {point}, .max_fold_count = 0}, get_backend())[0];
  const Features queries = make_problem(2).features;
  EXPECT_TRUE(predict_after_reload("rf", point, *result.model, queries, get_backend()) ==
              result.model->predict(queries, get_backend(), ignore_progress));
}

TEST_P(ForestPrecision, PreservesSmallTargetsDespiteOutliers) {
  const std::map<std::string, GridPoint> points{
      {"rf", make_named_point("rf", {{"trees", 10}, {"mtry", 1}, {"min_leaf", 5}})},
      {"et", make_named_point("et", {{"trees", 10}, {"tries", 1}, {"min_leaf", 1}})},
      {"gbt",
       make_named_point(
           "gbt",
           {{"rounds", 30}, {"tries", 1}, {"min_leaf", 5}, {"depth", 6}, {"learning_rate", 0.5}, {"random_cuts", 0}})}};
  for (const double outlier : {2147483647.0, -1e20, 9.97e36}) {
    // 20 feature values with 30 rows each. The last value has the outlier as its target.
    Problem problem =
        replace_feature(make_smooth_problem(600, 1, 2), 0, [](std::size_t row) { return std::floor(row / 30.0); });
    for (std::size_t row = 0; row < 600; ++row) {
      problem.target[row] = row < 570 ? 10 + std::floor(row / 150.0) : outlier;
    }
    for (const auto& [name, point] : points) {
      SCOPED_TRACE(testing::Message() << name << " with " << outlier);
      const Buffer<double> predictions =
          fit_regressor(name, problem, {.grid = {point}, .max_fold_count = 0}, get_backend())[0].model->predict(
              problem.features, get_backend(), ignore_progress);
      for (std::size_t row = 0; row < 600; ++row) {
        ASSERT_NEAR(predictions[row] / problem.target[row], 1, 1e-5) << row;
      }
    }
  }
}

TEST_P(ForestPrecision, LimitsTheEffectOfAnOutlierToItsNeighbours) {
  const std::map<std::string, GridPoint> points{
      {"rf", make_named_point("rf", {{"trees", 20}, {"mtry", 1}, {"min_leaf", 5}})},
      {"et", make_named_point("et", {{"trees", 20}, {"tries", 1}, {"min_leaf", 5}})},
      {"gbt", make_named_point("gbt", {{"rounds", 200},
                                       {"tries", 1},
                                       {"min_leaf", 5},
                                       {"depth", 6},
                                       {"learning_rate", 0.1},
                                       {"random_cuts", 0}})}};
  for (const std::size_t outlier_row : {0, 140, 299}) {
    Problem problem = replace_feature(make_smooth_problem(300, 1, 2), 0, [](std::size_t row) { return row / 300.0; });
    for (std::size_t row = 0; row < 300; ++row) problem.target[row] = row == outlier_row ? 2147483647 : 5 + row / 6.0;
    for (const auto& [name, point] : points) {
      SCOPED_TRACE(testing::Message() << name << " with the outlier in row " << outlier_row);
      const Buffer<double> predictions =
          fit_regressor(name, problem, {.grid = {point}, .max_fold_count = 0}, get_backend())[0].model->predict(
              problem.features, get_backend(), ignore_progress);
      EXPECT_GT(predictions[outlier_row], 1e8);
      for (std::size_t row = 0; row < 300; ++row) {
        if (row + 40 < outlier_row || row > outlier_row + 40) {
          ASSERT_NEAR(predictions[row], problem.target[row], 1) << row;
        }
      }
    }
  }
}

TEST_P(ForestPrecision, FitsTargetsThatSpanTwentyOrdersOfMagnitude) {
  Problem problem = replace_feature(make_smooth_problem(2000, 1, 2), 0, [](std::size_t row) { return row / 100.0; });
  for (std::size_t row = 0; row < 2000; ++row) problem.target[row] = std::pow(10, row / 100.0 - 5);
  for (const char* name : {"rf", "et"}) {
    const TrainingOptions training{.grid = {make_named_point(name, {{"trees", 5}, {"min_leaf", 1}})},
                                   .should_fit_all_rows = false};
    const Buffer<double> predictions = fit_regressor(name, problem, training, get_backend())[0].out_of_fold;
    for (std::size_t row = 0; row < 2000; ++row) ASSERT_NEAR(predictions[row] / problem.target[row], 1, 0.3) << row;
    TearDown();
    EXPECT_TRUE(predictions == fit_regressor(name, problem, training, cpu::get_backend(), 1)[0].out_of_fold) << name;
    SetUp();
  }
}

TEST(ForestTargets, RejectsARangeThatOverflowsFloat32) {
  Problem problem = make_smooth_problem(20, 1, 2);
  problem.target[3] = 1e300;
  const TrainingOptions training{.grid = {make_named_point("rf", {{"trees", 1}, {"mtry", 1}, {"min_leaf", 5}})}};
  EXPECT_THROW(fit_regressor("rf", problem, training, cpu::get_backend()), InputError);
}

INSTANTIATE_TEST_SUITE_P(On, ForestPrecision, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
