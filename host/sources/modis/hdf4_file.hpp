// Reads the scientific datasets of an HDF4 file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "base/buffer.hpp"

namespace tropofit::sources {

struct GridShape {
  std::size_t row_count = 0, column_count = 0;
  std::size_t depth = 1;

  [[nodiscard]] std::size_t get_cell_count() const { return row_count * column_count; }
};

/// An open HDF4 file. Methods throw a CorruptRecordError if a library call fails. The library is not thread-safe, so
/// each object holds a global lock for its lifetime.
class Hdf4File {
 public:
  static bool has_signature(const std::filesystem::path& path);

  explicit Hdf4File(const std::filesystem::path& path);
  Hdf4File(const Hdf4File&) = delete;
  Hdf4File& operator=(const Hdf4File&) = delete;
  ~Hdf4File();

  [[nodiscard]] bool has_dataset(const char* dataset_name) const;
  [[nodiscard]] GridShape get_shape(const char* dataset_name) const;
  /// Returns the raw values of a dataset of shape `expected_shape`; only the first layer if it has a third dimension.
  /// T is uint8_t, int16_t, float or double, and must have the stored type's size.
  template <class T>
  [[nodiscard]] Buffer<T> read_dataset(const char* dataset_name, GridShape expected_shape) const;
  /// Returns element `index` of a dataset's numeric attribute, or `fallback` if that element does not exist.
  [[nodiscard]] double read_numeric_attribute(const char* dataset_name, const char* attribute_name, double fallback,
                                              int index = 0) const;
  /// Returns a global text attribute, or an empty string if it does not exist.
  [[nodiscard]] std::string read_text_attribute(const char* attribute_name) const;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  std::int32_t id_;
};

}  // namespace tropofit::sources
