// Checks a device against the CPU before any work is scheduled on it.
#pragma once

#include "backend/backend.hpp"

namespace tropofit {

/// Runs one small fit of each regressor that has dedicated kernels, on `backend` and on the CPU. Throws an Error that
/// names the first regressor that fails or whose predictions differ.
void run_self_test(const Backend& backend);

}  // namespace tropofit
