// Lists the result files of a previous run, and protects all other files from being overwritten.
#include "results/result_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "base/file_io.hpp"
#include "base/json.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

namespace fs = std::filesystem;

/// Prevents a corrupt or edited record from naming a file that is not a result.
bool is_result_path(const fs::path& name) {
  return std::ranges::contains(kResultFiles, name.string()) || name == get_model_path(name.stem().string());
}

std::vector<fs::path> read_recorded_files(const fs::path& record_path) {
  std::vector<fs::path> names(kResultFiles.begin(), kResultFiles.end());
  check_readable(record_path);
  try {
    const Json record = Json::parse(std::ifstream(record_path));
    // Version 0.1 did not write figures.json.
    if (record.at("versions").at("tropofit").get<std::string>().starts_with("0.1.")) std::erase(names, kFiguresFile);
    if (record.at("command") == "evaluate" || !record.contains("models")) return names;
    for (const auto& model : record["models"].items()) names.push_back(get_model_path(model.key()));
  } catch (const Json::exception&) {
    throw InputError(fmt::format(
        "{} is corrupt or is not a tropofit run record, so the result files cannot be identified. Delete the previous "
        "results, or choose another -o",
        record_path.string()));
  }
  return names;
}

}  // namespace

fs::path get_model_path(std::string_view model_name) { return fs::path("models") / fmt::format("{}.h5", model_name); }

std::vector<fs::path> list_recorded_files(const fs::path& directory) {
  std::vector<fs::path> names;
  if (fs::exists(directory / kRunFile)) names = read_recorded_files(directory / kRunFile);
  std::ifstream manifest(directory / kManifestFile);
  for (std::string line; std::getline(manifest, line);) names.emplace_back(line);
  std::erase_if(names, [](const fs::path& name) { return !is_result_path(name); });
  return names;
}

void check_absent_or_recorded(const fs::path& directory, const fs::path& name, std::span<const fs::path> recorded) {
  if (!has_directory_entry(directory / name) || std::ranges::contains(recorded, name)) return;
  throw InputError(fmt::format(
      "{} exists, and no {} in {} lists it, so even --overwrite does not replace it. Move it, or choose another "
      "-o",
      (directory / name).string(), kRunFile, directory.string()));
}

void check_model_files(const fs::path& directory, std::span<const std::string> model_names, const std::string& source) {
  const std::vector<fs::path> recorded = list_recorded_files(directory);
  for (const std::string& model_name : model_names) {
    const fs::path name = get_model_path(model_name);
    check_not_input(directory / name, {source});
    check_absent_or_recorded(directory, name, recorded);
    check_output_file(directory / name, true);
  }
}

}  // namespace tropofit
