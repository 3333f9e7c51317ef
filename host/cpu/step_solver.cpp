// The three solvers of a Levenberg-Marquardt step: direct, dual, and preconditioned conjugate gradients.
#include "cpu/step_solver.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace tropofit::cpu {
namespace {

using bpnn::count_cholesky_flops;
using bpnn::count_gram_flops;
using bpnn::kDiagonalJitter;

/// Factors A + damping I.
class DirectSolver final : public StepSolver {
 public:
  std::vector<float> solve_step(SampledJacobian& jacobian, bool has_jacobian_changed, std::span<const float> descent,
                                float damping) override {
    if (has_jacobian_changed) {
      jacobian.compute_weight_gram(gram_);
      add_flops(count_gram_flops(gram_.size, jacobian.get_row_count()), 0);
    }
    factor_.factor_matrix(gram_, damping, kDiagonalJitter);
    add_flops(0, count_cholesky_flops(gram_.size));
    return factor_.solve_system(descent);
  }

 private:
  GramMatrix gram_;
  CholeskyFactor factor_;
};

/// Computes the same step as J' (JJ' + damping I)^-1 r, whose matrix is smaller if there are fewer rows than weights.
class DualSolver final : public StepSolver {
 public:
  std::vector<float> solve_step(SampledJacobian& jacobian, bool has_jacobian_changed,
                                std::span<const float> /*descent*/, float damping) override {
    if (has_jacobian_changed) {
      jacobian.compute_row_gram(gram_);
      add_flops(2 * count_gram_flops(gram_.size, jacobian.get_shape().neuron_count), 0);
    }
    factor_.factor_matrix(gram_, damping, kDiagonalJitter);
    add_flops(0, count_cholesky_flops(gram_.size));
    return jacobian.multiply_transposed(factor_.solve_system(jacobian.compute_residuals()));
  }

 private:
  GramMatrix gram_;
  CholeskyFactor factor_;
};

double compute_dot_product(std::span<const float> left, std::span<const float> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0, std::plus(), std::multiplies<double>());
}

/// Conjugate gradients, preconditioned by the Cholesky factor of an approximation of an earlier A. A product with A
/// takes time linear in the weight count, whereas assembling A takes quadratic time. Costs are counted in iterations of
/// this method, never in seconds, so that the steps are reproducible.
class ConjugateGradientSolver final : public StepSolver {
 public:
  explicit ConjugateGradientSolver(const SampledJacobian& jacobian)
      : preconditioner_row_count_(std::min<std::size_t>(jacobian.get_row_count(),
                                                        kPreconditionerRowsPerWeight * jacobian.get_weight_count())),
        assembly_flops_(count_gram_flops(jacobian.get_weight_count(), preconditioner_row_count_) / kFixedPointSpeedup),
        iteration_flops_(4.0 * jacobian.get_weight_count() * static_cast<double>(jacobian.get_row_count())) {}

  std::vector<float> solve_step(SampledJacobian& jacobian, bool has_jacobian_changed, std::span<const float> descent,
                                float damping) override {
    // The mean cost per solve is minimal if A is assembled when the cost of a solve first exceeds that mean.
    const bool should_assemble =
        solve_count_ == 0 || (has_jacobian_changed && last_iteration_count_ * solve_count_ > total_cost_);
    if (should_assemble) {
      jacobian.approximate_weight_gram(preconditioner_row_count_, gram_);
      add_flops(assembly_flops_, 0);
      total_cost_ = (assembly_flops_ + count_cholesky_flops(gram_.size)) / (kIterationSlowdown * iteration_flops_);
      solve_count_ = 0;
    }
    if (should_assemble || !(std::abs(std::log(damping / factor_damping_)) < std::log(kMaxDampingRatio))) {
      factor_damping_ = factor_.factor_matrix(gram_, damping, kDiagonalJitter) ? damping : NAN;
      add_flops(0, count_cholesky_flops(gram_.size));
    }
    std::vector<float> step = run_iterations(jacobian, descent, damping);
    add_flops(0, last_iteration_count_ * iteration_flops_);
    total_cost_ += last_iteration_count_;
    ++solve_count_;
    return step;
  }

