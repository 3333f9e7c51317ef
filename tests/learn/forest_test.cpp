// Tests of the tree regressors against the reference tree and across back ends.
#include "reference/forest.hpp"

#include "base/random.hpp"
#include "learn/forest/ranking.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

using namespace reference;

Vector compute_reference_predictions(const Problem& problem, int tree_count, int mtry, int min_leaf,
                                     bool is_extra_tree = false) {
  Vector predictions(problem.get_row_count());
  for (int fold = 0; fold < problem.fold_count; ++fold) {
    const Samples training = make_samples(problem, problem.get_training_rows(fold));
    for (int index = 0; index < tree_count; ++index) {
      const Tree tree(training, draw_random_bits(make_stream_key(problem.seed, RandomStream::kBootstrap, fold), index),
                      mtry, min_leaf, is_extra_tree);
      for (const std::uint32_t row : problem.get_scored_rows(fold)) {
        predictions[row] += tree.predict(copy_row(problem.features, row)) / tree_count;
      }
    }
  }
  return predictions;
}

/// Returns the reference's predictions for all rows after boosting with gbt's `settings` on the rows outside fold 0.
Vector compute_reference_boosting(const Problem& problem, const Settings& settings) {
  const auto get_integer = [&](std::string_view name) { return static_cast<int>(settings.at(name)); };
  const double learning_rate = settings.at("learning_rate");
  Samples residuals = make_samples(problem, problem.get_training_rows(0));
  const double mean = std::ranges::fold_left(residuals.y, 0.0, std::plus()) / residuals.y.size();
  for (double& target : residuals.y) target -= mean;
  Vector predictions(problem.get_row_count(), mean);
  for (int round = 0; round < get_integer("rounds"); ++round) {
    const Tree tree(residuals, draw_random_bits(make_stream_key(problem.seed, RandomStream::kBootstrap, 0), round),
                    get_integer("tries"), get_integer("min_leaf"), get_integer("random_cuts") != 0,
                    get_integer("depth"));
    for (std::size_t row = 0; row < residuals.y.size(); ++row) {
      residuals.y[row] -= learning_rate * tree.predict(residuals.x[row]);
    }
    for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
      predictions[row] += learning_rate * tree.predict(copy_row(problem.features, row));
    }
  }
  return predictions;
}

/// Returns a problem with at most 128 values per feature, so that histograms have one bin per value. Rounding can still
/// reorder two nearly equal gains.
Problem make_coarse_problem(std::size_t row_count) {
  Problem problem = make_smooth_problem(row_count, 4, 2);
  for (double& value : problem.features.values) value = std::round(value * 12);
  return problem;
}

double compute_match_fraction(const Buffer<double>& actual, const Vector& expected,
                              const std::vector<std::uint32_t>& rows) {
  return std::ranges::count_if(rows, [&](std::uint32_t row) { return std::abs(actual[row] - expected[row]) < 3e-5; }) /
         static_cast<double>(rows.size());
}

/// Returns the tree arrays that the model of `result` saves.
auto serialize_model(const GridPointResult& result) {
  Archive archive;
  result.model->save({archive, ""});
  return std::tuple(archive.arrays["tree_starts"].values, archive.arrays["links"].values,
                    archive.arrays["values"].values);
}

TEST(TreeMath, ComputesAThresholdBetweenAdjacentFloats) {
  EXPECT_EQ(forest::compute_midpoint_threshold(1, 2), 1.5F);
  for (const float lower_value : {1.0F, 1.0000001F, -3e38F, 3e38F, 0.0F, -1e-45F, 1e-45F}) {
    EXPECT_EQ(forest::compute_midpoint_threshold(lower_value, std::nextafter(lower_value, INFINITY)), lower_value);
  }
}

