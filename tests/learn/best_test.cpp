// Tests of the regressors that run a search within each fit: agrnn and best.
#include <ranges>
#include <set>

#include <gmock/gmock.h>

#include "learn/best/weights.hpp"
#include "learn/inner_folds.hpp"
#include "reference/data.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

const TrainingOptions single_point_training{{{}}};

TEST(InnerProblem, KeepsEachBlockOfTheTrainingRowsInOneFold) {
  Problem problem = make_smooth_problem(600, 1, 3);
  problem.row_blocks.resize(600);
  for (int row = 0; row < 600; ++row) problem.row_blocks[row] = row % 60;
  const Problem inner_problem = make_inner_problem(problem, 1, 5);
  EXPECT_EQ(inner_problem.target, select_values(problem.target, problem.get_training_rows(1)));
  EXPECT_EQ(std::set(std::from_range, std::views::zip_transform([](int block, int fold) { return 5 * block + fold; },
                                                                inner_problem.row_blocks, inner_problem.row_folds))
                .size(),
            40U);
  for (int fold = 0; fold < 5; ++fold) EXPECT_EQ(inner_problem.get_scored_rows(fold).size(), 80U);

  problem.row_blocks.clear();
  problem.has_user_folds = true;
  EXPECT_EQ(make_inner_problem(problem, 1, 5).fold_count, 2) << "the two remaining user-defined folds";
}

// The optimal weights for independent errors are proportional to the inverse variances.
TEST(BlendWeights, EqualInverseVariances) {
  std::mt19937 generator(1);
  std::normal_distribution<double> normal;
  std::vector<std::vector<double>> errors(3);
  for (int row = 0; row < 20'000; ++row) {
    errors[0].push_back(normal(generator));
    errors[1].push_back(2 * normal(generator));
    errors[2].push_back(3 * errors[0].back());
  }
  EXPECT_THAT(best::compute_blend_weights(errors, {}, 1),
              testing::Pointwise(testing::DoubleNear(0.02), {0.8, 0.2, 0.0}));
}

class Anisotropic : public DeviceTest {};

TEST_P(Anisotropic, MatchesTheWeightedMeanAndIgnoresAnIrrelevantFeature) {
  const Problem problem = make_smooth_problem(select_size(1500, 120), select_size(4, 2), 2);
  const GridPointResult result = fit_regressor("agrnn", problem, {.grid = {{}}, .max_fold_count = 0}, get_backend())[0];
  Archive archive;
  result.model->save({archive, ""});
  const auto spreads = ArchiveGroupReader(archive, "").take_array<double>("spreads");
  if (!is_simulated()) EXPECT_GT(spreads[1], 4 * spreads[0]);
  const Features queries = make_smooth_problem(50, problem.features.feature_count, 2, 9).features;
  const Buffer<double> actual = result.model->predict(queries, get_backend(), ignore_progress);
  for (std::size_t query = 0; query < queries.row_count; ++query) {
    long double sum = 0, weight_sum = 0;
    for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
      long double squared_distance = 0;
      for (int feature = 0; feature < queries.feature_count; ++feature) {
        squared_distance += std::pow((queries.get_row(query)[feature] - problem.features.get_row(row)[feature]) /
                                         problem.ranges[feature].get_half_width() / spreads[feature],
                                     2);
      }
      weight_sum += std::exp(-squared_distance / 2);
      sum += std::exp(-squared_distance / 2) * problem.target[row];
    }
    ASSERT_NEAR(actual[query], static_cast<double>(sum / weight_sum),
                1e-4 * reference::compute_standard_deviation(problem.target));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Anisotropic, get_test_devices(), get_device_name);

class Best : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (is_simulated()) GTEST_SKIP() << "too slow in the simulator, which runs BestOnGpu instead";
  }

  static Problem add_baseline(Problem problem) {
    problem.baseline_index = 4;
    problem.periods = {0, 360, 0, 365.25, 0};
    return problem;
  }
};

