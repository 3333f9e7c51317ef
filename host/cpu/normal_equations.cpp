// Implements the Gram matrix product and a blocked Cholesky factorisation with one register-blocked SIMD kernel.
#include "cpu/normal_equations.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/host_device.hpp"
#include "base/parallel.hpp"
#include "cpu/denormals.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normal_equations.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp2-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {
namespace {

/// A tile of the result has kStripWidth columns, and stays in the vector registers.
constexpr int kVectorsPerTileRow = 3;
constexpr int kStripWidth = kVectorsPerTileRow * kLaneCount;
/// A strip with this many rows fits in the L1 cache.
constexpr int kMaxPanelDepth = 128;

/// Up to kMaxPanelDepth rows of a matrix P, packed into panels that are one vector wide: [panel][row][lane].
struct Panels {
  float* data;
  int row_count;

  static std::size_t get_float_count(int column_count) {
    return static_cast<std::size_t>(round_up(column_count, kStripWidth)) * kMaxPanelDepth;
  }
  [[nodiscard]] HWY_INLINE float* get_column(int column) const {
    return data + column / kLaneCount * kLaneCount * kMaxPanelDepth + column % kLaneCount;
  }
  HWY_INLINE void store_vector(int row, int column, FloatVector values) const {
    hn::Store(values, kFloat, get_column(column) + row * kLaneCount);
  }
};

/// The arithmetic of a product of float32 panels.
struct FloatArithmetic {
  static constexpr int kRowsPerElement = 1;
  static constexpr int kTileRowCount = kLaneCount == 16 ? 8 : 4;
  using Sum = FloatVector;

  static HWY_INLINE Sum make_zero() { return hn::Zero(kFloat); }
  static HWY_INLINE Sum multiply_add(FloatVector left, FloatVector right, Sum sum) {
    return hn::MulAdd(left, right, sum);
  }
  static HWY_INLINE FloatVector to_float(Sum sum) { return sum; }
  static HWY_INLINE FloatVector pack_rows(const float* rows, std::size_t /*stride*/) { return hn::Load(kFloat, rows); }
};

/// The arithmetic of panels whose 32-bit elements each hold the 16-bit fixed-point values of two rows.
struct FixedPointArithmetic {
  static constexpr int kRowsPerElement = 2;
  /// A product needs a register of its own, so a tile of 4 rows would not fit in 16 registers.
  static constexpr int kTileRowCount = kLaneCount == 16 ? 8 : 2;
  /// The value that represents 1. A panel's sum of products fits in 31 bits.
  static constexpr float kUnit = 2896;
  static_assert(double{kUnit} * kUnit * kRowsPerElement * kMaxPanelDepth < 0x1p31);
  static constexpr hn::RebindToSigned<decltype(kFloat)> kInt32{};
  static constexpr hn::Repartition<std::int16_t, decltype(kFloat)> kInt16{};
  using Sum = hn::Vec<decltype(kInt32)>;

