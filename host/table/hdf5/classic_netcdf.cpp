// Converts classic netCDF to HDF5. netCDF-C is loaded on demand, because its dependencies, a shared HDF5 and curl,
// would slow the start of every command.
#include "table/hdf5/classic_netcdf.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#ifdef TROPOFIT_NETCDF_LIBRARY
#include <netcdf.h>
#endif

#include "base/file_io.hpp"
#include "table/hdf5/library.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

bool has_classic_netcdf_signature(const std::filesystem::path& path) {
  std::array<char, 4> bytes{};
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  return std::string_view(bytes.data(), 3) == "CDF" && (bytes[3] == 1 || bytes[3] == 2 || bytes[3] == 5);
}

namespace {

[[noreturn]] void throw_netcdf_unavailable(const std::filesystem::path& path, std::string_view cause) {
  throw InputError(fmt::format(
      "{} is classic netCDF, which needs the library netCDF-C ({}). Install it, or convert the file with: nccopy -k "
      "nc4 IN.nc OUT.nc",
      path.string(), cause));
}

}  // namespace

#ifndef TROPOFIT_NETCDF_LIBRARY

std::shared_ptr<const TemporaryPath> convert_classic_netcdf(
    const std::filesystem::path& path, const std::function<bool(const std::string&)>& /*needs_values*/) {
  throw_netcdf_unavailable(path, "tropofit was built without it");
}

#else

