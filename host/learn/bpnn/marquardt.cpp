// Weight initialization and the Levenberg-Marquardt iteration loop.
#include "learn/bpnn/marquardt.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/random.hpp"

namespace tropofit::bpnn {

std::vector<float> make_nguyen_widrow_weights(Shape shape, std::uint64_t key) {
  const double weight_norm = 0.7 * std::pow(shape.neuron_count, 1.0 / shape.feature_count);
  std::vector<float> weights(shape.get_weight_count());
  const auto draw_weight = [&](int weight_index) { return draw_signed_uniform(key, weight_index); };
  for (int neuron = 0; neuron < shape.neuron_count; ++neuron) {
    double norm = 0;
    for (int input = 0; input < shape.feature_count; ++input) {
      norm = std::hypot(norm, draw_weight(shape.get_input_weight_index(input, neuron)));
    }
    for (int input = 0; input < shape.feature_count; ++input) {
      const int weight_index = shape.get_input_weight_index(input, neuron);
      weights[weight_index] = static_cast<float>(weight_norm * draw_weight(weight_index) / norm);
    }
    const double position = shape.neuron_count > 1 ? 2.0 * neuron / (shape.neuron_count - 1) - 1 : 0;
    weights[shape.get_input_weight_index(shape.feature_count, neuron)] = static_cast<float>(
        weight_norm * position * std::copysign(1.0, draw_weight(shape.get_input_weight_index(0, neuron))));
    const int output_index = shape.get_output_weight_index(neuron);
    weights[output_index] = static_cast<float>(0.5 * draw_weight(output_index) / std::sqrt(shape.neuron_count));
  }
  return weights;
}

MarquardtState make_initial_state(Shape shape, std::size_t training_row_count, bool has_validation_rows,
                                  const TrainingOptions& training) {
  return {.training_row_count = static_cast<std::uint32_t>(training_row_count),
          .sample_row_count = static_cast<std::uint32_t>(get_sample_row_count(shape, training_row_count)),
          .max_iterations = training.max_epochs,
          .patience = has_validation_rows ? training.patience : 0};
}

double estimate_iteration_count(const TrainingOptions& training) {
  constexpr int kIterationsPerPatience = 25;
  return training.patience > 0 ? std::min(training.max_epochs, kIterationsPerPatience * training.patience)
                               : training.max_epochs;
}

std::vector<MarquardtState> train_batch(Batch& batch, const TrainingOptions& training,
                                        const ProgressCallback& on_progress) {
  const double expected_iteration_count = estimate_iteration_count(training);
  double reported_fraction = 0;
  batch.evaluate_trials();
  batch.apply_update_rule();
  for (int solve_count = 1;; ++solve_count) {
    batch.solve_steps();
    batch.evaluate_trials();
    batch.apply_update_rule();
    if (solve_count % batch.get_poll_interval() != 0) continue;

    std::vector<MarquardtState> states = batch.get_states();
    const auto running_count = static_cast<double>(std::ranges::count_if(states, &MarquardtState::is_running));
    // Progress is linear up to 0.8 at `expected_iteration_count` solves, and approaches 1 afterwards.
    const double remaining_fraction = std::max(1 - 0.8 * solve_count / expected_iteration_count,
                                               0.2 * std::min(1.0, expected_iteration_count / solve_count));
    const double completed_fraction = 1 - remaining_fraction * running_count / static_cast<double>(states.size());
    on_progress(completed_fraction - std::exchange(reported_fraction, completed_fraction));
    if (running_count == 0) return states;
  }
}

FitRecord make_fit_record(const MarquardtState& state) {
  constexpr std::array kReasonNames{"", "damping", "gradient", "validation", "epochs"};
  return {state.iteration_count, state.solve_count, kReasonNames[std::to_underlying(state.stop_reason)]};
}

}  // namespace tropofit::bpnn