  static HWY_INLINE Sum make_zero() { return hn::Zero(kInt32); }
  static HWY_INLINE Sum multiply_add(FloatVector left, FloatVector right, Sum sum) {
    Sum second_sum = make_zero();
    const Sum first_sum = hn::ReorderWidenMulAccumulate(kInt32, hn::BitCast(kInt16, left), hn::BitCast(kInt16, right),
                                                        make_zero(), second_sum);
    return sum + hn::RearrangeToOddPlusEven(first_sum, second_sum);
  }
  static HWY_INLINE FloatVector to_float(Sum sum) { return hn::ConvertTo(kFloat, sum); }
  static HWY_INLINE FloatVector pack_rows(const float* rows, std::size_t stride) {
    const Sum low = hn::NearestInt(hn::Load(kFloat, rows) * hn::Set(kFloat, kUnit));
    const Sum high = hn::NearestInt(hn::Load(kFloat, rows + stride) * hn::Set(kFloat, kUnit));
    return hn::BitCast(kFloat, hn::Or(hn::And(low, hn::Set(kInt32, 0xffff)), hn::ShiftLeft<16>(high)));
  }
};

/// Adds one column strip of `scale` * P'P to the upper triangle whose first element is at `origin`.
template <class Arithmetic>
void add_strip_product(const Panels& panels, int strip_offset, int size, float scale, float* origin,
                       std::size_t stride) {
  const float* right_operand = panels.get_column(strip_offset);
  for (int first_row = 0; first_row < std::min(size, strip_offset + kStripWidth);
       first_row += Arithmetic::kTileRowCount) {
    float* result = origin + first_row * stride + strip_offset;
    std::array<std::array<typename Arithmetic::Sum, kVectorsPerTileRow>, Arithmetic::kTileRowCount> sums;
    for (int row = 0; row < Arithmetic::kTileRowCount; ++row) {
      for (int vector = 0; vector < kVectorsPerTileRow; ++vector) {
        sums[row][vector] = Arithmetic::make_zero();
        __builtin_prefetch(result + row * stride + vector * kLaneCount);
      }
    }
    const float* left_operand = panels.get_column(first_row);
#pragma GCC unroll 2
    for (int depth = 0; depth < panels.row_count * kLaneCount; depth += kLaneCount) {
      std::array<FloatVector, kVectorsPerTileRow> column_vectors;
      for (int vector = 0; vector < kVectorsPerTileRow; ++vector) {
        column_vectors[vector] = hn::Load(kFloat, right_operand + vector * kLaneCount * kMaxPanelDepth + depth);
      }
      for (int row = 0; row < Arithmetic::kTileRowCount; ++row) {
        const FloatVector factor = hn::Set(kFloat, left_operand[depth + row]);
        for (int vector = 0; vector < kVectorsPerTileRow; ++vector) {
          sums[row][vector] = Arithmetic::multiply_add(factor, column_vectors[vector], sums[row][vector]);
        }
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < Arithmetic::kTileRowCount; ++row) {
#pragma GCC unroll 3
      for (int vector = 0; vector < kVectorsPerTileRow; ++vector) {
        float* address = result + row * stride + vector * kLaneCount;
        hn::Store(
            hn::MulAdd(Arithmetic::to_float(sums[row][vector]), hn::Set(kFloat, scale), hn::Load(kFloat, address)),
            kFloat, address);
      }
    }
  }
}

/// For each P in `blocks`, adds `scale` * P'P to the submatrix of `matrix` that starts at (first_row, first_row).
template <class Arithmetic>
void add_panel_products(std::span<const Panels> blocks, float scale, UpperTriangle& matrix, int first_row) {
  const int size = matrix.size - first_row;
  const int strip_count = ceil_divide(size, kStripWidth);
  for_each_index(strip_count, [&](std::size_t index) {
    [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
    const int strip_offset = (strip_count - 1 - static_cast<int>(index)) * kStripWidth;  // Longest strip first.
    for (const Panels& panels : blocks) {
      add_strip_product<Arithmetic>(panels, strip_offset, size, scale, matrix.get_row(first_row) + first_row,
                                    matrix.stride);
    }
  });
}

/// Returns the panels at `storage` with the rows [begin, end) of the matrix that `write_row` generates.
template <class Arithmetic>
Panels fill_panels(float* storage, int size, std::size_t begin, std::size_t end, const RowWriter& write_row) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  const Panels panels{storage, static_cast<int>(ceil_divide(end - begin, Arithmetic::kRowsPerElement))};
  const int width = round_up(size, kStripWidth);
  const std::size_t stride = width + UpperTriangle::kPadding;
  Buffer<float> rows(Arithmetic::kRowsPerElement * stride, 0.0F);
  std::size_t row = begin;
  for (int depth = 0; depth < panels.row_count; ++depth) {
    for (std::size_t offset = 0; offset < rows.size(); offset += stride, ++row) {
      if (row < end) {
        write_row(row, &rows[offset]);
      } else {
        std::fill_n(&rows[offset], stride, 0.0F);
      }
    }
    for (int column = 0; column < width; column += kLaneCount) {
      panels.store_vector(depth, column, Arithmetic::pack_rows(&rows[column], stride));
    }
  }
  return panels;
}

template <class Arithmetic>
void add_row_products(UpperTriangle& gram, std::size_t row_count, float scale, const RowWriter& write_row,
                      Buffer<float>& storage) {
  constexpr std::size_t kBlocksPerBatch = 8, kRowsPerPanel = Arithmetic::kRowsPerElement * kMaxPanelDepth;
  const std::size_t floats_per_block = Panels::get_float_count(gram.size);
  for (std::size_t first_row = 0; first_row < row_count; first_row += kBlocksPerBatch * kRowsPerPanel) {
    std::vector<Panels> blocks(
        std::min<std::size_t>(kBlocksPerBatch, ceil_divide(row_count - first_row, kRowsPerPanel)));
    storage.resize(std::max(storage.size(), blocks.size() * floats_per_block));
    for_each_index(blocks.size(), [&](std::size_t block) {
      const std::size_t begin = first_row + block * kRowsPerPanel;
      blocks[block] = fill_panels<Arithmetic>(&storage[block * floats_per_block], gram.size, begin,
                                              std::min(row_count, begin + kRowsPerPanel), write_row);
    });
    add_panel_products<Arithmetic>(blocks, scale, gram, 0);
  }
}

/// Returns VectorCount vectors of `row`, starting at `column`, minus the sum over r in [first_row, row) of U[r][row]
/// times row r. The rows r of `matrix` must already contain the Cholesky factor U.
template <int VectorCount>
HWY_INLINE std::array<FloatVector, VectorCount> eliminate_row(const UpperTriangle& matrix, int first_row, int row,
                                                              int column) {
  std::array<FloatVector, VectorCount> sums;
  for (int vector = 0; vector < VectorCount; ++vector) {
    sums[vector] = hn::Load(kFloat, matrix.get_row(row) + column + vector * kLaneCount);
  }
  for (int pivot_row = first_row; pivot_row < row; ++pivot_row) {
    const FloatVector factor = hn::Set(kFloat, matrix.get_row(pivot_row)[row]);
    for (int vector = 0; vector < VectorCount; ++vector) {
      sums[vector] = hn::NegMulAdd(factor, hn::Load(kFloat, matrix.get_row(pivot_row) + column + vector * kLaneCount),
                                   sums[vector]);
    }
  }
  return sums;
}

constexpr int kPanelRowCount = 64;

/// Factors the diagonal block of the rows [first_row, end_row). Returns false if it is not positive definite.
bool factor_block(UpperTriangle& matrix, int first_row, int end_row) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  for (int row = first_row; row < end_row; ++row) {
    const auto sums = eliminate_row<kPanelRowCount / kLaneCount>(matrix, first_row, row, first_row);
    float* values = matrix.get_row(row);
    for (int vector = 0; vector < std::ssize(sums); ++vector) {
      hn::Store(sums[vector], kFloat, values + first_row + vector * kLaneCount);
    }
    if (!(values[row] > 0)) return false;
    const float inverse = 1 / std::sqrt(values[row]);
    for (int column = first_row; column < first_row + kPanelRowCount; ++column) {
      values[column] = column < row ? 0 : values[column] * inverse;
    }
  }
  return true;
}

/// Computes one strip of U in the rows [first_row, first_row + kPanelRowCount), and copies it to `panels`.
void factor_strip(UpperTriangle& matrix, int first_row, int strip_offset, const Panels& panels) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  const int column = first_row + kPanelRowCount + strip_offset;
  for (int row = first_row; row < first_row + kPanelRowCount; ++row) {
    const auto sums = eliminate_row<kVectorsPerTileRow>(matrix, first_row, row, column);
    const FloatVector inverse = hn::Set(kFloat, 1 / matrix.get_row(row)[row]);
    for (int vector = 0; vector < kVectorsPerTileRow; ++vector) {
      hn::Store(sums[vector] * inverse, kFloat, matrix.get_row(row) + column + vector * kLaneCount);
      panels.store_vector(row - first_row, strip_offset + vector * kLaneCount, sums[vector] * inverse);
    }
  }
}

}  // namespace

