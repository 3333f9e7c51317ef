// Checked CUDA calls and device memory. Each host thread uses its per-thread stream. Every back-end operation
// synchronises that stream before it returns, so another thread may use or free its allocations.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tropofit/error.hpp"

namespace tropofit::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarpMask = 0xffffffffU;

/// Throws a DeviceMemoryError whose message names `operation`.
[[noreturn]] void throw_out_of_memory(const std::string& operation);

/// Allocates from the current device's pool, ordered on this thread's stream. Throws a DeviceMemoryError on failure.
void* allocate_device_memory(std::size_t bytes);

/// Returns the memory budget of one operation's batch of trees or networks on the current device. A batch has at least
/// one element, even if that exceeds the budget. No result depends on this value.
std::size_t get_workspace_bytes();

inline void check_cuda_status(cudaError_t status, const char* call, const char* file, int line) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) throw_out_of_memory(call);
  throw Error(std::string(call) + " failed at " + file + ":" + std::to_string(line) + ": " +
              cudaGetErrorString(status));
}

#define TROPOFIT_CHECK(call) ::tropofit::cuda::check_cuda_status(call, #call, __FILE_NAME__, __LINE__)

inline cudaStream_t get_stream() { return cudaStreamPerThread; }
inline void set_current_device(int ordinal) { TROPOFIT_CHECK(cudaSetDevice(ordinal)); }
inline void synchronize_stream() { TROPOFIT_CHECK(cudaStreamSynchronize(get_stream())); }

struct LaunchConfiguration {
  dim3 grid_size;
  dim3 block_size;
  std::size_t shared_bytes = 0;
};

/// Returns the list of all kernels that the plug-in can launch.
inline std::vector<const void*>& get_kernel_registry() {
  static std::vector<const void*> kernels;
  return kernels;
}

/// The initialiser of this variable registers `Kernel` when the plug-in is loaded.
template <auto Kernel>
inline const bool kernel_registration = (get_kernel_registry().push_back(reinterpret_cast<const void*>(Kernel)), true);

template <auto Kernel, class... Arguments>
void launch_kernel(LaunchConfiguration configuration, const Arguments&... arguments) {
  static_cast<void>(kernel_registration<Kernel>);
  if (configuration.grid_size.x == 0) return;
  Kernel<<<configuration.grid_size, configuration.block_size, configuration.shared_bytes, get_stream()>>>(arguments...);
  TROPOFIT_CHECK(cudaGetLastError());
}

/// Synchronises the stream, then copies `destination.size()` elements and waits for the copy.
template <class T>
void copy_to_host(const T* source, std::span<T> destination) {
  synchronize_stream();
  TROPOFIT_CHECK(
      cudaMemcpyAsync(destination.data(), source, destination.size_bytes(), cudaMemcpyDeviceToHost, get_stream()));
  synchronize_stream();
}

/// Enqueues the copy on the stream. The caller may modify `source` as soon as the call returns.
template <class T>
void copy_to_device(std::span<const T> source, T* destination) {
  TROPOFIT_CHECK(
      cudaMemcpyAsync(destination, source.data(), source.size_bytes(), cudaMemcpyHostToDevice, get_stream()));
}

/// A move-only array in the current device's memory pool. The size constructor leaves it uninitialised.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  explicit DeviceArray(std::size_t size) : size_(size) {
    TROPOFIT_CHECK(cudaGetDevice(&device_));
    if (size > 0) data_ = static_cast<T*>(allocate_device_memory(size * sizeof(T)));
  }
  explicit DeviceArray(std::span<const T> values) : DeviceArray(values.size()) {
    if (size_ > 0) copy_to_device(values, data_);
  }
  DeviceArray(DeviceArray&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_), device_(other.device_) {}
  DeviceArray& operator=(DeviceArray&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(device_, other.device_);
    return *this;
  }
  ~DeviceArray() {
    if (data_ != nullptr && cudaSetDevice(device_) == cudaSuccess) cudaFreeAsync(data_, get_stream());
  }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  void fill_with_zeros() { TROPOFIT_CHECK(cudaMemsetAsync(data_, 0, size_ * sizeof(T), get_stream())); }
  void copy_to(std::span<T> values) const { copy_to_host(data_, values); }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
  int device_ = 0;
};

/// Loads `Width` floats as float4 vectors. `source` must be aligned to 16 bytes.
template <int Width>
__device__ __forceinline__ void load_record(const float* source, float (&destination)[Width]) {
#pragma unroll
  for (int offset = 0; offset < Width; offset += 4) {
    const float4 vector = *reinterpret_cast<const float4*>(source + offset);
    destination[offset] = vector.x, destination[offset + 1] = vector.y, destination[offset + 2] = vector.z,
    destination[offset + 3] = vector.w;
  }
}

/// Returns 2^exponent in one instruction, accurate to 2 ulp. Subnormal results are flushed to 0.
__device__ __forceinline__ float approximate_exp2(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

}  // namespace tropofit::cuda
