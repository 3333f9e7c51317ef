// Peak throughput and memory use of a device, for benchmarks.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace tropofit {

enum Resource { kExponentials, kMatrixFlops, kVectorFlops, kMemoryBytes, kResourceCount };

/// The minimum amount of each Resource that a workload requires.
using WorkCounters = std::array<std::atomic<double>, kResourceCount>;

class DeviceMetrics {
 public:
  virtual ~DeviceMetrics() = default;
  /// Returns the peak throughput of each Resource, per second.
  [[nodiscard]] virtual std::array<double, kResourceCount> get_peak_rates() const = 0;
  /// Returns the peak memory use since the previous call.
  [[nodiscard]] virtual std::size_t get_and_reset_peak_bytes() const = 0;
};

}  // namespace tropofit
