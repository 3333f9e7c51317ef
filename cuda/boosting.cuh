// Gradient boosting of several fits of one group in shared kernel launches.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/forest_operations.hpp"
#include "forest_types.cuh"

namespace tropofit::cuda {

/// Returns the number of boosted fits on `row_count` rows that can run concurrently within `budget_bytes`, at least 1.
std::size_t count_concurrent_fits(std::size_t row_count, const forest::TreeParameters& parameters,
                                  std::size_t budget_bytes);

/// Implements `ForestBuilder::build_forests` for boosted fits, all concurrently. The host synchronises only to download
/// results: at the end, and whenever a result buffer is full. A nonzero `ForestRequest::trees_per_batch` sets the
/// capacity of those buffers.
std::vector<forest::ForestResult> boost_fits(const DeviceRows& rows, std::span<const forest::ForestRequest> requests,
                                             const ProgressCallback& on_progress);

}  // namespace tropofit::cuda