TEST(TreeMath, DrawsEachFeatureFirstEquallyOften) {
  std::array<int, 5> first_draw_counts{};
  std::uint32_t key = 0;
  for (int node = 0; node < 50'000; ++node, key = forest::make_child_key(key, node % 3 == 0)) {
    std::int32_t min_priority = forest::kNoPriority;
    for (int feature = 0; feature < 5; ++feature) {
      min_priority = std::min(min_priority, forest::draw_feature_priority(key, feature));
    }
    ++first_draw_counts[forest::get_priority_feature(min_priority)];
  }
  for (const int draw_count : first_draw_counts) EXPECT_NEAR(draw_count, 10'000, 400);
}

TEST(TreeMath, DrawsBootstrapRowsWithPoissonCounts) {
  constexpr std::uint32_t kRowCount = 100'000;
  std::vector<int> draw_counts(kRowCount);
  for (std::uint32_t draw = 0; draw < kRowCount; ++draw) ++draw_counts[forest::draw_bootstrap_row(42, draw, kRowCount)];
  EXPECT_NEAR(std::ranges::count(draw_counts, 0), kRowCount / M_E, 500);
  EXPECT_NEAR(std::ranges::count(draw_counts, 2), kRowCount / M_E / 2, 500);
}

class Forest : public DeviceTest {
 protected:
  /// Compares the results of this back end on three threads with the CPU's best instruction set on one thread.
  void expect_identical_results(const Problem& problem, const TrainingOptions& training, const char* name = "rf") {
    const std::vector<GridPointResult> actual = fit_regressor(name, problem, training, get_backend(), 3);
    TearDown();
    const std::vector<GridPointResult> expected = fit_regressor(name, problem, training, cpu::get_backend(), 1);
    SetUp();
    for (std::size_t point = 0; point < actual.size(); ++point) {
      EXPECT_TRUE(actual[point].out_of_fold == expected[point].out_of_fold) << "at point " << point;
      EXPECT_TRUE(serialize_model(actual[point]) == serialize_model(expected[point])) << "at point " << point;
      EXPECT_EQ(actual[point].fit_moments.compute_scores().rms, expected[point].fit_moments.compute_scores().rms);
    }
  }
};

TEST_P(Forest, FitsAStepFunction) {
  Problem problem =
      replace_feature(make_smooth_problem(200, 1, 2), 0, [](std::size_t row) { return row < 100 ? 3.0 : 4.0; });
  for (std::size_t row = 0; row < 200; ++row) problem.target[row] = row < 100 ? 10 : 30;
  const TrainingOptions training{.grid = {make_named_point("rf", {{"trees", 3}, {"mtry", 1}, {"min_leaf", 5}})}};
  const GridPointResult result = fit_regressor("rf", problem, training, get_backend())[0];
  Features queries(4, 1);
  queries.values = {-100, 3.5, 3.5001, 100};
  const Buffer<double> predictions = result.model->predict(queries, get_backend(), ignore_progress);
  for (int query = 0; query < 4; ++query) EXPECT_NEAR(predictions[query], query < 2 ? 10 : 30, 1e-5);
  EXPECT_EQ(std::get<std::vector<float>>(std::get<2>(serialize_model(result))).size(), 9U)
      << "a node with equal targets must not be split";
}

TEST_P(Forest, MatchesTheReferenceTrees) {
  const Problem problem = make_coarse_problem(select_size(6000, 2600));
  for (const bool is_extra_tree : {false, true}) {
    const GridPoint point = is_extra_tree ? make_named_point("et", {{"trees", 2}, {"tries", 2}, {"min_leaf", 5}})
                                          : make_named_point("rf", {{"trees", 2}, {"mtry", 2}, {"min_leaf", 5}});
    const Buffer<double> actual = fit_regressor(is_extra_tree ? "et" : "rf", problem,
                                                {.grid = {point}, .should_fit_all_rows = false}, get_backend())[0]
                                      .out_of_fold;
    EXPECT_GE(compute_match_fraction(actual, compute_reference_predictions(problem, 2, 2, 5, is_extra_tree),
                                     make_indices(problem.get_row_count())),
              0.99)
        << is_extra_tree;
  }
}

TEST_P(Forest, MatchesTheReferenceBoosting) {
  const Problem problem = make_coarse_problem(select_size(4000, 500));
  for (const double random_cuts : {0, 1}) {
    const Settings settings{
        {"rounds", select_size(12, 3)}, {"tries", 3}, {"min_leaf", 10}, {"depth", 4}, {"learning_rate", 0.3},
        {"random_cuts", random_cuts}};
    const GridPoint point = make_named_point("gbt", settings);
    const Buffer<double> actual =
        fit_regressor("gbt", problem, {.grid = {point}, .should_fit_all_rows = false, .max_fold_count = 1},
                      get_backend())[0]
            .out_of_fold;
    EXPECT_GE(compute_match_fraction(actual, compute_reference_boosting(problem, settings), problem.get_scored_rows(0)),
              0.99)
        << random_cuts;
  }
}

TEST_P(Forest, BuildsIdenticalExtraAndBoostedTreesOnEveryDevice) {
  const Problem problem = make_station_problem(select_size(40'000, 1100), 2);
  expect_identical_results(
      problem,
      {.grid = {make_named_point("et", {{"trees", select_size(3, 1)}, {"tries", 3}, {"min_leaf", select_size(1, 8)}})}},
      "et");
  TrainingOptions boosting_training;
  for (const int round_count : {1, select_size(20, 2)}) {
    boosting_training.grid.push_back(make_named_point("gbt", {{"rounds", round_count},
                                                              {"tries", 3},
                                                              {"min_leaf", 5},
                                                              {"depth", 6},
                                                              {"learning_rate", 0.5},
                                                              {"random_cuts", 0}}));
  }
  boosting_training.grid.push_back(make_named_point(
      "gbt", {{"rounds", 2}, {"tries", 5}, {"min_leaf", 9}, {"depth", 5}, {"learning_rate", 1}, {"random_cuts", 1}}));
  expect_identical_results(problem, boosting_training, "gbt");
}

TEST_P(Forest, IsWithinOnePercentOfTheRmsOfExactSplits) {
  const Problem problem = make_station_problem(8000, 2);
  const TrainingOptions training{.grid = {make_named_point("rf", {{"trees", 40}, {"mtry", 2}, {"min_leaf", 5}})}};
  const Buffer<double> actual = fit_regressor("rf", problem, training, get_backend())[0].out_of_fold;
  EXPECT_LT(compute_rms_error(actual, problem.target),
            1.01 * compute_rms_error(compute_reference_predictions(problem, 40, 2, 5), problem.target));
}

TEST_P(Forest, IsIdenticalOnEveryDeviceAndThreadCount) {
  expect_identical_results(make_station_problem(select_size(40'000, 2400), 2),
                           {.grid = {make_named_point("rf", {{"trees", 1}, {"mtry", 2}, {"min_leaf", 5}}),
                                     make_named_point("rf", {{"trees", 2}, {"mtry", 2}, {"min_leaf", 5}})}});
  expect_identical_results(make_station_problem(select_size(3000, 400), 2),
                           {.grid = {make_named_point("rf", {{"trees", 2}, {"mtry", 1}, {"min_leaf", 1}}),
                                     make_named_point("rf", {{"trees", 2}, {"mtry", 5}, {"min_leaf", 40}})}});
  expect_identical_results(make_smooth_problem(select_size(3000, 300), 40, 2),
                           {.grid = {make_named_point("rf", {{"trees", 1}, {"mtry", 13}, {"min_leaf", 5}}),
                                     make_named_point("rf", {{"trees", 1}, {"mtry", 40}, {"min_leaf", 5}})}});
}

TEST_P(Forest, MatchesTheCpuWithTheLargestBlocks) {
  expect_identical_results(make_smooth_problem(17'000, 2, 2),
                           {.grid = {make_named_point("rf", {{"trees", 1}, {"mtry", 1}, {"min_leaf", 1500}})}});
}

TEST_P(Forest, MatchesTheCpuOnEdgeCases) {
  for (const NamedProblem& edge_case : make_edge_case_problems()) {
    SCOPED_TRACE(edge_case.name);
    expect_identical_results(edge_case.problem,
                             {.grid = {make_named_point("rf", {{"trees", 2}, {"mtry", 1}, {"min_leaf", 1}}),
                                       make_named_point("rf", {{"trees", 2}, {"mtry", 1}, {"min_leaf", 5}})}});
  }
}

TEST_P(Forest, IsIdenticalForEveryBatchSize) {
  const Problem problem = make_station_problem(select_size(5000, 300), 2);
  const auto builder = get_backend().forest->load_rows(forest::rank_rows(problem.features));
  const std::vector<std::uint32_t> rows = problem.get_training_rows(0);
  const std::vector<std::uint32_t> queries = problem.get_scored_rows(0);
  std::vector<std::uint32_t> targets(rows.size());
  std::ranges::transform(rows, targets.begin(), [&](std::uint32_t row) { return problem.target[row] * 1000; });
  const std::vector tree_counts{1, 4, 5};
  forest::ForestRequest request{rows, targets, {2, 5, 1e-3F}, 99, tree_counts, queries, true};
  const forest::ForestResult expected = builder->build_forest(request, ignore_progress);
  for (const std::size_t batch_size : {1, 2, 3}) {
    request.trees_per_batch = batch_size;
    const forest::ForestResult actual = builder->build_forest(request, ignore_progress);
    EXPECT_TRUE(actual.leaf_sums == expected.leaf_sums) << batch_size;
    EXPECT_EQ(actual.trees.size(), 5U);
  }
}

TEST_P(Forest, ReproducesTheFitScoresOnItsTrainingRows) {
  const Problem problem = make_station_problem(select_size(3000, 300), 2);
  const TrainingOptions training{.grid = {make_named_point("rf", {{"trees", 1}, {"mtry", 2}, {"min_leaf", 5}}),
                                          make_named_point("rf", {{"trees", 6}, {"mtry", 2}, {"min_leaf", 5}})}};
  for (const GridPointResult& result : fit_regressor("rf", problem, training, get_backend())) {
    EXPECT_EQ(score(result.model->predict(problem.features, get_backend(), ignore_progress), problem.target).rms,
              result.fit_moments.compute_scores().rms);
  }
}

TEST_P(Forest, MatchesAScalarTreeTraversal) {
  const Problem problem = make_smooth_problem(600, 3, 2);
  const std::vector<std::uint32_t> rows = problem.get_training_rows(kAllRows);
  std::vector<std::uint32_t> targets(rows.size());
  std::ranges::transform(problem.target, targets.begin(), [](double target) { return std::lrint(1000 * target); });
  const std::array tree_counts{3};
  std::vector<forest::Tree> trees =
      get_backend()
          .forest->load_rows(forest::rank_rows(problem.features))
          ->build_forest({rows, targets, {2, 1, 1}, 7, tree_counts, rows, true}, ignore_progress)
          .trees;
  trees.push_back({{42, 0}});

  for (const std::size_t query_count : {1, 63, 512, 1500}) {
    Buffer<float> values = forest::encode_features(make_smooth_problem(query_count + 1, 3, 2, query_count).features,
                                                   std::vector<forest::FeatureEncoding>(3));
    values.resize(3 * query_count);
    values[0] = 1e30F;
    values[3 * (query_count / 2) + trees[0][0].get_feature()] = trees[0][0].value;
    const Buffer<double> sums = get_backend().forest->sum_leaves(trees, values, 3);
    for (std::size_t query = 0; query < query_count; ++query) {
      double expected = 0;
      for (const forest::Tree& tree : trees) {
        forest::Node node = tree[0];
        while (node.link != 0) {
          node = tree[node.get_left_child() + (values[3 * query + node.get_feature()] <= node.value ? 0 : 1)];
        }
        expected += node.value;
      }
      ASSERT_EQ(sums[query], expected) << "query " << query << " of " << query_count;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Forest, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
