// Implements the commands that do not read observations.
#include "commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <set>
#include <string_view>
#include <system_error>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "console.hpp"
#include "options/resolve_options.hpp"
#include "results/output_directory.hpp"
#include "results/result_files.hpp"
#include "runtime/resource_limits.hpp"
#include "runtime/scheduler.hpp"
#include "table/missing_markers.hpp"
#include "tropofit/bench.hpp"
#include "tropofit/export.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::cli {
namespace {

namespace fs = std::filesystem;

/// Loads the models and names them by regressor if those names are unique, otherwise by file stem.
std::vector<NamedModel> load_models(const std::vector<std::string>& paths) {
  std::vector<NamedModel> models;
  std::set<std::string> regressors;
  for (const std::string& path : paths) {
    const Model model = Model::load(path);
    models.push_back({model.regressor(), model});
    regressors.insert(model.regressor());
  }
  if (regressors.size() == models.size()) return models;
  std::set<std::string> used_names{"row", kOriginalLabel};
  for (std::size_t index = 0; index < models.size(); ++index) {
    const std::string stem = fs::path(paths[index]).stem().string();
    models[index].name = stem;
    for (int suffix = 2; !used_names.insert(models[index].name).second; ++suffix) {
      models[index].name = fmt::format("{}_{}", stem, suffix);
    }
  }
  return models;
}

std::vector<std::string> list_inputs(const Arguments& arguments) {
  std::vector<std::string> inputs{arguments.table_path, arguments.config_path, arguments.options.stations,
                                  arguments.options.gpt3, arguments.options.dem};
  for (const auto* paths : {&arguments.model_paths, &arguments.input_paths, &arguments.gnss_paths}) {
    inputs.append_range(*paths);
  }
  return inputs;
}

/// Throws an InputError, before any model is loaded, if the model files alone exceed --memory.
void check_models_fit_memory(const Arguments& arguments) {
  std::size_t total_bytes = 0;
  for (const std::string& path : arguments.model_paths) {
    std::error_code error;
    const std::size_t bytes = fs::file_size(path, error);
    if (!error) total_bytes += bytes;
  }
  apply_memory_limit({}, arguments.options, total_bytes, 1);
}

/// Returns true if `path` has an extension that is not in `extensions`. A path without one implies no format.
bool has_other_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return path.has_extension() && !equals_any_ignore_case(path.extension().string(), extensions);
}

/// Calls `compute_results` to write the output directory, and prints the summary of the results. Under MPI, only rank 0
/// has results.
void write_output_directory(const Arguments& arguments, const auto& compute_results) {
  for (const char* name : kResultFiles) check_not_input(fs::path(arguments.output_path) / name, list_inputs(arguments));
  Stopwatch stopwatch;
  Console console;
  const std::optional<Results> results = compute_results(
      Destination{arguments.output_path, arguments.should_overwrite, arguments.table_path}, console.make_observer());
  console.clear_progress_bar();
  if (results) {
    fmt::print("{}Wrote {} in {:.2f} s\n", results->summary(), arguments.output_path, stopwatch.take_lap_seconds());
  }
}

}  // namespace

void check_output(const Arguments& arguments) { check_output_path(arguments, arguments.output_path); }

void check_output_path(const Arguments& arguments, const fs::path& path) {
  check_not_input(path, list_inputs(arguments));
  check_output_file(path, arguments.should_overwrite);
}

void run_sweep(const Arguments& arguments) {
  write_output_directory(arguments, [&](const Destination& destination, const Observer& observer) {
    return sweep_file(destination, arguments.options, observer);
  });
}

void run_evaluate(const Arguments& arguments) {
  check_models_fit_memory(arguments);
  write_output_directory(arguments, [&](const Destination& destination, const Observer& observer) {
    return evaluate_file(destination, load_models(arguments.model_paths), arguments.options, observer);
  });
}

