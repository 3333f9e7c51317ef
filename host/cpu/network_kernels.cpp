// The SIMD kernels of the BPNN. Rows of J are vectorised over neurons, and everything else over rows.
#include "cpu/network_kernels.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "cpu/denormals.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/network_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp2-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {
namespace {

using namespace bpnn;

/// A row group is the set of rows that is held in registers at the same time.
constexpr int kVectorsPerGroup = 8;
constexpr int kRowsPerGroup = kVectorsPerGroup * kLaneCount;
constexpr int kFloatsPerCacheLine = 16;
using RowGroup = std::array<FloatVector, kVectorsPerGroup>;
static_assert(ScaledRows::kRowsPerBlock % kRowsPerGroup == 0);

HWY_INLINE FloatVector approximate_tanh(FloatVector sum) {
  constexpr float kMaxExponent = 40;  // Prevents overflow; the result is already 1 in float32.
  const FloatVector exponent =
      hn::Min(sum * hn::Set(kFloat, 2 * std::numbers::log2e_v<float>), hn::Set(kFloat, kMaxExponent));
  const FloatVector ones = hn::Set(kFloat, 1);
  return ones - hn::Set(kFloat, 2) / (approximate_exp2(exponent, kFineExp2) + ones);
}

/// Returns the outputs of the row group whose first feature is at `values`, and writes `activations` as [neuron][row].
HWY_INLINE RowGroup run_forward_pass(Shape shape, const float* weights, const float* values, float* activations) {
  for (int neuron = 0; neuron < shape.neuron_count; ++neuron) {
    RowGroup sums;
    sums.fill(hn::Set(kFloat, weights[shape.get_input_weight_index(shape.feature_count, neuron)]));
    for (int feature = 0; feature < shape.feature_count; ++feature) {
      const FloatVector weight = hn::Set(kFloat, weights[shape.get_input_weight_index(feature, neuron)]);
      for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
        sums[vector] = hn::MulAdd(
            weight, hn::Load(kFloat, values + feature * ScaledRows::kRowsPerBlock + vector * kLaneCount), sums[vector]);
      }
    }
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
      hn::Store(approximate_tanh(sums[vector]), kFloat, activations + neuron * kRowsPerGroup + vector * kLaneCount);
    }
  }
  RowGroup outputs;
  outputs.fill(hn::Set(kFloat, weights[shape.get_output_bias_index()]));
  for (int neuron = 0; neuron < shape.neuron_count; ++neuron) {
    const FloatVector weight = hn::Set(kFloat, weights[shape.get_output_weight_index(neuron)]);
    for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
      outputs[vector] = hn::MulAdd(weight, hn::Load(kFloat, activations + neuron * kRowsPerGroup + vector * kLaneCount),
                                   outputs[vector]);
    }
  }
  return outputs;
}

/// Adds the element-wise products of `factors` and the row group at `values` to the vector at `sum`.
HWY_INLINE void accumulate_products(const RowGroup& factors, const float* values, float* sum) {
  std::array sums{hn::Load(kFloat, sum), hn::Zero(kFloat)};
  for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
    sums[vector % 2] = hn::MulAdd(factors[vector], hn::Load(kFloat, values + vector * kLaneCount), sums[vector % 2]);
  }
  hn::Store(sums[0] + sums[1], kFloat, sum);
}

HWY_INLINE void accumulate_terms(const RowGroup& terms, float* sum) {
  const FloatVector total =
      ((terms[0] + terms[1]) + (terms[2] + terms[3])) + ((terms[4] + terms[5]) + (terms[6] + terms[7]));
  hn::Store(hn::Load(kFloat, sum) + total, kFloat, sum);
}

