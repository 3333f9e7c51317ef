// Solves (A + damping I) step = J'r for a Levenberg-Marquardt step, by the method that is fastest for the size of J.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cpu/sampled_jacobian.hpp"

namespace tropofit::cpu {

class StepSolver {
 public:
  virtual ~StepSolver() = default;
  /// Returns the step, which is not finite if the matrix is not positive definite. `descent` is J'r over all training
  /// rows. `has_jacobian_changed` is false if only `damping` differs from the previous call.
  virtual std::vector<float> solve_step(SampledJacobian& jacobian, bool has_jacobian_changed,
                                        std::span<const float> descent, float damping) = 0;

  [[nodiscard]] bpnn::SolverFlops get_flops() const { return flops_; }

 protected:
  void add_flops(double matrix_flops, double vector_flops) {
    flops_.matrix_flops += matrix_flops;
    flops_.vector_flops += vector_flops;
  }

 private:
  bpnn::SolverFlops flops_;
};

std::unique_ptr<StepSolver> make_step_solver(const SampledJacobian& jacobian);

}  // namespace tropofit::cpu
