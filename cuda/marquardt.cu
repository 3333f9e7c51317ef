// The Levenberg-Marquardt update kernels, with one block per network of a batch.
#include <cub/block/block_reduce.cuh>

#include "marquardt.cuh"
#include "neuron.cuh"

namespace tropofit::cuda {
namespace {

using namespace bpnn;

constexpr int kBlockSize = 256;
using BlockSum = cub::BlockReduce<double, kBlockSize>;

__global__ void __launch_bounds__(kBlockSize) propose_weights_kernel(const __grid_constant__ MarquardtView view) {
  __shared__ BlockSum::TempStorage storage;
  const unsigned network = blockIdx.x;
  const MarquardtState state = view.states[network];
  if (!state.is_running()) return;
  const std::size_t weight_offset = static_cast<std::size_t>(network) * view.shape.get_weight_count();
  double reduction = 0;
  for (int weight = threadIdx.x; weight < view.shape.get_weight_count(); weight += kBlockSize) {
    const float step = view.steps[weight_offset + weight];
    const float trial_weight = view.weights[weight_offset + weight] + step;
    view.trial_weights[weight_offset + weight] = trial_weight;
    store_packed_weight(view.shape, weight, trial_weight, view.packed_weights + network * view.packed_size);
    reduction += state.compute_reduction_term(step, view.descent[weight_offset + weight]);
  }
  reduction = BlockSum(storage).Sum(reduction);
  if (threadIdx.x == 0) view.predicted_reductions[network] = reduction;
}

__device__ void update_jobs(const MarquardtView& view, unsigned network, const MarquardtState& state) {
  view.network_jobs[network].is_skipped = view.systems[network].is_skipped = !state.is_running();
  view.systems[network].damping = static_cast<float>(state.damping);
  view.gram_jobs[network].first_row = state.sample_begin;
  view.gram_jobs[network].row_count = state.is_running() && state.is_gram_stale ? state.sample_row_count : 0;
}

__global__ void __launch_bounds__(kBlockSize) accept_or_reject_kernel(const __grid_constant__ MarquardtView view) {
  __shared__ BlockSum::TempStorage storage;
  __shared__ bool is_accepted, is_best;
  const unsigned network = blockIdx.x;
  MarquardtState state = view.states[network];
  if (!state.is_running()) return;
  const int weight_count = view.shape.get_weight_count();
  const std::size_t weight_offset = static_cast<std::size_t>(network) * weight_count;
  const float* trial_weights = view.trial_weights + weight_offset;
  const double* sums = view.evaluations + static_cast<std::size_t>(network) * get_evaluation_size(view.shape);
  const auto compute_descent = [&](int weight) {
    return static_cast<float>(sums[weight] * view.shape.get_outer_factor(trial_weights, weight));
  };

  double squared_norm = 0;
  for (int weight = threadIdx.x; weight < weight_count; weight += kBlockSize) {
    squared_norm += compute_descent(weight) * compute_descent(weight);
  }
  // The reduction's barrier also orders every thread's read of the state before its update.
  squared_norm = BlockSum(storage).Sum(squared_norm);
  if (threadIdx.x == 0) {
    const StepDecision decision = state.accept_or_reject(
        {view.predicted_reductions[network], sums[weight_count], sums[weight_count + 1], squared_norm});
    is_accepted = decision.is_accepted;
    is_best = decision.is_best;
    view.states[network] = state;
    update_jobs(view, network, state);
  }
  __syncthreads();
  if (!is_accepted) return;

  const float scale = sqrtf(static_cast<float>(state.training_row_count) / static_cast<float>(state.sample_row_count));
  for (int weight = threadIdx.x; weight < weight_count; weight += kBlockSize) {
    view.weights[weight_offset + weight] = trial_weights[weight];
    if (is_best) view.best_weights[weight_offset + weight] = trial_weights[weight];
    view.descent[weight_offset + weight] = compute_descent(weight);
    view.outer_factors[weight_offset + weight] = scale * view.shape.get_outer_factor(trial_weights, weight);
  }
}

}  // namespace

void propose_trial_weights(const MarquardtView& view, unsigned network_count) {
  launch_kernel<propose_weights_kernel>({network_count, kBlockSize}, view);
}

void accept_or_reject_trials(const MarquardtView& view, unsigned network_count) {
  launch_kernel<accept_or_reject_kernel>({network_count, kBlockSize}, view);
}

}  // namespace tropofit::cuda