/// Adds J'r to `descent`, whose layout is [weight][lane]. The outer factor v[h] of the weights w and b is omitted.
/// If ShouldPrefetch, the next row group's activations, which follow in memory, are prefetched.
template <bool ShouldPrefetch>
HWY_INLINE void run_backward_pass(Shape shape, const float* values, const float* activations, const RowGroup& residuals,
                                  float* descent) {
  accumulate_terms(residuals, descent + shape.get_output_bias_index() * kLaneCount);
  for (int neuron = 0; neuron < shape.neuron_count; ++neuron, activations += kRowsPerGroup) {
    for (int row = 0; ShouldPrefetch && row < kRowsPerGroup; row += kFloatsPerCacheLine) {
      __builtin_prefetch(activations + shape.neuron_count * kRowsPerGroup + row, 0, 2);
    }
    accumulate_products(residuals, activations, descent + shape.get_output_weight_index(neuron) * kLaneCount);
    RowGroup deltas;
    for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
      const FloatVector activation = hn::Load(kFloat, activations + vector * kLaneCount);
      deltas[vector] = residuals[vector] * hn::NegMulAdd(activation, activation, hn::Set(kFloat, 1));
    }
    accumulate_terms(deltas, descent + shape.get_input_weight_index(shape.feature_count, neuron) * kLaneCount);
    for (int feature = 0; feature < shape.feature_count; ++feature) {
      accumulate_products(deltas, values + feature * ScaledRows::kRowsPerBlock,
                          descent + shape.get_input_weight_index(feature, neuron) * kLaneCount);
    }
  }
}

/// Returns J `direction` for the row group at `values`, without the outer factors.
HWY_INLINE RowGroup run_tangent_pass(Shape shape, const float* direction, const float* values,
                                     const float* activations) {
  constexpr int kVectorsPerHalf = kVectorsPerGroup / 2;  // Half a group's sums and results fit in 16 registers.
  RowGroup results;
  for (int first_vector = 0; first_vector < kVectorsPerGroup; first_vector += kVectorsPerHalf) {
    std::array<FloatVector, kVectorsPerHalf> totals;
    totals.fill(hn::Set(kFloat, direction[shape.get_output_bias_index()]));
    for (int neuron = 0; neuron < shape.neuron_count; ++neuron) {
      std::array<FloatVector, kVectorsPerHalf> sums;
      sums.fill(hn::Set(kFloat, direction[shape.get_input_weight_index(shape.feature_count, neuron)]));
      for (int feature = 0; feature < shape.feature_count; ++feature) {
        const FloatVector weight = hn::Set(kFloat, direction[shape.get_input_weight_index(feature, neuron)]);
        const float* inputs = values + feature * ScaledRows::kRowsPerBlock + first_vector * kLaneCount;
        for (int vector = 0; vector < kVectorsPerHalf; ++vector) {
          sums[vector] = hn::MulAdd(weight, hn::Load(kFloat, inputs + vector * kLaneCount), sums[vector]);
        }
      }
      const FloatVector output_weight = hn::Set(kFloat, direction[shape.get_output_weight_index(neuron)]);
      for (int vector = 0; vector < kVectorsPerHalf; ++vector) {
        // (1 - a^2) sum + a v = sum + a (v - a sum)
        const FloatVector activation =
            hn::Load(kFloat, activations + neuron * kRowsPerGroup + (first_vector + vector) * kLaneCount);
        totals[vector] += hn::MulAdd(activation, hn::NegMulAdd(activation, sums[vector], output_weight), sums[vector]);
      }
    }
    for (int vector = 0; vector < kVectorsPerHalf; ++vector) results[first_vector + vector] = totals[vector];
  }
  return results;
}

/// Returns the mask of the lanes for which `first_row` + lane < `end`.
HWY_INLINE auto mask_lanes_before(std::size_t first_row, std::size_t end) {
  return hn::Iota(kFloat, 0) < hn::Set(kFloat, static_cast<float>(std::int64_t(end) - std::int64_t(first_row)));
}

HWY_INLINE float sum_lanes(FloatVector lanes) { return hn::GetLane(hn::SumOfLanes(kFloat, lanes)); }

/// Returns the sum over the lanes of each weight in `lane_sums`, whose layout is [weight][lane].
std::vector<float> sum_weight_lanes(const Buffer<float>& lane_sums) {
  std::vector<float> sums(lane_sums.size() / kLaneCount);
  for (std::size_t weight = 0; weight < sums.size(); ++weight) {
    sums[weight] = sum_lanes(hn::Load(kFloat, &lane_sums[weight * kLaneCount]));
  }
  return sums;
}

