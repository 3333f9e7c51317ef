// Computes Gram matrices on tensor cores. A block sums one 64 x 64 tile of one matrix, whose sides are 8 inputs times 8
// neurons. The block's warps process steps of 16 rows round-robin, and form the tensor-core operands in registers from
// the stored factors.
//
// cuBLAS is not used because its summation order depends on the batch size, which would force one call per network, and
// because it needs J in memory and sums both triangles.
#include <cuda_pipeline.h>

#include "gram.cuh"
#include "neuron.cuh"

namespace tropofit::cuda {
namespace {

using bpnn::Shape;

constexpr int kRowsPerStep = FactorLayout::kRowsPerStep, kGroupSize = FactorLayout::kGroupSize;
constexpr int kFragmentSize = FactorLayout::kFragmentSize;
/// Each operand of the tensor cores holds this many rows per lane.
constexpr int kRowsPerLane = 4;

constexpr int kFactorBlockSize = 128;
constexpr int kNeuronsPerFactorBlock = 8 * kGroupSize;

/// A thread writes one row's factors for `kNeuronsPerFactorBlock` neurons. A neuron fragment is [neuron][row], and
/// holds 1 - |activation| with the activation's sign, which keeps the slope of a saturated neuron precise. An input
/// fragment is [row / 4][input][row % 4], and is 0 in the rows that pad the last step.
template <int Width>
__global__ void __launch_bounds__(kFactorBlockSize) write_factors_kernel(FactorLayout layout, const GramJob* jobs) {
  const GramJob job = jobs[blockIdx.y];
  const Shape shape = layout.shape;
  const unsigned index = blockIdx.x * kFactorBlockSize + threadIdx.x;
  if (index >= round_up(job.row_count, kRowsPerStep)) return;
  const std::size_t source_row = job.first_row + min(index, job.row_count - 1);
  float row[Width];
  read_row(shape, job.network.rows.values, source_row, row);
  __half* step = job.factors + static_cast<std::size_t>(index / kRowsPerStep) * layout.get_step_size();
  const unsigned step_row = index % kRowsPerStep;

  const int neuron_count = layout.get_neuron_group_count() * kGroupSize;
  const int first_neuron = static_cast<int>(blockIdx.z) * kNeuronsPerFactorBlock;
#pragma unroll 4
  for (int neuron = first_neuron; neuron < min(neuron_count, first_neuron + kNeuronsPerFactorBlock); ++neuron) {
    float weights[Width];
    load_record(job.network.packed_weights + min(neuron, shape.neuron_count - 1) * Width, weights);
    const float exponent = compute_exponent(weights, row);
    const float encoded = copysignf(2 * compute_logistic_complement(fabsf(exponent)), exponent);
    step[neuron * kRowsPerStep + step_row] = __float2half(neuron < shape.neuron_count ? encoded : 0.0F);
  }
  if (first_neuron > 0) return;

  __half* inputs = step + neuron_count * kRowsPerStep + step_row / kRowsPerLane * kGroupSize * kRowsPerLane;
  for (int input = 0; input < layout.get_input_group_count() * kGroupSize; ++input) {
    const int feature = input - FactorLayout::kFirstFeatureInput;
    float value = 0;
    if (index < job.row_count && feature < shape.feature_count) {
      value =
          feature < 0
              ? 1
              : job.network.rows.values[bpnn::ScaledRows::get_value_index(shape.feature_count, source_row, feature)];
    }
    inputs[input / kGroupSize * kFragmentSize + input % kGroupSize * kRowsPerLane + step_row % kRowsPerLane] =
        __float2half(value);
  }
}

constexpr int kTileSize = kGroupSize * kGroupSize;
constexpr int kWarpCount = 4;
constexpr int kPipelineDepth = 4;
/// Tensor cores truncate their sums, and the error grows with the number of terms. After this many steps per warp, the
/// sums are added to the totals with rounding.
constexpr int kStepsPerFlush = 32;

/// The 64 columns of J on one side of a tile.
struct TileSide {
  int input_group, neuron_group;

  __device__ TileSide(FactorLayout layout, int index)
      : input_group(index / layout.get_neuron_group_count()), neuron_group(index % layout.get_neuron_group_count()) {}

