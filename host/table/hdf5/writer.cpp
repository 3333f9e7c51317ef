// Writes a table as one contiguous dataset per column.
#include "table/hdf5/writer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "table/formats.hpp"
#include "table/hdf5/columns.hpp"
#include "table/value_parsing.hpp"

namespace tropofit {
namespace {

using hdf5::check_status;
using hdf5::Handle;

constexpr std::size_t kBlockBytes = std::size_t{1} << 18;

/// Longer text is stored as variable-length strings, at about 32 extra bytes per value, so that one long value does not
/// pad all rows.
constexpr std::size_t kMaxFixedTextWidth = 64;

Handle make_text_type(const Column& column, const TableBlocks& blocks) {
  const bool has_more_blocks = column.values.size() < blocks.row_count;
  std::size_t width = std::max<std::size_t>(1, has_more_blocks ? blocks.max_text_bytes : 0);
  for (const std::string& label : column.labels) width = std::max(width, label.size());
  Handle type = hdf5::FixedStrings({}, width).type;
  if (width > kMaxFixedTextWidth || (has_more_blocks && column.name == blocks.unbounded_text_column)) {
    check_status(H5Tset_size(type, H5T_VARIABLE));
    check_status(H5Tset_strpad(type, H5T_STR_NULLTERM));
  }
  return type;
}

/// Returns the HDF5 type for `column`. Integers with missing values become doubles, as all readers support NaN.
hid_t select_number_type(const Column& column, const TableBlocks& blocks) {
  if (column.storage == Storage::kInteger && blocks.has_complete_integers) return H5T_NATIVE_INT64;
  const auto has_integers_below = [&](double limit) {
    const auto is_in_range = [&](double value) { return std::abs(value) < limit && value == std::trunc(value); };
    return column.storage == Storage::kInteger && column.values.size() == blocks.row_count &&
           std::ranges::all_of(column.values, is_in_range);
  };
  if (column.kind == ColumnKind::kTime) return H5T_NATIVE_DOUBLE;
  if (column.storage == Storage::kFloat32) return H5T_NATIVE_FLOAT;
  return has_integers_below(0x1p31)               ? H5T_NATIVE_INT32
         : has_integers_below(kExactIntegerLimit) ? H5T_NATIVE_INT64
                                                  : H5T_NATIVE_DOUBLE;
}

/// Creates the dataset for `column`, which is from the first block.
Handle create_column(hid_t file, const Column& column, const TableBlocks& blocks) {
  const Handle type = column.kind == ColumnKind::kText ? make_text_type(column, blocks)
                                                       : Handle(H5Tcopy(select_number_type(column, blocks)));
  const std::string link = hdf5::find_unused_link_name(file, column.name);
  Handle dataset = hdf5::create_dataset(file, link, type, std::array<hsize_t, 1>{blocks.row_count});
  if (link != column.name) hdf5::write_attribute(dataset, hdf5::kNameAttribute, column.name);
  if (column.kind == ColumnKind::kTime) {
    hdf5::write_attribute(dataset, "units", "seconds since 1970-01-01 00:00:00");
    hdf5::write_attribute(dataset, "calendar", "proleptic_gregorian");
  } else if (column.kind == ColumnKind::kNumber && !column.units.empty()) {
    hdf5::write_attribute(dataset, "units", column.units);
  }
  return dataset;
}

void write_rows(hid_t dataset, std::size_t first_row, std::size_t row_count, hid_t type, const void* values) {
  if (row_count == 0) return;
  const hdf5::Hyperslab slab(dataset, 0, first_row, row_count);
  check_status(H5Dwrite(dataset, type, slab.memory_space, slab.file_space, H5P_DEFAULT, values));
}

/// Writes variable-length strings. A missing value is a null pointer, which uses no heap space and reads as empty text.
void write_variable_labels(hid_t dataset, hid_t type, std::size_t first_row, const Column& column) {
  constexpr std::size_t kRowsPerWrite = kBlockBytes / sizeof(char*);
  std::vector<const char*> texts;
  for (std::size_t row_offset = 0; row_offset < column.values.size(); row_offset += kRowsPerWrite) {
    texts.assign(std::min(kRowsPerWrite, column.values.size() - row_offset), nullptr);
    for (std::size_t row = 0; row < texts.size(); ++row) {
      const double label_index = column.values[row_offset + row];
      if (!std::isnan(label_index)) texts[row] = column.labels[static_cast<std::size_t>(label_index)].c_str();
    }
    write_rows(dataset, first_row + row_offset, texts.size(), type, static_cast<const void*>(texts.data()));
  }
}

void write_labels(hid_t dataset, std::size_t first_row, const Column& column) {
  const Handle type(H5Dget_type(dataset));
  if (check_status(H5Tis_variable_str(type)) > 0) return write_variable_labels(dataset, type, first_row, column);
  const hdf5::FixedStrings labels(column.labels, H5Tget_size(type));
  const std::size_t rows_per_write = 1 + kBlockBytes / labels.width;
  std::string bytes;
  for (std::size_t row_offset = 0; row_offset < column.values.size(); row_offset += rows_per_write) {
    const std::size_t row_count = std::min(rows_per_write, column.values.size() - row_offset);
    bytes.assign(row_count * labels.width, '\0');
    for (std::size_t row = 0; row < row_count; ++row) {
      const double label_index = column.values[row_offset + row];
      if (std::isnan(label_index)) continue;
      std::copy_n(&labels.bytes[static_cast<std::size_t>(label_index) * labels.width], labels.width,
                  &bytes[row * labels.width]);
    }
    write_rows(dataset, first_row + row_offset, row_count, labels.type, bytes.data());
  }
}

}  // namespace

std::string hdf5::find_unused_link_name(hid_t file, std::string name) {
  std::ranges::replace(name, '/', '_');
  while (name.empty() || name == "." || check_status(H5Lexists(file, name.c_str(), H5P_DEFAULT)) > 0) name += '_';
  return name;
}

void hdf5::write_columns(hid_t file, const TableBlocks& blocks) {
  std::vector<Handle> datasets;
  std::size_t first_row = 0;
  const ScopedUnlock unlock;
  blocks.for_each_block([&](const Table& block) {
    const Lock lock;
    for (std::size_t index = 0; index < block.columns.size(); ++index) {
      const Column& column = block.columns[index];
      if (index == datasets.size()) datasets.push_back(create_column(file, column, blocks));
      if (column.kind == ColumnKind::kText) {
        write_labels(datasets[index], first_row, column);
      } else {
        write_rows(datasets[index], first_row, block.rows(), H5T_NATIVE_DOUBLE, column.values.data());
      }
    }
    first_row += block.rows();
  });
}

void write_hdf5(const TableBlocks& blocks, const std::filesystem::path& path) {
  hdf5::write_file(path, [&](hid_t file) { hdf5::write_columns(file, blocks); });
}

}  // namespace tropofit
