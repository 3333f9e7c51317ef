// Generates test problems and fits regressors to them.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "learn/registry.hpp"
#include "learn/regressor.hpp"
#include "runtime/scheduler.hpp"
#include "tropofit/table.hpp"

namespace tropofit::test {

/// Computes the feature ranges and assigns the rows to folds round-robin.
inline Problem add_folds_and_ranges(Problem problem, int fold_count) {
  problem.ranges = compute_feature_ranges(problem.features);
  problem.fold_count = fold_count;
  problem.row_folds.resize(problem.get_row_count());
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    problem.row_folds[row] = static_cast<int>(row % fold_count);
  }
  return problem;
}

/// Returns a problem with uniform features and a smooth, noisy target.
inline Problem make_smooth_problem(std::size_t row_count, int feature_count, int fold_count, unsigned seed = 1) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Problem problem{Features(row_count, feature_count)};
  problem.seed = seed;
  for (std::size_t row = 0; row < row_count; ++row) {
    double* x = problem.features.get_row(row);
    for (int feature = 0; feature < feature_count; ++feature) x[feature] = uniform(generator);
    problem.target.push_back(20 + 5 * std::sin(2 * x[0]) + 3 * x[feature_count / 2] * x[feature_count - 1] +
                             uniform(generator));
    for (int feature = 0; feature < feature_count; ++feature) x[feature] = x[feature] * (feature + 1) + 10 * feature;
  }
  return add_folds_and_ranges(std::move(problem), fold_count);
}

/// Returns a simulated PWV problem, in which stations recur as in a real table of pairs.
inline Problem make_station_problem(std::size_t row_count, int fold_count, unsigned seed = 1) {
  const Table table = simulate("pwv", row_count, seed);
  const std::vector<std::string> names{"lat", "lon", "height", "doy", "modis_pwv"};
  Problem problem{Features(row_count, 5), {}, table.at("gnss_pwv").values};
  problem.seed = seed;
  for (std::size_t index = 0; index < row_count * 5; ++index) {
    problem.features.values[index] = table.at(names[index % 5]).values[index / 5];
  }
  problem = add_folds_and_ranges(std::move(problem), fold_count);
  // The stations are also round-robin, so round-robin folds would hold out entire stations.
  std::ranges::shuffle(problem.row_folds, std::mt19937(seed));
  return problem;
}

/// Returns `problem` with `feature` set to `get_value(row)` in every row.
inline Problem replace_feature(Problem problem, int feature, const std::function<double(std::size_t)>& get_value) {
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    problem.features.get_row(row)[feature] = get_value(row);
  }
  problem.ranges = compute_feature_ranges(problem.features);
  return problem;
}

struct NamedProblem {
  std::string name;
  bool is_learnable;  ///< If true, every regressor can clearly outperform the mean target.
  Problem problem;
};

inline std::vector<NamedProblem> make_edge_case_problems() {
  Problem duplicate_row_problem = make_smooth_problem(90, 3, 3);
  for (std::size_t row = 4; row < 90; ++row) {
    std::copy_n(duplicate_row_problem.features.get_row(row % 4), 3, duplicate_row_problem.features.get_row(row));
  }
  Problem constant_target_problem = make_smooth_problem(70, 2, 2);
  std::ranges::fill(constant_target_problem.target, 12.3);
  Problem large_offset_problem = make_smooth_problem(100, 2, 2);
  for (double& target : large_offset_problem.target) target += 1e7;
  return {
      {"one feature", true, make_smooth_problem(131, 1, 3)},
      {"32 features", false, make_smooth_problem(97, 32, 2)},
      {"64 features", false, make_smooth_problem(67, kMaxFeatures, 2)},
      {"two rows", false, make_smooth_problem(2, 2, 2)},
      {"one row more than a tile", false, make_smooth_problem(33, 7, 3)},
      {"duplicate rows", false, add_folds_and_ranges(duplicate_row_problem, 3)},
      {"a constant column", true, replace_feature(make_smooth_problem(80, 3, 2), 1, [](std::size_t) { return 7.0; })},
      {"only a constant column", false,
       replace_feature(make_smooth_problem(40, 1, 2), 0, [](std::size_t) { return 7.0; })},
      {"a constant target", false, constant_target_problem},
      {"a large offset", true, large_offset_problem}};
}

/// Returns the grid of a regressor that has one hyperparameter.
inline std::vector<GridPoint> make_grid(const std::vector<double>& values) {
  std::vector<GridPoint> grid;
  grid.reserve(values.size());
  for (const double value : values) grid.push_back({value});
  return grid;
}

/// Calls `make_grid_point` for the named regressor. Unless `settings` has them, "mtry" and "tries" are 1.
inline GridPoint make_named_point(std::string_view regressor_name, const Settings& settings) {
  return make_grid_point(find_regressor(regressor_name), settings, /*feature_count=*/1);
}

/// Runs all work units of the regressor through the scheduler, and returns one result per grid point.
inline std::vector<GridPointResult> fit_regressor(std::string_view regressor_name, const Problem& problem,
                                                  const TrainingOptions& training, const Backend& backend,
                                                  int thread_count = 0) {
  const std::vector<std::shared_ptr<const Problem>> problems{std::make_shared<Problem>(problem)};
  std::vector<GridSearch> searches = make_grid_searches(problems, training.grid.size());
  run_with_threads({.threads = thread_count}, [&] {
    run_units(find_regressor(regressor_name).plan_work_units(searches, training, backend), backend, {});
  });
  return std::move(searches[0].results);
}

}  // namespace tropofit::test
