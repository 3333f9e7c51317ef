// The files of an output directory that a sweep or an evaluation may replace.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/output_directory.hpp"

namespace tropofit {

/// The files that every sweep and evaluation writes. run.json is written last, so it marks a complete directory.
inline constexpr std::array kResultFiles{kScoresFile, kPredictionsFile, kFiguresFile, kReportFile, kRunFile};

/// Lists a directory's result files, one per line, while they are being replaced and run.json is absent.
inline constexpr const char* kManifestFile = ".results";

/// Returns a path relative to the output directory, like all result paths in this header.
std::filesystem::path get_model_path(std::string_view model_name);

/// Returns the previous run's files, from its run.json and from the manifest of an interrupted write. Throws an
/// InputError if run.json is not a tropofit run record.
std::vector<std::filesystem::path> list_recorded_files(const std::filesystem::path& directory);

/// Throws an InputError if the file of one of `model_names` exists in `directory` and either is not recorded by a
/// previous run or is the input table `source`.
void check_model_files(const std::filesystem::path& directory, std::span<const std::string> model_names,
                       const std::string& source);

/// Throws an InputError if `name` exists in `directory` and is not among `recorded`.
void check_absent_or_recorded(const std::filesystem::path& directory, const std::filesystem::path& name,
                              std::span<const std::filesystem::path> recorded);

}  // namespace tropofit
