// The results of a sweep, a training run or an evaluation, and their output directory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tropofit/model.hpp"
#include "tropofit/options.hpp"
#include "tropofit/scores.hpp"

namespace tropofit {

/// A row of scores.csv.
struct ScoreRow {
  std::string group;  ///< "all" for the whole or pooled table, and "mean" for the average of the groups' scores.
  std::string model;
  std::string split;  ///< "cv", "fit", "test", or "new_station" and "new_day" for hold-out validation.
  Scores scores;
  bool selected = true;
  std::map<std::string, double> settings;
};

/// The iteration counts and termination reason of one iterative fit.
struct FitRow {
  std::string group;
  std::map<std::string, double> settings;
  std::optional<std::int64_t> fold;  ///< Unset for the fit to all rows.
  int iterations, solves;
  std::string stop;  ///< "validation", "gradient", "damping" or "epochs".
};

/// Permutation importance: the increase in a model's out-of-fold RMS when one feature is shuffled.
struct Importance {
  std::string feature;
  double rms, rise;  ///< The RMS with the feature shuffled, and its increase over the unshuffled RMS of the same rows.
};

struct ModelResult {
  std::string name;
  Model model;
  std::vector<double> predictions;  ///< One per entry of `Results::rows`: out-of-fold, or on the test table.
  std::vector<FitRow> fits;
  std::vector<double> unit_seconds;  ///< The duration of each work unit. Units may have run concurrently.
  std::vector<Importance> importance;
};

/// The number of rows or records that were dropped for one reason.
struct Dropped {
  std::string reason;
  std::size_t rows;
};

class SpilledTable;
class FigureData;

/// The output directory of a run, and the source of its table.
struct Destination {
  std::filesystem::path folder;
  bool overwrite = false;
  std::string source;  ///< The path of the input table; empty if the table is not from a file.
};

enum class RunKind { kSweep, kTrain, kEvaluate };

struct Results {
  std::string command;  ///< The name of `kind`, for display: "sweep", "train" or "evaluate".
  Options options;      ///< Resolved: the recipe and the defaults are applied.
  std::string source;   ///< The path of the input table. If set, run.json records it and its checksum.
  std::size_t input_rows = 0;
  std::vector<Dropped> dropped;
  std::vector<std::int64_t> rows;   ///< The table indices of the rows that were used.
  std::vector<std::int64_t> folds;  ///< In a sweep, the fold of each entry of `rows`.
  std::vector<ScoreRow> scores;
  /// Scores that include the outliers, keyed by model or baseline. The model trained on all other rows predicts them.
  std::map<std::string, Scores> with_outliers;
  std::vector<ModelResult> models;
  /// Replaces `rows` and the models' predictions, if a table was evaluated in blocks.
  std::shared_ptr<const SpilledTable> spooled;
  int ranks = 1;
  std::string device, hardware, device_reason;
  std::map<std::string, double> seconds;      ///< Wall time, keyed by stage.
  std::shared_ptr<const FigureData> figures;  ///< The aggregates that the report plots.
  RunKind kind = RunKind::kSweep;

  /// Returns a human-readable table of the scores of the baselines and of each model at its selected grid point.
  [[nodiscard]] std::string summary() const;

  /// Returns the warnings that `summary` includes, such as which models are worse than the baseline at unseen stations.
  [[nodiscard]] std::vector<std::string> list_warnings() const;

  /// Returns the contents of scores.csv.
  [[nodiscard]] Table score_table() const;

  /// Writes the output directory that docs/files.md describes. Each file is written atomically.
  void write(const std::filesystem::path& output_directory, bool overwrite = false) const;
};

/// Regenerates the report.html in `output_directory`.
void write_report(const std::filesystem::path& output_directory, const Observer& observer = {});

/// Throws the InputError that `Results::write` would, so that a run can fail before it computes anything.
void check_results_folder(const std::filesystem::path& output_directory, bool overwrite,
                          const std::string& source = {});

/// Throws an InputError if the file `path` cannot be written, or exists and `overwrite` is false.
void check_output_file(const std::filesystem::path& path, bool overwrite);

}  // namespace tropofit