void run_train(const Arguments& arguments) {
  if (has_other_extension(arguments.output_path, {".h5", ".hdf5"})) {
    throw InputError(
        fmt::format("a model file is HDF5, so {} must have the extension .h5. Use 'tropofit export' for other formats",
                    arguments.output_path));
  }
  check_output(arguments);
  const std::jthread device_initialization = start_device(arguments.options);
  Console console;
  const Results results =
      train(read_for_training(arguments.table_path, arguments.options), arguments.options, console.make_observer());
  console.clear_progress_bar();
  results.models[0].model.save(arguments.output_path);
  fmt::print("{}Wrote {}\n", results.summary(), arguments.output_path);
}

void run_predict(const Arguments& arguments) {
  check_table_ending(arguments.output_path);
  check_output(arguments);
  check_models_fit_memory(arguments);
  const std::jthread device_initialization = start_device(arguments.options);
  Console console;
  const std::size_t row_count =
      Model::load(arguments.model_paths[0])
          .predict_file(arguments.table_path, arguments.output_path, arguments.options, console.make_observer());
  console.clear_progress_bar();
  fmt::print("Wrote {}: {} rows\n", arguments.output_path, row_count);
}

void run_report(const Arguments& arguments) {
  Console console;
  write_report(arguments.output_path, console.make_observer());
  fmt::print("Wrote {}\n", (fs::path(arguments.output_path) / kReportFile).string());
}

void run_export(const Arguments& arguments) {
  const std::vector<fs::path> files = exported_files(arguments.output_path);
  for (const fs::path& file : files) check_output_path(arguments, file);
  export_model(Model::load(arguments.model_paths[0]), arguments.output_path);
  for (const fs::path& file : files) fmt::print("Wrote {}\n", file.string());
}

void run_bench(const Arguments& arguments) {
  if (has_other_extension(arguments.output_path, {".json"})) {
    throw InputError(fmt::format("--json writes JSON, so {} must have the extension .json", arguments.output_path));
  }
  if (!arguments.output_path.empty()) check_output(arguments);
  Options options = arguments.options;
  if (options.recipe.empty() && options.features.empty()) options.recipe = "pwv";
  const Table table = arguments.table_path.empty()
                          ? simulate(options.recipe.empty() ? "pwv" : options.recipe, arguments.row_count)
                          : read_for_training(arguments.table_path, options);
  Console console;
  const Benchmark benchmark = bench(table, options, console.make_observer(), arguments.timed_fold_count);
  console.clear_progress_bar();
  fmt::print("{}", benchmark.summary());
  if (!arguments.output_path.empty()) write_text_atomically(arguments.output_path, benchmark.json());
}

void run_info(const Arguments& arguments) {
  if (Model::is_model_file(arguments.table_path)) {
    fmt::print("{}", Model::load(arguments.table_path).describe());
    return;
  }
  const MissingMarkers markers(arguments.options.missing);
  Table table = read_table(arguments.table_path,
                           {.date_order = arguments.options.date_order, .most_bytes = get_free_memory_bytes()});
  for (Column& column : table.columns) markers.replace_declared(column);
  fmt::print("table of {} rows and {} columns\n{}", table.rows(), table.columns.size(), describe(table));
  for (const Column& column : table.columns) {
    const std::vector<double> detected_markers = markers.detect_markers(column);
    if (!detected_markers.empty()) {
      fmt::print("{}\n", markers.format_marker_error(detected_markers, make_marker_context(column)));
    }
  }
}

void run_simulate(const Arguments& arguments) {
  check_table_ending(arguments.output_path);
  check_output_file(arguments.output_path, arguments.should_overwrite);
  write_table(simulate(arguments.options.recipe, arguments.row_count, arguments.options.seed), arguments.output_path);
  fmt::print("Wrote {}: {} rows\n", arguments.output_path, arguments.row_count);
}

}  // namespace tropofit::cli
