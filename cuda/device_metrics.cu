// A GPU's peak throughput, derived from its clock rates and architecture, and its peak memory use.
#include <cstdint>

#include "operations.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {
namespace {

class CudaMetrics final : public DeviceMetrics {
 public:
  explicit CudaMetrics(int device) : device_(device) {}

  // Operation counts are per multiprocessor and clock cycle. Data-centre GPUs have a minor compute capability of 0.
  [[nodiscard]] std::array<double, kResourceCount> get_peak_rates() const override {
    const double cycles_per_second =
        get_attribute(cudaDevAttrMultiProcessorCount) * get_attribute(cudaDevAttrClockRate) * 1e3;
    const bool is_ampere = get_attribute(cudaDevAttrComputeCapabilityMajor) == 8;
    const bool is_data_centre = get_attribute(cudaDevAttrComputeCapabilityMinor) == 0;
    const double tensor_flops_per_cycle = !is_data_centre ? 1024 : is_ampere ? 2048 : 4096;
    const double vector_flops_per_cycle = is_data_centre && is_ampere ? 128 : 256;
    const double bytes_per_second =
        2e3 * get_attribute(cudaDevAttrMemoryClockRate) * get_attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
    constexpr int kExponentialsPerCycle = 16;
    return {kExponentialsPerCycle * cycles_per_second, tensor_flops_per_cycle * cycles_per_second,
            vector_flops_per_cycle * cycles_per_second, bytes_per_second};
  }

  [[nodiscard]] std::size_t get_and_reset_peak_bytes() const override {
    cudaMemPool_t pool = nullptr;
    std::uint64_t peak_bytes = 0;
    std::uint64_t zero = 0;
    TROPOFIT_CHECK(cudaDeviceGetDefaultMemPool(&pool, device_));
    TROPOFIT_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak_bytes));
    TROPOFIT_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero));
    return peak_bytes;
  }

 private:
  [[nodiscard]] double get_attribute(cudaDeviceAttr attribute) const {
    int value = 0;
    TROPOFIT_CHECK(cudaDeviceGetAttribute(&value, attribute, device_));
    return value;
  }

  int device_;
};

}  // namespace

std::unique_ptr<DeviceMetrics> make_device_metrics(int device) { return std::make_unique<CudaMetrics>(device); }

}  // namespace tropofit::cuda