 private:
  /// The iteration count depends on the preconditioner's age far more than on its row count.
  static constexpr int kPreconditionerRowsPerWeight = 3;
  /// Flops per second, measured on AVX2 relative to a float32 matrix product. An iteration is limited by memory.
  static constexpr double kFixedPointSpeedup = 1.7, kIterationSlowdown = 2.7;
  /// The preconditioner is factored again if the damping differs from that of its factor by this ratio.
  static constexpr double kMaxDampingRatio = 6;
  /// Iteration i is the last if it reduces the quadratic model by at most kTolerance / i of the total reduction. A
  /// tolerance of 0.02 saves no time, and gave a higher RMS at 256 neurons.
  static constexpr double kTolerance = 0.1;
  static constexpr int kMaxIterationCount = 200;

  /// Returns the step, and sets `last_iteration_count_`. Up to rounding errors, each iterate satisfies
  /// step' (A + damping I) step = step' descent, which `MarquardtState::compute_reduction_term` relies on.
  std::vector<float> run_iterations(SampledJacobian& jacobian, std::span<const float> descent, float damping) {
    const int weight_count = jacobian.get_weight_count();
    std::vector<float> step(weight_count), direction(weight_count), residual(std::from_range, descent);
    double previous_norm = INFINITY;
    double total_reduction = 0;
    for (last_iteration_count_ = 1;; ++last_iteration_count_) {
      const std::vector<float> preconditioned = factor_.solve_system(residual);
      const double norm = compute_dot_product(residual, preconditioned);
      if (norm == 0) return step;
      const auto direction_weight = static_cast<float>(norm / previous_norm);
      for (int weight = 0; weight < weight_count; ++weight) {
        direction[weight] = preconditioned[weight] + direction_weight * direction[weight];
      }
      std::vector<float> product = jacobian.multiply_gram(direction);
      for (int weight = 0; weight < weight_count; ++weight) {
        product[weight] += (damping + kDiagonalJitter * gram_.get_row(weight)[weight]) * direction[weight];
      }
      const auto step_length = static_cast<float>(norm / compute_dot_product(direction, product));
      for (int weight = 0; weight < weight_count; ++weight) {
        step[weight] += step_length * direction[weight];
        residual[weight] -= step_length * product[weight];
      }
      previous_norm = norm;
      const double reduction = step_length * norm;
      total_reduction += reduction;
      const bool is_progressing = last_iteration_count_ * reduction > kTolerance * total_reduction;  // False for NaN.
      if (!is_progressing || last_iteration_count_ == kMaxIterationCount) return step;
    }
  }

  std::size_t preconditioner_row_count_;
  double assembly_flops_, iteration_flops_;
  GramMatrix gram_;
  CholeskyFactor factor_;
  float factor_damping_ = NAN;  ///< NaN unless `factor_` is valid.
  int last_iteration_count_ = 0;
  int solve_count_ = 0;    ///< Since `gram_` was assembled.
  double total_cost_ = 0;  ///< Of those solves and of the assembly.
};

}  // namespace

std::unique_ptr<StepSolver> make_step_solver(const SampledJacobian& jacobian) {
  const int weight_count = jacobian.get_weight_count();
  // JJ' is cheaper to assemble than J'J, so it is faster up to slightly more rows than weights.
  constexpr double kMaxDualRowsPerWeight = 1.25;
  if (jacobian.has_all_training_rows() &&
      static_cast<double>(jacobian.get_row_count()) < kMaxDualRowsPerWeight * weight_count) {
    return std::make_unique<DualSolver>();
  }
  if (weight_count >= bpnn::kMinIterativeWeightCount) return std::make_unique<ConjugateGradientSolver>(jacobian);
  return std::make_unique<DirectSolver>();
}

}  // namespace tropofit::cpu
