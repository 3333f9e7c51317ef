// Serialises an archive's arrays for the same build to read. Unlike HDF5, this needs no global lock and no
// millisecond of overhead per call.
#pragma once

#include <string>
#include <string_view>

#include "table/archive.hpp"

namespace tropofit {

/// Serialises the arrays of `archive`. Its attributes are omitted.
std::string serialize_archive(const Archive& archive);

/// Throws an InputError if `bytes` is truncated or corrupt.
Archive deserialize_archive(std::string_view bytes);

}  // namespace tropofit
