// Declares the parsed command-line arguments and the entry point of each command.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "tropofit/options.hpp"

namespace tropofit::cli {

struct Arguments {
  std::string table_path;
  std::vector<std::string> model_paths;
  std::vector<std::string> input_paths, gnss_paths;  ///< Files and directories of observations.
  std::string output_path, config_path;
  bool should_overwrite = false;
  std::size_t row_count = 0;
  int timed_fold_count = 0;
  Options options;
  char** command_line = nullptr;
};

/// Throws an InputError if `arguments.output_path` may not be written or is also an input.
void check_output(const Arguments& arguments);
/// Applies the checks of `check_output` to `path`, an additional output such as a report.
void check_output_path(const Arguments& arguments, const std::filesystem::path& path);

void run_sweep(const Arguments& arguments);
void run_train(const Arguments& arguments);
void run_predict(const Arguments& arguments);
void run_evaluate(const Arguments& arguments);
void run_report(const Arguments& arguments);
void run_export(const Arguments& arguments);
void run_bench(const Arguments& arguments);
void run_info(const Arguments& arguments);
void run_simulate(const Arguments& arguments);

/// The observation readers need libraries that are slow to load. For these commands, `tropofit` therefore executes
/// `tropofit-observations`, which is the same program linked with those libraries.
void run_pairs_zwd(const Arguments& arguments);
void run_pairs_pwv(const Arguments& arguments);
void run_calibrate(const Arguments& arguments);

}  // namespace tropofit::cli
