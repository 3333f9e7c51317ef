// The kernels that compute a network's outputs, losses and gradient.
#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "network.cuh"
#include "neuron.cuh"

namespace tropofit::cuda {
namespace {

using bpnn::ScaledRows;
using bpnn::Shape;

/// Returns the block size, which is limited by the shared memory for one row record per thread.
__host__ __device__ constexpr int get_block_size(int width) { return width <= 36 ? 256 : 128; }

template <int Width>
__device__ __forceinline__ float compute_output(Shape shape, const float* __restrict__ packed_weights,
                                                const float (&row)[Width]) {
  float sum = packed_weights[shape.neuron_count * Width];
#pragma unroll(Width <= 16 ? 4 : 1)
  for (int index = 0; index < shape.neuron_count; ++index) {
    float neuron[Width];
    load_record(packed_weights + index * Width, neuron);
    sum += neuron[Width - 1] * compute_activation(neuron, row);
  }
  return sum;
}

template <int Width>
__global__ void forward_kernel(Shape shape, NetworkJob job, float* outputs) {
  const std::size_t index = static_cast<std::size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= job.rows.row_count) return;
  float row[Width];
  read_row(shape, job.rows.values, index, row);
  outputs[index] = compute_output(shape, job.packed_weights, row);
}

__host__ __device__ std::size_t get_rows_per_chunk(std::size_t row_count) {
  constexpr int kChunkRowAlignment = 1024;
  return round_up(ceil_divide(row_count, kMaxChunkCount), kChunkRowAlignment);
}

/// Each block processes one chunk of one job's rows, `kBlockSize` rows at a time. Each thread first computes the
/// residual of one row, then sums the gradient of one neuron over a slice of the rows. Recomputing tanh costs less than
/// storing it.
template <int Width>
__global__ void __launch_bounds__(get_block_size(Width))
    evaluate_kernel(Shape shape, const NetworkJob* jobs, float* partial_sums) {
  constexpr int kBlockSize = get_block_size(Width);
  constexpr int kBiasIndex = Width - 2, kLastIndex = Width - 1;
  using Reduce = cub::BlockReduce<float3, kBlockSize>;
  __shared__ alignas(16) float records[kBlockSize][Width];
  __shared__ typename Reduce::TempStorage storage;
  const NetworkJob job = jobs[blockIdx.y];
  const std::size_t begin = blockIdx.x * get_rows_per_chunk(job.rows.row_count);
  const std::size_t end = min(job.rows.row_count, begin + get_rows_per_chunk(job.rows.row_count));
  if (begin >= end || job.is_skipped) return;
  const int thread = static_cast<int>(threadIdx.x);
  const int first_neuron = static_cast<int>(blockIdx.z) * kBlockSize;
  const int neuron_count = min(kBlockSize, shape.neuron_count - first_neuron);
  const int slice_count = kBlockSize / neuron_count;
  const int slice = thread / neuron_count;

  float neuron[Width];
  load_record(job.packed_weights + (first_neuron + thread % neuron_count) * Width, neuron);
  float descent[Width] = {};
  float3 sums{};  // x: training residuals; y: their squares; z: squared validation residuals.
  for (std::size_t first_row = begin; first_row < end; first_row += kBlockSize) {
    const std::size_t index = first_row + thread;
    if (index < end) {
      float row[Width];
      read_row(shape, job.rows.values, index, row);
      const float residual =
          job.rows.values[ScaledRows::get_value_index(shape.feature_count, index, shape.feature_count)] -
          compute_output(shape, job.packed_weights, row);
      if (index < job.rows.training_row_count) {
        sums.x += residual;
        sums.y += residual * residual;
      } else {
        sums.z += residual * residual;
      }
      row[kLastIndex] = residual;
#pragma unroll
      for (int slot = 0; slot < Width; ++slot) records[thread][slot] = row[slot];
    }
    __syncthreads();
    const int training_row_count =
        first_row < job.rows.training_row_count && slice < slice_count
            ? static_cast<int>(min(job.rows.training_row_count - first_row, std::size_t{kBlockSize}))
            : 0;
#pragma unroll(Width <= 16 ? 4 : 1)
    for (int slot = slice; slot < training_row_count; slot += slice_count) {
      float row[Width];
      load_record(records[slot], row);
      const float activation = compute_activation(neuron, row);
      const float delta = row[kLastIndex] * (1 - activation * activation);
#pragma unroll
      for (int input = 0; input < kBiasIndex; ++input) descent[input] += delta * row[input];
      descent[kBiasIndex] += delta;
      descent[kLastIndex] += row[kLastIndex] * activation;
    }
    __syncthreads();
  }

#pragma unroll
  for (int slot = 0; slot < Width; ++slot) records[thread][slot] = descent[slot];
  sums = Reduce(storage).Reduce(sums, [](float3 a, float3 b) { return float3{a.x + b.x, a.y + b.y, a.z + b.z}; });
  __syncthreads();
  float* chunk_sums =
      partial_sums + (static_cast<std::size_t>(blockIdx.y) * gridDim.x + blockIdx.x) * (shape.get_weight_count() + 2);
  for (int item = thread; item < neuron_count * (shape.feature_count + 2); item += kBlockSize) {
    const int input = item / neuron_count;  // The bias and the output weight follow the features.
    const int slot = input < shape.feature_count ? input : kBiasIndex + input - shape.feature_count;
    float sum = 0;
    for (int source_slice = 0; source_slice < slice_count; ++source_slice) {
      sum += records[source_slice * neuron_count + item % neuron_count][slot];
    }
    chunk_sums[shape.get_input_weight_index(input, first_neuron + item % neuron_count)] = sum;
  }
  if (thread == 0 && first_neuron == 0) {
    chunk_sums[shape.get_output_bias_index()] = sums.x;
    chunk_sums[shape.get_weight_count()] = sums.y;
    chunk_sums[shape.get_weight_count() + 1] = sums.z;
  }
}

constexpr int kReductionSliceCount = 8;

/// Adds the partial sums of the chunks in a fixed order.
__global__ void reduce_chunks_kernel(int evaluation_size, const NetworkJob* jobs, int max_chunk_count,
                                     const float* partial_sums, double* results) {
  __shared__ double sums[kReductionSliceCount][kWarpSize];
  if (jobs[blockIdx.y].is_skipped) return;
  const int item = static_cast<int>(blockIdx.x * kWarpSize + threadIdx.x);
  const std::size_t row_count = jobs[blockIdx.y].rows.row_count;
  const int chunk_count =
      item < evaluation_size ? static_cast<int>(ceil_divide(row_count, static_cast<int>(get_rows_per_chunk(row_count))))
                             : 0;
  double sum = 0;
  for (int chunk = threadIdx.y; chunk < chunk_count; chunk += kReductionSliceCount) {
    sum += partial_sums[(static_cast<std::size_t>(blockIdx.y) * max_chunk_count + chunk) * evaluation_size + item];
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || item >= evaluation_size) return;
  for (int slice = 1; slice < kReductionSliceCount; ++slice) sum += sums[slice][threadIdx.x];
  results[static_cast<std::size_t>(blockIdx.y) * evaluation_size + item] = sum;
}

constexpr int kThreadsPerBlock = 256;

LaunchConfiguration make_linear_grid(std::size_t item_count) {
  return {static_cast<unsigned>(ceil_divide(item_count, kThreadsPerBlock)), kThreadsPerBlock};
}

}  // namespace

