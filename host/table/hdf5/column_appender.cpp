// Copies the columns of an HDF5 table with their types and attributes, and appends columns.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "table/formats.hpp"
#include "table/hdf5/columns.hpp"
#include "table/hdf5/library.hpp"
#include "table/hdf5/storage.hpp"
#include "table/hdf5/writer.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace hdf5 {
namespace {

constexpr std::size_t kCopyBufferBytes = std::size_t{1} << 20;

/// Holds values in the file's type, and frees the variable-length data that the library allocates for them.
class ValueBuffer {
 public:
  ValueBuffer(hid_t type, hid_t space)
      : type_(type), space_(space), bytes_(1 + H5Tget_size(type) * check_status(H5Sget_simple_extent_npoints(space))) {}
  ValueBuffer(const ValueBuffer&) = delete;
  ValueBuffer& operator=(const ValueBuffer&) = delete;
  ~ValueBuffer() {
    if (H5Tis_variable_str(type_) > 0 || H5Tget_class(type_) == H5T_VLEN || H5Tget_class(type_) == H5T_COMPOUND ||
        H5Tget_class(type_) == H5T_ARRAY) {
      H5Dvlen_reclaim(type_, space_, H5P_DEFAULT, bytes_.data());
    }
  }

  void* data() { return bytes_.data(); }

