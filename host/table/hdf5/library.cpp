// Implements locking, error handling, file access and attribute access for the HDF5 C library.
#include "table/hdf5/library.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "table/value_parsing.hpp"

namespace tropofit::hdf5 {
namespace {

std::mutex library_mutex;

Handle create_file_access_properties() {
  Handle properties(H5Pcreate(H5P_FILE_ACCESS));
  // Force the sec2 driver, whose handle is a file descriptor, regardless of HDF5_DRIVER.
  check_status(H5Pset_fapl_sec2(properties));
  // Cluster file systems often do not support locks, and output files are not visible until they are complete.
  check_status(H5Pset_file_locking(properties, false, true));
  // Without the sieve buffer, a write error is reported by the call that causes it.
  check_status(H5Pset_sieve_buf_size(properties, 0));
  // Keep the metadata cache small: it counts on-disk bytes but uses about ten times as much memory, and each object is
  // visited once.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  check_status(H5Pget_mdc_config(properties, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = std::size_t{1} << 19;
  check_status(H5Pset_mdc_config(properties, &cache));
  return properties;
}

Handle create_utf8_type(std::size_t size) {
  Handle type(H5Tcopy(H5T_C_S1));
  check_status(H5Tset_size(type, size));
  check_status(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

struct OpenAttribute {
  OpenAttribute(hid_t object, const char* name)
      : id(H5Aopen(object, name, H5P_DEFAULT)),
        type(H5Aget_type(id)),
        value_count(check_status(H5Sget_simple_extent_npoints(Handle(H5Aget_space(id))))) {}

  Handle id, type;
  std::size_t value_count;
};

}  // namespace

Lock::Lock() : lock_(library_mutex) {
  // HDF5's exit handler crashes on a file that could not be closed because the disk was full.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

ScopedUnlock::ScopedUnlock() { library_mutex.unlock(); }
ScopedUnlock::~ScopedUnlock() { library_mutex.lock(); }

void throw_hdf5_error() {
  std::string cause;
  const auto copy_innermost_error = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_innermost_error, &cause);
  // Extract the system error message from HDF5's dump of the call's arguments.
  constexpr std::string_view kSystemMessage = "error message = '";
  if (const std::size_t offset = cause.find(kSystemMessage); offset != std::string::npos) {
    cause.erase(0, offset + kSystemMessage.size());
    cause = cause.substr(0, cause.find('\''));
  }
  throw Hdf5Error(cause);
}

bool has_signature(const std::filesystem::path& path) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  std::ifstream file(path, std::ios::binary);
  std::array<char, kSignature.size()> bytes{};
  for (std::streamoff offset = 0; file.seekg(offset).read(bytes.data(), bytes.size());
       offset = std::max<std::streamoff>(512, 2 * offset)) {
    if (std::ranges::equal(bytes, kSignature)) return true;
  }
  return false;
}

void read_file(const std::filesystem::path& path, const std::function<void(hid_t)>& read) {
  check_readable(path);
  if (!has_signature(path)) throw InputError(fmt::format("{} is not an HDF5 file", path.string()));
  const Lock lock;
  try {
    read(open_file(path));
  } catch (const Hdf5Error& error) {
    throw InputError(
        fmt::format("{}: this HDF5 file is corrupt, incomplete or too new for HDF5 {}.{} ({}). Copy it again, or write "
                    "it again without libver='latest'",
                    path.string(), H5_VERS_MAJOR, H5_VERS_MINOR, error.what()));
  }
}

void write_file(const std::filesystem::path& path, const std::function<void(hid_t)>& write) {
  write_atomically(path, [&](const std::filesystem::path& temporary) { write_in_place(temporary, path, write); });
}

void write_in_place(const std::filesystem::path& path, const std::filesystem::path& display_path,
                    const std::function<void(hid_t)>& write) {
  const Lock lock;
  try {
    const Handle creation_properties = create_properties_without_timestamps(H5P_FILE_CREATE);
    check_status(H5Pset_link_creation_order(creation_properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    // The 1.8 format has metadata checksums, and every reader supports it.
    const Handle access_properties = create_file_access_properties();
    check_status(H5Pset_libver_bounds(access_properties, H5F_LIBVER_V18, H5F_LIBVER_V18));
    Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation_properties, access_properties));
    write(file);
    check_status(H5Fclose(file.release()));
  } catch (const Hdf5Error& error) {
    throw Error(fmt::format("cannot write {}: {}", display_path.string(), error.what()));
  }
}

Handle open_file(const std::filesystem::path& path) {
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, create_file_access_properties()));
}

Handle open_dataset(hid_t file, const std::string& path) {
  constexpr std::size_t kChunkCacheBytes = std::size_t{1} << 28;
  const Handle access_properties(H5Pcreate(H5P_DATASET_ACCESS));
  check_status(H5Pset_chunk_cache(access_properties, 7, kChunkCacheBytes, 1));
  return Handle(H5Dopen2(file, path.c_str(), access_properties));
}

