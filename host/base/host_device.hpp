// Integer and random-number functions that compile for both the host and the GPU.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define TROPOFIT_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TROPOFIT_HOST_DEVICE [[gnu::always_inline]] inline
#endif

namespace tropofit {

inline constexpr int kFeatureBits = 6;
inline constexpr int kMaxFeatures = 1 << kFeatureBits;

template <class Integer>
TROPOFIT_HOST_DEVICE constexpr Integer ceil_divide(Integer value, int divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
TROPOFIT_HOST_DEVICE constexpr Integer round_up(Integer value, int multiple) {
  return ceil_divide(value, multiple) * multiple;
}

/// Returns the 64 random bits at index `counter` of the stream `key` (SplitMix64; Steele, Lea and Flood 2014). The
/// result can also be used as the key of a sub-stream.
TROPOFIT_HOST_DEVICE std::uint64_t draw_random_bits(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/// Maps random `bits` to [0, limit). Requires `limit` < 2^27; the relative bias of each value is then below 2^-10.
TROPOFIT_HOST_DEVICE std::uint32_t reduce_to_range(std::uint64_t bits, std::uint32_t limit) {
  return static_cast<std::uint32_t>((bits >> 27) * limit >> 37);
}

}  // namespace tropofit