TEST_P(Best, DoesNotLeakHeldOutTargetsAtAnyThreadCount) {
  const Problem problem = add_baseline(make_station_problem(300, 2));
  Problem perturbed_problem = problem;
  for (const std::uint32_t row : problem.get_scored_rows(0)) {
    perturbed_problem.target[row] = 1e4 - 300 * perturbed_problem.target[row] * (row % 7);
  }
  const TrainingOptions first_fold_training{.grid = {{}}, .should_fit_all_rows = false, .max_fold_count = 1};
  const GridPointResult original_result = fit_regressor("best", problem, first_fold_training, get_backend(), 1)[0];
  const GridPointResult perturbed_result =
      fit_regressor("best", perturbed_problem, first_fold_training, get_backend(), 4)[0];
  for (const std::uint32_t row : problem.get_scored_rows(0)) {
    ASSERT_EQ(original_result.out_of_fold[row], perturbed_result.out_of_fold[row]);
  }
}

TEST_P(Best, MatchesTheMeanPredictorOnNoiseInItsSweep) {
  Problem problem = make_smooth_problem(3000, 3, 2);
  std::ranges::shuffle(problem.target, std::mt19937(2));
  const double rms = reference::compute_rms_error(
      fit_regressor("best", problem, {.grid = {{}}, .should_fit_all_rows = false}, get_backend())[0].out_of_fold,
      problem.target);
  EXPECT_GT(rms, 0.998 * reference::compute_standard_deviation(problem.target));
  EXPECT_LT(rms, 1.01 * reference::compute_standard_deviation(problem.target));
}

TEST_P(Best, OutperformsTheDefaultRegressorsInItsSweep) {
  const Problem problem = add_baseline(make_station_problem(4000, 2));
  const auto compute_rms = [&](const char* name, const GridPoint& point) {
    return reference::compute_rms_error(
        fit_regressor(name, problem, {.grid = {point}, .should_fit_all_rows = false}, get_backend())[0].out_of_fold,
        problem.target);
  };
  const GridPoint forest_point = make_named_point("rf", {{"trees", 70}, {"mtry", 2}, {"min_leaf", 5}});
  EXPECT_LT(compute_rms("best", {}), std::min({compute_rms("grnn", {0.1}), compute_rms("bpnn", {16}),
                                               compute_rms("rf", forest_point), compute_rms("mlr", {})}));
}

TEST_P(Best, HandlesTwoRowsAndAConstantTarget) {
  Problem constant_target_problem = make_smooth_problem(12, 2, 2);
  std::ranges::fill(constant_target_problem.target, 12.3);
  EXPECT_LT(reference::compute_rms_error(
                fit_regressor("best", constant_target_problem, single_point_training, get_backend())[0].out_of_fold,
                constant_target_problem.target),
            1e-5);
  const Problem two_row_problem = make_smooth_problem(2, 2, 2);
  EXPECT_EQ(fit_regressor("best", two_row_problem, single_point_training, get_backend())[0].out_of_fold[0],
            two_row_problem.target[1]);
}

// `best` has no kernels, so one instruction set is sufficient.
INSTANTIATE_TEST_SUITE_P(On, Best, testing::Values("avx2", "cuda"), get_device_name);

class BestOnGpu : public DeviceTest {};

// One fit on six rows, since the candidates' 2,688 boosting rounds per inner fold take seconds in the simulator.
// The tolerance allows for a different choice of spreads by agrnn.
TEST_P(BestOnGpu, MatchesTheCpuOnASmallProblem) {
  const Problem problem = make_smooth_problem(6, 1, 2);
  const TrainingOptions final_fit_training{.grid = {{}}, .max_fold_count = 0};
  const auto fit_and_predict = [&](const Backend& device_backend) {
    return fit_regressor("best", problem, final_fit_training, device_backend)[0].model->predict(
        problem.features, device_backend, ignore_progress);
  };
  const Buffer<double> actual = fit_and_predict(get_backend());
  const Buffer<double> expected = fit_and_predict(cpu::get_backend());
  const double tolerance = 0.02 * reference::compute_standard_deviation(problem.target);
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    EXPECT_NEAR(actual[row], expected[row], tolerance) << row;
  }
}

INSTANTIATE_TEST_SUITE_P(On, BestOnGpu, testing::Values("cuda"), get_device_name);

}  // namespace
}  // namespace tropofit::test
