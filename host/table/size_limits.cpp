// Checks the memory limit and the decompression limit.
#include "table/size_limits.hpp"

#include <fmt/format.h>

#include <cmath>

#include "tropofit/error.hpp"

namespace tropofit {

std::string format_bytes(double bytes) {
  const double megabytes = std::ceil(bytes / 0x1p20);
  return megabytes < 1024 ? fmt::format("{:.0f} MB", megabytes)
                          : fmt::format("{:.1f} GB", std::ceil(megabytes / 102.4) / 10);
}

void check_memory_limit(double bytes, const ReadOptions& options, std::string_view source) {
  if (bytes <= static_cast<double>(options.most_bytes)) return;
  throw TooLarge(fmt::format("{} needs about {} of memory, but the limit is {}", source, format_bytes(bytes),
                             format_bytes(static_cast<double>(options.most_bytes))),
                 bytes);
}

void check_compression_ratio(double decompressed_bytes, double file_bytes, std::string_view name) {
  constexpr double kBaseLimitBytes = 0x1p28, kMaxRatio = 100;
  if (decompressed_bytes <= kBaseLimitBytes + kMaxRatio * file_bytes) return;
  throw InputError(
      fmt::format("{} exceeds the decompression limit of {} plus {} times its size. If the file is valid, "
                  "decompress it first",
                  name, format_bytes(kBaseLimitBytes), kMaxRatio));
}

}  // namespace tropofit
