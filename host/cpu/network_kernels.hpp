// The SIMD kernels of the BPNN. J, r and the order of the weights are defined in backend/bpnn_operations.hpp.
#pragma once

#include <cstddef>
#include <vector>

#include "backend/bpnn_operations.hpp"

namespace tropofit::cpu {

/// The rows [begin, end) of `rows`, which one task processes. `begin` is a multiple of ScaledRows::kRowsPerBlock.
struct TaskRows {
  const bpnn::ScaledRows& rows;
  std::size_t begin, end;
};

struct NetworkEvaluation {
  double training_loss = 0;    ///< r'r over the training rows.
  double validation_loss = 0;  ///< r'r over the validation rows.
  std::vector<float> descent;  ///< J'r over the training rows, without the factors of `Shape::get_outer_factor`.
};

/// Returns the row count of a row group. Activations are stored as [group][neuron][row in group], so those of a task's
/// row i, if it starts a group, begin at i * neuron_count.
int get_group_row_count();

NetworkEvaluation evaluate_rows(bpnn::Shape shape, const float* weights, TaskRows task);

/// Writes each row's output and, unless `activations` is null, its activations. Both are padded to a row group.
void compute_row_outputs(bpnn::Shape shape, const float* weights, TaskRows task, float* outputs, float* activations);

/// Writes the row of J for the input row at `values`. `weights` and `jacobian` need one vector of padding.
void compute_jacobian_row(bpnn::Shape shape, const float* weights, const float* values, float* jacobian);

/// Returns J'u, where `row_values` is u, zero-padded to a row group. J is without the outer factors.
std::vector<float> multiply_transposed_jacobian(bpnn::Shape shape, TaskRows task, const float* activations,
                                                const float* row_values);

/// Returns J'J `direction`, where J has the task's rows from `first_sample_row` on, without the outer factors.
std::vector<float> multiply_jacobian_gram(bpnn::Shape shape, TaskRows task, const float* activations,
                                          std::size_t first_sample_row, const float* direction);

}  // namespace tropofit::cpu