void add_float_products(UpperTriangle& gram, std::size_t row_count, float scale, const RowWriter& write_row,
                        Buffer<float>& storage) {
  add_row_products<FloatArithmetic>(gram, row_count, scale, write_row, storage);
}

void add_fixed_point_products(UpperTriangle& gram, std::size_t row_count, float scale, const RowWriter& write_row,
                              Buffer<float>& storage) {
  constexpr float kUnit = FixedPointArithmetic::kUnit;
  add_row_products<FixedPointArithmetic>(gram, row_count, scale / (kUnit * kUnit), write_row, storage);
}

/// Overwrites `matrix` with its Cholesky factor U. Returns false if it is not positive definite.
bool factor_cholesky(UpperTriangle& matrix, Buffer<float>& storage) {
  storage.resize(std::max(storage.size(), Panels::get_float_count(matrix.size)));
  const std::array panels{Panels{storage.data(), kPanelRowCount}};
  for (int first_row = 0; first_row < matrix.size; first_row += kPanelRowCount) {
    const int next_row = first_row + kPanelRowCount;
    if (!factor_block(matrix, first_row, std::min(next_row, matrix.size))) return false;
    if (next_row >= matrix.size) break;
    for_each_index(ceil_divide(matrix.size - next_row, kStripWidth), [&](std::size_t strip_index) {
      factor_strip(matrix, first_row, static_cast<int>(strip_index) * kStripWidth, panels[0]);
    });
    add_panel_products<FloatArithmetic>(panels, -1, matrix, next_row);
  }
  return true;
}

