// Allocates device memory and tracks the workspace budget of each GPU.
#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "memory.cuh"
#include "operations.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {
namespace {

constexpr std::size_t kMinWorkspaceBytes = std::size_t{1} << 12;

std::mutex workspace_mutex;
std::map<int, std::size_t> workspace_bytes_by_device;

int get_current_device() {
  int device = 0;
  TROPOFIT_CHECK(cudaGetDevice(&device));
  return device;
}

cudaMemPool_t get_memory_pool() {
  cudaMemPool_t pool = nullptr;
  TROPOFIT_CHECK(cudaDeviceGetDefaultMemPool(&pool, get_current_device()));
  return pool;
}

}  // namespace

void throw_out_of_memory(const std::string& operation) {
  throw DeviceMemoryError("the GPU is out of memory: " + operation +
                          " failed. Stop other processes that use the GPU, or use --device cpu");
}

void* allocate_device_memory(std::size_t bytes) {
  void* memory = nullptr;
  cudaError_t status = cudaMallocAsync(&memory, bytes, get_stream());
  if (status == cudaErrorMemoryAllocation) {
    // The pool may hold enough memory that is fragmented, or whose release is pending in another stream.
    cudaGetLastError();
    TROPOFIT_CHECK(cudaDeviceSynchronize());
    TROPOFIT_CHECK(cudaMemPoolTrimTo(get_memory_pool(), 0));
    status = cudaMallocAsync(&memory, bytes, get_stream());
  }
  if (status != cudaSuccess) {
    check_cuda_status(status, ("an allocation of " + std::to_string(bytes) + " bytes").c_str(), __FILE_NAME__,
                      __LINE__);
  }
  return memory;
}

std::size_t get_workspace_bytes() {
  const std::scoped_lock lock(workspace_mutex);
  return workspace_bytes_by_device.at(get_current_device());
}

std::size_t initialize_device_memory() {
  constexpr std::size_t kMinWorkspaceCount = 8;
  // Work units allocate repeatedly, so the pool retains freed memory.
  std::uint64_t release_threshold = UINT64_MAX;
  TROPOFIT_CHECK(cudaMemPoolSetAttribute(get_memory_pool(), cudaMemPoolAttrReleaseThreshold, &release_threshold));
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  TROPOFIT_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
  const std::size_t workspace_bytes =
      std::clamp(free_bytes / kMinWorkspaceCount, kMinWorkspaceBytes, kMaxWorkspaceBytes);
  const std::scoped_lock lock(workspace_mutex);
  workspace_bytes_by_device[get_current_device()] = workspace_bytes;
  return free_bytes / workspace_bytes;
}

bool shrink_workspace(int device) {
  const std::scoped_lock lock(workspace_mutex);
  std::size_t& bytes = workspace_bytes_by_device.at(device);
  return std::exchange(bytes, std::max(bytes / 4, kMinWorkspaceBytes)) > kMinWorkspaceBytes;
}

}  // namespace tropofit::cuda
