// The entry points of the CUDA plug-in, which enumerate and initialise GPUs.
#include <algorithm>
#include <string>

#include "backend/cuda_plugin_api.hpp"
#include "memory.cuh"
#include "operations.hpp"
#include "runtime.cuh"

using namespace tropofit;

namespace {

/// CUDA loads a kernel lazily at its first launch. Loading all kernels here detects an incompatible driver before any
/// work starts.
void load_kernels(const cudaDeviceProp& properties) {
  for (const void* kernel : cuda::get_kernel_registry()) {
    cudaFuncAttributes attributes{};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel);
    if (status == cudaSuccess) continue;
    cudaGetLastError();
    throw Error(std::string("the kernels cannot be loaded on ") + properties.name + " (compute capability " +
                std::to_string(properties.major) + "." + std::to_string(properties.minor) +
                "): " + cudaGetErrorString(status));
  }
}

}  // namespace

int tropofit_count_gpus() {
  int gpu_count = 0;
  const cudaError_t status = cudaGetDeviceCount(&gpu_count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error("no NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) + " is installed");
  }
  if (status != cudaSuccess) throw Error(cudaGetErrorString(status));
  return gpu_count;
}

const Backend* tropofit_open_gpu(int ordinal) {
  constexpr std::size_t kMaxConcurrentUnits = 8;  // Additional streams do not run concurrently.
  const int gpu_count = tropofit_count_gpus();
  if (ordinal >= gpu_count) {
    throw Error("GPU index " + std::to_string(ordinal) + " is out of range: the number of visible GPUs is " +
                std::to_string(gpu_count) + ", and indices start at 0");
  }
  cudaDeviceProp properties{};
  TROPOFIT_CHECK(cudaGetDeviceProperties(&properties, ordinal));
  if (properties.major < 8) {
    throw Error(std::string(properties.name) + " has compute capability " + std::to_string(properties.major) + "." +
                std::to_string(properties.minor) + ", but at least 8.0 is required");
  }
  cuda::set_current_device(ordinal);
  load_kernels(properties);
  const std::size_t workspace_count = cuda::initialize_device_memory();

  return new Backend{
      .name = "cuda:" + std::to_string(ordinal),
      .hardware = properties.name,
      .max_concurrent_units = static_cast<int>(std::clamp<std::size_t>(workspace_count / 2, 1, kMaxConcurrentUnits)),
      .grnn = cuda::make_grnn_operations(ordinal).release(),
      .bpnn = cuda::make_bpnn_operations(ordinal).release(),
      .forest = cuda::make_forest_operations(ordinal).release(),
      .metrics = cuda::make_device_metrics(ordinal).release(),
      .shrink_workspace = [ordinal] { return cuda::shrink_workspace(ordinal); }};
}
