// Limits on the memory and the decompressed size of an input file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tropofit/table.hpp"

namespace tropofit {

/// The approximate memory of one distinct label, including its hash table entry.
inline constexpr std::size_t kBytesPerLabel = 160;

/// Formats `bytes` as, for example, "1.2 GB", rounded up.
std::string format_bytes(double bytes);

/// Returns the bytes that a row of `column_count` values counts against `ReadOptions::most_bytes`.
inline std::size_t compute_bytes_per_row(const ReadOptions& options, std::size_t column_count) {
  return sizeof(double) * column_count + options.extra_bytes_per_row;
}

/// Throws a TooLarge if `bytes` exceeds `options.most_bytes`.
void check_memory_limit(double bytes, const ReadOptions& options, std::string_view source);

/// Rejects decompression bombs: throws an InputError if `decompressed_bytes` exceeds 256 MB + 100 * `file_bytes`.
void check_compression_ratio(double decompressed_bytes, double file_bytes, std::string_view name);

}  // namespace tropofit
