// Reads and writes archives as HDF5 files.
#include "table/archive.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/huge_pages.hpp"
#include "table/hdf5/library.hpp"
#include "table/size_limits.hpp"

namespace tropofit {
namespace {

using hdf5::check_status;
using hdf5::Handle;

template <class T>
hid_t get_native_type() {
  if constexpr (std::is_same_v<T, double>) return H5T_NATIVE_DOUBLE;
  if constexpr (std::is_same_v<T, float>) return H5T_NATIVE_FLOAT;
  return sizeof(T) == 4 ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64;
}

/// Creates the parent groups of `path`. Groups that HDF5 creates implicitly would contain timestamps.
void create_parent_groups(hid_t file, const std::string& path, const std::string& previous_path) {
  // Paths arrive in sorted order, so a group exists if and only if it contains `previous_path`.
  for (auto slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (previous_path.starts_with(path.substr(0, slash + 1))) continue;
    const Handle group(H5Gcreate2(file, path.substr(0, slash).c_str(), H5P_DEFAULT,
                                  hdf5::create_properties_without_timestamps(H5P_GROUP_CREATE), H5P_DEFAULT));
  }
}

template <class T>
void write_array(hid_t file, const std::string& path, const std::vector<T>& values, std::size_t column_count) {
  if (column_count > 0 && values.size() % column_count != 0) {
    throw Error(fmt::format("array '{}' has {} values, which is not a multiple of its column count {}", path,
                            values.size(), column_count));
  }
  const auto write_dataset = [&](hid_t type, const void* data) {
    const auto shape = column_count > 0 ? std::vector<hsize_t>{values.size() / column_count, column_count}
                                        : std::vector<hsize_t>{values.size()};
    const Handle dataset = hdf5::create_dataset(file, path, type, shape);
    if (!values.empty()) check_status(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
  };
  if constexpr (std::is_same_v<T, std::string>) {
    const hdf5::FixedStrings strings(values);
    write_dataset(strings.type, strings.bytes.data());
  } else {
    write_dataset(get_native_type<T>(), values.data());
  }
}

template <class T>
std::vector<T> read_numbers(hid_t dataset, std::size_t value_count) {
  std::vector<T> values;
  reserve_and_prefault(values, value_count);
  values.resize(value_count);
  if (value_count > 0) {
    check_status(H5Dread(dataset, get_native_type<T>(), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }
  return values;
}

Array read_array(hid_t dataset, hsize_t file_bytes) {
  const Handle space(H5Dget_space(dataset));
  const std::vector<hsize_t> shape = hdf5::get_shape(space);
  const std::size_t value_count = check_status(H5Sget_simple_extent_npoints(space));
  if (shape.size() > 2) throw hdf5::Hdf5Error("an array has more than two dimensions");
  const Handle type(H5Dget_type(dataset));
  check_compression_ratio(static_cast<double>(value_count) * static_cast<double>(H5Tget_size(type)),
                          static_cast<double>(file_bytes), "an array in the file");
  const bool fits_32_bits = H5Tget_size(type) <= 4;
  Array array{.column_count = shape.size() == 2 ? shape[1] : 0};
  if (H5Tget_class(type) == H5T_STRING) {
    auto& strings = array.values.emplace<std::vector<std::string>>();
    hdf5::read_strings(
        type, value_count,
        [&](hid_t memory_type, void* buffer) {
          check_status(H5Dread(dataset, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer));
        },
        [&](std::string_view text) { strings.emplace_back(text); });
  } else if (H5Tget_class(type) == H5T_FLOAT && fits_32_bits) {
    array.values = read_numbers<float>(dataset, value_count);
  } else if (H5Tget_class(type) == H5T_FLOAT) {
    array.values = read_numbers<double>(dataset, value_count);
  } else if (fits_32_bits) {
    array.values = read_numbers<std::int32_t>(dataset, value_count);
  } else {
    array.values = read_numbers<std::int64_t>(dataset, value_count);
  }
  return array;
}

/// Returns std::nullopt if the attribute is neither a string nor a single number.
std::optional<Attribute> read_attribute(hid_t file, const char* name) {
  if (auto text = hdf5::read_text_attribute(file, name)) return std::move(*text);
  const std::vector<long double> numbers = hdf5::read_number_attribute(file, name);
  if (numbers.size() != 1) return std::nullopt;
  const Handle type(H5Aget_type(Handle(H5Aopen(file, name, H5P_DEFAULT))));
  if (H5Tget_class(type) == H5T_FLOAT) return static_cast<double>(numbers.front());
  return static_cast<std::int64_t>(numbers.front());
}

}  // namespace

void write_archive(const Archive& archive, const std::filesystem::path& path) {
  hdf5::write_file(path, [&](hid_t file) {
    for (const auto& entry : archive.attributes) {
      const auto write_value = [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          // A variable-length string would be stored in the global heap, which HDF5 reads without a checksum.
          const hdf5::FixedStrings text({&value, 1});
          hdf5::write_attribute(file, entry.first.c_str(), text.type, text.bytes.data());
        } else {
          hdf5::write_attribute(file, entry.first.c_str(), get_native_type<T>(), &value);
        }
      };
      std::visit(write_value, entry.second);
    }
    std::string previous_path;
    for (const auto& entry : archive.arrays) {
      create_parent_groups(file, entry.first, std::exchange(previous_path, entry.first));
      std::visit([&](const auto& values) { write_array(file, entry.first, values, entry.second.column_count); },
                 entry.second.values);
    }
  });
}

Archive read_archive(const std::filesystem::path& path) {
  Archive archive;
  hdf5::read_file(path, [&](hid_t file) {
    std::vector<std::string> names;
    check_status(H5Aiterate2(file, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, hdf5::collect_name<H5A_info_t>, &names));
    for (const std::string& name : names) {
      if (auto value = read_attribute(file, name.c_str())) archive.attributes.emplace(name, std::move(*value));
    }
    names.clear();
    check_status(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, hdf5::collect_name<H5L_info_t>, &names));
    hsize_t file_bytes = 0;
    check_status(H5Fget_filesize(file, &file_bytes));
    for (const std::string& name : names) {
      const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
      if (H5Iget_type(object) == H5I_DATASET) archive.arrays.emplace(name, read_array(object, file_bytes));
    }
  });
  return archive;
}

bool has_archive_attribute(const std::filesystem::path& path, const std::string& name) {
  std::error_code ignored_error;
  if (!std::filesystem::is_regular_file(path, ignored_error) || !hdf5::has_signature(path)) return false;
  bool has_attribute = false;
  hdf5::read_file(path, [&](hid_t file) { has_attribute = check_status(H5Aexists(file, name.c_str())) > 0; });
  return has_attribute;
}

}  // namespace tropofit
