// Integer keys for sorting rows by a float value.
#pragma once

#include <bit>
#include <cstdint>

namespace tropofit {

/// Returns a key that orders by `value`, then by `row`, which is stored in the low 32 bits. -0 and +0 compare equal.
inline std::uint64_t make_sort_key(float value, std::uint32_t row) {
  const auto bits = std::bit_cast<std::uint32_t>(value + 0.0F);
  return std::uint64_t{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | row;
}

}  // namespace tropofit
