// The harness of the libFuzzer targets. Each defines `fuzz_input`, which may throw only an InputError.
#pragma once

#include <sys/mman.h>
#include <tbb/global_control.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tropofit/error.hpp"

void fuzz_input(std::string_view bytes);

/// Writes `bytes` to an in-memory file and returns its path. The next call overwrites the file.
inline std::string write_memory_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(descriptor);
}

/// Calls `read`, and returns false if it throws an InputError.
inline bool is_accepted(const auto& read) {
  try {
    read();
    return true;
  } catch (const tropofit::InputError&) {
    return false;
  }
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism, 1);
  is_accepted([&] { fuzz_input({reinterpret_cast<const char*>(bytes), size}); });
  return 0;
}