/// Solves U'U x = `right_hand_side`, where `matrix` is U.
std::vector<float> solve_factored_system(const UpperTriangle& matrix, std::span<const float> right_hand_side) {
  [[maybe_unused]] const ScopedFlushDenormals denormal_guard;
  const int size = matrix.size;
  std::vector<float> solution(std::from_range, right_hand_side);
  for (int row = 0; row < size; ++row) {
    const float* values = matrix.get_row(row);
    const float factor = solution[row] /= values[row];
#pragma omp simd
    for (int column = row + 1; column < size; ++column) solution[column] -= factor * values[column];
  }
  for (int row = size - 1; row >= 0; --row) {
    const float* values = matrix.get_row(row);
    float dot_product = 0;
#pragma omp simd reduction(+ : dot_product)
    for (int column = row + 1; column < size; ++column) dot_product += values[column] * solution[column];
    solution[row] = (solution[row] - dot_product) / values[row];
  }
  return solution;
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {

HWY_EXPORT(add_float_products);
HWY_EXPORT(add_fixed_point_products);
HWY_EXPORT(factor_cholesky);
HWY_EXPORT(solve_factored_system);

void UpperTriangle::reset(int new_size) {
  size = new_size;
  // An odd number of cache lines distributes a column's elements over all cache sets.
  stride = round_up(size + kPadding, 32) + 16;
  values.resize((size + kPadding) * stride);
  std::ranges::fill(values, 0.0F);
}

void GramMatrix::add_rows(std::size_t row_count, float scale, const RowWriter& write_row) {
  HWY_DYNAMIC_DISPATCH(add_float_products)(*this, row_count, scale, write_row, panels_);
}

void GramMatrix::add_fixed_point_rows(std::size_t row_count, float scale, const RowWriter& write_row) {
  HWY_DYNAMIC_DISPATCH(add_fixed_point_products)(*this, row_count, scale, write_row, panels_);
}

bool CholeskyFactor::factor_matrix(const UpperTriangle& matrix, float damping, float jitter) {
  if (factor_.size != matrix.size) factor_.reset(matrix.size);
  for (int row = 0; row < matrix.size; ++row) {
    std::copy(matrix.get_row(row) + row, matrix.get_row(row) + matrix.size, factor_.get_row(row) + row);
    factor_.get_row(row)[row] += jitter * matrix.get_row(row)[row] + damping;
  }
  is_valid_ = HWY_DYNAMIC_DISPATCH(factor_cholesky)(factor_, panels_);
  return is_valid_;
}

std::vector<float> CholeskyFactor::solve_system(std::span<const float> right_hand_side) const {
  if (!is_valid_) return std::vector<float>(factor_.size, NAN);
  return HWY_DYNAMIC_DISPATCH(solve_factored_system)(factor_, right_hand_side);
}

}  // namespace tropofit::cpu
#endif
