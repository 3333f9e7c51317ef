// Computes the weights of a blend.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tropofit::best {

/// Returns nonnegative weights that sum to 1 and approximately minimize the squared error of the blend. `errors` is
/// [model][row]. Rows with the same value in `blocks`, any integer, are resampled together. If `blocks` is empty, rows
/// are independent.
std::vector<double> compute_blend_weights(std::span<const std::vector<double>> errors,
                                          std::span<const std::int32_t> blocks, std::uint64_t key);

}  // namespace tropofit::best