 private:
  hid_t type_, space_;
  std::vector<std::byte> bytes_;
};

/// Returns true if the attribute `name` refers to netCDF dimensions, which are source objects that are not copied.
bool is_dimension_attribute(hid_t object, std::string_view name) {
  if (name == "CLASS" || name == "NAME") return read_text_attribute(object, "CLASS") == "DIMENSION_SCALE";
  return name.starts_with("_Netcdf4") || name == "_NCProperties" || name == "_nc3_strict";
}

/// Copies the attributes that `target` lacks. References are skipped, because they are addresses in the source file.
void copy_attributes(hid_t source, hid_t target) {
  std::vector<std::string> names;
  check_status(H5Aiterate2(source, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name<H5A_info_t>, &names));
  for (const std::string& name : names) {
    const Handle attribute(H5Aopen(source, name.c_str(), H5P_DEFAULT));
    const Handle type(H5Tcopy(Handle(H5Aget_type(attribute))));
    if (is_dimension_attribute(source, name) || check_status(H5Tdetect_class(type, H5T_REFERENCE)) > 0 ||
        check_status(H5Aexists(target, name.c_str())) > 0) {
      continue;
    }
    const Handle space(H5Aget_space(attribute));
    ValueBuffer buffer(type, space);
    check_status(H5Aread(attribute, type, buffer.data()));
    const Handle copy(H5Acreate2(target, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
    check_status(H5Awrite(copy, type, buffer.data()));
  }
}

/// Copies committed datatypes: netCDF reads an enumeration only if the file also stores its type under a name.
void copy_named_types(hid_t group, hid_t output) {
  for (const std::string& name : list_children(group)) {
    const hid_t id = H5Topen2(group, name.c_str(), H5P_DEFAULT);
    if (id < 0) continue;
    const Handle type(H5Tcopy(Handle(id)));
    check_status(H5Tcommit2(output, find_unused_link_name(output, name).c_str(), type, H5P_DEFAULT,
                            create_properties_without_timestamps(H5P_DATATYPE_CREATE), H5P_DEFAULT));
  }
}

class ColumnCopier {
 public:
  ColumnCopier(hid_t input, const StoredColumn& column)
      : column_(column),
        dataset_(open_dataset(input, column.dataset_path)),
        creation_properties_(H5Dget_create_plist(dataset_)),
        type_(H5Tcopy(Handle(H5Dget_type(dataset_)))) {
    if (column.member_index) type_ = Handle(H5Tget_member_type(type_, *column.member_index));
  }

  void copy_to(hid_t output, const std::string& name) const {
    const std::string link_name = find_unused_link_name(output, name);
    if (!copy_chunks(output, link_name)) copy_values(create_copy(output, link_name));
    const Handle copy(H5Dopen2(output, link_name.c_str(), H5P_DEFAULT));
    if (link_name != name || check_status(H5Aexists(dataset_, kNameAttribute)) > 0) {
      write_attribute(copy, kNameAttribute, name);
    }
    copy_attributes(dataset_, copy);
  }

 private:
  /// Copies compressed chunks without decoding them. Returns false if the dataset cannot be copied in this way.
  [[nodiscard]] bool copy_chunks(hid_t output, const std::string& link_name) const {
    if (column_.member_index || column_.unwritten_row_count > 0 ||
        check_status(H5Pget_nfilters(creation_properties_)) == 0) {
      return false;
    }
    // netCDF would assign an extensible dataset a different dimension from that of the appended columns.
    const Handle space(H5Dget_space(dataset_));
    std::vector<hsize_t> max_shape = get_shape(space);
    check_status(H5Sget_simple_extent_dims(space, nullptr, max_shape.data()));
    if (max_shape != get_shape(space)) return false;
    const Handle properties(H5Pcreate(H5P_OBJECT_COPY));
    check_status(H5Pset_copy_object(properties, H5O_COPY_WITHOUT_ATTR_FLAG));
    // H5Ocopy fails if the chunk index is newer than the output's file format.
    return H5Ocopy(dataset_, ".", output, link_name.c_str(), properties, H5P_DEFAULT) >= 0;
  }

  [[nodiscard]] Handle create_copy(hid_t output, const std::string& link_name) const {
    const Handle creation_properties = create_properties_without_timestamps(H5P_DATASET_CREATE);
    H5D_fill_value_t fill_status = H5D_FILL_VALUE_UNDEFINED;
    check_status(H5Pfill_value_defined(creation_properties_, &fill_status));
    if (!column_.member_index && fill_status == H5D_FILL_VALUE_USER_DEFINED &&
        check_status(H5Tis_variable_str(type_)) == 0) {
      std::vector<std::byte> fill_value(H5Tget_size(type_));
      check_status(H5Pget_fill_value(creation_properties_, type_, fill_value.data()));
      check_status(H5Pset_fill_value(creation_properties, type_, fill_value.data()));
    }
    std::vector<hsize_t> shape = get_shape(Handle(H5Dget_space(dataset_)));
    shape[column_.axis] = column_.row_count;
    const Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
    return Handle(H5Dcreate2(output, link_name.c_str(), type_, space, H5P_DEFAULT, creation_properties, H5P_DEFAULT));
  }

  void copy_values(hid_t copy) const {
    check_filters(dataset_);
    const Handle read_type(column_.member_index ? H5Tcreate(H5T_COMPOUND, H5Tget_size(type_)) : H5Tcopy(type_));
    if (column_.member_index) check_status(H5Tinsert(read_type, column_.name.c_str(), 0, type_));
    const std::size_t row_bytes = std::max(H5Tget_size(type_) * column_.character_count, std::size_t{1});
    // Variable-length strings use more memory than their pointers, so their blocks are smaller.
    const std::size_t block_row_count = 1 + kCopyBufferBytes / row_bytes / (H5Tis_variable_str(type_) > 0 ? 32 : 1);
    const std::size_t row_count = column_.row_count - column_.unwritten_row_count;
    for (std::size_t first_row = 0; first_row < row_count; first_row += block_row_count) {
      const std::size_t slab_row_count = std::min(block_row_count, row_count - first_row);
      const Hyperslab source_slab(dataset_, column_.axis, first_row, slab_row_count),
          target_slab(copy, column_.axis, first_row, slab_row_count);
      ValueBuffer buffer(type_, source_slab.memory_space);
      if (H5Dread(dataset_, read_type, source_slab.memory_space, source_slab.file_space, H5P_DEFAULT, buffer.data()) <
          0) {
        throw InputError("the dataset's values are corrupt. Copy the file again");
      }
      check_status(H5Dwrite(copy, type_, target_slab.memory_space, target_slab.file_space, H5P_DEFAULT, buffer.data()));
    }
  }

  const StoredColumn& column_;
  Handle dataset_, creation_properties_, type_;
};

/// Copies the columns with `row_count` rows to `output`. Returns the names of the omitted objects.
std::vector<std::string> copy_table(const TableSource& source, std::size_t row_count, const ColumnRenames& renames,
                                    hid_t output) {
  const Handle input = open_file(source.file);
  ColumnListing listing = list_columns(input, *source.group, source.name);
  for (const StoredColumn& column : listing.columns) {
    if (column.row_count != row_count) {
      listing.skipped_objects.push_back(column.name);
      continue;
    }
    try {
      const std::string& name = renames.contains(column.name) ? renames.at(column.name) : column.name;
      ColumnCopier(input, column).copy_to(output, name);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}, column '{}': {}", source.name, column.name, error.what()));
    }
  }
  // The table's group becomes the root, and its attributes take precedence.
  const Handle group(H5Oopen(input, source.group->c_str(), H5P_DEFAULT));
  copy_attributes(group, output);
  copy_attributes(Handle(H5Gopen2(input, "/", H5P_DEFAULT)), output);
  return std::move(listing.skipped_objects);
}

}  // namespace
}  // namespace hdf5

std::vector<std::string> extend_hdf5(const TableSource& source, const TableBlocks& appended,
                                     const ColumnRenames& renames, const std::filesystem::path& output) {
  std::vector<std::string> omitted;
  hdf5::write_file(output, [&](hid_t file) {
    omitted = hdf5::copy_table(source, appended.row_count, renames, file);
    hdf5::write_columns(file, appended);
    const hdf5::Handle group(H5Oopen(hdf5::open_file(source.file), source.group->c_str(), H5P_DEFAULT));
    if (H5Iget_type(group) == H5I_GROUP) hdf5::copy_named_types(group, file);
  });
  return omitted;
}

}  // namespace tropofit
