// Tests of histogram split refinement, nodes that span several GPU blocks, and batches of boosted fits.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "backend/tree_binning.hpp"
#include "base/random.hpp"
#include "learn/forest/ensemble.hpp"
#include "learn/forest/ranking.hpp"
#include "learn/forest/targets.hpp"
#include "reference/forest.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

/// Returns a problem whose first feature is uniform, or log-uniform if `is_skewed`. The target is linear in the second
/// feature, plus a step of 300 on the `tail_count` rows at one end of the first.
Problem make_tail_problem(std::size_t row_count, std::size_t tail_count, bool is_upper_tail, bool is_skewed) {
  Problem problem = make_smooth_problem(row_count, 2, 2, tail_count);
  std::vector<double> keys(row_count);
  for (std::size_t row = 0; row < row_count; ++row) {
    double& value = problem.features.get_row(row)[0];
    if (is_skewed) value = std::exp(8 * value);
    keys[row] = is_upper_tail ? -value : value;
  }
  std::vector<double> sorted_keys = keys;
  std::ranges::sort(sorted_keys);
  for (std::size_t row = 0; row < row_count; ++row) {
    problem.target[row] = 5 * problem.features.get_row(row)[1] + (keys[row] < sorted_keys[tail_count] ? 300 : 0);
  }
  return problem;
}

/// Returns the "links" and "values" arrays of a saved model with `trees`.
std::array<decltype(Archive().arrays[""].values), 2> serialize_trees(const std::vector<forest::Tree>& trees,
                                                                     int feature_count) {
  Archive archive;
  forest::make_ensemble(trees, std::vector<forest::FeatureEncoding>(feature_count), {0, true})->save({archive, ""});
  return {archive.arrays["links"].values, archive.arrays["values"].values};
}

/// Returns the options for a final fit of one boosted tree with one split on two features.
TrainingOptions make_stump_training_options() {
  return {.grid = {make_named_point(
              "gbt",
              {{"rounds", 1}, {"tries", 2}, {"min_leaf", 2}, {"depth", 1}, {"learning_rate", 1}, {"random_cuts", 0}})},
          .max_fold_count = 0};
}

class ForestSplits : public DeviceTest {
 protected:
  /// Boosts all folds and the final fit as one batch, and compares each with a separate fit on the CPU's best
  /// instruction set.
  void expect_batch_matches_cpu(const Problem& problem, forest::TreeParameters parameters,
                                const std::vector<int>& tree_counts, std::size_t trees_per_batch) {
    parameters.zero_point = 1U << (forest::kTargetBits - 1);
    std::deque<std::vector<std::uint32_t>> indices;
    std::deque<forest::FitTargets> targets;
    std::vector<forest::ForestRequest> requests;
    for (const int held_out_fold : TrainingOptions().get_held_out_folds(problem)) {
      const auto& rows = indices.emplace_back(problem.get_training_rows(held_out_fold));
      const auto& queries = indices.emplace_back(problem.get_scored_rows(held_out_fold));
      const auto& fit_targets =
          targets.emplace_back(forest::prepare_targets(problem.target, rows, parameters.zero_point));
      ASSERT_FALSE(fit_targets.quantized.empty());
      parameters.leaf_scale = static_cast<float>(fit_targets.step / 2);
      requests.push_back({rows, fit_targets.quantized, parameters, draw_random_bits(5, held_out_fold), tree_counts,
                          queries, held_out_fold != 0, trees_per_batch, 1 / fit_targets.step});
    }
    const auto actual =
        get_backend().forest->load_rows(forest::rank_rows(problem.features))->build_forests(requests, ignore_progress);
    TearDown();
    const auto builder = cpu::get_backend().forest->load_rows(forest::rank_rows(problem.features));
    for (std::size_t index = 0; index < requests.size(); ++index) {
      const forest::ForestResult expected = builder->build_forest(requests[index], ignore_progress);
      EXPECT_TRUE(actual[index].leaf_sums == expected.leaf_sums) << "fit " << index;
      EXPECT_TRUE(serialize_trees(actual[index].trees, problem.features.feature_count) ==
                  serialize_trees(expected.trees, problem.features.feature_count))
          << "fit " << index;
    }
    SetUp();
  }
};

// At 4,500 rows a bin is 16 ranks wide, so these steps lie inside the outermost bin, and inside later ones.
TEST_P(ForestSplits, MatchesAnExactSearchForAStepInATail) {
  for (const std::size_t tail_count : {11, 27}) {
    for (const bool is_upper_tail : {false, true}) {
      SCOPED_TRACE(testing::Message() << tail_count << (is_upper_tail ? " highest" : " lowest") << " rows");
      const Problem problem = make_tail_problem(4500, tail_count, is_upper_tail, (tail_count == 11) == is_upper_tail);
      const reference::Samples samples = reference::make_samples(problem, make_indices(problem.get_row_count()));
      const reference::Tree expected(
          samples, draw_random_bits(make_stream_key(problem.seed, RandomStream::kBootstrap, kAllRows), 0), 2, 2, false,
          1);
      const Buffer<double> actual =
          fit_regressor("gbt", problem, make_stump_training_options(), get_backend())[0].model->predict(
              problem.features, get_backend(), ignore_progress);
      ASSERT_GT(std::ranges::max(actual), 300);
      for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
        ASSERT_NEAR(actual[row], expected.predict(samples.x[row]), 1e-3) << row;
      }
    }
  }
}

