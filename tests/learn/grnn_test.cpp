// Tests of the GRNN against the float64 reference.
#include "reference/grnn.hpp"

#include "base/random.hpp"
#include "learn/grnn/spread_scorer.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

using namespace reference;

TEST(GrnnReference, MatchesAnAnalyticCase) {
  // The squared distances are 0 and 2, so with a spread of 1 the weights are 1 and 1/e.
  EXPECT_NEAR(compute_kernel_mean({{{0, 0}, {1, 1}}, {10, 20}}, {0, 0}, 1), (10 + 20 / M_E) / (1 + 1 / M_E), 1e-12);
}

class Grnn : public DeviceTest {
 protected:
  /// Compares every `stride`th out-of-fold prediction at each spread. If `stride` is 1, also compares the fit's RMS.
  void expect_matches_reference(const Problem& problem, const std::vector<double>& spreads, std::size_t stride = 1) {
    const std::vector<GridPointResult> results = fit_regressor("grnn", problem, {make_grid(spreads)}, get_backend());
    const Scaler scaler(problem);
    const Samples all_samples = make_samples(problem, problem.get_training_rows(kAllRows), scaler);
    const double tolerance = 1e-4 * compute_standard_deviation(problem.target) + 1e-9;
    std::vector<Samples> training_samples(problem.fold_count);
    for (int fold = 0; fold < problem.fold_count; ++fold) {
      training_samples[fold] = make_samples(problem, problem.get_training_rows(fold), scaler);
    }
    for (std::size_t point_index = 0; point_index < spreads.size(); ++point_index) {
      SCOPED_TRACE(spreads[point_index]);
      Vector fitted_values;
      for (std::size_t row = 0; row < problem.get_row_count(); row += stride) {
        ASSERT_NEAR(
            results[point_index].out_of_fold[row],
            compute_kernel_mean(training_samples[problem.row_folds[row]], all_samples.x[row], spreads[point_index]),
            tolerance)
            << row;
        if (stride == 1) {
          fitted_values.push_back(compute_kernel_mean(all_samples, all_samples.x[row], spreads[point_index]));
        }
      }
      if (stride == 1) {
        EXPECT_NEAR(results[point_index].fit_moments.compute_scores().rms,
                    compute_rms_error(fitted_values, all_samples.y), tolerance);
      }
    }
  }

  static std::vector<double> make_recipe_spreads() { return make_arithmetic_sequence(0.2, -0.01, 20); }
};

TEST_P(Grnn, MatchesTheReferenceAtEverySpread) {
  expect_matches_reference(make_station_problem(select_size(1200, 500), 10), make_recipe_spreads());
}

