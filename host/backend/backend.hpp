// The interface between regressors and devices. It is header-only, because the CUDA plug-in also implements it.
#pragma once

#include <functional>
#include <string>

#include "backend/bpnn_operations.hpp"
#include "backend/device_metrics.hpp"
#include "backend/forest_operations.hpp"
#include "backend/grnn_operations.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

/// Thrown when a device allocation fails. The device remains usable, and the failed operation has released its memory.
class DeviceMemoryError : public Error {
 public:
  using Error::Error;
};

/// The operations of one device. They may be called concurrently from several threads.
struct Backend {
  std::string name;              ///< The value of `--device`: "cpu" or "cuda:N".
  std::string hardware;          ///< Human-readable description of the device.
  int max_concurrent_units = 0;  ///< Limit imposed by device memory; 0 for one work unit per thread.
  const grnn::Operations* grnn = nullptr;
  const bpnn::Operations* bpnn = nullptr;
  const forest::Operations* forest = nullptr;
  const DeviceMetrics* metrics = nullptr;
  /// Reduces the batch size of later operations without changing their results. Returns false if it is already minimal.
  std::function<bool()> shrink_workspace = [] { return false; };
};

}  // namespace tropofit
