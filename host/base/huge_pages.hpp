// Reduces the page faults of large arrays.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace tropofit {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Calls madvise with `advice` on the complete pages in [start, start + bytes). The kernel may ignore the advice.
inline void advise_pages(void* start, std::size_t bytes, int advice) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page_bytes, page_bytes, start, bytes) != nullptr) madvise(start, bytes - bytes % page_bytes, advice);
}

/// Reserves capacity for `count` elements that will be written immediately. Page faults would take longer than reading
/// a file into the array, so this requests huge pages or, for a small array, populates all pages in one call.
template <class T>
void reserve_and_prefault(std::vector<T>& values, std::size_t count) {
  values.reserve(count);
#ifdef MADV_POPULATE_WRITE
  const std::size_t bytes = count * sizeof(T);
  advise_pages(values.data(), bytes, bytes >= 2 * kHugePageBytes ? MADV_HUGEPAGE : MADV_POPULATE_WRITE);
#endif
}

}  // namespace tropofit
