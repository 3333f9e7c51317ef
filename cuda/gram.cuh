// The Gram matrices J'J of a batch of networks, summed on tensor cores without storing J.
//
// Without its outer factors, a column of J is one neuron's activation, or its slope times one input. Only these two
// factors are stored, in half precision and in the order in which a warp reads them.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>

#include "backend/bpnn_operations.hpp"
#include "network.cuh"

namespace tropofit::cuda {

/// The storage of the factors: for each step of `kRowsPerStep` rows, a fragment per group of `kGroupSize` neurons and
/// then a fragment per group of inputs.
///
/// One more neuron, with a constant activation of 1, gives the column of the output bias. Input 0 selects the
/// activation, input 1 is the constant of the bias, and the features follow.
struct FactorLayout {
  static constexpr int kRowsPerStep = 16, kGroupSize = 8, kFragmentSize = kRowsPerStep * kGroupSize;
  static constexpr int kFirstFeatureInput = 2;

  bpnn::Shape shape;

  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_input_count() const { return shape.feature_count + kFirstFeatureInput; }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_neuron_group_count() const {
    return ceil_divide(shape.neuron_count + 1, kGroupSize);
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_input_group_count() const {
    return ceil_divide(get_input_count(), kGroupSize);
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_step_size() const {
    return (get_neuron_group_count() + get_input_group_count()) * kFragmentSize;
  }
  /// Returns the number of `__half` values that the factors of `row_count` rows occupy.
  [[nodiscard]] std::size_t get_size(std::size_t row_count) const {
    return ceil_divide(row_count, kRowsPerStep) * get_step_size();
  }
};

/// One network's sample of rows. All pointers are device pointers.
struct GramJob {
  NetworkJob network;
  unsigned first_row, row_count;  ///< A job without rows leaves `gram` unchanged.
  __half* factors;                ///< Scratch space of `FactorLayout::get_size(row_count)` elements.
  float* gram;                    ///< Receives the lower triangle, column-major with one column per weight.
};

/// Computes each job's `gram`, independently of the other jobs. `max_row_count` is the largest `GramJob::row_count`.
void compute_gram_matrices(bpnn::Shape shape, const GramJob* jobs, unsigned job_count, std::size_t max_row_count);

}  // namespace tropofit::cuda
