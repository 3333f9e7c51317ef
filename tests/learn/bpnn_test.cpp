// Tests of the BPNN's row selection, kernels and training against the float64 reference.
#include <iostream>
#include <set>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "learn/bpnn/marquardt.hpp"
#include "learn/bpnn/rows.hpp"
#include "reference/network.hpp"
#include "support/devices.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

using namespace reference;
using bpnn::Shape;

Eigen::VectorXd to_float64(const std::vector<float>& values) {
  return Eigen::Map<const Eigen::VectorXf>(values.data(), std::ssize(values)).cast<double>();
}

Samples make_scaled_samples(const Problem& problem, std::span<const std::uint32_t> rows, Range target_range) {
  Samples samples = make_samples(problem, rows, Scaler(problem));
  for (double& y : samples.y) {
    y = (2 * y - target_range.low - target_range.high) / (target_range.high - target_range.low);
  }
  return samples;
}

/// Returns the out-of-fold RMS of the reference, trained with the engine's initial weights and validation rows.
double compute_reference_rms(const Problem& problem, int hidden_count) {
  Vector predictions(problem.get_row_count());
  const Scaler scaler(problem);
  for_each_index(problem.fold_count, [&](int fold) {
    const bpnn::RowOrder order = bpnn::order_rows(problem, fold, true);
    const Range target_range = compute_range(problem.target, order.rows);
    const Shape shape{problem.features.feature_count, hidden_count};
    const auto initial_weights = bpnn::make_nguyen_widrow_weights(
        shape, draw_random_bits(make_stream_key(problem.seed, RandomStream::kWeights, fold), hidden_count));
    const Network network = reference::train_network(
        {shape.feature_count, hidden_count, to_float64(initial_weights)},
        make_scaled_samples(problem, std::span(order.rows).first(order.training_row_count), target_range),
        make_scaled_samples(problem, std::span(order.rows).subspan(order.training_row_count), target_range));
    for (const std::uint32_t row : problem.get_scored_rows(fold)) {
      predictions[row] =
          target_range.get_midpoint() +
          target_range.get_half_width() * network.compute_output(scaler(copy_row(problem.features, row)));
    }
  });
  return compute_rms_error(predictions, problem.target);
}

TEST(BpnnRows, HoldOutFifteenPercentOfTheTrainingRows) {
  const Problem problem = make_smooth_problem(1000, 2, 5);
  bpnn::RowOrder order = bpnn::order_rows(problem, 3, true);
  EXPECT_EQ(order.training_row_count, 680U);
  std::ranges::sort(order.rows);
  EXPECT_EQ(order.rows, problem.get_training_rows(3));
  EXPECT_EQ(bpnn::order_rows(problem, 3, false).training_row_count, 800U);
}

TEST(BpnnRows, HoldOutEntireBlocks) {
  Problem problem = make_smooth_problem(1000, 2, 5);
  for (int row = 0; row < 1000; ++row) problem.row_blocks.push_back(row % 50);
  const bpnn::RowOrder order = bpnn::order_rows(problem, 0, true);
  std::array<std::set<int>, 2> blocks;
  for (std::size_t index = 0; index < order.rows.size(); ++index) {
    blocks[index < order.training_row_count].insert(problem.row_blocks[order.rows[index]]);
  }
  EXPECT_EQ(blocks[0].size(), 6U);
  EXPECT_EQ(blocks[1].size(), 34U);
}

class Bpnn : public DeviceTest {
 protected:
  /// A reference network and a batch of one network, with the same weights and the same rows.
  struct TestNetwork {
    Shape shape;
    std::vector<float> weights;
    Network network;
    Samples training, validation;
    std::unique_ptr<bpnn::LoadedRows> rows;
    std::unique_ptr<bpnn::Batch> batch;

    [[nodiscard]] bpnn::MarquardtState get_state() const { return batch->get_states()[0]; }
    [[nodiscard]] Eigen::VectorXd get_descent() const { return to_float64(batch->get_vectors()[0].descent); }
    [[nodiscard]] Eigen::VectorXd solve_step() const {
      batch->solve_steps();
      return to_float64(batch->get_vectors()[0].step);
    }
  };

