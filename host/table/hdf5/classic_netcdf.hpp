// Converts classic netCDF (CDF-1, CDF-2 and CDF-5) to HDF5, so that the HDF5 reader handles both formats.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "base/temporary_path.hpp"

namespace tropofit {

bool has_classic_netcdf_signature(const std::filesystem::path& path);

/// Writes a temporary HDF5 file with the variables and attributes of `path`. Values are copied for scalars, and for the
/// one-dimensional variables for which `needs_values` returns true. Throws an InputError if `path` is corrupt.
std::shared_ptr<const TemporaryPath> convert_classic_netcdf(
    const std::filesystem::path& path, const std::function<bool(const std::string&)>& needs_values);

}  // namespace tropofit