TEST_P(Grnn, MatchesTheReferenceWhereMostTilesAreSkipped) {
  expect_matches_reference(is_simulated() ? make_smooth_problem(2500, 2, 10) : make_station_problem(30'000, 10),
                           {0.2, 0.1, 0.05, 0.02, 0.01}, select_size(101, 7));
}

TEST_P(Grnn, HandlesMoreSpreadsThanFitInOnePass) {
  expect_matches_reference(make_smooth_problem(100, 3, 4), make_arithmetic_sequence(4.51, -0.1, 46));
}

TEST_P(Grnn, MatchesTheReferenceOnEdgeCases) {
  for (const NamedProblem& edge_case : make_edge_case_problems()) {
    SCOPED_TRACE(edge_case.name);
    expect_matches_reference(edge_case.problem, {1000, 1, 0.2, 0.03, 0.01, 1e-6});
  }
}

TEST_P(Grnn, MatchesTheReferenceForEachRecordWidth) {
  for (const int feature_count : {2, 6, 10, 14, 22, 34}) {
    expect_matches_reference(make_smooth_problem(70, feature_count, 2), {2, 0.5, 0.05});
  }
}

// Each far row has 2^-19 of the near row's weight. A fixed cutoff at 2^-17 would drop them, but their sum is
// significant.
TEST_P(Grnn, AccumulatesManySmallWeights) {
  Problem problem = replace_feature(make_smooth_problem(select_size(20'000, 1200), 1, 2), 0,
                                    [](std::size_t row) { return row < 2 ? -1 : 1; });
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) problem.target[row] = row < 2 ? 0 : 1;
  expect_matches_reference(problem, {std::sqrt(2 / (19 * M_LN2))}, 600);
}

TEST_P(Grnn, PredictsTheNearestTargetForDistantQueries) {
  const Problem problem = make_smooth_problem(200, 2, 2);
  const auto get_first_feature = [&](std::uint32_t row) { return problem.features.get_row(row)[0]; };
  const auto [min_row, max_row] = std::ranges::minmax(problem.get_training_rows(kAllRows), {}, get_first_feature);
  Features queries(4, 2);
  queries.values = {1e4, 10, -1e4, 10, 1e29, 10, -1e29, 10};
  for (const GridPointResult& result : fit_regressor("grnn", problem, {make_grid({0.2, 0.01})}, get_backend())) {
    const Buffer<double> predictions = result.model->predict(queries, get_backend(), ignore_progress);
    for (int query = 0; query < 4; ++query) {
      EXPECT_NEAR(predictions[query], problem.target[query % 2 == 0 ? max_row : min_row], 1e-5);
    }
  }
}

TEST_P(Grnn, MatchesTheReferenceOnNewRows) {
  const Problem problem = make_station_problem(select_size(5000, 600), 2);
  const Features queries = make_station_problem(150, 2, 7).features;
  const Scaler scaler(problem);
  const Samples all_samples = make_samples(problem, problem.get_training_rows(kAllRows), scaler);
  const std::vector<double> spreads{0.1, 0.01};
  const std::vector<GridPointResult> results = fit_regressor("grnn", problem, {make_grid(spreads)}, get_backend());
  for (std::size_t point_index = 0; point_index < spreads.size(); ++point_index) {
    const Buffer<double> predictions = results[point_index].model->predict(queries, get_backend(), ignore_progress);
    for (std::size_t row = 0; row < queries.row_count; ++row) {
      ASSERT_NEAR(predictions[row],
                  compute_kernel_mean(all_samples, scaler(copy_row(queries, row)), spreads[point_index]),
                  1e-4 * compute_standard_deviation(all_samples.y));
    }
  }
}

/// Returns `samples` with each feature multiplied by its entry of `scales`.
Samples multiply_features(Samples samples, const Vector& scales) {
  for (Vector& x : samples.x) std::ranges::transform(x, scales, x.begin(), std::multiplies());
  return samples;
}

// Both row counts leave padding in the last tile. The scales shrink and grow, and the narrow spread needs float64.
TEST_P(Grnn, ResidentTilesMatchTheReferenceAfterEachMultiplication) {
  const Problem problem = make_smooth_problem(select_size(2001, 201), 3, 2);
  const std::vector<std::uint32_t> query_rows = make_indices(41);
  const Features scaled_features = grnn::scale_features(problem.features, problem.ranges);
  grnn::CrossValidationTiles tiles{
      .sources = grnn::tile_all_rows(scaled_features, problem.target, problem.row_folds),
      .queries = grnn::tile_all_rows(scaled_features.select_rows(query_rows), {}, problem.row_folds),
      .target_centres = {20, 21}};
  tiles.tile_ranges = grnn::make_full_tile_ranges(tiles.sources, tiles.queries);
  const grnn::CrossValidationTiles host_tiles = tiles;
  const auto resident_tiles = get_backend().grnn->load_tiles(std::move(tiles));

  const Scaler scaler(problem);
  const Vector spreads{0.3, 0.01};
  const std::array decay_rates{grnn::compute_decay_rate(spreads[0]), grnn::compute_decay_rate(spreads[1])};
  const double tolerance = 1e-4 * compute_standard_deviation(problem.target);
  Vector scales{1, 1, 1};
  for (const Vector& factors : {Vector{1, 0.25, 1e-4}, Vector{0.1, 4, 1}, Vector{1, 0.5, 1e4}}) {
    resident_tiles->multiply_coordinates(factors);
    const grnn::KernelSums sums = resident_tiles->compute_kernel_sums(decay_rates, ignore_progress);
    std::ranges::transform(scales, factors, scales.begin(), std::multiplies());
    const Samples queries = multiply_features(make_samples(problem, query_rows, scaler), scales);
    const std::array training_samples{
        multiply_features(make_samples(problem, problem.get_training_rows(0), scaler), scales),
        multiply_features(make_samples(problem, problem.get_training_rows(1), scaler), scales)};
    for (std::size_t slot = 0; slot < query_rows.size(); ++slot) {
      const std::int32_t row = host_tiles.queries.rows[slot];
      const std::int32_t fold = problem.row_folds[row];
      for (std::size_t spread_index = 0; spread_index < spreads.size(); ++spread_index) {
        ASSERT_NEAR(host_tiles.target_centres[fold] +
                        sums.weighted_means[grnn::get_sum_index(slot, spread_index, spreads.size())],
                    compute_kernel_mean(training_samples[fold], queries.x[row], spreads[spread_index]), tolerance)
            << "row " << row << ", spread " << spreads[spread_index] << ", scales " << testing::PrintToString(scales);
      }
    }
  }
}

// On the CPU, some of these trials rescale the tiles and others rebuild them.
TEST_P(Grnn, SpreadScorerMatchesTheReferenceInEachTrial) {
  const Problem problem = make_smooth_problem(select_size(2001, 101), 3, 2);
  const std::vector<std::uint32_t> validation_rows = make_indices(select_size(301, 21));
  const Scaler scaler(problem);
  grnn::SpreadScorer scorer(problem, validation_rows, *get_backend().grnn);
  for (const Vector& spreads : {Vector{0.1, 0.1, 0.1}, Vector{0.4, 0.1, 0.1}, Vector{0.02, 8, 0.3},
                                Vector{5, 0.05, 0.3}, Vector{0.3, 0.3, 0.02}, Vector{0.2, 0.3, 0.02}}) {
    const Vector scales{1 / spreads[0], 1 / spreads[1], 1 / spreads[2]};
    double expected_squared_error = 0;
    for (int fold = 0; fold < problem.fold_count; ++fold) {
      const Samples training =
          multiply_features(make_samples(problem, problem.get_training_rows(fold), scaler), scales);
      const Samples queries = multiply_features(make_samples(problem, validation_rows, scaler), scales);
      for (const std::uint32_t row : validation_rows) {
        if (problem.row_folds[row] != fold) continue;
        expected_squared_error += std::pow(compute_kernel_mean(training, queries.x[row], 0.8) - queries.y[row], 2);
      }
    }
    EXPECT_NEAR(scorer.compute_squared_errors(spreads, std::array{1.25, 0.8}, ignore_progress)[1],
                expected_squared_error, 1e-4 * expected_squared_error)
        << testing::PrintToString(spreads);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Grnn, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