  /// Returns a network whose initial weights have been evaluated. The first `training_row_count` rows are for training,
  /// the others for validation. J'J is summed over all but `unsampled_row_count` training rows.
  TestNetwork make_test_network(Shape shape, std::size_t row_count, std::size_t training_row_count, double damping = 1,
                                std::size_t unsampled_row_count = 50) {
    const Problem problem = make_smooth_problem(row_count, shape.feature_count, 2);
    const bpnn::RowOrder order{make_indices(row_count), training_row_count};
    const Range target_range{-30, 30};
    TestNetwork test_network{shape, bpnn::make_nguyen_widrow_weights(shape, 5)};
    test_network.network = {shape.feature_count, shape.neuron_count, to_float64(test_network.weights)};
    test_network.training = make_scaled_samples(problem, std::span(order.rows).first(training_row_count), target_range);
    test_network.validation =
        make_scaled_samples(problem, std::span(order.rows).subspan(training_row_count), target_range);
    test_network.rows = get_backend().bpnn->load_rows(
        bpnn::scale_rows(problem.features, problem.ranges, order, problem.target, target_range));
    const bpnn::MarquardtState state{
        .training_row_count = static_cast<std::uint32_t>(training_row_count),
        .sample_row_count = static_cast<std::uint32_t>(
            training_row_count > unsampled_row_count ? training_row_count - unsampled_row_count : 1),
        .max_iterations = 100,
        .damping = damping,
        .iteration_count = 1};
    test_network.batch = get_backend().bpnn->make_batch(
        shape, std::array{bpnn::NetworkStart{test_network.rows.get(), test_network.weights, state}});
    test_network.batch->evaluate_trials();
    test_network.batch->apply_update_rule();
    return test_network;
  }

  static std::vector<Shape> get_shapes() {
    return {{1, 1}, {5, 9}, {6, 8}, {7, 7}, {3, 20}, {14, 3}, {32, 4}, {64, 1}};
  }
};

// With one training row, J'r is that row of J times its residual.
TEST_P(Bpnn, JacobianMatchesFiniteDifferences) {
  for (const Shape shape : get_shapes()) {
    const TestNetwork test_network = make_test_network(shape, 9, 1);
    const Eigen::VectorXd expected = test_network.network.compute_finite_differences(test_network.training.x[0]);
    EXPECT_LT((test_network.network.compute_jacobian(test_network.training).row(0).transpose() - expected).norm(),
              1e-7);
    const Eigen::VectorXd actual =
        test_network.get_descent() / test_network.network.compute_residuals(test_network.training)[0];
    EXPECT_LT((actual - expected).norm(), 1e-4 * expected.norm())
        << shape.feature_count << " by " << shape.neuron_count;
  }
}

TEST_P(Bpnn, MatchesTheReferenceLossesAndGradient) {
  const std::vector<std::tuple<Shape, int, int>> cases{
      {{5, 9}, select_size(20'001, 2301), select_size(17'003, 1103)}, {{2, 300}, 130, 129}, {{40, 3}, 300, 128}};
  for (const auto& [shape, row_count, training_row_count] : cases) {
    const TestNetwork test_network = make_test_network(shape, row_count, training_row_count);
    const bpnn::MarquardtState actual = test_network.get_state();
    const Eigen::VectorXd residuals = test_network.network.compute_residuals(test_network.training);
    const Eigen::VectorXd descent =
        test_network.network.compute_jacobian(test_network.training).transpose() * residuals;
    EXPECT_NEAR(actual.training_loss / residuals.squaredNorm(), 1, 1e-5);
    EXPECT_NEAR(
        actual.min_validation_loss / test_network.network.compute_residuals(test_network.validation).squaredNorm(), 1,
        1e-4);
    EXPECT_LT((test_network.get_descent() - descent).norm(), 1e-5 * descent.norm());
  }
}

TEST_P(Bpnn, MatchesTheReferenceStepFromASample) {
  std::vector<Shape> shapes = get_shapes();
  shapes.push_back({1, 21});
  if (is_gpu() && !is_simulated()) shapes.insert(shapes.end(), {{5, 256}, {2, 300}});  // The CPU iterates for these.
  for (const Shape shape : shapes) {
    const std::size_t row_count = select_size(1500, 200);
    const TestNetwork test_network = make_test_network(shape, row_count + 60, row_count + 50, 10);
    const std::size_t begin = test_network.get_state().sample_begin;
    ASSERT_EQ(begin, row_count % 51);
    const Samples sample{{&test_network.training.x[begin], &test_network.training.x[begin + row_count]},
                         Vector(row_count)};
    const Eigen::MatrixXd jacobian = test_network.network.compute_jacobian(sample);
    const Eigen::MatrixXd gram = jacobian.transpose() * jacobian * (row_count + 50) / row_count;
    for (const double damping : {10, 40}) {
      const Eigen::VectorXd expected = solve_damped_system(gram, damping, test_network.get_descent());
      EXPECT_LT((test_network.solve_step() - expected).norm(), (is_gpu() ? 2e-2 : 5e-3) * expected.norm())
          << shape.feature_count << " by " << shape.neuron_count;
      // The trial was not evaluated, so the loss is unchanged: the step is rejected, and the next solve reuses J'J.
      test_network.batch->apply_update_rule();
    }
  }
}

