// Resolves a source string, such as `FILE.h5:/group`, to a file and a group.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/temporary_path.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

struct TableSource {
  std::filesystem::path file;
  std::optional<std::string> group;                     ///< The HDF5 group; std::nullopt for CSV.
  std::string name;                                     ///< The display name for messages.
  std::shared_ptr<const TemporaryPath> converted_file;  ///< Owns `file` if it was converted from classic netCDF.
};

/// Opens `source`. For classic netCDF, only the columns that `options` may select are converted; none if it is null.
TableSource open_source(const std::string& source, const ReadOptions* options);

}  // namespace tropofit
