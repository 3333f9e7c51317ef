// Regenerates report.html from the other files of an output directory.
#include <fmt/format.h>

#include <fstream>
#include <ranges>

#include "base/file_io.hpp"
#include "learn/registry.hpp"
#include "learn/regressor.hpp"
#include "options/resolve_options.hpp"
#include "report/figure_data.hpp"
#include "report/results_page.hpp"
#include "results/output_directory.hpp"
#include "results/run_record.hpp"
#include "runtime/device_selection.hpp"

namespace tropofit {
namespace {

namespace fs = std::filesystem;

Json read_json(const fs::path& path, int max_format_version) {
  check_readable(path);
  Json json = Json::parse(std::ifstream(path));
  if (!json.is_null() && json.at("format").get<int>() > max_format_version) {
    throw InputError(fmt::format("{} has a newer format than this tropofit reads. Upgrade tropofit", path.string()));
  }
  return json;
}

std::vector<ScoreRow> read_scores(const fs::path& path) {
  ReadOptions read_options{.other_columns = true};
  for (const char* name : {"group", "model", "split"}) read_options.columns.push_back({name, ColumnKind::kText});
  for (const char* name : {"n", "bias", "std", "rms", "r", "selected"}) {
    read_options.columns.push_back({name, ColumnKind::kNumber});
  }
  const Table table = read_table(path, read_options);
  std::vector<ScoreRow> rows(table.rows());
  for (auto [index, row] : std::views::enumerate(rows)) {
    const auto get_number = [&](std::string_view name) { return table.at(name).values[index]; };
    row = {table.at("group").text(index),
           table.at("model").text(index),
           table.at("split").text(index),
           {static_cast<std::size_t>(std::fmin(std::fmax(get_number("n"), 0), 1e18)), get_number("bias"),
            get_number("std"), get_number("rms"), get_number("r")},
           get_number("selected") == 1};
    for (const Hyperparameter& hyperparameter : get_hyperparameters()) {
      if (table.find(hyperparameter.name) != nullptr && !std::isnan(get_number(hyperparameter.name))) {
        row.settings.emplace(hyperparameter.name, get_number(hyperparameter.name));
      }
    }
  }
  if (rows.empty()) throw InputError(fmt::format("{} has no rows. Run the sweep again", path.string()));
  return rows;
}

/// Returns the subset of `recorded_options` that determines how the table is read.
Options restore_read_options(const Json& recorded_options) {
  Options options{.target = recorded_options.at("target"),
                  .baselines = recorded_options.at("baseline"),
                  .columns = recorded_options.at("column")};
  for (const char* name : {"time", "date-order", "missing"}) {
    if (recorded_options.at(name).is_string()) options.set(name, recorded_options.at(name).get<std::string>());
  }
  return options;
}

/// Recomputes the contents of a missing figures.json from predictions.h5 and the input table.
Json compute_figures_from_table(const fs::path& directory, const Json& run, std::span<const ScoreRow> scores) {
  if (!run.contains("input")) throw InputError("run.json records no input file");
  const std::string source = run["input"].at("path");
  check_readable(get_source_file(source));
  if (compute_file_checksum(get_source_file(source)) != run["input"].at("checksum").get<std::string>()) {
    throw InputError(source + " does not match the checksum in run.json");
  }
  const Options options = restore_read_options(run.at("options"));
  const ColumnResolver resolver(read_column_names(source), options);
  ColumnRequirements requirements{*options.baselines};
  requirements.numeric_columns.push_back(options.target);
  FigureData::add_column_requirements(resolver, requirements);
  for (const auto& [name, column] : options.columns) requirements.unread_columns.push_back(name);
  const Table table = read_table(source, resolver.make_read_options(requirements));
  ColumnLoader columns(table, options);

  const Table predictions = read_table(directory / kPredictionsFile);
  if (!std::ranges::all_of(predictions.at("row").values,
                           [&](double row) { return row >= 0 && row < static_cast<double>(table.rows()); })) {
    throw InputError("predictions.h5 has row indices outside the input table");
  }
  const std::vector<std::uint32_t> rows(predictions.at("row").values.begin(), predictions.at("row").values.end());
  const std::vector<std::string> names = report::select_series(scores, run);
  std::vector<std::vector<double>> estimates;
  estimates.reserve(names.size());
  for (const std::string& name : names) {
    estimates.push_back(
        run["models"].contains(name)
            ? predictions.at(name).values
            : select_values(columns.load_numeric(name == kOriginalLabel ? options.baselines->at(0) : name).values,
                            rows));
  }
  FigureData figures(names);
  figures.add_rows(columns, columns.load_numeric(options.target), rows,
                   std::vector<std::span<const double>>(std::from_range, estimates));
  return figures.to_json(names);
}

}  // namespace

void write_report(const fs::path& directory, const Observer& observer) {
  if (!fs::exists(directory / kRunFile)) {
    throw InputError(fmt::format(
        "{} contains no finished sweep or evaluation: {} is missing. Pass the output directory of a completed run",
        directory.string(), kRunFile));
  }
  const OutputDirectory output_directory(directory);
  try {
    const Json run = read_json(directory / kRunFile, kRunRecordFormat);
    const std::vector<ScoreRow> scores = read_scores(directory / kScoresFile);
    const bool has_figures = fs::exists(directory / kFiguresFile);
    Json figures = has_figures ? read_json(directory / kFiguresFile, FigureData::kFormat) : Json();
    try {
      if (!has_figures) figures = compute_figures_from_table(directory, run, scores);
    } catch (const InputError& error) {
      log_message(
          observer,
          fmt::format("the figures of row data are omitted, because {} is missing and the input table is unusable: {}",
                      kFiguresFile, error.what()));
    }
    write_text_atomically(directory / kReportFile, report::render_results_page(scores, run, std::move(figures)));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("a JSON file in {} is corrupt: {}. Copy the directory again or repeat the run",
                                 directory.string(), error.what()));
  }
}

}  // namespace tropofit
