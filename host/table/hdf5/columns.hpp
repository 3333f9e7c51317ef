// Lists the columns of an HDF5 group and reads their values.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "table/hdf5/library.hpp"
#include "tropofit/table.hpp"

namespace tropofit::hdf5 {

/// The attribute that stores a column's name if that name is not a valid or unique link name.
inline constexpr const char* kNameAttribute = "column_name";

/// The location and layout of a column in an HDF5 file.
struct StoredColumn {
  std::string name;
  std::string dataset_path;
  std::optional<unsigned> member_index;  ///< The field index, for a compound dataset.
  std::size_t row_count = 0;
  /// The axis that indexes the rows.
  std::size_t axis = 0;
  /// Characters per row, if netCDF stores the text as a matrix of single characters.
  std::size_t character_count = 1;
  /// The memory per row of a text column whose labels are all distinct; 0 for numbers.
  std::size_t text_bytes = 0;
  bool is_dimension = false;
  std::optional<std::size_t> first_row;  ///< Set if only the `row_count` rows from this row on are selected.
  /// The number of trailing rows, included in `row_count`, that the dataset lacks because other variables extended its
  /// unlimited netCDF dimension.
  std::size_t unwritten_row_count = 0;
};

struct ColumnListing {
  std::vector<StoredColumn> columns;
  std::vector<std::string> skipped_objects;  ///< The objects of the group that are not columns.
  /// Describes `skipped_objects`, to end an error message. Each sentence is preceded by ". ".
  std::string message_suffix;
};

/// Lists the columns of `path`, a group or a compound dataset. Throws an InputError that names `source` if it has none.
ColumnListing list_columns(hid_t file, const std::string& path, const std::string& source);

/// Reads strings as text, and numbers as numbers or CF times, with fill values and packing applied. If `requested_kind`
/// is kNumber, CF times remain numbers; otherwise, integers from 2^53 make the column text. Acquires the Lock.
Column read_values(hid_t file, const StoredColumn& stored, std::optional<ColumnKind> requested_kind);

}  // namespace tropofit::hdf5