std::size_t get_packed_size(Shape shape) {
  return static_cast<std::size_t>(shape.neuron_count) * get_record_width(shape) + 4;
}

std::vector<float> pack_weights(Shape shape, std::span<const float> weights) {
  std::vector<float> packed_weights(get_packed_size(shape));
  for (int weight = 0; weight < shape.get_weight_count(); ++weight) {
    store_packed_weight(shape, weight, weights[weight], packed_weights.data());
  }
  return packed_weights;
}

int count_row_chunks(std::size_t row_count) {
  return static_cast<int>(ceil_divide(row_count, static_cast<int>(get_rows_per_chunk(row_count))));
}

void evaluate_networks(Shape shape, const NetworkJob* jobs, unsigned job_count, int max_chunk_count, float* scratch,
                       double* results) {
  dispatch_width(shape, [&](auto width) {
    constexpr int kBlockSize = get_block_size(decltype(width)::value);
    launch_kernel<evaluate_kernel<decltype(width)::value>>(
        {dim3(max_chunk_count, job_count, ceil_divide(shape.neuron_count, kBlockSize)), kBlockSize}, shape, jobs,
        scratch);
  });
  const int evaluation_size = get_evaluation_size(shape);
  launch_kernel<reduce_chunks_kernel>(
      {dim3(ceil_divide(evaluation_size, kWarpSize), job_count), {kWarpSize, kReductionSliceCount}}, evaluation_size,
      jobs, max_chunk_count, scratch, results);
}

void run_network(Shape shape, NetworkJob job, float* outputs) {
  dispatch_width(shape, [&](auto width) {
    launch_kernel<forward_kernel<decltype(width)::value>>(make_linear_grid(job.rows.row_count), shape, job, outputs);
  });
}

}  // namespace tropofit::cuda
