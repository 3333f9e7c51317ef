// Wraps the HDF5 C library with a global lock, RAII handles and exceptions.
#pragma once

#include <hdf5.h>

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tropofit/error.hpp"

namespace tropofit::hdf5 {

/// The global lock, required for every HDF5 call. It is not recursive. It also disables HDF5's error output on stderr.
class Lock {
 public:
  Lock();

 private:
  std::unique_lock<std::mutex> lock_;
};

/// Releases this thread's Lock within a scope that makes no HDF5 calls. Required around parallel work.
class ScopedUnlock {
 public:
  ScopedUnlock();
  ScopedUnlock(const ScopedUnlock&) = delete;
  ScopedUnlock& operator=(const ScopedUnlock&) = delete;
  ~ScopedUnlock();
};

/// A failed HDF5 call. `read_file` and `write_file` add the file name to the message.
class Hdf5Error : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_hdf5_error();

template <class Status>
Status check_status(Status status) {
  if (status < 0) throw_hdf5_error();
  return status;
}

/// Owns an HDF5 identifier of any type.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(check_status(id)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// Returns true if the file is HDF5, with or without a user block. Does not initialise the library.
bool has_signature(const std::filesystem::path& path);

/// Calls `read` with the open file while holding the Lock. Converts an Hdf5Error to an InputError.
void read_file(const std::filesystem::path& path, const std::function<void(hid_t)>& read);

/// Calls `write` with a new file while holding the Lock. The write is atomic, and the file contains no timestamps.
void write_file(const std::filesystem::path& path, const std::function<void(hid_t)>& write);

/// The non-atomic form of `write_file`: writes directly to `path`. Error messages use `display_path`.
void write_in_place(const std::filesystem::path& path, const std::filesystem::path& display_path,
                    const std::function<void(hid_t)>& write);

/// Opens a file for reading. The caller must hold the Lock.
Handle open_file(const std::filesystem::path& path);

/// Opens a dataset with a cache for its current chunk, so that reading in blocks decompresses each chunk once.
Handle open_dataset(hid_t file, const std::string& path);

/// Returns creation properties of `property_class` that disable object timestamps.
Handle create_properties_without_timestamps(hid_t property_class);

/// Returns the extents of a dataspace; empty for a scalar.
std::vector<hsize_t> get_shape(hid_t space);

/// An HDF5 iteration callback that appends `name` to `names`, a `std::vector<std::string>`.
template <class Info>
herr_t collect_name(hid_t /*parent*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

/// Returns the link names of `group`, in creation order if the group tracks it, and otherwise alphabetically.
std::vector<std::string> list_children(hid_t group);

/// Reads `value_count` strings of a fixed-length or variable-length `file_type`. `read` fills a buffer in the memory
/// type passed to it. `on_string` receives each string without padding, with the Lock released.
void read_strings(hid_t file_type, std::size_t value_count, const std::function<void(hid_t, void*)>& read,
                  const std::function<void(std::string_view)>& on_string);

/// Strings stored contiguously, each padded to `width` bytes.
struct FixedStrings {
  explicit FixedStrings(std::span<const std::string> strings, std::size_t min_width = 1);

  std::size_t width;
  std::string bytes;
  Handle type;
};

/// Returns std::nullopt if the attribute is absent or is not a string.
std::optional<std::string> read_text_attribute(hid_t object, const char* name);

/// Returns an empty vector if the attribute is absent or not numeric. A long double represents any 64-bit integer.
std::vector<long double> read_number_attribute(hid_t object, const char* name);

void write_attribute(hid_t object, const char* name, hid_t type, const void* value);
void write_attribute(hid_t object, const char* name, const std::string& text);

Handle create_dataset(hid_t parent, const std::string& name, hid_t type, std::span<const hsize_t> shape);

/// A range of rows of a dataset: its selection in the file, and a memory dataspace of the same shape.
struct Hyperslab {
  Hyperslab(hid_t dataset, std::size_t axis, hsize_t first_row, hsize_t row_count);

  Handle file_space, memory_space;
};

}  // namespace tropofit::hdf5
