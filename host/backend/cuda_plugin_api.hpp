// The entry points of the CUDA plug-in. If no GPU is usable, both throw an Error that states the cause.
#pragma once

#include "backend/backend.hpp"

extern "C" {

int tropofit_count_gpus();

/// Initialises the GPU `ordinal` and returns its back end, which remains valid until the process exits.
const tropofit::Backend* tropofit_open_gpu(int ordinal);
}
