// Exports a model as C99 source.
#pragma once

#include <filesystem>

#include "tropofit/model.hpp"

namespace tropofit {

inline std::filesystem::path get_c_header_path(std::filesystem::path source) { return source.replace_extension(".h"); }

/// Writes the source to `path` and the header to `get_c_header_path(path)`.
void write_c_source(const Model& model, const std::filesystem::path& path);

}  // namespace tropofit
