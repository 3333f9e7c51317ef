// Exports a model as ONNX or C. docs/export.md describes the files.
#pragma once

#include <filesystem>
#include <vector>

#include "tropofit/model.hpp"

namespace tropofit {

/// Returns the files that `export_model` writes for `path`. Throws an InputError unless its extension is .onnx or .c.
std::vector<std::filesystem::path> exported_files(const std::filesystem::path& path);

/// Writes an ONNX graph, or C source with its header. Each file is written atomically and replaces any existing file.
void export_model(const Model& model, const std::filesystem::path& path);

}  // namespace tropofit
