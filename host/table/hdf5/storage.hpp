// Reads the common dataset layouts without holding the Lock. The HDF5 library is single-threaded, and its zlib
// decompresses more slowly than libdeflate.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "table/hdf5/library.hpp"

namespace tropofit::hdf5 {

/// The file location of a contiguous dataset. Valid while the dataset is open.
struct Extent {
  int descriptor;
  std::size_t start;

  /// Reads `bytes` at `offset` within the dataset. Does not require the Lock.
  void read_bytes(std::size_t offset, std::span<std::byte> bytes) const;
};

/// Returns std::nullopt unless the dataset is contiguous and has the size `bytes`.
std::optional<Extent> find_extent(hid_t dataset, std::size_t bytes);

/// Receives `value_count` values in the file's type, starting at `first_row`. Called concurrently from several threads.
using RowCallback = std::function<void(const void* values, std::size_t first_row, std::size_t value_count)>;

/// Returns true if the dataset's only filter is gzip, optionally preceded by shuffle.
bool has_gzip_chunks(hid_t dataset);

/// Reads a dataset that satisfies `has_gzip_chunks` and has `row_count` rows along `axis`. Returns false if it has
/// unwritten or irregular chunks; `on_rows` may already have received some rows.
bool read_gzip_chunks(hid_t dataset, std::size_t axis, std::size_t row_count, const RowCallback& on_rows);

/// Throws an InputError if the dataset needs a filter that this HDF5 library lacks.
void check_filters(hid_t dataset);

}  // namespace tropofit::hdf5
