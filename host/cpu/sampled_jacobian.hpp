// A network's Jacobian J over a contiguous sample of its training rows. J itself is never stored.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/bpnn_operations.hpp"
#include "cpu/normal_equations.hpp"

namespace tropofit::cpu {

/// A is J'J, scaled by training_row_count / `row_count`.
class SampledJacobian {
 public:
  /// `rows` must outlive this object.
  SampledJacobian(bpnn::Shape shape, const bpnn::ScaledRows& rows, std::size_t row_count)
      : shape_(shape), rows_(&rows), row_count_(row_count) {}

  /// Sets the weights at which J is evaluated, and the first row of the sample.
  void set_weights(std::span<const float> weights, std::size_t first_row);

  [[nodiscard]] bpnn::Shape get_shape() const { return shape_; }
  [[nodiscard]] int get_weight_count() const { return shape_.get_weight_count(); }
  [[nodiscard]] std::size_t get_row_count() const { return row_count_; }
  [[nodiscard]] bool has_all_training_rows() const { return row_count_ == rows_->training_row_count; }

  /// Sets `gram` to A.
  void compute_weight_gram(GramMatrix& gram) const;
  /// Sets `gram` to an approximation of A, from the first `row_count` rows of the sample in fixed-point arithmetic.
  void approximate_weight_gram(std::size_t row_count, GramMatrix& gram) const;
  /// Returns A `direction`.
  [[nodiscard]] std::vector<float> multiply_gram(std::span<const float> direction);

  // These require `has_all_training_rows`.

  /// Sets `gram` to JJ'.
  void compute_row_gram(GramMatrix& gram);
  [[nodiscard]] std::vector<float> compute_residuals();
  /// Returns J' `row_values`.
  [[nodiscard]] std::vector<float> multiply_transposed(std::vector<float> row_values);

 private:
  /// Returns a writer of the rows of J at `weights`, which must outlive it.
  [[nodiscard]] RowWriter make_row_writer(const std::vector<float>& weights) const;
  /// Returns the factor that scales a sum over `row_count` rows to all training rows.
  [[nodiscard]] float get_scale(std::size_t row_count) const {
    return static_cast<float>(rows_->training_row_count) / static_cast<float>(row_count);
  }
  /// Returns `values`, one per weight, times `Shape::get_outer_factor`.
  [[nodiscard]] std::vector<float> apply_outer_factors(std::vector<float> values) const;
  /// Computes `activations_` and `outputs_`, unless they are current.
  void update_activations();
  /// Returns the sum of `multiply_task(task_rows, activations)` over the tasks, times `scale` and the outer factors.
  std::vector<float> sum_task_products(double scale, const auto& multiply_task);
  [[nodiscard]] std::size_t get_aligned_first_row() const {
    return first_row_ - first_row_ % bpnn::ScaledRows::kRowsPerBlock;
  }
  [[nodiscard]] std::size_t get_aligned_row_count() const { return first_row_ + row_count_ - get_aligned_first_row(); }
  /// Returns the value of a feature or, for `column` == feature_count, of the target.
  [[nodiscard]] float get_value(std::size_t row, int column) const {
    return rows_->values[bpnn::ScaledRows::get_value_index(shape_.feature_count, row, column)];
  }

  bpnn::Shape shape_;
  const bpnn::ScaledRows* rows_;
  std::size_t row_count_, first_row_ = 0;
  std::vector<float> weights_;  ///< Followed by the padding that `compute_jacobian_row` needs.
  bool has_activations_ = false;
  Buffer<float> activations_, outputs_;  ///< From `get_aligned_first_row` on.
  GramMatrix input_gram_;                ///< XX', where X is the features and a column of ones. Computed once.
};

}  // namespace tropofit::cpu
