// Reads contiguous datasets with pread, and decompresses gzip chunks with libdeflate.
#include "table/hdf5/storage.hpp"

#include <fmt/format.h>
#include <libdeflate.h>
#include <tbb/parallel_for.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

namespace tropofit::hdf5 {
namespace {

/// The decompressed size of the batch of chunks that is read before decoding starts.
constexpr std::size_t kBatchBytes = std::size_t{1} << 24;

using Bytes = std::vector<unsigned char>;

std::vector<H5Z_filter_t> get_filters(hid_t properties) {
  std::vector<H5Z_filter_t> filters(check_status(H5Pget_nfilters(properties)));
  for (unsigned index = 0; index < filters.size(); ++index) {
    filters[index] = check_status(H5Pget_filter2(properties, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr));
  }
  return filters;
}

/// Inverts the shuffle filter, which stores the first byte of every value, then the second byte, and so on.
template <std::size_t kWidth>
void unshuffle_bytes(const unsigned char* __restrict planes, std::size_t row_count, unsigned char* __restrict values) {
  for (std::size_t row = 0; row < row_count; ++row) {
    for (std::size_t byte = 0; byte < kWidth; ++byte) values[row * kWidth + byte] = planes[byte * row_count + row];
  }
}

/// Decompresses the chunks of one task into reused buffers.
class Inflater {
 public:
  Inflater(std::size_t row_count, std::size_t width, bool is_shuffled)
      : row_count_(row_count),
        width_(width),
        inflated_(row_count * width),
        values_(is_shuffled && width > 1 ? row_count * width : 0) {
    if (!decompressor_) throw std::bad_alloc();
  }

  const void* inflate_chunk(const Bytes& chunk) {
    if (libdeflate_zlib_decompress(decompressor_.get(), chunk.data(), chunk.size(), inflated_.data(), inflated_.size(),
                                   nullptr) != LIBDEFLATE_SUCCESS) {
      throw Hdf5Error("cannot decompress a chunk");
    }
    if (values_.empty()) return inflated_.data();
    (width_ == 2   ? unshuffle_bytes<2>
     : width_ == 4 ? unshuffle_bytes<4>
                   : unshuffle_bytes<8>)(inflated_.data(), row_count_, values_.data());
    return values_.data();
  }

 private:
  std::size_t row_count_, width_;
  Bytes inflated_, values_;
  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor_{
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor};
};

/// Reads a raw chunk. Returns false if the chunk was never written, or if a filter was skipped for it.
bool read_chunk(hid_t dataset, std::span<const hsize_t> offset, Bytes& chunk) {
  hsize_t size = 0;
  if (H5Dget_chunk_storage_size(dataset, offset.data(), &size) < 0 || size == 0) return false;
  chunk.resize(size);
  std::uint32_t skipped_filter_mask = 0;
#if H5_VERS_MAJOR >= 2
  std::size_t capacity = size;
  check_status(H5Dread_chunk2(dataset, H5P_DEFAULT, offset.data(), &skipped_filter_mask, chunk.data(), &capacity));
#else
  check_status(H5Dread_chunk(dataset, H5P_DEFAULT, offset.data(), &skipped_filter_mask, chunk.data()));
#endif
  return skipped_filter_mask == 0;
}

}  // namespace

void Extent::read_bytes(std::size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t read_size = pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(start + offset));
    if (read_size <= 0) throw Hdf5Error("a dataset extends beyond the readable part of the file");
    bytes = bytes.subspan(read_size);
    offset += read_size;
  }
}

std::optional<Extent> find_extent(hid_t dataset, std::size_t bytes) {
  const haddr_t start = H5Dget_offset(dataset);
  if (start == HADDR_UNDEF || H5Dget_storage_size(dataset) != bytes) return std::nullopt;
  void* descriptor = nullptr;
  check_status(H5Fget_vfd_handle(Handle(H5Iget_file_id(dataset)), H5P_DEFAULT, &descriptor));
  return Extent{*static_cast<int*>(descriptor), start};
}

bool has_gzip_chunks(hid_t dataset) {
  const std::vector<H5Z_filter_t> filters = get_filters(Handle(H5Dget_create_plist(dataset)));
  return filters == std::vector{H5Z_FILTER_DEFLATE} || filters == std::vector{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE};
}

bool read_gzip_chunks(hid_t dataset, std::size_t axis, std::size_t row_count, const RowCallback& on_rows) {
  const Handle properties(H5Dget_create_plist(dataset));
  const bool is_shuffled = get_filters(properties).front() == H5Z_FILTER_SHUFFLE;
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = check_status(H5Pget_chunk(properties, extents.size(), extents.data()));
  const std::size_t chunk_row_count = std::exchange(extents[axis], 1);
  if (std::count(extents.begin(), extents.end(), 1) != rank) return false;
  const std::size_t width = H5Tget_size(Handle(H5Dget_type(dataset)));

  const std::size_t chunk_count = (row_count + chunk_row_count - 1) / chunk_row_count;
  std::vector<Bytes> batch(std::min(chunk_count, 1 + kBatchBytes / (chunk_row_count * width)));
  std::vector<hsize_t> offset(rank);
  for (std::size_t batch_begin = 0; batch_begin < chunk_count; batch_begin += batch.size()) {
    const std::size_t batch_end = std::min(chunk_count, batch_begin + batch.size());
    for (std::size_t chunk_index = batch_begin; chunk_index < batch_end; ++chunk_index) {
      offset[axis] = chunk_index * chunk_row_count;
      if (!read_chunk(dataset, offset, batch[chunk_index - batch_begin])) return false;
    }
    const auto decode_chunks = [&](const tbb::blocked_range<std::size_t>& range) {
      Inflater inflater(chunk_row_count, width, is_shuffled);
      for (std::size_t chunk_index = range.begin(); chunk_index < range.end(); ++chunk_index) {
        const std::size_t first_row = chunk_index * chunk_row_count;
        on_rows(inflater.inflate_chunk(batch[chunk_index - batch_begin]), first_row,
                std::min(chunk_row_count, row_count - first_row));
      }
    };
    const ScopedUnlock unlock;
    tbb::parallel_for(tbb::blocked_range(batch_begin, batch_end), decode_chunks);
  }
  return true;
}

void check_filters(hid_t dataset) {
  for (const H5Z_filter_t filter : get_filters(Handle(H5Dget_create_plist(dataset)))) {
    if (H5Zfilter_avail(filter) > 0) continue;
    throw InputError(
        fmt::format("the dataset is compressed with filter {}, which this HDF5 library lacks. "
                    "Write it with gzip, or set HDF5_PLUGIN_PATH",
                    filter));
  }
}

}  // namespace tropofit::hdf5
