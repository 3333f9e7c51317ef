// Stores the small arrays of many group models in a few datasets, because HDF5 takes about 30 microseconds to open each
// dataset. docs/files.md specifies the layout.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "table/archive.hpp"

namespace tropofit {

/// One array for each element type.
using ArrayPools = std::array<Array, std::variant_size_v<decltype(Array::values)>>;

class ArrayPacker {
 public:
  /// `archive` must outlive the packer. Packing is disabled if `group_count` is at most 256.
  ArrayPacker(Archive& archive, std::size_t group_count);

  /// Adds the arrays of the next group model. "{}" in their paths is replaced by the group's index.
  void add_group(std::map<std::string, Array> arrays);
  /// Writes the packed datasets, if any.
  void write_packed_arrays();

 private:
  Archive& archive_;
  bool is_enabled_;
  std::int32_t group_index_ = 0;
  std::vector<std::string> paths_;
  std::vector<std::int32_t> index_;
  ArrayPools pools_;
};

class ArrayUnpacker {
 public:
  /// Moves any packed datasets out of `archive`, which must outlive the unpacker. The constructor and
  /// `unpack_next_group` throw an InputError if the packed index is invalid.
  explicit ArrayUnpacker(Archive& archive);

  /// Inserts the packed arrays of the next group model into the archive, and removes those of the previous one.
  void unpack_next_group();

 private:
  Archive& archive_;
  std::int32_t group_index_ = 0;
  std::vector<std::string> paths_, unpacked_paths_;
  std::vector<std::int32_t> index_;
  std::size_t index_offset_ = 0;
  ArrayPools pools_;
  std::array<std::size_t, std::tuple_size_v<ArrayPools>> pool_offsets_{};
};

}  // namespace tropofit
