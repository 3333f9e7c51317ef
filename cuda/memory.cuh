// The memory pool and the workspace budget of each GPU.
#pragma once

#include <cstddef>

namespace tropofit::cuda {

/// Configures the current device's pool, and derives its workspace size from its free memory. Returns the number of
/// workspaces that fit in the free memory.
std::size_t initialize_device_memory();

/// Divides the workspace size of `device` by 4. Returns false if the size is already at its minimum.
bool shrink_workspace(int device);

}  // namespace tropofit::cuda