TEST_P(Bpnn, MatchesTheReferenceStepWithFewerRowsThanWeights) {
  std::vector<std::pair<Shape, std::size_t>> cases{{{5, 9}, 1}, {{5, 9}, 63}, {{32, 4}, 129}};
  if (!is_simulated()) cases.insert(cases.end(), {{{3, 70}, 257}, {{1, 135}, 200}});
  for (const auto& [shape, row_count] : cases) {
    const TestNetwork test_network = make_test_network(shape, row_count + 10, row_count, 0.5, 0);
    const Eigen::MatrixXd jacobian = test_network.network.compute_jacobian(test_network.training);
    const Eigen::VectorXd expected =
        solve_damped_system(jacobian.transpose() * jacobian, 0.5, test_network.get_descent());
    EXPECT_LT((test_network.solve_step() - expected).norm(), (is_gpu() ? 2e-2 : 1e-3) * expected.norm())
        << shape.feature_count << " by " << shape.neuron_count << ", " << row_count << " rows";
  }
}

// The weights and the sample change between the solves, so the CPU's preconditioner is out of date in most of them.
TEST_P(Bpnn, StepFromASampleNearlyMinimizesTheQuadraticModel) {
  if (is_simulated()) GTEST_SKIP() << "a GPU solves directly, and this test is too slow for the simulator";
  const std::size_t row_count = 2101;
  for (const Shape shape : {Shape{5, 35}, Shape{1, 67}, Shape{40, 5}}) {
    ASSERT_GE(shape.get_weight_count(), bpnn::kMinIterativeWeightCount);
    TestNetwork test_network = make_test_network(shape, row_count + 310, row_count + 300, 100, 300);
    for (int solve_index = 0; solve_index < 6; ++solve_index) {
      const bpnn::MarquardtState state = test_network.get_state();
      test_network.network.weights = to_float64(test_network.batch->get_vectors()[0].best_weights);
      const auto first_row = test_network.training.x.begin() + state.sample_begin;
      const Eigen::MatrixXd jacobian =
          test_network.network.compute_jacobian({{first_row, first_row + row_count}, Vector(row_count)});
      const Eigen::MatrixXd gram = jacobian.transpose() * jacobian * (row_count + 300) / row_count;
      const Eigen::VectorXd descent = test_network.get_descent();
      const double max_reduction = descent.dot(solve_damped_system(gram, state.damping, descent));

      const Eigen::VectorXd step = test_network.solve_step();
      const double curvature = step.dot(gram * step) + state.damping * step.squaredNorm();
      EXPECT_GT(2 * step.dot(descent) - curvature, 0.9 * max_reduction) << shape.neuron_count << ", " << solve_index;
      EXPECT_NEAR(curvature / step.dot(descent), 1, 0.01);
      test_network.batch->evaluate_trials();
      test_network.batch->apply_update_rule();
    }
  }
}

TEST_P(Bpnn, RejectsTheStepOfAMatrixThatIsNotPositiveDefinite) {
  // The CPU uses its direct, dual and iterative solver for these.
  for (const auto [neuron_count, unsampled_row_count] : {std::pair{12, 50}, {20, 0}, {30, 50}}) {
    const TestNetwork test_network = make_test_network({5, neuron_count}, 100, 100, -1, unsampled_row_count);
    EXPECT_FALSE(test_network.solve_step().allFinite());
    test_network.batch->evaluate_trials();
    test_network.batch->apply_update_rule();
    EXPECT_EQ(test_network.get_state().failed_solve_count, 1);
    EXPECT_EQ(test_network.batch->get_vectors()[0].best_weights, test_network.weights);
  }
}