Handle create_properties_without_timestamps(hid_t property_class) {
  Handle properties(H5Pcreate(property_class));
  check_status(H5Pset_obj_track_times(properties, false));
  return properties;
}

std::vector<hsize_t> get_shape(hid_t space) {
  std::vector<hsize_t> shape(check_status(H5Sget_simple_extent_ndims(space)));
  check_status(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  return shape;
}

std::vector<std::string> list_children(hid_t group) {
  unsigned order_flags = 0;
  check_status(H5Pget_link_creation_order(Handle(H5Gget_create_plist(group)), &order_flags));
  std::vector<std::string> names;
  check_status(H5Literate(group, order_flags != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr,
                          collect_name<H5L_info_t>, &names));
  return names;
}

void read_strings(hid_t file_type, std::size_t value_count, const std::function<void(hid_t, void*)>& read,
                  const std::function<void(std::string_view)>& on_string) {
  if (value_count == 0) return;
  const Handle type(H5Tcopy(file_type));
  if (check_status(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> strings(value_count);
    read(type, static_cast<void*>(strings.data()));
    const std::unique_ptr<std::vector<char*>, void (*)(std::vector<char*>*)> owner(
        &strings, [](std::vector<char*>* pointers) { std::ranges::for_each(*pointers, H5free_memory); });
    const ScopedUnlock unlock;
    for (const char* string : strings) on_string(string != nullptr ? string : "");
    return;
  }
  const std::size_t width = H5Tget_size(type);
  const bool is_space_padded = H5Tget_strpad(type) == H5T_STR_SPACEPAD;
  std::string bytes(value_count * width, '\0');
  read(type, bytes.data());
  const ScopedUnlock unlock;
  for (const char* string = bytes.data(); string != bytes.data() + bytes.size(); string += width) {
    const std::string_view text(string, strnlen(string, width));
    on_string(is_space_padded ? trim_whitespace(text) : text);
  }
}

FixedStrings::FixedStrings(std::span<const std::string> strings, std::size_t min_width)
    : width(std::max<std::size_t>(min_width, 1)), type(create_utf8_type(1)) {
  for (const std::string& string : strings) width = std::max(width, string.size());
  check_status(H5Tset_size(type, width));
  check_status(H5Tset_strpad(type, H5T_STR_NULLPAD));
  for (const std::string& string : strings) bytes.append(string).append(width - string.size(), '\0');
}

std::optional<std::string> read_text_attribute(hid_t object, const char* name) {
  if (check_status(H5Aexists(object, name)) == 0) return std::nullopt;
  const OpenAttribute attribute(object, name);
  if (H5Tget_class(attribute.type) != H5T_STRING) return std::nullopt;
  std::string text;
  read_strings(
      attribute.type, attribute.value_count,
      [&](hid_t type, void* buffer) { check_status(H5Aread(attribute.id, type, buffer)); },
      [&](std::string_view part) { text += part; });
  return text;
}

std::vector<long double> read_number_attribute(hid_t object, const char* name) {
  if (check_status(H5Aexists(object, name)) == 0) return {};
  if (const auto text = read_text_attribute(object, name)) {
    const auto number = parse_number(trim_whitespace(*text), '.');
    return std::vector<long double>(number ? 1 : 0, number.value_or(0));
  }
  const OpenAttribute attribute(object, name);
  const H5T_class_t type_class = H5Tget_class(attribute.type);
  if (attribute.value_count == 0 || (type_class != H5T_INTEGER && type_class != H5T_FLOAT && type_class != H5T_ENUM)) {
    return {};
  }
  std::vector<long double> numbers(attribute.value_count);
  check_status(H5Aread(attribute.id, H5T_NATIVE_LDOUBLE, numbers.data()));
  return numbers;
}

void write_attribute(hid_t object, const char* name, hid_t type, const void* value) {
  const Handle attribute(H5Acreate2(object, name, type, Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  check_status(H5Awrite(attribute, type, value));
}

void write_attribute(hid_t object, const char* name, const std::string& text) {
  const char* characters = text.c_str();
  write_attribute(object, name, create_utf8_type(H5T_VARIABLE), static_cast<const void*>(&characters));
}

Handle create_dataset(hid_t parent, const std::string& name, hid_t type, std::span<const hsize_t> shape) {
  const Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  return Handle(H5Dcreate2(parent, name.c_str(), type, space, H5P_DEFAULT,
                           create_properties_without_timestamps(H5P_DATASET_CREATE), H5P_DEFAULT));
}

Hyperslab::Hyperslab(hid_t dataset, std::size_t axis, hsize_t first_row, hsize_t row_count)
    : file_space(H5Dget_space(dataset)), memory_space(H5Scopy(file_space)) {
  std::vector<hsize_t> slab_extents = get_shape(file_space);
  std::vector<hsize_t> starts(slab_extents.size());
  starts[axis] = first_row;
  slab_extents[axis] = row_count;
  check_status(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, starts.data(), nullptr, slab_extents.data(), nullptr));
  check_status(H5Sset_extent_simple(memory_space, static_cast<int>(slab_extents.size()), slab_extents.data(), nullptr));
}

}  // namespace tropofit::hdf5
