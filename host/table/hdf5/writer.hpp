// The functions of the HDF5 table writer that the column appender also uses.
#pragma once

#include <string>

#include "table/hdf5/library.hpp"
#include "table/table_blocks.hpp"

namespace tropofit::hdf5 {

/// Returns a link name derived from `name` that contains no '/' and does not yet exist in `file`.
std::string find_unused_link_name(hid_t file, std::string name);

/// Adds a dataset for each column to the root group. The caller must hold the Lock.
void write_columns(hid_t file, const TableBlocks& blocks);

}  // namespace tropofit::hdf5