HWY_INLINE const float* get_group_values(const ScaledRows& rows, std::size_t first_row) {
  return &rows.values[ScaledRows::get_value_index(rows.feature_count, first_row, 0)];
}

/// Returns J'u, where `get_row_values(first_row, group_activations)` returns a row group's part of u.
HWY_INLINE std::vector<float> backpropagate_rows(Shape shape, TaskRows task, const float* activations,
                                                 const auto& get_row_values) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  Buffer<float> lane_sums(shape.get_weight_count() * kLaneCount, 0.0F);
  for (std::size_t first_row = task.begin; first_row < task.end; first_row += kRowsPerGroup) {
    run_backward_pass<true>(shape, get_group_values(task.rows, first_row), activations,
                            get_row_values(first_row, activations), lane_sums.data());
    activations += shape.neuron_count * kRowsPerGroup;
  }
  return sum_weight_lanes(lane_sums);
}

}  // namespace

int get_group_row_count() { return kRowsPerGroup; }

NetworkEvaluation evaluate_rows(Shape shape, const float* weights, TaskRows task) {
  const auto& [rows, begin, end] = task;
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  Buffer<float> activations(shape.neuron_count * kRowsPerGroup);
  Buffer<float> descent(shape.get_weight_count() * kLaneCount, 0.0F);
  NetworkEvaluation evaluation;
  for (std::size_t first_row = begin; first_row < end; first_row += kRowsPerGroup) {
    const float* values = get_group_values(rows, first_row);
    RowGroup residuals = run_forward_pass(shape, weights, values, activations.data());
    FloatVector training_loss = hn::Zero(kFloat);
    FloatVector validation_loss = hn::Zero(kFloat);
    for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
      const std::size_t row = first_row + vector * kLaneCount;
      const FloatVector target =
          hn::Load(kFloat, values + shape.feature_count * ScaledRows::kRowsPerBlock + vector * kLaneCount);
      const FloatVector residual =
          hn::IfThenElseZero(mask_lanes_before(row, rows.row_count), target - residuals[vector]);
      const auto is_training = mask_lanes_before(row, rows.training_row_count);
      residuals[vector] = hn::IfThenElseZero(is_training, residual);
      training_loss = hn::MulAdd(residuals[vector], residuals[vector], training_loss);
      validation_loss += hn::IfThenZeroElse(is_training, residual * residual);
    }
    evaluation.training_loss += sum_lanes(training_loss);
    evaluation.validation_loss += sum_lanes(validation_loss);
    if (first_row < rows.training_row_count) {
      run_backward_pass<false>(shape, values, activations.data(), residuals, descent.data());
    }
  }
  evaluation.descent = sum_weight_lanes(descent);
  return evaluation;
}

void compute_row_outputs(Shape shape, const float* weights, TaskRows task, float* outputs, float* activations) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  Buffer<float> workspace(activations == nullptr ? shape.neuron_count * kRowsPerGroup : 0);
  for (std::size_t offset = 0; offset < task.end - task.begin; offset += kRowsPerGroup) {
    const RowGroup group_outputs =
        run_forward_pass(shape, weights, get_group_values(task.rows, task.begin + offset),
                         activations == nullptr ? workspace.data() : activations + offset * shape.neuron_count);
    for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
      hn::Store(group_outputs[vector], kFloat, outputs + offset + vector * kLaneCount);
    }
  }
}

std::vector<float> multiply_transposed_jacobian(Shape shape, TaskRows task, const float* activations,
                                                const float* row_values) {
  return backpropagate_rows(
      shape, task, activations, [&](std::size_t first_row, const float* /*group_activations*/) HWY_ATTR {
        RowGroup group_values;
        for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
          group_values[vector] = hn::LoadU(kFloat, row_values + (first_row - task.begin) + vector * kLaneCount);
        }
        return group_values;
      });
}

