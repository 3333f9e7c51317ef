// Selects the export format from the file extension.
#include "tropofit/export.hpp"

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "export/c_source.hpp"
#include "export/onnx.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

namespace fs = std::filesystem;

std::vector<fs::path> exported_files(const fs::path& path) {
  if (equals_ignore_case(path.extension().string(), ".onnx")) return {path};
  if (path.extension() == ".c") return {path, get_c_header_path(path)};
  throw InputError(fmt::format("'{}' has no supported export extension. Use .onnx or .c", path.string()));
}

void export_model(const Model& model, const fs::path& path) {
  (exported_files(path).size() == 1 ? write_onnx : write_c_source)(model, path);
}

}  // namespace tropofit
