// Encodes features as float32 codes and as ranks.
#pragma once

#include <span>

#include "backend/forest_operations.hpp"
#include "learn/problem.hpp"

namespace tropofit::forest {

/// Returns the codes as [row][feature].
Buffer<float> encode_features(const Features& features, std::span<const FeatureEncoding> encodings);

/// Returns the codes and ranks. Values that differ in float64 get different ranks and codes, except sines that differ
/// only by rounding.
RankedRows rank_rows(const Features& features);

}  // namespace tropofit::forest