std::vector<float> multiply_jacobian_gram(Shape shape, TaskRows task, const float* activations,
                                          std::size_t first_sample_row, const float* direction) {
  return backpropagate_rows(
      shape, task, activations, [&](std::size_t first_row, const float* group_activations) HWY_ATTR {
        RowGroup products =
            run_tangent_pass(shape, direction, get_group_values(task.rows, first_row), group_activations);
        for (int vector = 0; vector < kVectorsPerGroup; ++vector) {
          const std::size_t row = first_row + vector * kLaneCount;
          products[vector] = hn::IfThenElseZero(
              hn::AndNot(mask_lanes_before(row, first_sample_row), mask_lanes_before(row, task.end)), products[vector]);
        }
        return products;
      });
}

void compute_jacobian_row(bpnn::Shape shape, const float* weights, const float* values, float* jacobian) {
  // Iterate backwards, so that the excess lanes of the last neurons' partial vector are overwritten by later stores.
  for (int first_neuron = round_up(shape.neuron_count, kLaneCount) - kLaneCount; first_neuron >= 0;
       first_neuron -= kLaneCount) {
    FloatVector sum = hn::LoadU(kFloat, weights + shape.get_input_weight_index(shape.feature_count, first_neuron));
    for (int feature = 0; feature < shape.feature_count; ++feature) {
      sum = hn::MulAdd(hn::LoadU(kFloat, weights + shape.get_input_weight_index(feature, first_neuron)),
                       hn::Set(kFloat, values[feature * ScaledRows::kRowsPerBlock]), sum);
    }
    const FloatVector activation = approximate_tanh(sum);
    const FloatVector slope = hn::NegMulAdd(activation, activation, hn::Set(kFloat, 1)) *
                              hn::LoadU(kFloat, weights + shape.get_output_weight_index(first_neuron));
    for (int feature = 0; feature < shape.feature_count; ++feature) {
      hn::StoreU(slope * hn::Set(kFloat, values[feature * ScaledRows::kRowsPerBlock]), kFloat,
                 jacobian + shape.get_input_weight_index(feature, first_neuron));
    }
    hn::StoreU(slope, kFloat, jacobian + shape.get_input_weight_index(shape.feature_count, first_neuron));
    hn::StoreU(activation, kFloat, jacobian + shape.get_output_weight_index(first_neuron));
  }
  jacobian[shape.get_output_bias_index()] = 1;
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {

HWY_EXPORT(get_group_row_count);
HWY_EXPORT(evaluate_rows);
HWY_EXPORT(compute_row_outputs);
HWY_EXPORT(compute_jacobian_row);
HWY_EXPORT(multiply_transposed_jacobian);
HWY_EXPORT(multiply_jacobian_gram);

int get_group_row_count() { return HWY_DYNAMIC_DISPATCH(get_group_row_count)(); }

NetworkEvaluation evaluate_rows(bpnn::Shape shape, const float* weights, TaskRows task) {
  return HWY_DYNAMIC_DISPATCH(evaluate_rows)(shape, weights, task);
}

void compute_row_outputs(bpnn::Shape shape, const float* weights, TaskRows task, float* outputs, float* activations) {
  HWY_DYNAMIC_DISPATCH(compute_row_outputs)(shape, weights, task, outputs, activations);
}

void compute_jacobian_row(bpnn::Shape shape, const float* weights, const float* values, float* jacobian) {
  HWY_DYNAMIC_DISPATCH(compute_jacobian_row)(shape, weights, values, jacobian);
}

std::vector<float> multiply_transposed_jacobian(bpnn::Shape shape, TaskRows task, const float* activations,
                                                const float* row_values) {
  return HWY_DYNAMIC_DISPATCH(multiply_transposed_jacobian)(shape, task, activations, row_values);
}

std::vector<float> multiply_jacobian_gram(bpnn::Shape shape, TaskRows task, const float* activations,
                                          std::size_t first_sample_row, const float* direction) {
  return HWY_DYNAMIC_DISPATCH(multiply_jacobian_gram)(shape, task, activations, first_sample_row, direction);
}

}  // namespace tropofit::cpu
#endif