// J is in half precision on tensor cores, whose rounding the simulator does not reproduce.
TEST_P(Bpnn, RarelyFailsToFactorLargeNetworks) {
  if (!is_gpu() || is_simulated()) GTEST_SKIP() << "needs a real GPU";
  const Problem problem = make_station_problem(203'820, 10);
  const TrainingOptions training;
  std::vector<std::unique_ptr<bpnn::LoadedRows>> loaded_rows(problem.fold_count);
  for (const int hidden_count : {128, 256}) {
    const Shape shape{problem.features.feature_count, hidden_count};
    std::vector<bpnn::NetworkStart> networks;
    for (int fold = 0; fold < problem.fold_count; ++fold) {
      const bpnn::RowOrder order = bpnn::order_rows(problem, fold, true);
      loaded_rows[fold] = get_backend().bpnn->load_rows(bpnn::scale_rows(
          problem.features, problem.ranges, order, problem.target, compute_range(problem.target, order.rows)));
      networks.push_back({loaded_rows[fold].get(), bpnn::make_nguyen_widrow_weights(shape, fold),
                          bpnn::make_initial_state(shape, order.training_row_count, true, training)});
    }
    int solve_count = 0, failed_solve_count = 0;
    for (const auto& state :
         bpnn::train_batch(*get_backend().bpnn->make_batch(shape, networks), training, ignore_progress)) {
      solve_count += state.solve_count;
      failed_solve_count += state.failed_solve_count;
    }
    std::cout << hidden_count << " neurons: " << failed_solve_count << " of " << solve_count << " solves failed\n";
    EXPECT_LE(failed_solve_count, solve_count / 100);
  }
}

// 30 neurons use the CPU's iterative solver with several tasks per product, or its dual solver on the smaller table.
TEST_P(Bpnn, LargeNetworksAreBitwiseIdenticalWithAnyNumberOfThreads) {
  if (is_simulated()) GTEST_SKIP() << "too slow for the simulator";
  const TrainingOptions training{.grid = {{30}}, .max_epochs = 8, .should_fit_all_rows = false};
  for (const std::size_t row_count : {400, 12'000}) {
    const Problem problem = make_station_problem(row_count, 2);
    EXPECT_TRUE(fit_regressor("bpnn", problem, training, get_backend(), 1)[0].out_of_fold ==
                fit_regressor("bpnn", problem, training, get_backend(), 5)[0].out_of_fold);
  }
}

TEST_P(Bpnn, RecoversATeacherNetwork) {
  Problem problem = make_smooth_problem(select_size(2000, 200), 2, 2);
  const Network teacher{2, 2, Eigen::VectorXd{{1.5, -0.7, 0.4, 1.2, 0.2, -0.3, 4, -3, 20}}};
  const Scaler scaler(problem);
  for (std::size_t row = 0; row < problem.get_row_count(); ++row) {
    problem.target[row] = teacher.compute_output(scaler(copy_row(problem.features, row)));
  }
  const TrainingOptions training{
      .grid = {{3}}, .max_epochs = select_size(2000, 60), .patience = 0, .should_fit_all_rows = false};
  const GridPointResult result = fit_regressor("bpnn", problem, training, get_backend())[0];
  EXPECT_LT(compute_rms_error(result.out_of_fold, problem.target), 1e-3 * compute_standard_deviation(problem.target));
}

TEST_P(Bpnn, IsWithinOnePercentOfFloat64OverSeeds) {
  if (GetParam() == "avx2" || GetParam() == "ssse3") GTEST_SKIP() << "the steps are tested for each instruction set";
  // On real hardware the table is large enough for J'J to be sampled.
  const int hidden_count = select_size(10, 3);
  double actual = 0;
  double expected = 0;
  for (int seed = 0; seed < select_size(8, 4); ++seed) {
    const Problem problem = make_station_problem(select_size(15'000, 1500), select_size(3, 2), seed);
    actual += compute_rms_error(
        fit_regressor("bpnn", problem, {.grid = {{1.0 * hidden_count}}, .should_fit_all_rows = false}, get_backend())[0]
            .out_of_fold,
        problem.target);
    expected += compute_reference_rms(problem, hidden_count);
  }
  RecordProperty("ratio", std::to_string(actual / expected));
  EXPECT_LT(actual, 1.01 * expected);
}

TEST_P(Bpnn, ReportsTheStopReason) {
  const Problem problem = make_smooth_problem(120, 2, 2);
  const auto compute_fit_record = [&](int max_epochs, int patience, const Problem& training_problem) {
    return fit_regressor("bpnn", training_problem,
                         {.grid = {{2}},
                          .max_epochs = max_epochs,
                          .patience = patience,
                          .should_fit_all_rows = false,
                          .max_fold_count = 1},
                         get_backend())[0]
        .fit_records[0];
  };
  EXPECT_EQ(compute_fit_record(3, 0, problem).stop_reason, "epochs");
  EXPECT_EQ(compute_fit_record(3, 0, problem).iteration_count, 3);
  EXPECT_EQ(compute_fit_record(2000, 2, make_smooth_problem(600, 2, 2)).stop_reason, "validation");
  const FitRecord converged_record = compute_fit_record(2000, 0, make_smooth_problem(4, 2, 2));
  EXPECT_TRUE(converged_record.stop_reason == "gradient" || converged_record.stop_reason == "damping")
      << converged_record.stop_reason;
}

INSTANTIATE_TEST_SUITE_P(On, Bpnn, get_test_devices(), get_device_name);

}  // namespace
}  // namespace tropofit::test
