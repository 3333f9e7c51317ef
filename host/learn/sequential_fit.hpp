// Fits that run inside another work unit.
#pragma once

#include <memory>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit {

/// Runs the work units of `regressor` in sequence, and returns one result per grid point.
std::vector<GridPointResult> fit_sequentially(const Regressor& regressor, std::shared_ptr<const Problem> problem,
                                              const TrainingOptions& training, const Backend& backend,
                                              const ProgressCallback& on_progress);

}  // namespace tropofit
