// Lists the datasets of an HDF5 group that are table columns.
#include "table/hdf5/columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "table/size_limits.hpp"

namespace tropofit::hdf5 {
namespace {

bool is_cell_type(H5T_class_t type_class) {
  return type_class == H5T_INTEGER || type_class == H5T_FLOAT || type_class == H5T_ENUM || type_class == H5T_BITFIELD ||
         type_class == H5T_STRING;
}

bool is_group(hid_t object) { return H5Iget_type(object) == H5I_GROUP; }

/// Returns the row count and axis of a dataset of this `shape`, or std::nullopt for a scalar or a grid.
std::optional<StoredColumn> get_column_layout(const std::vector<hsize_t>& shape, hid_t type) {
  if (shape.size() == 2 && H5Tget_class(type) == H5T_STRING && H5Tget_size(type) == 1) {
    return StoredColumn{.row_count = shape[0], .character_count = shape[1]};
  }
  const auto is_non_singleton = [](hsize_t extent) { return extent != 1; };
  if (shape.empty() || std::ranges::count_if(shape, is_non_singleton) > 1) return std::nullopt;
  const std::size_t axis = (std::ranges::find_if(shape, is_non_singleton) - shape.begin()) % shape.size();
  return StoredColumn{.row_count = shape[axis], .axis = axis};
}

/// Returns a reference to the netCDF dimension of `axis` if it is unlimited, and std::nullopt otherwise.
std::optional<hobj_ref_t> find_unlimited_dimension(hid_t dataset, std::size_t axis, bool is_dimension) {
  const Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> max_shape = get_shape(space);
  check_status(H5Sget_simple_extent_dims(space, nullptr, max_shape.data()));
  if (max_shape[axis] != H5S_UNLIMITED) return std::nullopt;
  if (is_dimension) {
    hobj_ref_t reference{};
    check_status(H5Rcreate(&reference, dataset, ".", H5R_OBJECT, -1));
    return reference;
  }
  if (check_status(H5Aexists(dataset, "DIMENSION_LIST")) == 0) return std::nullopt;
  const Handle attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  const Handle list_space(H5Aget_space(attribute));
  const Handle list_type(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> scales(check_status(H5Sget_simple_extent_npoints(list_space)));
  if (scales.size() <= axis || H5Aread(attribute, list_type, scales.data()) < 0) return std::nullopt;
  std::optional<hobj_ref_t> dimension;
  if (scales[axis].len > 0) dimension = *static_cast<const hobj_ref_t*>(scales[axis].p);
  H5Dvlen_reclaim(list_type, list_space, H5P_DEFAULT, scales.data());
  return dimension;
}

class ColumnLister {
 public:
  ColumnLister(hid_t file, const std::string& source) : file_(file), source_(source) {}

  ColumnListing list_group(const std::string& path) {
    const hid_t id = H5Oopen(file_, path.c_str(), H5P_DEFAULT);
    if (id < 0) {
      add_children("/");
      throw InputError(fmt::format("{}: the file has no group {}{}", source_, path, format_message_suffix()));
    }
    const Handle object(id);
    if (is_group(object)) {
      if (check_status(H5Aexists(object, "pandas_type")) > 0) throw InputError(format_pandas_error());
      add_children(path);
    } else {
      add_dataset(object, path);
    }
    if (columns_.empty()) {
      if (has_pandas_group_) throw InputError(format_pandas_error());
      throw InputError(
          fmt::format("{} has no columns, which are one-dimensional datasets{}", source_, format_message_suffix()));
    }
    extend_to_unlimited_dimensions();
    std::vector<std::string> skipped_objects = skipped_objects_;
    skipped_objects.append_range(groups_);
    return {std::move(columns_), std::move(skipped_objects), format_message_suffix()};
  }

 private:
  /// Extends each column of an unlimited dimension to the length of that dimension's longest variable.
  void extend_to_unlimited_dimensions() {
    std::map<hobj_ref_t, std::size_t> lengths;
    for (const StoredColumn& column : columns_) {
      if (!unlimited_dimensions_.contains(column.dataset_path)) continue;
      std::size_t& length = lengths[unlimited_dimensions_.at(column.dataset_path)];
      length = std::max(length, column.row_count);
    }
    for (StoredColumn& column : columns_) {
      if (!unlimited_dimensions_.contains(column.dataset_path)) continue;
      column.unwritten_row_count = lengths.at(unlimited_dimensions_.at(column.dataset_path)) - column.row_count;
      column.row_count += column.unwritten_row_count;
    }
  }

  [[nodiscard]] std::string format_pandas_error() const {
    return fmt::format(
        "{} uses the internal layout of pandas' to_hdf. Save the frame with frame.to_csv('table.csv') or "
        "frame.to_xarray().to_netcdf('table.nc')",
        source_);
  }

  [[nodiscard]] std::string format_message_suffix() const {
    std::string text;
    if (!skipped_objects_.empty()) {
      text += fmt::format(". These are not columns: {}", fmt::join(skipped_objects_, ", "));
    }
    if (!groups_.empty()) {
      text +=
          fmt::format(". To read one of the groups {}, write FILE.h5:{}", fmt::join(groups_, ", "), groups_.front());
    }
    return text;
  }

  void add_children(const std::string& path) {
    const Handle group(H5Gopen2(file_, path.c_str(), H5P_DEFAULT));
    for (const std::string& name : list_children(group)) {
      const std::string child_path = fmt::format("{}{}{}", path, path.ends_with('/') ? "" : "/", name);
      H5L_info_t link;
      check_status(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT));
      const hid_t id = H5Oopen(group, name.c_str(), H5P_DEFAULT);
      if (id < 0 && link.type != H5L_TYPE_HARD) {
        skipped_objects_.push_back(name + " (a broken link)");
        continue;
      }
      const Handle child(id);
      if (is_group(child)) {
        has_pandas_group_ |= check_status(H5Aexists(child, "pandas_type")) > 0;
        groups_.push_back(child_path);
      } else if (H5Iget_type(child) == H5I_DATASET) {
        add_dataset(child, child_path);
      }
    }
  }

  void add_dataset(hid_t dataset, const std::string& path) {
    const std::string name = path.substr(path.rfind('/') + 1);
    if (read_text_attribute(dataset, "NAME").value_or("").starts_with("This is a netCDF dimension but not")) return;
    const Handle type(H5Dget_type(dataset));
    const std::vector<hsize_t> shape = get_shape(Handle(H5Dget_space(dataset)));
    auto column = get_column_layout(shape, type);
    if (!column) {
      skipped_objects_.push_back(shape.empty() ? name + " (a scalar)"
                                               : fmt::format("{} (a {} grid)", name, fmt::join(shape, " x ")));
      return;
    }
    column->dataset_path = path;
    column->is_dimension = read_text_attribute(dataset, "CLASS") == "DIMENSION_SCALE";
    if (const auto dimension = find_unlimited_dimension(dataset, column->axis, column->is_dimension)) {
      unlimited_dimensions_[path] = *dimension;
    }
    if (H5Tget_class(type) != H5T_COMPOUND) {
      column->name = read_text_attribute(dataset, kNameAttribute).value_or(name);
      add_column(*column, type, !is_matlab_object(dataset));
      return;
    }
    for (unsigned member_index = 0; std::cmp_less(member_index, check_status(H5Tget_nmembers(type))); ++member_index) {
      char* member_name = H5Tget_member_name(type, member_index);
      if (member_name == nullptr) throw_hdf5_error();
      column->name = member_name;
      H5free_memory(member_name);
      column->member_index = member_index;
      add_column(*column, Handle(H5Tget_member_type(type, member_index)), true);
    }
  }

  /// MATLAB encodes characters, empty arrays and objects such as datetime as integers that are not numeric data.
  static bool is_matlab_object(hid_t dataset) {
    return read_text_attribute(dataset, "MATLAB_class") == "char" ||
           check_status(H5Aexists(dataset, "MATLAB_empty")) > 0 ||
           check_status(H5Aexists(dataset, "MATLAB_object_decode")) > 0;
  }

  void add_column(StoredColumn column, hid_t type, bool has_plain_values) {
    if (H5Tget_class(type) == H5T_STRING) {
      column.text_bytes = kBytesPerLabel + H5Tget_size(type) * column.character_count;
    }
    if (has_plain_values && is_cell_type(H5Tget_class(type))) {
      columns_.push_back(column);
    } else {
      skipped_objects_.push_back(column.name + " (neither plain numbers nor text)");
    }
  }

  hid_t file_;
  const std::string& source_;
  std::vector<StoredColumn> columns_;
  std::vector<std::string> skipped_objects_, groups_;
  std::map<std::string, hobj_ref_t> unlimited_dimensions_;  ///< Keyed by dataset path.
  bool has_pandas_group_ = false;
};

}  // namespace

ColumnListing list_columns(hid_t file, const std::string& path, const std::string& source) {
  return ColumnLister(file, source).list_group(path);
}

}  // namespace tropofit::hdf5
