// Computes the outputs, losses and gradients of networks on the device.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/bpnn_operations.hpp"

namespace tropofit::cuda {

/// The device-side counterpart of `bpnn::ScaledRows`.
struct RowsView {
  const float* values;
  std::size_t training_row_count, row_count;
};

/// Returns the number of floats in a network's packed weights: one record per neuron, then the output bias. The result
/// is a multiple of 4.
std::size_t get_packed_size(bpnn::Shape shape);

/// Returns `weights` in the packed layout that the kernels read.
std::vector<float> pack_weights(bpnn::Shape shape, std::span<const float> weights);

/// A network and the rows to evaluate it on. All pointers are device pointers.
struct NetworkJob {
  RowsView rows;
  const float* packed_weights;
  bool is_skipped = false;
};

/// A job's rows are divided into at most this many chunks. The division depends only on the row count.
inline constexpr int kMaxChunkCount = 256;
int count_row_chunks(std::size_t row_count);

/// Returns the length of an evaluation: J'r without its outer factors, then the training and validation losses.
TROPOFIT_HOST_DEVICE int get_evaluation_size(bpnn::Shape shape) { return shape.get_weight_count() + 2; }

/// Writes each job's evaluation to `results`. `max_chunk_count` is the maximum over the jobs, and `scratch` holds
/// `get_evaluation_size(shape)` floats per job and chunk.
void evaluate_networks(bpnn::Shape shape, const NetworkJob* jobs, unsigned job_count, int max_chunk_count,
                       float* scratch, double* results);

void run_network(bpnn::Shape shape, NetworkJob job, float* outputs);

}  // namespace tropofit::cuda
