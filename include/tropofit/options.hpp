// The options of a run, which correspond to the command-line options in docs/commands.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit {

/// An empty or unset option takes the recipe's value, or else the default. Functions ignore inapplicable options.
struct Options {
  std::string recipe;  ///< "pwv" or "zwd".
  std::vector<std::string> features;
  std::string target;
  std::optional<std::vector<std::string>> baselines;
  std::map<std::string, std::string> columns;  ///< Maps an expected name to the table's column name.
  std::string time;
  DateOrder date_order = DateOrder::kUnknown;
  std::string missing;   ///< Missing-value markers, such as "-9999,-999", or "none" if -9999 is a valid value.
  std::string units;     ///< "ignore" to neither convert nor check the units of columns.
  std::string from, to;  ///< Dates or times. Both ends are included.
  std::optional<double> outliers;

  std::vector<std::string> models;
  std::map<std::string, std::vector<double>> grid;  ///< Keyed by hyperparameter, such as spread, hidden or min_leaf.
  int epochs = 2000;
  int patience = 6;

  std::optional<int> folds;
  std::uint64_t seed = 0;
  std::string fold_by, fold_column, group_by;
  std::vector<std::string> by;  ///< The grouping keys of the scores of `evaluate`.

  // For the functions of observations.hpp.
  std::string stations, gpt3, dem;  ///< File paths.
  double max_gap = 1;               ///< In km.
  double min_coverage = 0;
  std::string field, surface, interpolate;
  std::optional<int> clear, confidence, order;
  std::optional<double> radius;  ///< In km.

  std::string device = "auto";
  int threads = 0;     ///< 0 uses all cores available to the process.
  std::string memory;  ///< Such as "8G". If empty, the limit is most of the free memory.

  bool residual = false;           ///< Fit the target minus the first baseline.
  bool circular = false;           ///< Encode a day of year or a longitude as its sine and cosine.
  bool no_checks = false;          ///< Skip the station and day hold-out validation and the feature importance.
  std::optional<double> interval;  ///< For `predict`: the nominal coverage of `lower` and `upper`, as a fraction.
  std::string station;             ///< For `pairs zwd`: the station name of sounding files that contain none.

  /// Sets an option from text, as `--NAME TEXT` does. Throws an InputError if `name` or `text` is invalid.
  void set(std::string_view name, std::string_view text);

  /// Sets the options that the TOML file `path` specifies.
  void read_config(const std::filesystem::path& path);
};

/// Callbacks for a run's messages and progress. Calls are serialised but may come from any thread. An exception thrown
/// by a callback cancels the run.
struct Observer {
  std::function<void(std::string_view)> note;  ///< Receives a log message, such as the selected device.
  std::function<void(double)> progress;        ///< Receives the completed fraction of the work.
  /// Receives a warning about a result that is incomplete or may mislead, such as dropped rows. If unset, `note`
  /// receives it.
  std::function<void(std::string_view)> warning;
};

/// If `options.device` names a GPU, initialises it in the background to overlap with reading a table. The call is
/// optional. Keep the returned thread while reading: it joins, so the process cannot exit during CUDA initialisation.
[[nodiscard]] std::jthread start_device(const Options& options);

}  // namespace tropofit
