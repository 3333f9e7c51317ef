// A left-looking Cholesky factorisation L L' in 64 x 64 tiles. L is column-major. The right-hand side is appended as
// the last row of the matrix, so the factorisation also performs the forward substitution.
#include "cholesky.cuh"
#include "runtime.cuh"

namespace tropofit::cuda {
namespace {

constexpr int kTileSize = SystemShape::kTileSize;

struct CholeskyFactor {
  float* values;
  int stride;

  __device__ CholeskyFactor(SystemShape shape, float* scratch, unsigned system)
      : values(scratch + system * shape.get_scratch_size()), stride(shape.get_padded_size()) {}

  [[nodiscard]] __device__ float* get_address(int row, int column) const { return values + column * stride + row; }
  /// Returns the current panel's unfactored diagonal tile, which every block of the panel reads.
  [[nodiscard]] __device__ float* get_diagonal_tile() const { return values + stride * stride; }
};

/// Returns an element of the augmented matrix's lower triangle. Padding is the identity.
__device__ float get_matrix_element(SystemShape shape, const LinearSystem& system, int row, int column) {
  if (column >= shape.size || row > shape.size || row < column) return row == column ? 1 : 0;
  if (row == shape.size) return system.right_hand_side[column];
  const float value = system.gram[column * shape.size + row] * system.scale_factors[row] * system.scale_factors[column];
  return row == column ? value + (shape.diagonal_jitter * value + system.damping) : value;
}

constexpr int kUpdateBlockSize = 256;

/// Computes one tile of the panel: the matrix's tile minus the products of the preceding panels. Each thread computes a
/// 4 x 4 sub-tile.
__global__ void __launch_bounds__(kUpdateBlockSize, 2)
    update_panel_kernel(SystemShape shape, const LinearSystem* systems, float* scratch, int first_column) {
  constexpr int kInnerTileSize = 32;
  constexpr int kLoadsPerThread = kInnerTileSize * kTileSize / 4 / kUpdateBlockSize;
  __shared__ float4 row_tile[kInnerTileSize][kTileSize / 4];
  __shared__ float4 column_tile[kInnerTileSize][kTileSize / 4];
  const LinearSystem system = systems[blockIdx.y];
  if (system.is_skipped) return;
  const CholeskyFactor factor(shape, scratch, blockIdx.y);
  const int first_row = first_column + static_cast<int>(blockIdx.x) * kTileSize;
  const int x = static_cast<int>(threadIdx.x) % 16;
  const int y = static_cast<int>(threadIdx.x) / 16;
  // A warp covers 8 x 4 sub-tiles, so that each of its shared-memory reads is one transaction.
  const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
  const int row_quad = warp % 2 * 8 + static_cast<int>(threadIdx.x) % 8;
  const int column_quad = warp / 2 * 4 + static_cast<int>(threadIdx.x) % kWarpSize / 8;

  float4 next_row_tile[kLoadsPerThread];
  float4 next_column_tile[kLoadsPerThread];
  const auto prefetch_tiles = [&](int inner_index) {
    for (int load_index = 0; load_index < kLoadsPerThread; ++load_index) {
      next_row_tile[load_index] =
          *reinterpret_cast<const float4*>(factor.get_address(first_row + 4 * x, inner_index + 16 * load_index + y));
      next_column_tile[load_index] =
          *reinterpret_cast<const float4*>(factor.get_address(first_column + 4 * x, inner_index + 16 * load_index + y));
    }
  };
  if (first_column > 0) prefetch_tiles(0);
  float sums[4][4];
  for (int column = 0; column < 4; ++column) {
    for (int row = 0; row < 4; ++row) {
      sums[column][row] =
          get_matrix_element(shape, system, first_row + 4 * row_quad + row, first_column + 4 * column_quad + column);
    }
  }
  for (int inner_index = 0; inner_index < first_column; inner_index += kInnerTileSize) {
    for (int load_index = 0; load_index < kLoadsPerThread; ++load_index) {
      row_tile[16 * load_index + y][x] = next_row_tile[load_index];
      column_tile[16 * load_index + y][x] = next_column_tile[load_index];
    }
    __syncthreads();
    if (inner_index + kInnerTileSize < first_column) prefetch_tiles(inner_index + kInnerTileSize);
#pragma unroll
    for (int step = 0; step < kInnerTileSize; ++step) {
      float row_values[4];
      float column_values[4];
      load_record(&row_tile[step][row_quad].x, row_values);
      load_record(&column_tile[step][column_quad].x, column_values);
      for (int column = 0; column < 4; ++column) {
        for (int row = 0; row < 4; ++row) sums[column][row] -= row_values[row] * column_values[column];
      }
    }
    __syncthreads();
  }
  for (int item = 0; item < 4; ++item) {
    const int column = 4 * column_quad + item;
    float* result = blockIdx.x == 0 ? factor.get_diagonal_tile() + column * kTileSize
                                    : factor.get_address(first_row, first_column + column);
    *reinterpret_cast<float4*>(result + 4 * row_quad) = {sums[item][0], sums[item][1], sums[item][2], sums[item][3]};
  }
}

/// Each thread holds one row in registers. The first 64 threads factor the diagonal tile, and the other 64 apply the
/// same eliminations to the block's tile.
__global__ void __launch_bounds__(2 * kTileSize)
    factor_panel_kernel(SystemShape shape, const LinearSystem* systems, float* scratch, int first_column) {
  __shared__ alignas(16) float columns[kTileSize][kTileSize];
  if (systems[blockIdx.y].is_skipped) return;
  const CholeskyFactor factor(shape, scratch, blockIdx.y);
  const bool is_diagonal_thread = threadIdx.x < kTileSize;
  const int row = static_cast<int>(threadIdx.x) % kTileSize;
  float* output_row = factor.get_address(first_column + static_cast<int>(blockIdx.x) * kTileSize + row, first_column);
  const bool is_on_diagonal = is_diagonal_thread || blockIdx.x == 0;
  const float* source = is_on_diagonal ? factor.get_diagonal_tile() + row : output_row;
  const int source_stride = is_on_diagonal ? kTileSize : factor.stride;
  float values[kTileSize];
#pragma unroll
  for (int column = 0; column < kTileSize; ++column) values[column] = source[column * source_stride];
#pragma unroll
  for (int column = 0; column < kTileSize; ++column) {
    if (first_column + column >= shape.size) break;
    if (is_diagonal_thread) columns[column][row] = values[column];
    __syncthreads();
    const float inverse_root = rsqrtf(columns[column][column]);
    const float result = values[column] * inverse_root;
    if (!is_diagonal_thread) output_row[column * factor.stride] = result;
    const float multiplier = result * inverse_root;
#pragma unroll
    for (int trailing_column = column + 1; trailing_column < kTileSize; ++trailing_column) {
      values[trailing_column] -= multiplier * columns[column][trailing_column];
    }
  }
}

constexpr int kSubstitutionBlockSize = 512;

/// Solves L' x = y by back substitution, one panel at a time. y is the last row of the factor.
__global__ void __launch_bounds__(kSubstitutionBlockSize)
    back_substitute_kernel(SystemShape shape, const LinearSystem* systems, float* scratch) {
  constexpr int kColumnsPerWarp = kTileSize * kWarpSize / kSubstitutionBlockSize;
  __shared__ float tile[kTileSize][kTileSize + 1];  // [column][row]
  __shared__ float residuals[kTileSize];
  if (systems[blockIdx.x].is_skipped) return;
  const CholeskyFactor factor(shape, scratch, blockIdx.x);
  float* solution = systems[blockIdx.x].solution;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
  for (int first_column = round_up(shape.size, kTileSize) - kTileSize; first_column >= 0; first_column -= kTileSize) {
    const int width = min(kTileSize, shape.size - first_column);
    float partial_sums[kColumnsPerWarp] = {};
#pragma unroll 4
    for (int row = first_column + kTileSize + lane; row < shape.size; row += kWarpSize) {
      for (int item = 0; item < kColumnsPerWarp; ++item) {
        partial_sums[item] += *factor.get_address(row, first_column + warp * kColumnsPerWarp + item) * solution[row];
      }
    }
    for (int item = 0; item < kColumnsPerWarp; ++item) {
      const int column = warp * kColumnsPerWarp + item;
      if (column >= width) break;
      for (int row = lane; row < width; row += kWarpSize) {
        tile[column][row] = *factor.get_address(first_column + row, first_column + column);
      }
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
        partial_sums[item] += __shfl_xor_sync(kFullWarpMask, partial_sums[item], distance);
      }
      if (lane == 0) residuals[column] = *factor.get_address(shape.size, first_column + column) - partial_sums[item];
    }
    __syncthreads();
    if (warp == 0) {
      float low_residual = lane < width ? residuals[lane] : 0;
      float high_residual = lane + kWarpSize < width ? residuals[lane + kWarpSize] : 0;
      for (int row = width - 1; row >= 0; --row) {
        const float value =
            __fdividef(__shfl_sync(kFullWarpMask, row < kWarpSize ? low_residual : high_residual, row % kWarpSize),
                       tile[row][row]);
        if (lane == 0) solution[first_column + row] = value;
        if (lane < row) low_residual -= tile[lane][row] * value;
        if (lane + kWarpSize < row) high_residual -= tile[lane + kWarpSize][row] * value;
      }
    }
    __syncthreads();
  }
}

}  // namespace

void solve_systems(SystemShape shape, const LinearSystem* systems, unsigned system_count, float* scratch) {
  for (int first_column = 0; first_column < shape.size; first_column += kTileSize) {
    const dim3 tiles((shape.get_padded_size() - first_column) / kTileSize, system_count);
    launch_kernel<update_panel_kernel>({tiles, kUpdateBlockSize}, shape, systems, scratch, first_column);
    launch_kernel<factor_panel_kernel>({tiles, 2 * kTileSize}, shape, systems, scratch, first_column);
  }
  launch_kernel<back_substitute_kernel>({system_count, kSubstitutionBlockSize}, shape, systems, scratch);
}

}  // namespace tropofit::cuda
