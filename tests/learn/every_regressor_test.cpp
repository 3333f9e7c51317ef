// Tests of the properties that every regressor in the registry must have.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "learn/registry.hpp"
#include "reference/data.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"
#include "support/temporary_directory.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::test {
namespace {

/// Returns training options with a small, fast grid. A regressor that is not listed here gets its default grid point.
TrainingOptions make_fast_training_options(const Regressor& regressor, int feature_count, int max_epochs) {
  const int mtry = std::min(feature_count, 3);
  const std::map<std::string_view, std::vector<Settings>> grids{
      {"grnn", {Settings{{"spread", 0.3}}, Settings{{"spread", 0.1}}, Settings{{"spread", 0.01}}}},
      {"bpnn", {Settings{{"hidden", 2}}, Settings{{"hidden", 5}}}},
      {"rf", {Settings{{"trees", 1}, {"mtry", mtry}}, Settings{{"trees", 3}, {"mtry", mtry}}}},
      {"et", {Settings{{"trees", 3}, {"min_leaf", 2}}}},
      {"gbt", {Settings{{"rounds", 5}, {"depth", 3}, {"learning_rate", 0.3}}}}};
  const std::vector<Settings> grid =
      grids.contains(regressor.name) ? grids.at(regressor.name) : std::vector<Settings>(1);
  TrainingOptions training{.max_epochs = max_epochs, .patience = 2};
  for (const Settings& settings : grid) training.grid.push_back(make_grid_point(regressor, settings, feature_count));
  return training;
}

/// Asserts that each out-of-fold prediction lies within the range of its fit's training targets.
void assert_within_training_range(const Problem& problem, const Buffer<double>& predictions) {
  for (int fold = 0; fold < problem.fold_count; ++fold) {
    const Range range = compute_range(problem.target, problem.get_training_rows(fold));
    const double tolerance = 1e-4 * (range.high - range.low) + 1e-8;
    for (const std::uint32_t row : problem.get_scored_rows(fold)) {
      ASSERT_GE(predictions[row], range.low - tolerance) << row;
      ASSERT_LE(predictions[row], range.high + tolerance) << row;
    }
  }
}

class EveryRegressor : public DeviceTest {
 protected:
  /// Returns the registered regressors. The simulator skips those that have smaller simulated tests in other files.
  static std::vector<Regressor> get_tested_regressors() {
    const std::set<std::string_view> slow_names{"et", "gbt", "agrnn", "best"};
    std::vector<Regressor> tested_regressors = get_regressors();
    if (is_simulated()) {
      std::erase_if(tested_regressors, [&](const Regressor& entry) { return slow_names.contains(entry.name); });
    }
    return tested_regressors;
  }

  /// Returns `row_count`, or a much smaller count for a regressor that runs a search within each fit.
  static int limit_row_count(const Regressor& regressor, int row_count) {
    return regressor.tolerance == Regressor::kUnboundedTolerance ? 90 : row_count;
  }