// The tolerance allows different splits of the linear term, whose range is 20. A row that is assigned to the wrong
// side of the step exceeds it.
TEST_P(ForestSplits, IsolatesAStepInATailInARandomForest) {
  const TrainingOptions training{.grid = {make_named_point("rf", {{"trees", 2}, {"mtry", 2}, {"min_leaf", 5}})},
                                 .max_fold_count = 0};
  for (const bool is_upper_tail : {false, true}) {
    const Problem problem = make_tail_problem(4500, 27, is_upper_tail, is_upper_tail);
    const Buffer<double> predictions = fit_regressor("rf", problem, training, get_backend())[0].model->predict(
        problem.features, get_backend(), ignore_progress);
    const reference::Samples samples = reference::make_samples(problem, make_indices(problem.get_row_count()));
    const std::uint64_t key = make_stream_key(problem.seed, RandomStream::kBootstrap, kAllRows);
    const reference::Tree first_tree(samples, draw_random_bits(key, 0), 2, 5);
    const reference::Tree second_tree(samples, draw_random_bits(key, 1), 2, 5);
    for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
      ASSERT_NEAR(predictions[row], (first_tree.predict(samples.x[row]) + second_tree.predict(samples.x[row])) / 2, 10)
          << row;
    }
  }
}

// The step's 8 rows share a bin with 56 other rows, which lowers the bin's gain below that of the linear term.
TEST_P(ForestSplits, PrefersAStepInsideTheOutermostBinToAWeakerSlope) {
  for (const bool is_upper_tail : {false, true}) {
    const Problem problem = make_tail_problem(20'480, 8, is_upper_tail, false);
    const Buffer<double> predictions =
        fit_regressor("gbt", problem, make_stump_training_options(), get_backend())[0].model->predict(
            problem.features, cpu::get_backend(), ignore_progress);
    EXPECT_GT(std::ranges::max(predictions), 330) << is_upper_tail;
  }
}

TEST(ForestRefinement, AppliesToEveryStepInAForestAndOnlyToLargeOnesUnderBoosting) {
  const forest::TreeParameters boosted_parameters{.zero_point = 1U << (forest::kTargetBits - 1)};
  const forest::NodeStatistics left{0, 90, 90};
  const auto is_accepted = [&](const forest::TreeParameters& parameters, double range_fraction, float gain) {
    const forest::NodeStatistics right{std::llrint(10 * range_fraction * (1 << 20)), 10, 10};
    return forest::should_accept_refinement(parameters, left + right, {.gain = gain, .left = left}, {.gain = 1});
  };
  EXPECT_TRUE(is_accepted({}, 0.01, 2));
  EXPECT_FALSE(is_accepted({}, 0.5, 1));
  EXPECT_FALSE(is_accepted(boosted_parameters, 0.12, 2));
  EXPECT_TRUE(is_accepted(boosted_parameters, 0.13, 2));
}

TEST_P(ForestSplits, BoostedBatchMatchesSeparateCpuFits) {
  const Problem problem = make_station_problem(select_size(12'000, 2600), 3);
  expect_batch_matches_cpu(problem, {.mtry = 5, .min_leaf = 5, .max_depth = 5}, {1, 2, 3}, 2);
  expect_batch_matches_cpu(problem, {.mtry = 2, .min_leaf = 30, .max_depth = 24, .is_extra_tree = true}, {2}, 0);
  expect_batch_matches_cpu(make_station_problem(select_size(3000, 60), 2), {.mtry = 3, .min_leaf = 1, .max_depth = 9},
                           {1, 3}, 1);
}

TEST_P(ForestSplits, BoostingMatchesTheCpuOnConstantAndDuplicateFeatures) {
  Problem problem = make_smooth_problem(select_size(3000, 2700), kMaxFeatures, 2);
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    double* values = problem.features.get_row(row);
    for (int feature = 3; feature < kMaxFeatures; feature += 3) values[feature] = feature % 2 == 0 ? 7 : values[0];
  }
  expect_batch_matches_cpu(problem, {.mtry = 11, .min_leaf = 5, .max_depth = 2}, {2}, 0);
  expect_batch_matches_cpu(problem, {.mtry = 12, .min_leaf = 5, .max_depth = 1, .is_extra_tree = true}, {1}, 0);
  expect_batch_matches_cpu(problem, {.mtry = kMaxFeatures, .min_leaf = 5, .max_depth = 1}, {1}, 0);
}

// Most rows share one bin, whose sum overflows its low 32 bits many times.
TEST_P(ForestSplits, LargeBinSumsMatchTheCpu) {
  Problem problem = replace_feature(make_smooth_problem(select_size(40'000, 9000), 1, 2), 0,
                                    [](std::size_t row) { return row % 50 == 1; });
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    problem.target[row] = problem.features.get_row(row)[0];
  }
  expect_batch_matches_cpu(problem, {.mtry = 1, .min_leaf = 5, .max_depth = 3}, {1}, 0);
}

INSTANTIATE_TEST_SUITE_P(On, ForestSplits, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
