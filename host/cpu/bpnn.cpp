// The BPNN operations on the CPU.
#include <algorithm>
#include <ranges>

#include "base/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/network_kernels.hpp"
#include "cpu/step_solver.hpp"

namespace tropofit::cpu {
namespace {

using namespace bpnn;

/// A task accumulates its rows in float32, and the tasks' sums are added in float64.
constexpr int kRowsPerTask = 64 * ScaledRows::kRowsPerBlock;

struct CpuRows final : LoadedRows {
  explicit CpuRows(ScaledRows scaled_rows) : rows(std::move(scaled_rows)) {}
  ScaledRows rows;
};

/// The training state of one network.
class NetworkFit {
 public:
  NetworkFit(Shape shape, const NetworkStart& start)
      : shape_(shape),
        rows_(&static_cast<const CpuRows*>(start.rows)->rows),
        state_(start.state),
        trial_weights_(start.weights),
        jacobian_(shape, *rows_, state_.sample_row_count),
        solver_(make_step_solver(jacobian_)) {}

  void evaluate_trial() {
    if (!state_.needs_evaluation(trial_.predicted_reduction)) return;
    std::vector<NetworkEvaluation> task_results(ceil_divide(rows_->row_count, kRowsPerTask));
    for_each_block(rows_->row_count, kRowsPerTask, [&](std::size_t begin, std::size_t end) {
      task_results[begin / kRowsPerTask] = evaluate_rows(shape_, trial_weights_.data(), {*rows_, begin, end});
    });
    trial_ = {trial_.predicted_reduction};
    std::vector<double> sums(shape_.get_weight_count());
    for (const NetworkEvaluation& task_result : task_results) {
      trial_.training_loss += task_result.training_loss;
      trial_.validation_loss += task_result.validation_loss;
      for (int weight = 0; weight < shape_.get_weight_count(); ++weight) sums[weight] += task_result.descent[weight];
    }
    trial_descent_.resize(sums.size());
    for (int weight = 0; weight < shape_.get_weight_count(); ++weight) {
      const auto descent = static_cast<float>(sums[weight] * shape_.get_outer_factor(trial_weights_.data(), weight));
      trial_descent_[weight] = descent;
      trial_.squared_gradient_norm += descent * descent;
    }
  }

  void apply_update_rule() {
    const StepDecision decision = state_.accept_or_reject(trial_);
    if (decision.is_best) vectors_.best_weights = trial_weights_;
    if (!decision.is_accepted) return;
    weights_ = trial_weights_;
    vectors_.descent = trial_descent_;
  }

  void solve_step() {
    if (state_.is_gram_stale) jacobian_.set_weights(weights_, state_.sample_begin);
    vectors_.step =
        solver_->solve_step(jacobian_, state_.is_gram_stale, vectors_.descent, static_cast<float>(state_.damping));
    trial_.predicted_reduction = 0;
    for (int weight = 0; weight < shape_.get_weight_count(); ++weight) {
      trial_weights_[weight] = weights_[weight] + vectors_.step[weight];
      trial_.predicted_reduction += state_.compute_reduction_term(vectors_.step[weight], vectors_.descent[weight]);
    }
  }

  [[nodiscard]] const MarquardtState& get_state() const { return state_; }
  [[nodiscard]] const NetworkVectors& get_vectors() const { return vectors_; }
  [[nodiscard]] SolverFlops get_solver_flops() const { return solver_->get_flops(); }

 private:
  Shape shape_;
  const ScaledRows* rows_;
  MarquardtState state_;
  TrialSummary trial_;
  std::vector<float> trial_weights_, trial_descent_, weights_;
  NetworkVectors vectors_;
  SampledJacobian jacobian_;
  std::unique_ptr<StepSolver> solver_;
};

class CpuBatch final : public Batch {
 public:
  CpuBatch(Shape shape, std::span<const NetworkStart> networks) {
    for (const NetworkStart& network : networks) fits_.emplace_back(shape, network);
  }

  void evaluate_trials() override { for_each_running_fit(&NetworkFit::evaluate_trial); }
  void apply_update_rule() override { for_each_running_fit(&NetworkFit::apply_update_rule); }
  void solve_steps() override { for_each_running_fit(&NetworkFit::solve_step); }

  [[nodiscard]] std::vector<MarquardtState> get_states() const override {
    return {std::from_range, fits_ | std::views::transform(&NetworkFit::get_state)};
  }
  [[nodiscard]] std::vector<NetworkVectors> get_vectors() const override {
    return {std::from_range, fits_ | std::views::transform(&NetworkFit::get_vectors)};
  }
  [[nodiscard]] int get_poll_interval() const override { return 1; }
  [[nodiscard]] SolverFlops count_solver_flops(std::size_t network_index, Shape /*shape*/,
                                               const MarquardtState& /*state*/) const override {
    return fits_[network_index].get_solver_flops();
  }

 private:
  void for_each_running_fit(void (NetworkFit::*operation)()) {
    for (NetworkFit& fit : fits_) {
      if (fit.get_state().is_running()) (fit.*operation)();
    }
  }

  std::vector<NetworkFit> fits_;
};

class BpnnOperations final : public bpnn::Operations {
 public:
  [[nodiscard]] std::unique_ptr<LoadedRows> load_rows(ScaledRows rows) const override {
    return std::make_unique<CpuRows>(std::move(rows));
  }

  /// Batching has no benefit on the CPU, and a single network stays in cache.
  [[nodiscard]] std::size_t get_unit_size(Shape /*shape*/) const override { return 1; }
  [[nodiscard]] std::size_t get_batch_size(Shape /*shape*/) const override { return 1; }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(Shape shape, std::span<const NetworkStart> networks) const override {
    return std::make_unique<CpuBatch>(shape, networks);
  }

  [[nodiscard]] Buffer<float> compute_outputs(Shape shape, std::span<const float> weights,
                                              const ScaledRows& rows) const override {
    Buffer<float> outputs(round_up(rows.row_count, ScaledRows::kRowsPerBlock));
    for_each_block(rows.row_count, kRowsPerTask, [&](std::size_t begin, std::size_t end) {
      compute_row_outputs(shape, weights.data(), {rows, begin, end}, &outputs[begin], nullptr);
    });
    outputs.resize(rows.row_count);
    return outputs;
  }
};

}  // namespace

const bpnn::Operations& get_bpnn_operations() {
  static const BpnnOperations operations;
  return operations;
}

}  // namespace tropofit::cpu
