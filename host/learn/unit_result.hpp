// Serializes a work unit's results for the journal or for another process.
#pragma once

#include <span>

#include "learn/regressor.hpp"

namespace tropofit {

void save_unit_result(std::span<const OutputSlice> output_slices, Archive& archive);

/// Throws an InputError if `archive` does not match `output_slices`.
void load_unit_result(std::span<const OutputSlice> output_slices, const Regressor& regressor,
                      const TrainingOptions& training, Archive& archive);

}  // namespace tropofit