namespace {

/// Loads netCDF-C. The library is never unloaded, because its HDF5 registers exit handlers.
void* load_netcdf_library(const std::filesystem::path& path) {
  for (const std::filesystem::path& library :
       {std::filesystem::path(TROPOFIT_NETCDF_LIBRARY), std::filesystem::path(TROPOFIT_NETCDF_LIBRARY).filename()}) {
    if (void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
  }
  throw_netcdf_unavailable(path, dlerror());
}

/// Calls a function of netCDF-C within `ClassicNetcdfFile`, and checks its status.
#define TROPOFIT_CALL_NETCDF(function, ...) \
  call_function(static_cast<decltype(&(function))>(nullptr), #function, __VA_ARGS__)

struct NetcdfVariable {
  std::string name;
  nc_type type = NC_NAT;
  std::vector<std::size_t> shape;
  bool is_coordinate = false;
  bool is_record = false;  ///< True if the first dimension is the unlimited dimension.
};

struct NetcdfAttribute {
  std::string name;
  nc_type type = NC_NAT;
  std::size_t length = 0;
  std::string bytes;
};

hid_t get_hdf5_type(nc_type type) {
  switch (type) {
    case NC_BYTE: return H5T_NATIVE_INT8;
    case NC_CHAR: return H5T_C_S1;
    case NC_SHORT: return H5T_NATIVE_INT16;
    case NC_INT: return H5T_NATIVE_INT32;
    case NC_FLOAT: return H5T_NATIVE_FLOAT;
    case NC_DOUBLE: return H5T_NATIVE_DOUBLE;
    case NC_UBYTE: return H5T_NATIVE_UINT8;
    case NC_USHORT: return H5T_NATIVE_UINT16;
    case NC_UINT: return H5T_NATIVE_UINT32;
    case NC_INT64: return H5T_NATIVE_INT64;
    case NC_UINT64: return H5T_NATIVE_UINT64;
    default: throw hdf5::Hdf5Error(fmt::format("netCDF type {} is not a classic type", type));
  }
}

std::size_t get_type_size(nc_type type) { return H5Tget_size(get_hdf5_type(type)); }

/// Verifies that every count in a header is consistent with the file size. This runs before netCDF-C opens the file,
/// because netCDF-C allocates memory for those counts without checking them.
class HeaderValidator {
 public:
  explicit HeaderValidator(const std::filesystem::path& path)
      : path_(path), stream_(path, std::ios::binary), remaining_size_(std::filesystem::file_size(path)) {}

  void validate_header() {
    const std::uint64_t version = read_integer(4) & 0xff;
    count_size_ = version == 5 ? 8 : 4;
    read_integer(count_size_);  // The number of records.
    for (std::uint64_t entry_count = read_list_length(); entry_count > 0; --entry_count) {
      skip_array(1);
      read_integer(count_size_);
    }
    skip_attributes();
    for (std::uint64_t entry_count = read_list_length(); entry_count > 0; --entry_count) {
      skip_array(1);
      skip_array(count_size_);
      skip_attributes();
      read_type_size();
      read_integer(count_size_);           // The size of the variable's data.
      read_integer(version == 1 ? 4 : 8);  // The offset of the variable's data.
    }
  }

 private:
  void check_header_condition(bool is_valid) const {
    if (is_valid) return;
    throw InputError(
        fmt::format("{}: this netCDF file is corrupt or truncated (its header is invalid). Download or copy it again",
                    path_.string()));
  }

  std::uint64_t read_integer(std::uint64_t size) {
    check_header_condition(size <= remaining_size_);
    remaining_size_ -= size;
    std::uint64_t value = 0;
    for (; size > 0; --size) value = value << 8 | static_cast<std::uint8_t>(stream_.get());
    return value;
  }

  std::uint64_t read_list_length() {
    read_integer(4);  // The list's tag.
    return read_integer(count_size_);
  }

  std::uint64_t read_type_size() {
    constexpr std::array<std::uint64_t, 11> kTypeSizes{1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
    const std::uint64_t type = read_integer(4);
    check_header_condition(type >= 1 && type <= kTypeSizes.size());
    return kTypeSizes[type - 1];
  }

  void skip_array(std::uint64_t element_size) {
    const std::uint64_t element_count = read_integer(count_size_);
    check_header_condition(element_count <= remaining_size_ / element_size);
    const std::uint64_t size = std::min((element_count * element_size + 3) / 4 * 4, remaining_size_);
    stream_.ignore(static_cast<std::streamsize>(size));
    remaining_size_ -= size;
  }

  void skip_attributes() {
    for (std::uint64_t entry_count = read_list_length(); entry_count > 0; --entry_count) {
      skip_array(1);
      skip_array(read_type_size());
    }
  }

  std::filesystem::path path_;
  std::ifstream stream_;
  std::uint64_t remaining_size_, count_size_ = 4;
};

/// An open classic netCDF file. Neither netCDF-C nor HDF5 is thread-safe, so the caller must hold an hdf5::Lock.
class ClassicNetcdfFile {
 public:
  explicit ClassicNetcdfFile(const std::filesystem::path& path) : path_(path), library_(load_netcdf_library(path)) {
    HeaderValidator(path).validate_header();
    // netCDF-C would parse some relative paths as URLs.
    TROPOFIT_CALL_NETCDF(nc_open, std::filesystem::absolute(path).c_str(), NC_NOWRITE, &id_);
  }
  ClassicNetcdfFile(const ClassicNetcdfFile&) = delete;
  ClassicNetcdfFile& operator=(const ClassicNetcdfFile&) = delete;
  ~ClassicNetcdfFile() { reinterpret_cast<decltype(&nc_close)>(dlsym(library_, "nc_close"))(id_); }

  [[nodiscard]] std::vector<NetcdfVariable> read_variables() const {
    int variable_count = 0;
    TROPOFIT_CALL_NETCDF(nc_inq_nvars, id_, &variable_count);
    int record_dimension = -1;
    TROPOFIT_CALL_NETCDF(nc_inq_unlimdim, id_, &record_dimension);
    std::vector<NetcdfVariable> variables(variable_count);
    for (int index = 0; index < variable_count; ++index) {
      NetcdfVariable& variable = variables[index];
      Name name{};
      int rank = 0;
      TROPOFIT_CALL_NETCDF(nc_inq_varndims, id_, index, &rank);
      std::vector<int> dimensions(rank);
      TROPOFIT_CALL_NETCDF(nc_inq_var, id_, index, name.data(), &variable.type, nullptr, dimensions.data(), nullptr);
      variable.name = name.data();
      for (const int dimension : dimensions) {
        TROPOFIT_CALL_NETCDF(nc_inq_dim, id_, dimension, name.data(), &variable.shape.emplace_back());
      }
      variable.is_record = rank > 0 && dimensions[0] == record_dimension;
      variable.is_coordinate = rank == 1 && variable.name == name.data();
    }
    return variables;
  }

  /// `variable_id` may be NC_GLOBAL.
  [[nodiscard]] std::vector<NetcdfAttribute> read_attributes(int variable_id) const {
    int attribute_count = 0;
    TROPOFIT_CALL_NETCDF(nc_inq_varnatts, id_, variable_id, &attribute_count);
    std::vector<NetcdfAttribute> attributes(attribute_count);
    for (int index = 0; index < attribute_count; ++index) {
      NetcdfAttribute& attribute = attributes[index];
      Name name{};
      TROPOFIT_CALL_NETCDF(nc_inq_attname, id_, variable_id, index, name.data());
      TROPOFIT_CALL_NETCDF(nc_inq_att, id_, variable_id, name.data(), &attribute.type, &attribute.length);
      attribute.name = name.data();
      attribute.bytes.resize(attribute.length * get_type_size(attribute.type));
      TROPOFIT_CALL_NETCDF(nc_get_att, id_, variable_id, name.data(), attribute.bytes.data());
    }
    return attributes;
  }

  /// Writes the variable's _FillValue, or else the default of its type, to `value`.
  void read_fill_value(int variable_id, void* value) const {
    int no_fill = 0;
    TROPOFIT_CALL_NETCDF(nc_inq_var_fill, id_, variable_id, &no_fill, value);
  }

  void read_values(int variable_id, const std::size_t* start, const std::size_t* slab_extents, void* values) const {
    TROPOFIT_CALL_NETCDF(nc_get_vara, id_, variable_id, start, slab_extents, values);
  }

  /// Throws an InputError if the file is truncated, because netCDF-C would read zeros beyond its end. The minimum size
  /// is that of the header and the values under the format's specification, without optional free space.
  void check_size(const std::vector<NetcdfVariable>& variables) const {
    int format = 0;
    int dimension_count = 0;
    TROPOFIT_CALL_NETCDF(nc_inq_format, id_, &format);
    TROPOFIT_CALL_NETCDF(nc_inq_ndims, id_, &dimension_count);
    const std::size_t count_size = format == NC_FORMAT_CDF5 ? 8 : 4;
    const auto get_list_size = [&](std::size_t bytes) { return count_size + (bytes + 3) / 4 * 4; };
    const auto get_attributes_size = [&](int variable_id) {
      std::size_t size = 4 + count_size;
      for (const NetcdfAttribute& attribute : read_attributes(variable_id)) {
        size += get_list_size(attribute.name.size()) + 4 + get_list_size(attribute.bytes.size());
      }
      return size;
    };
    std::size_t header_size = 3 * (4 + count_size) + get_attributes_size(NC_GLOBAL);
    for (int dimension = 0; dimension < dimension_count; ++dimension) {
      Name name{};
      TROPOFIT_CALL_NETCDF(nc_inq_dimname, id_, dimension, name.data());
      header_size += get_list_size(std::string_view(name.data()).size()) + count_size;
    }
    // The padding after the last value may be absent.
    double values_size = -3;
    for (int index = 0; const NetcdfVariable& variable : variables) {
      header_size += get_list_size(variable.name.size()) + (2 + variable.shape.size()) * count_size +
                     get_attributes_size(index++) + (format == NC_FORMAT_CLASSIC ? 8 : 12);
      const std::span slab_shape = std::span(variable.shape).subspan(variable.is_record ? 1 : 0);
      const double slab_size = std::ranges::fold_left(slab_shape, static_cast<double>(get_type_size(variable.type)),
                                                      std::multiplies<double>());
      const bool is_padded = !variable.is_record || std::ranges::count_if(variables, &NetcdfVariable::is_record) > 1;
      values_size += (is_padded ? 4 * std::ceil(slab_size / 4) : slab_size) *
                     static_cast<double>(variable.is_record ? variable.shape[0] : 1);
    }
    if (static_cast<double>(header_size) + values_size > static_cast<double>(std::filesystem::file_size(path_))) {
      throw_corrupt_file("it is shorter than its header declares");
    }
  }

  [[noreturn]] void throw_corrupt_file(std::string_view cause) const {
    throw InputError(fmt::format("{}: this netCDF file is corrupt or truncated ({}). Download or copy it again",
                                 path_.string(), cause));
  }

 private:
  using Name = std::array<char, NC_MAX_NAME + 1>;

  template <class Function, class... Arguments>
  void call_function(Function* /*type*/, const char* name, Arguments... arguments) const {
    auto* const function = reinterpret_cast<Function*>(dlsym(library_, name));
    if (function == nullptr) throw_netcdf_unavailable(path_, dlerror());
    const int status = function(arguments...);
    if (status == NC_NOERR) return;
    throw_corrupt_file(reinterpret_cast<decltype(&nc_strerror)>(dlsym(library_, "nc_strerror"))(status));
  }

  std::filesystem::path path_;
  void* library_;
  int id_ = -1;
};

void write_netcdf_attributes(const std::vector<NetcdfAttribute>& attributes, hid_t object) {
  for (const NetcdfAttribute& attribute : attributes) {
    if (attribute.type == NC_CHAR) {
      hdf5::write_attribute(object, attribute.name.c_str(), attribute.bytes);
      continue;
    }
    const hsize_t length = attribute.length;
    const hid_t type = get_hdf5_type(attribute.type);
    const hdf5::Handle space(H5Screate_simple(1, &length, nullptr));
    const hdf5::Handle id(H5Acreate2(object, attribute.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
    hdf5::check_status(H5Awrite(id, type, attribute.bytes.data()));
  }
}

hdf5::Handle create_variable_dataset(const ClassicNetcdfFile& source, int index, const NetcdfVariable& variable,
                                     hid_t file) {
  const hid_t type = get_hdf5_type(variable.type);
  const std::vector<NetcdfAttribute> attributes = source.read_attributes(index);
  const hdf5::Handle creation_properties = hdf5::create_properties_without_timestamps(H5P_DATASET_CREATE);
  hdf5::check_status(H5Pset_fill_time(creation_properties, H5D_FILL_TIME_NEVER));
  if (variable.type != NC_CHAR && !std::ranges::contains(attributes, "_FillValue", &NetcdfAttribute::name)) {
    double fill_value = 0;  // Large enough for any classic type.
    source.read_fill_value(index, &fill_value);
    hdf5::check_status(H5Pset_fill_value(creation_properties, type, &fill_value));
  }
  const std::vector<hsize_t> shape(variable.shape.begin(), variable.shape.end());
  const hdf5::Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  hdf5::Handle dataset(
      H5Dcreate2(file, variable.name.c_str(), type, space, H5P_DEFAULT, creation_properties, H5P_DEFAULT));
  write_netcdf_attributes(attributes, dataset);
  if (variable.is_coordinate && H5Aexists(dataset, "CLASS") == 0) {
    hdf5::write_attribute(dataset, "CLASS", "DIMENSION_SCALE");
  }
  return dataset;
}

void copy_variable_values(const ClassicNetcdfFile& source, int index, const NetcdfVariable& variable, hid_t dataset) {
  constexpr std::size_t kBufferBytes = std::size_t{1} << 20;
  const hid_t type = get_hdf5_type(variable.type);
  std::vector<std::size_t> slab_extents = variable.shape;
  std::vector<std::size_t> start(slab_extents.size() + 1);
  if (slab_extents.empty()) {
    double value = 0;
    source.read_values(index, start.data(), start.data(), &value);
    hdf5::check_status(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &value));
    return;
  }
  const bool is_text = variable.type == NC_CHAR && slab_extents.size() == 2;
  const bool is_grid = !is_text && std::ranges::count(slab_extents, 1) + 1 < std::ssize(slab_extents);
  if (is_grid || std::ranges::contains(slab_extents, 0)) return;
  const std::size_t axis = is_text ? 0 : std::ranges::max_element(slab_extents) - slab_extents.begin();
  const std::size_t row_bytes = is_text ? slab_extents[1] : get_type_size(variable.type);
  const std::size_t block_row_count = std::min(slab_extents[axis], 1 + kBufferBytes / row_bytes);
  std::vector<std::byte> buffer(block_row_count * row_bytes);
  for (; start[axis] < variable.shape[axis]; start[axis] += block_row_count) {
    slab_extents[axis] = std::min(block_row_count, variable.shape[axis] - start[axis]);
    source.read_values(index, start.data(), slab_extents.data(), buffer.data());
    const hdf5::Hyperslab slab(dataset, axis, start[axis], slab_extents[axis]);
    hdf5::check_status(H5Dwrite(dataset, type, slab.memory_space, slab.file_space, H5P_DEFAULT, buffer.data()));
  }
}

}  // namespace

std::shared_ptr<const TemporaryPath> convert_classic_netcdf(
    const std::filesystem::path& path, const std::function<bool(const std::string&)>& needs_values) {
  const std::filesystem::path temporary_path =
      std::filesystem::temp_directory_path() / fmt::format("tropofit-{}-{:08x}.h5", getpid(), std::random_device()());
  const auto converted = std::make_shared<const TemporaryPath>(temporary_path, TemporaryPath::kRecursive, [&] {
    const int descriptor = open(temporary_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) throw_write_error(temporary_path);
    close(descriptor);
  });
  hdf5::write_in_place(temporary_path, temporary_path, [&](hid_t file) {
    const ClassicNetcdfFile source(path);
    const std::vector<NetcdfVariable> variables = source.read_variables();
    source.check_size(variables);
    write_netcdf_attributes(source.read_attributes(NC_GLOBAL), file);
    for (int index = 0; index < std::ssize(variables); ++index) {
      const NetcdfVariable& variable = variables[index];
      const hdf5::Handle dataset = create_variable_dataset(source, index, variable, file);
      if (variable.shape.empty() || needs_values(variable.name)) copy_variable_values(source, index, variable, dataset);
    }
  });
  return converted;
}

#endif

}  // namespace tropofit
