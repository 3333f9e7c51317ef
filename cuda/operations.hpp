// Factories for the CUDA implementations of the back-end interfaces.
#pragma once

#include <cstddef>
#include <memory>

#include "backend/backend.hpp"

namespace tropofit::cuda {

/// The upper bound of `get_workspace_bytes`. This constant is independent of free memory, so it may determine how work
/// is divided into units.
inline constexpr std::size_t kMaxWorkspaceBytes = std::size_t{1} << 30;

std::unique_ptr<grnn::Operations> make_grnn_operations(int device);
std::unique_ptr<bpnn::Operations> make_bpnn_operations(int device);
std::unique_ptr<forest::Operations> make_forest_operations(int device);
std::unique_ptr<DeviceMetrics> make_device_metrics(int device);

}  // namespace tropofit::cuda
