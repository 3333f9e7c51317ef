// The two vector steps of a Levenberg-Marquardt iteration, which keep a fit's weights and damping on the device.
#pragma once

#include "cholesky.cuh"
#include "gram.cuh"
#include "network.cuh"

namespace tropofit::cuda {

/// The buffers of a batch. All pointers are device pointers, indexed by [network] or [network][weight].
struct MarquardtView {
  bpnn::Shape shape;
  bpnn::MarquardtState* states;
  NetworkJob* network_jobs;
  GramJob* gram_jobs;
  LinearSystem* systems;
  float* weights;
  float* trial_weights;
  float* best_weights;
  float* descent;
  const float* steps;
  float* outer_factors;   ///< Multiplied by sqrt(training_row_count / sample_row_count).
  float* packed_weights;  ///< [network][packed_size]: the trial weights.
  std::size_t packed_size;
  double* predicted_reductions;
  const double* evaluations;  ///< [network][get_evaluation_size], from `evaluate_networks`.
};

/// Sets the trial weights to the current weights plus the steps.
void propose_trial_weights(const MarquardtView& view, unsigned network_count);

/// Accepts or rejects each trial, and updates each network's jobs and linear system for the next iteration.
void accept_or_reject_trials(const MarquardtView& view, unsigned network_count);

}  // namespace tropofit::cuda
