// Tests of multiple linear regression, including rank-deficient problems.
#include <gtest/gtest.h>

#include <Eigen/Cholesky>

#include "cpu/backend.hpp"
#include "reference/data.hpp"
#include "support/problems.hpp"

namespace tropofit::test {
namespace {

using namespace reference;

Buffer<double> predict_out_of_fold(const Problem& problem) {
  return fit_regressor("mlr", problem, {{{}}}, cpu::get_backend())[0].out_of_fold;
}

TEST(Mlr, SolvesTheNormalEquations) {
  const Problem problem = make_smooth_problem(5000, 3, 2);
  const Buffer<double> actual = predict_out_of_fold(problem);
  const auto get_design_row = [&](std::size_t row) {
    const double* x = problem.features.get_row(row);
    return Eigen::Vector4d(1, x[0], x[1], x[2]);
  };
  Eigen::Matrix4d gram = Eigen::Matrix4d::Zero();
  Eigen::Vector4d right_hand_side = Eigen::Vector4d::Zero();
  for (const std::uint32_t row : problem.get_training_rows(1)) {
    gram += get_design_row(row) * get_design_row(row).transpose();
    right_hand_side += get_design_row(row) * problem.target[row];
  }
  const Eigen::Vector4d coefficients = gram.llt().solve(right_hand_side);
  for (const std::uint32_t row : problem.get_scored_rows(1)) {
    ASSERT_NEAR(actual[row], get_design_row(row).dot(coefficients), 1e-8);
  }
}

TEST(Mlr, IsUnaffectedByACollinearColumn) {
  const Problem problem = make_smooth_problem(500, 3, 5);
  const Problem constant_problem = replace_feature(problem, 2, [](std::size_t) { return 1.0; });
  const Problem collinear_problem = replace_feature(problem, 2, [&](std::size_t row) {
    return static_cast<float>(problem.features.get_row(row)[0] - 2 * problem.features.get_row(row)[1] + 20);
  });
  const Buffer<double> expected = predict_out_of_fold(constant_problem);
  EXPECT_LT(compute_rms_error(predict_out_of_fold(collinear_problem), {expected.begin(), expected.end()}), 1e-5);
}

TEST(Mlr, PredictsTheMeanIfNoFeatureVariesInTheTrainingRows) {
  Problem problem = replace_feature(make_smooth_problem(6, 1, 2), 0, [](std::size_t row) { return row % 2; });
  problem.target = {1, 10, 2, 20, 6, 60};
  const Buffer<double> actual = predict_out_of_fold(problem);
  EXPECT_NEAR(actual[0], 30, 1e-12);
  EXPECT_NEAR(actual[1], 3, 1e-12);
}

}  // namespace
}  // namespace tropofit::test
