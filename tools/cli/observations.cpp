// Implements the commands that read observations.
#include <fmt/format.h>

#include <filesystem>
#include <string>
#include <system_error>

#include "commands.hpp"
#include "console.hpp"
#include "sources/modis/map_file.hpp"
#include "tropofit/observations.hpp"

namespace tropofit::cli {

namespace {

/// Checks the output `path` against the input files only. The readers check input directories, because they can
/// distinguish a previous output from an input.
void check_output_against_files(Arguments arguments, const std::string& path) {
  const auto is_directory = [](const std::string& input) {
    std::error_code ignored_error;
    return std::filesystem::is_directory(input, ignored_error);
  };
  std::erase_if(arguments.input_paths, is_directory);
  std::erase_if(arguments.gnss_paths, is_directory);
  arguments.output_path = path;
  check_output(arguments);
}

}  // namespace

void run_pairs_zwd(const Arguments& arguments) {
  check_output_against_files(arguments, arguments.output_path);
  Console console;
  const Tally counts =
      write_zwd_table(arguments.input_paths, arguments.output_path, arguments.options, console.make_observer());
  console.clear_progress_bar();
  fmt::print("{}Wrote {}: {} rows\n", counts.summary(), arguments.output_path, counts.kept);
}

void run_pairs_pwv(const Arguments& arguments) {
  check_output_against_files(arguments, arguments.output_path);
  Console console;
  const PairCounts counts = write_pwv_table(arguments.input_paths, arguments.gnss_paths, arguments.output_path,
                                            arguments.options, console.make_observer());
  console.clear_progress_bar();
  fmt::print("{}Wrote {}: {} rows\n", counts.summary(), arguments.output_path, counts.pairs.kept);
}

void run_calibrate(const Arguments& arguments) {
  sources::check_map_extension(arguments.output_path);
  check_output_against_files(arguments, arguments.output_path);
  const std::string report_path = report_of_map(arguments.output_path);
  check_output_against_files(arguments, report_path);
  const std::jthread device_initialization = start_device(arguments.options);
  Console console;
  const MapCounts counts = calibrate(Model::load(arguments.model_paths[0]), arguments.input_paths,
                                     arguments.output_path, arguments.options, console.make_observer());
  console.clear_progress_bar();
  fmt::print("{}Wrote {} and {}\n", counts.summary(), arguments.output_path, report_path);
}

}  // namespace tropofit::cli
