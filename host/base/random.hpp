// Host-side random sampling that, unlike <random>, gives identical results with every standard library.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "base/host_device.hpp"

namespace tropofit {

/// Identifies an independent sub-stream of a seed.
enum class RandomStream : std::uint64_t {
  kFolds,
  kBootstrap,
  kHoldOut,
  kWeights,
  kInnerFolds,
  kImportance,
  kErrorModel
};

inline std::uint64_t make_stream_key(std::uint64_t seed, RandomStream stream, int fold = 0) {
  return draw_random_bits(draw_random_bits(draw_random_bits(0, seed), static_cast<std::uint64_t>(stream)), fold);
}

/// Returns a uniform random number in [-1, 1).
inline double draw_signed_uniform(std::uint64_t key, std::uint64_t counter) {
  return static_cast<double>(draw_random_bits(key, counter) >> 11) * 0x1p-52 - 1;
}

template <class Item>
void shuffle_items(std::vector<Item>& items, std::uint64_t key) {
  for (std::size_t remaining_count = items.size(); remaining_count > 1; --remaining_count) {
    std::swap(items[remaining_count - 1],
              items[reduce_to_range(draw_random_bits(key, remaining_count), remaining_count)]);
  }
}

/// Returns 0, 1, ..., count - 1.
inline std::vector<std::uint32_t> make_indices(std::size_t count) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace tropofit
