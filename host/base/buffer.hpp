// An aligned, uninitialised vector for large arrays.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>
#include <vector>

#include "base/huge_pages.hpp"

namespace tropofit {

/// Aligns allocations for SIMD, leaves trivial elements uninitialised, and requests huge pages to reduce page faults.
template <class T>
struct BufferAllocator {
  using value_type = T;
  static constexpr std::size_t kCacheLineBytes = 64;

  BufferAllocator() = default;
  template <class U>
  explicit BufferAllocator(const BufferAllocator<U>& /*other*/) {}
  bool operator==(const BufferAllocator&) const = default;

  T* allocate(std::size_t count) {
    const std::size_t bytes = count * sizeof(T);
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= kHugePageBytes ? kHugePageBytes : kCacheLineBytes, bytes) != 0) {
      throw std::bad_alloc();
    }
    if (bytes >= kHugePageBytes) advise_pages(memory, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) { std::free(memory); }

  template <class... Arguments>
  void construct(T* address, Arguments&&... arguments) {
    if constexpr (sizeof...(Arguments) == 0) {
      new (address) T;
    } else {
      new (address) T(std::forward<Arguments>(arguments)...);
    }
  }
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace tropofit
