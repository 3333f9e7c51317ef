// Exports a model as an ONNX graph.
#pragma once

#include <filesystem>

#include "tropofit/model.hpp"

namespace tropofit {

void write_onnx(const Model& model, const std::filesystem::path& path);

}  // namespace tropofit
