// Products with a network's Jacobian, from the activations of the sampled rows.
#include "cpu/sampled_jacobian.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "cpu/network_kernels.hpp"

namespace tropofit::cpu {
namespace {

/// A task accumulates its rows in float32, and the tasks' sums are added in float64.
constexpr std::size_t kRowsPerProductTask = 16 * bpnn::ScaledRows::kRowsPerBlock;

}  // namespace

void SampledJacobian::set_weights(std::span<const float> weights, std::size_t first_row) {
  weights_.resize(weights.size() + UpperTriangle::kPadding);
  std::ranges::copy(weights, weights_.begin());
  first_row_ = first_row;
  has_activations_ = false;
}

void SampledJacobian::update_activations() {
  if (has_activations_) return;
  outputs_.resize(round_up(get_aligned_row_count(), bpnn::ScaledRows::kRowsPerBlock));
  // The capacity covers any alignment of the sample, so that it is allocated once.
  activations_.resize((row_count_ + 2 * bpnn::ScaledRows::kRowsPerBlock) * shape_.neuron_count);
  const std::size_t offset = get_aligned_first_row();
  for_each_block(get_aligned_row_count(), kRowsPerProductTask, [&](std::size_t begin, std::size_t end) {
    compute_row_outputs(shape_, weights_.data(), {*rows_, offset + begin, offset + end}, &outputs_[begin],
                        &activations_[begin * shape_.neuron_count]);
  });
  has_activations_ = true;
}

std::vector<float> SampledJacobian::sum_task_products(double scale, const auto& multiply_task) {
  update_activations();
  const std::size_t offset = get_aligned_first_row();
  std::vector<std::vector<float>> task_products(ceil_divide(get_aligned_row_count(), kRowsPerProductTask));
  for_each_block(get_aligned_row_count(), kRowsPerProductTask, [&](std::size_t begin, std::size_t end) {
    task_products[begin / kRowsPerProductTask] =
        multiply_task(TaskRows{*rows_, offset + begin, offset + end}, &activations_[begin * shape_.neuron_count]);
  });
  std::vector<float> product(get_weight_count());
  for (int weight = 0; weight < get_weight_count(); ++weight) {
    double sum = 0;
    for (const std::vector<float>& task_product : task_products) sum += task_product[weight];
    product[weight] = static_cast<float>(scale * sum);
  }
  return apply_outer_factors(std::move(product));
}

RowWriter SampledJacobian::make_row_writer(const std::vector<float>& weights) const {
  return [this, &weights](std::size_t index, float* row) {
    const std::size_t value_index = bpnn::ScaledRows::get_value_index(shape_.feature_count, first_row_ + index, 0);
    compute_jacobian_row(shape_, weights.data(), &rows_->values[value_index], row);
  };
}

void SampledJacobian::compute_weight_gram(GramMatrix& gram) const {
  gram.reset(get_weight_count());
  gram.add_rows(row_count_, get_scale(row_count_), make_row_writer(weights_));
}

// With output weights of 1, the elements of J are in [-1, 1]. The outer factors are applied to the result.
void SampledJacobian::approximate_weight_gram(std::size_t row_count, GramMatrix& gram) const {
  std::vector<float> unit_weights = weights_;
  std::fill_n(&unit_weights[shape_.get_output_weight_index(0)], shape_.neuron_count, 1.0F);
  gram.reset(get_weight_count());
  gram.add_fixed_point_rows(row_count, get_scale(row_count), make_row_writer(unit_weights));
  const std::vector<float> factors = apply_outer_factors(std::vector<float>(get_weight_count(), 1));
  for (int row = 0; row < gram.size; ++row) {
    float* values = gram.get_row(row);
    for (int column = row; column < gram.size; ++column) values[column] *= factors[row] * factors[column];
  }
}

std::vector<float> SampledJacobian::apply_outer_factors(std::vector<float> values) const {
  for (int weight = 0; weight < get_weight_count(); ++weight) {
    values[weight] *= shape_.get_outer_factor(weights_.data(), weight);
  }
  return values;
}

std::vector<float> SampledJacobian::multiply_gram(std::span<const float> direction) {
  const std::vector<float> scaled_direction = apply_outer_factors({std::from_range, direction});
  return sum_task_products(get_scale(row_count_), [&](TaskRows task, const float* activations) {
    return multiply_jacobian_gram(shape_, task, activations, first_row_, scaled_direction.data());
  });
}

// With the activations H and the slopes D = v (1 - H^2), JJ' = (DD') o (XX') + HH' + 1, where o is the element-wise
// product. That takes two products over the neurons instead of one over the weights.
void SampledJacobian::compute_row_gram(GramMatrix& gram) {
  update_activations();
  const int size = static_cast<int>(row_count_);
  if (input_gram_.size == 0) {
    input_gram_.reset(size);
    input_gram_.add_rows(shape_.feature_count + 1, 1, [&](int column, float* values) {
      for (int row = 0; row < size; ++row) values[row] = column < shape_.feature_count ? get_value(row, column) : 1;
    });
  }
  const int group_row_count = get_group_row_count();
  const auto copy_activations = [&](int neuron, float* values) {
    for (int row = 0; row < size; row += group_row_count) {
      std::copy_n(&activations_[row * shape_.neuron_count + neuron * group_row_count],
                  std::min(group_row_count, size - row), values + row);
    }
  };
  gram.reset(size);
  gram.add_rows(shape_.neuron_count, 1, [&](int neuron, float* values) {
    copy_activations(neuron, values);
    const float output_weight = weights_[shape_.get_output_weight_index(neuron)];
    for (int row = 0; row < size; ++row) values[row] = output_weight * (1 - values[row] * values[row]);
  });
  for (int row = 0; row < size; ++row) {
    float* values = gram.get_row(row);
    const float* input_products = input_gram_.get_row(row);
    for (int column = row; column < size; ++column) values[column] = values[column] * input_products[column] + 1;
  }
  gram.add_rows(shape_.neuron_count, 1, copy_activations);
}

std::vector<float> SampledJacobian::compute_residuals() {
  update_activations();
  std::vector<float> residuals(row_count_);
  for (std::size_t row = 0; row < row_count_; ++row) {
    residuals[row] = get_value(row, shape_.feature_count) - outputs_[row];
  }
  return residuals;
}

std::vector<float> SampledJacobian::multiply_transposed(std::vector<float> row_values) {
  row_values.resize(round_up(row_count_, bpnn::ScaledRows::kRowsPerBlock));
  return sum_task_products(1, [&](TaskRows task, const float* activations) {
    return multiply_transposed_jacobian(shape_, task, activations, &row_values[task.begin]);
  });
}

}  // namespace tropofit::cpu