  /// Returns the weight index of `column`, which is `8 * input + neuron`, or -1 for padding.
  [[nodiscard]] __device__ int get_weight_index(Shape shape, int column) const {
    const int feature = input_group * kGroupSize + column / kGroupSize - FactorLayout::kFirstFeatureInput;
    const int neuron = neuron_group * kGroupSize + column % kGroupSize;
    if (feature == -FactorLayout::kFirstFeatureInput) {
      return neuron <= shape.neuron_count ? shape.get_output_weight_index(neuron) : -1;
    }
    if (feature >= shape.feature_count || neuron >= shape.neuron_count) return -1;
    return shape.get_input_weight_index(feature < 0 ? shape.feature_count : feature, neuron);
  }
};

/// Four rows of one column.
struct alignas(8) Half4 {
  __half2 low, high;
};

struct alignas(16) SideFragments {
  Half4 neurons[kWarpSize];                               ///< [lane]
  Half4 inputs[kRowsPerStep / kRowsPerLane][kGroupSize];  ///< [lane % 4][input]
};

__device__ __forceinline__ unsigned to_bits(const __half2& pair) { return reinterpret_cast<const unsigned&>(pair); }
__device__ __forceinline__ __half2 from_bits(unsigned bits) { return reinterpret_cast<const __half2&>(bits); }

/// Computes this lane's entries of J: four rows of one neuron's columns.
__device__ __forceinline__ void compute_columns(const SideFragments& fragments, bool has_activation,
                                                Half4 (&columns)[kGroupSize]) {
  const auto compute_slope = [](const __half2& encoded) {
    return __hmul2(__habs2(encoded), __hsub2(__float2half2_rn(2), __habs2(encoded)));
  };
  const auto decode_activation = [](const __half2& encoded) {
    constexpr unsigned kSignBits = 0x80008000U;
    return from_bits(to_bits(__hsub2(__float2half2_rn(1), __habs2(encoded))) ^ (to_bits(encoded) & kSignBits));
  };
  const Half4 encoded = fragments.neurons[threadIdx.x];
  const Half4 slope{compute_slope(encoded.low), compute_slope(encoded.high)};
  const Half4 first_factor =
      has_activation ? Half4{decode_activation(encoded.low), decode_activation(encoded.high)} : slope;
  const auto* inputs = reinterpret_cast<const uint4*>(fragments.inputs[threadIdx.x % 4]);
#pragma unroll
  for (int input = 0; input < kGroupSize; input += 2) {
    const uint4 pair = inputs[input / 2];
    const Half4 factor = input == 0 ? first_factor : slope;
    columns[input] = {__hmul2(factor.low, from_bits(pair.x)), __hmul2(factor.high, from_bits(pair.y))};
    columns[input + 1] = {__hmul2(slope.low, from_bits(pair.z)), __hmul2(slope.high, from_bits(pair.w))};
  }
}

/// Adds a 16 x 8 product over 16 rows. `top` and `bottom` are the upper and lower 8 rows of the left operand.
__device__ __forceinline__ void multiply_accumulate(const Half4& top, const Half4& bottom, const Half4& right,
                                                    float4& sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(to_bits(top.low)), "r"(to_bits(bottom.low)), "r"(to_bits(top.high)), "r"(to_bits(bottom.high)),
        "r"(to_bits(right.low)), "r"(to_bits(right.high)));
}

/// Returns the row of element `index` of a lower triangle that is stored by rows.
__device__ int get_triangle_row(int index) {
  const int row = static_cast<int>((sqrtf(8.0F * static_cast<float>(index) + 1) - 1) / 2);
  return row * (row + 1) / 2 > index ? row - 1 : (row + 1) * (row + 2) / 2 <= index ? row + 1 : row;
}

__global__ void __launch_bounds__(kWarpSize* kWarpCount, 2) sum_gram_kernel(FactorLayout layout, const GramJob* jobs) {
  __shared__ SideFragments stages[kWarpCount][kPipelineDepth][2];
  __shared__ float4 tile_sums[kGroupSize][kGroupSize / 2][kWarpSize];  // [right input][pair of left inputs][lane]
  const GramJob job = jobs[blockIdx.y];
  if (job.row_count == 0) return;
  const int tile = static_cast<int>(blockIdx.x);
  const int tile_row = get_triangle_row(tile);
  const int tile_column = tile - tile_row * (tile_row + 1) / 2;
  const TileSide left(layout, tile_column), right(layout, tile_row);
  const int right_input_count = layout.get_input_count() - right.input_group * kGroupSize;
  const int lane = static_cast<int>(threadIdx.x), warp = static_cast<int>(threadIdx.y);
  const int step_count = static_cast<int>(ceil_divide(job.row_count, kRowsPerStep));

  // The lower half of a warp copies a side's neuron fragment, and the upper half its input fragment.
  constexpr int kHalvesPerCopy = 8;
  const auto get_copy_offset = [&](TileSide side) {
    const int fragment = lane < kWarpSize / 2 ? side.neuron_group : layout.get_neuron_group_count() + side.input_group;
    return fragment * kFragmentSize + lane % (kWarpSize / 2) * kHalvesPerCopy;
  };
  const int copy_offsets[] = {get_copy_offset(left), get_copy_offset(right)};
  const auto prefetch_step = [&](int round) {
    const int step = round * kWarpCount + warp;
    for (int side = 0; side < 2 && step < step_count; ++side) {
      __pipeline_memcpy_async(
          reinterpret_cast<__half*>(&stages[warp][round % kPipelineDepth][side]) + lane * kHalvesPerCopy,
          job.factors + static_cast<std::size_t>(step) * layout.get_step_size() + copy_offsets[side],
          kHalvesPerCopy * sizeof(__half));
    }
    __pipeline_commit();
  };
  for (int round = 0; round < kPipelineDepth - 1; ++round) prefetch_step(round);

  for (int first_round = 0; first_round * kWarpCount < step_count; first_round += kStepsPerFlush) {
    float4 sums[kGroupSize][kGroupSize / 2] = {};
#pragma unroll 1
    for (int round = first_round; round < first_round + kStepsPerFlush && round * kWarpCount + warp < step_count;
         ++round) {
      __pipeline_wait_prior(kPipelineDepth - 2);
      __syncwarp();
      prefetch_step(round + kPipelineDepth - 1);
      Half4 left_columns[kGroupSize], right_columns[kGroupSize];
      compute_columns(stages[warp][round % kPipelineDepth][0], left.input_group == 0, left_columns);
      compute_columns(stages[warp][round % kPipelineDepth][1], right.input_group == 0, right_columns);
#pragma unroll
      for (int input = 0; input < kGroupSize; ++input) {
        if (input >= right_input_count) break;
#pragma unroll
        for (int pair = 0; pair < kGroupSize / 2; ++pair) {
          multiply_accumulate(left_columns[2 * pair], left_columns[2 * pair + 1], right_columns[input],
                              sums[input][pair]);
        }
      }
    }
    for (int writer_warp = 0; writer_warp < kWarpCount; ++writer_warp) {
      if (writer_warp == warp) {
#pragma unroll
        for (int item = 0; item < kGroupSize * kGroupSize / 2; ++item) {
          const float4 partial_sum = sums[item / 4][item % 4];
          float4& total = tile_sums[item / 4][item % 4][lane];
          const float4 previous_total = first_round == 0 && writer_warp == 0 ? float4{} : total;
          total = {previous_total.x + partial_sum.x, previous_total.y + partial_sum.y, previous_total.z + partial_sum.z,
                   previous_total.w + partial_sum.w};
        }
      }
      __syncthreads();
    }
  }

  // Lane 4 g + t holds the left neuron g and the right neurons 2 t and 2 t + 1, for each input of a pair.
  for (int item = warp * kWarpSize + lane; item < kTileSize * kTileSize; item += kWarpSize * kWarpCount) {
    const int left_column = item / kTileSize, right_column = item % kTileSize;
    const int left_weight = left.get_weight_index(layout.shape, left_column);
    const int right_weight = right.get_weight_index(layout.shape, right_column);
    if (left_weight < 0 || right_weight < 0 || (tile_row == tile_column && right_weight < left_weight)) continue;
    const int left_input = left_column / kGroupSize;
    const float4& lane_sums = tile_sums[right_column / kGroupSize][left_input / 2]
                                       [left_column % kGroupSize * 4 + right_column % kGroupSize / 2];
    job.gram[min(left_weight, right_weight) * layout.shape.get_weight_count() + max(left_weight, right_weight)] =
        (&lane_sums.x)[left_input % 2 * 2 + right_column % 2];
  }
}

}  // namespace

void compute_gram_matrices(Shape shape, const GramJob* jobs, unsigned job_count, std::size_t max_row_count) {
  const FactorLayout layout{shape};
  const dim3 factor_blocks(ceil_divide(max_row_count, kFactorBlockSize), job_count,
                           ceil_divide(shape.neuron_count + 1, kNeuronsPerFactorBlock));
  dispatch_width(shape, [&](auto width) {
    launch_kernel<write_factors_kernel<decltype(width)::value>>({factor_blocks, kFactorBlockSize}, layout, jobs);
  });
  const int side_count = layout.get_input_group_count() * layout.get_neuron_group_count();
  launch_kernel<sum_gram_kernel>({dim3(side_count * (side_count + 1) / 2, job_count), {kWarpSize, kWarpCount}}, layout,
                                 jobs);
}

}  // namespace tropofit::cuda
