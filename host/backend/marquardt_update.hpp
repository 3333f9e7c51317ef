// The scalar state of one Levenberg-Marquardt fit, and its update rule. Every back end applies the rule on its device,
// so an iteration needs no host-device transfer.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/host_device.hpp"

namespace tropofit::bpnn {

enum class StopReason : std::uint8_t { kNone, kDamping, kGradient, kValidation, kEpochs };

/// Quantities evaluated at the trial weights, which are the current weights plus the step.
struct TrialSummary {
  double predicted_reduction = 0;    ///< The sum of `compute_reduction_term` over the weights.
  double training_loss = 0;          ///< r'r over the training rows.
  double validation_loss = 0;        ///< r'r over the validation rows.
  double squared_gradient_norm = 0;  ///< The squared norm of J'r.
};

struct StepDecision {
  bool is_accepted = false;  ///< The trial weights and their J'r become the current ones.
  bool is_best = false;      ///< The trial weights also become the fit's result.
};

/// The damping is updated from the ratio of the actual to the predicted loss reduction (Nielsen 1999), which causes far
/// fewer rejected steps than scaling by factors of 10.
struct MarquardtState {
  /// The initial damping per training row. Short initial steps reach minima whose RMS is 0 to 3 % lower than with
  /// MATLAB's total damping of 1e-3.
  static constexpr double kInitialDamping = 0.1;
  static constexpr double kMinDamping = 1e-12, kMaxDamping = 1e10, kInitialDampingMultiplier = 4;
  static constexpr double kMinGradient = 1e-7;        // Gradient norm of the mean squared error.
  static constexpr double kMinValidationGain = 1e-4;  // Minimum relative reduction of the validation RMS.

  std::uint32_t training_row_count = 0;
  std::uint32_t sample_row_count = 0;  ///< The number of training rows that J'J is summed over.
  int max_iterations = 0;
  int patience = 0;  ///< Early-stopping patience in iterations; 0 without validation rows.

  double damping = kInitialDamping * training_row_count;
  double damping_multiplier = kInitialDampingMultiplier;
  std::uint32_t sample_begin = 0;
  bool is_gram_stale = true;  ///< True if the weights have changed since J'J was computed.
  bool is_started = false;    ///< True once the initial weights have been evaluated.
  StopReason stop_reason = StopReason::kNone;
  int iteration_count = 0, solve_count = 0, failed_solve_count = 0, last_gain_iteration = 0;
  double training_loss = 0, min_validation_loss = 0, loss_at_last_gain = 0;

  [[nodiscard]] TROPOFIT_HOST_DEVICE bool is_running() const { return stop_reason == StopReason::kNone; }

  /// Returns one weight's term of the reduction in r'r that the linear model predicts.
  [[nodiscard]] TROPOFIT_HOST_DEVICE double compute_reduction_term(float step, float descent) const {
    return step * (damping * step + descent);
  }

  /// Returns false after a failed factorisation, in which case `accept_or_reject` ignores the trial's losses.
  [[nodiscard]] TROPOFIT_HOST_DEVICE bool needs_evaluation(double predicted_reduction) const {
    return !is_started || (predicted_reduction > 0 && predicted_reduction < INFINITY);
  }

  /// Decides on `trial`, and updates the damping and the stop reason. The first call accepts the initial weights.
  TROPOFIT_HOST_DEVICE StepDecision accept_or_reject(const TrialSummary& trial) {
    if (is_started) {
      ++solve_count;
      const bool is_solved = needs_evaluation(trial.predicted_reduction);
      failed_solve_count += is_solved ? 0 : 1;
      const double reduction = training_loss - trial.training_loss;
      if (!is_solved || !(reduction > 0)) return reject_step();
      damping = fmax(kMinDamping, damping * fmax(1.0 / 3, 1 - pow(2 * reduction / trial.predicted_reduction - 1, 3.0)));
      ++iteration_count;
    }
    return accept_step(trial);
  }

 private:
  TROPOFIT_HOST_DEVICE StepDecision reject_step() {
    is_gram_stale = false;
    damping *= damping_multiplier;
    damping_multiplier *= 2;
    if (damping > kMaxDamping) stop_reason = StopReason::kDamping;
    return {};
  }

  TROPOFIT_HOST_DEVICE StepDecision accept_step(const TrialSummary& trial) {
    const double loss = trial.validation_loss;
    const bool is_best = !is_started || patience == 0 || loss < min_validation_loss;
    if (is_best) min_validation_loss = loss;
    if (!is_started || sqrt(loss) < (1 - kMinValidationGain) * sqrt(loss_at_last_gain)) {
      loss_at_last_gain = loss;
      last_gain_iteration = iteration_count;
    }
    training_loss = trial.training_loss;
    damping_multiplier = kInitialDampingMultiplier;
    sample_begin = static_cast<std::uint32_t>(std::uint64_t{sample_row_count} * iteration_count %
                                              (training_row_count - sample_row_count + 1));
    is_gram_stale = is_started = true;
    if (2 * sqrt(trial.squared_gradient_norm) / training_row_count < kMinGradient) {
      stop_reason = StopReason::kGradient;
    } else if (patience > 0 && iteration_count - last_gain_iteration >= patience) {
      stop_reason = StopReason::kValidation;
    } else if (iteration_count >= max_iterations) {
      stop_reason = StopReason::kEpochs;
    }
    return {true, is_best};
  }
};

}  // namespace tropofit::bpnn
