// Gram matrices and their Cholesky solves in float32.
//
// Both use one register-blocked kernel instead of a BLAS. With a BLAS, the kernel and the thread count, and therefore
// the rounding, would depend on the installation, and Debian 12's BLAS misdetects recent processors as older ones.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "base/buffer.hpp"

namespace tropofit::cpu {

/// The upper triangle of a symmetric matrix, in row-major order. All other elements are unspecified.
struct UpperTriangle {
  /// The number of extra rows and columns, which lets the kernel omit boundary checks.
  static constexpr int kPadding = 64;

  int size = 0;
  std::size_t stride = 0;
  Buffer<float> values;

  /// Resizes the matrix to `new_size` and fills it with zeros.
  void reset(int new_size);
  [[nodiscard]] float* get_row(int index) { return &values[index * stride]; }
  [[nodiscard]] const float* get_row(int index) const { return &values[index * stride]; }
};

/// Writes row `index` of a tall matrix to `row`. May write up to UpperTriangle::kPadding floats past the row's end.
using RowWriter = std::function<void(std::size_t index, float* row)>;

/// A sum of products M'M.
class GramMatrix : public UpperTriangle {
 public:
  /// Adds `scale` * M'M, where M is the `row_count` by `size` matrix whose rows `write_row` generates.
  void add_rows(std::size_t row_count, float scale, const RowWriter& write_row);
  /// As `add_rows`, but up to twice as fast. The elements of M must be in [-1, 1], and are rounded with an error of up
  /// to 2e-4. The products of the rounded elements are exact.
  void add_fixed_point_rows(std::size_t row_count, float scale, const RowWriter& write_row);

 private:
  Buffer<float> panels_;
};

class CholeskyFactor {
 public:
  /// Factors A + jitter * diag(A) + damping * I, where A is `matrix`. Returns false if that is not positive definite.
  bool factor_matrix(const UpperTriangle& matrix, float damping, float jitter);

  /// Returns the solution of the factored system; NaNs if `factor_matrix` returned false.
  [[nodiscard]] std::vector<float> solve_system(std::span<const float> right_hand_side) const;

 private:
  UpperTriangle factor_;
  bool is_valid_ = false;
  Buffer<float> panels_;
};

}  // namespace tropofit::cpu