  /// Sweeps a simulated table, then saves and loads each model and compares its predictions on both devices.
  static void expect_same_predictions_after_loading(int row_count, const std::vector<std::string>& names,
                                                    const std::map<std::string, std::vector<double>>& grid) {
    const TemporaryDirectory directory;
    const Table table = simulate("pwv", row_count, 3);
    Table reordered_table = table;
    std::ranges::reverse(reordered_table.columns);
    const Options options{.recipe = "pwv",
                          .outliers = 0,
                          .models = names,
                          .grid = grid,
                          .epochs = 3,
                          .folds = 2,
                          .device = get_device_option(),
                          .no_checks = true};
    const Results results = sweep(table, options);
    ASSERT_EQ(results.models.size(), names.size());
    for (const ModelResult& result : results.models) {
      SCOPED_TRACE(result.name);
      const std::vector<double> expected = result.model.predict(table, options).values;
      result.model.save(directory / "model.h5");
      const Model loaded_model = Model::load(directory / "model.h5");
      EXPECT_EQ(loaded_model.predict(reordered_table, options).values, expected);
      const std::vector<double> cpu_predictions = loaded_model.predict(reordered_table, {.device = "cpu"}).values;
      const Regressor& regressor = find_regressor(result.name);
      const bool is_exact = !regressor.is_iterative && regressor.tolerance == 0;
      const double tolerance = is_exact ? 0 : 1e-4 * reference::compute_standard_deviation(table.at("gnss_pwv").values);
      for (std::size_t row = 0; row < expected.size(); ++row) {
        ASSERT_NEAR(cpu_predictions[row], expected[row], tolerance);
      }
      EXPECT_EQ(loaded_model.describe(), result.model.describe());
    }
  }
};

TEST_P(EveryRegressor, DoesNotLeakHeldOutTargets) {
  for (const Regressor& regressor : get_tested_regressors()) {
    SCOPED_TRACE(regressor.name);
    const Problem problem = make_station_problem(limit_row_count(regressor, select_size(15'000, 240)), 3);
    Problem perturbed_problem = problem;
    for (const std::uint32_t row : problem.get_scored_rows(1)) {
      perturbed_problem.target[row] = 1e4 - 300 * perturbed_problem.target[row] * (row % 7);
    }
    const TrainingOptions training =
        make_fast_training_options(regressor, problem.features.feature_count, select_size(40, 5));
    const std::vector<GridPointResult> original_results =
        fit_regressor(regressor.name, problem, training, get_backend());
    const std::vector<GridPointResult> perturbed_results =
        fit_regressor(regressor.name, perturbed_problem, training, get_backend());
    for (std::size_t point_index = 0; point_index < original_results.size(); ++point_index) {
      for (const std::uint32_t row : problem.get_scored_rows(1)) {
        ASSERT_EQ(original_results[point_index].out_of_fold[row], perturbed_results[point_index].out_of_fold[row])
            << row;
      }
      EXPECT_FALSE(original_results[point_index].out_of_fold == perturbed_results[point_index].out_of_fold)
          << "the other folds must change";
    }
  }
}

TEST_P(EveryRegressor, IsBitwiseIdenticalWithAnyNumberOfThreads) {
  for (const Regressor& regressor : get_tested_regressors()) {
    SCOPED_TRACE(regressor.name);
    const Problem problem = make_station_problem(limit_row_count(regressor, select_size(20'000, 150)), 2);
    const TrainingOptions training =
        make_fast_training_options(regressor, problem.features.feature_count, select_size(10, 2));
    const std::vector<GridPointResult> serial_results =
        fit_regressor(regressor.name, problem, training, get_backend(), 1);
    const std::vector<GridPointResult> parallel_results =
        fit_regressor(regressor.name, problem, training, get_backend(), 5);
    for (std::size_t point_index = 0; point_index < serial_results.size(); ++point_index) {
      EXPECT_TRUE(serial_results[point_index].out_of_fold == parallel_results[point_index].out_of_fold);
      EXPECT_EQ(serial_results[point_index].fit_moments.compute_scores().rms,
                parallel_results[point_index].fit_moments.compute_scores().rms);
    }
  }
}

// The bounds are multiples of the target's STD, which is the RMS error of the mean target. Over 6 to 10 seeds, the
// largest ratios were 0.49 on the learnable problems and 1.36 on the others. With two rows, the ratio is exactly 2.
TEST_P(EveryRegressor, HasBoundedErrorsOnEdgeCases) {
  constexpr double kMaxLearnableRatio = 0.7, kMaxRatio = 1.6, kTwoRowRatio = 2;
  const std::set<std::string_view> averaging_names{"grnn", "agrnn", "rf", "et"};
  for (const auto& [name, is_learnable, problem] : make_edge_case_problems()) {
    for (const Regressor& regressor : get_tested_regressors()) {
      // Each fit of a blend trains all its candidates, so it is tested on one problem only.
      if (regressor.selects_transforms && name != "one feature") continue;
      SCOPED_TRACE(testing::Message() << regressor.name << " on " << name);
      TrainingOptions training =
          make_fast_training_options(regressor, problem.features.feature_count, select_size(100, 1));
      training.grid.resize(1);
      const GridPointResult result = fit_regressor(regressor.name, problem, training, get_backend())[0];

      const bool is_converged = !(regressor.is_iterative && is_simulated());
      double max_ratio = problem.get_row_count() == 2 ? kTwoRowRatio : kMaxRatio;
      if (is_learnable && is_converged) max_ratio = kMaxLearnableRatio;
      const double max_rms = max_ratio * reference::compute_standard_deviation(problem.target) + 1e-9;
      EXPECT_LE(reference::compute_rms_error(result.out_of_fold, problem.target), max_rms);
      EXPECT_LE(result.fit_moments.compute_scores().rms, max_rms);
      if (averaging_names.contains(regressor.name)) assert_within_training_range(problem, result.out_of_fold);
    }
  }
}

TEST_P(EveryRegressor, PreservesPredictionsAfterLoadingOnEitherDevice) {
  std::vector<std::string> default_names;
  std::vector<std::string> optional_names;
  for (const Regressor& regressor : get_tested_regressors()) {
    (regressor.is_default ? default_names : optional_names).emplace_back(regressor.name);
  }
  expect_same_predictions_after_loading(select_size(3000, 150), default_names,
                                        {{"spread", {0.1}}, {"hidden", {3}}, {"trees", {2}}});
  if (!is_simulated()) expect_same_predictions_after_loading(150, optional_names, {{"trees", {2}}, {"rounds", {5}}});
}

INSTANTIATE_TEST_SUITE_P(On, EveryRegressor, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
