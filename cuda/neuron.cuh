// Evaluates one hidden neuron on one row. A neuron is a record of `Width` floats: its input weights, zero padding, its
// bias and its output weight. A row's record has its features at the indices of the input weights.
#pragma once

#include <numbers>
#include <type_traits>

#include "backend/bpnn_operations.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {

inline constexpr int kMaxWidth = round_up(kMaxFeatures + 2, 4);

/// Returns the smallest compiled record width that holds the features of `shape`.
TROPOFIT_HOST_DEVICE int get_record_width(bpnn::Shape shape) {
  return shape.feature_count <= 6 ? 8 : shape.feature_count <= 14 ? 16 : shape.feature_count <= 34 ? 36 : kMaxWidth;
}

/// Calls `callback` with the record width as a compile-time constant.
template <class Callback>
void dispatch_width(bpnn::Shape shape, const Callback& callback) {
  switch (get_record_width(shape)) {
    case 8: return callback(std::integral_constant<int, 8>());
    case 16: return callback(std::integral_constant<int, 16>());
    case 36: return callback(std::integral_constant<int, 36>());
    default: return callback(std::integral_constant<int, kMaxWidth>());
  }
}

/// Stores `value` as the weight with index `weight` in `packed_weights`, whose padding must be 0. Input weights and
/// biases are scaled by 2 log2(e), so that tanh needs only one exp2.
TROPOFIT_HOST_DEVICE void store_packed_weight(bpnn::Shape shape, int weight, float value, float* packed_weights) {
  constexpr float kExponentScale = 2 * std::numbers::log2e_v<float>;
  const int width = get_record_width(shape);
  const int input = weight / shape.neuron_count;
  float* record = packed_weights + weight % shape.neuron_count * width;
  if (weight == shape.get_output_bias_index()) {
    packed_weights[shape.neuron_count * width] = value;
  } else if (input > shape.feature_count) {
    record[width - 1] = value;
  } else {
    record[input < shape.feature_count ? input : width - 2] = kExponentScale * value;
  }
}

template <int Width>
__device__ __forceinline__ float compute_exponent(const float (&neuron)[Width], const float (&row)[Width]) {
  float exponent = neuron[Width - 2];
#pragma unroll
  for (int input = 0; input < Width - 2; ++input) exponent += neuron[input] * row[input];
  return exponent;
}

/// Returns 1 / (2^exponent + 1), which is (1 - tanh) / 2 of the neuron's pre-activation.
__device__ __forceinline__ float compute_logistic_complement(float exponent) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(approximate_exp2(exponent) + 1));
  return inverse;
}

template <int Width>
__device__ __forceinline__ float compute_activation(const float (&neuron)[Width], const float (&row)[Width]) {
  return 1 - 2 * compute_logistic_complement(compute_exponent(neuron, row));
}

template <int Width>
__device__ __forceinline__ void read_row(bpnn::Shape shape, const float* values, std::size_t index,
                                         float (&row)[Width]) {
  const float* row_values = values + bpnn::ScaledRows::get_value_index(shape.feature_count, index, 0);
#pragma unroll
  for (int input = 0; input < Width; ++input) {
    row[input] = input < shape.feature_count ? __ldg(row_values + input * bpnn::ScaledRows::kRowsPerBlock) : 0;
  }
}

}  // namespace tropofit::cuda
