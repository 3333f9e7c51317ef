// Defines the option table, and implements `Options::set` with it.
#include "options/option_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/ascii.hpp"
#include "learn/registry.hpp"
#include "learn/regressor.hpp"
#include "options/option_parsing.hpp"

namespace tropofit {
namespace {

using Json = nlohmann::ordered_json;

constexpr unsigned kFittingCommands = kSweep | kTrain | kBench;
constexpr unsigned kScoringCommands = kFittingCommands | kEvaluate;
constexpr unsigned kTableCommands = kScoringCommands | kPredict;
constexpr unsigned kModisCommands = kPairsPwv | kCalibrate;
constexpr unsigned kObservationCommands = kModisCommands | kPairsZwd;

void assign_from_text(std::string& field, std::string_view text) { field = trim_whitespace(text); }
void assign_from_text(std::vector<std::string>& field, std::string_view text) { field = parse_list(text); }
void assign_from_text(int& field, std::string_view text) { field = static_cast<int>(parse_unsigned(text, INT_MAX)); }
void assign_from_text(std::uint64_t& field, std::string_view text) { field = parse_unsigned(text, UINT64_MAX); }
void assign_from_text(double& field, std::string_view text) { field = parse_number(text); }

void assign_from_text(std::map<std::string, std::string>& field, std::string_view text) {
  for (const auto& [name, value] : parse_pairs(text)) field[name] = value;
}

void assign_from_text(bool& field, std::string_view text) {
  if (!equals_any_ignore_case(text, {"true", "false", "1", "0"})) {
    throw InputError(fmt::format("'{}' is not true or false", text));
  }
  field = equals_any_ignore_case(text, {"true", "1"});
}

void assign_from_text(DateOrder& field, std::string_view text) {
  if (!equals_any_ignore_case(text, {"dmy", "mdy"})) {
    throw InputError(fmt::format("'{}' is not a date order. Write dmy or mdy", text));
  }
  field = equals_ignore_case(text, "dmy") ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

template <class T>
void assign_from_text(std::optional<T>& field, std::string_view text) {
  assign_from_text(field.emplace(), text);
}

template <class T>
Json to_json(const T& field) {
  return field;
}

Json to_json(const std::string& field) { return field.empty() ? Json() : Json(field); }

Json to_json(DateOrder order) {
  return order == DateOrder::kUnknown ? Json() : Json(order == DateOrder::kDayFirst ? "dmy" : "mdy");
}

template <class T>
Json to_json(const std::optional<T>& field) {
  return field ? Json(*field) : Json();
}

template <class T>
OptionSpec make_option_spec(std::string name, std::string placeholder, unsigned commands, T Options::* field,
                            std::string help) {
  return {std::move(name),
          std::move(placeholder),
          std::move(help),
          commands,
          [field](Options& options, std::string_view text) { assign_from_text(options.*field, text); },
          [field](const Options& options) { return to_json(options.*field); }};
}

OptionSpec make_option_spec(const Hyperparameter& hyperparameter) {
  const std::string key(hyperparameter.name);
  return {to_option_name(key),
          "VALUES...",
          std::string(hyperparameter.help),
          kFittingCommands,
          [key](Options& options, std::string_view text) { options.grid[key] = parse_values(text); },
          [key, is_integer = hyperparameter.is_integer](const Options& options) {
            if (!options.grid.contains(key)) return Json();
            const std::vector<double>& values = options.grid.at(key);
            return is_integer ? Json(std::vector<int>(values.begin(), values.end())) : Json(values);
          }};
}

std::string describe_models() {
  std::array<std::vector<std::string_view>, 2> names;
  for (const Regressor& regressor : get_regressors()) names[regressor.is_default ? 0 : 1].push_back(regressor.name);
  return fmt::format("The models: {} (the default in a sweep), or {}", fmt::join(names[0], ", "),
                     fmt::join(names[1], ", "));
}

std::vector<OptionSpec> make_option_table() {
  std::vector<OptionSpec> table{
      make_option_spec("recipe", "pwv|zwd", kScoringCommands, &Options::recipe,
                       "Use the defaults of a published study"),
      make_option_spec("features", "COLUMN,...", kFittingCommands, &Options::features, "The input columns"),
      make_option_spec("target", "COLUMN", kScoringCommands, &Options::target, "The column to predict"),
      make_option_spec("baseline", "COLUMN,...", kScoringCommands, &Options::baselines,
                       "Existing estimates of the target, scored on the same rows; the first is labelled \"original\""),
      make_option_spec("column", "NAME=COLUMN,...", kTableCommands | kObservationCommands, &Options::columns,
                       "The table's names for a recipe's or a model's columns"),
      make_option_spec("time", "COLUMN|DATE,CLOCK", kTableCommands, &Options::time,
                       "The time column, or a date and a time of day (time)"),
      make_option_spec("date-order", "dmy|mdy", kTableCommands | kPairsZwd | kPairsPwv, &Options::date_order,
                       "The field order of dates such as 01/02/2024"),
      make_option_spec("missing", "VALUE,...", kTableCommands | kObservationCommands, &Options::missing,
                       "Numbers that mark a missing value, such as -9999; or none, if such values are valid"),
      make_option_spec("units", "check|ignore", kTableCommands | kCalibrate, &Options::units,
                       "Convert and validate the units that a recipe or a model requires, or ignore units (check)"),
      make_option_spec("from", "DATE", kScoringCommands | kObservationCommands, &Options::from,
                       "Use the rows from this date or time on"),
      make_option_spec("to", "DATE", kScoringCommands | kObservationCommands, &Options::to,
                       "Use the rows up to and including this date or time"),
      make_option_spec("outliers", "K", kScoringCommands, &Options::outliers,
                       "Drop rows whose baseline error is more than K standard deviations from its mean; 0 for none"),
      make_option_spec("models", "NAME,...", kFittingCommands, &Options::models, describe_models()),
      make_option_spec("residual", "", kFittingCommands, &Options::residual,
                       "Learn the target minus the first baseline"),
      make_option_spec("circular", "", kFittingCommands, &Options::circular,
                       "Learn from the sine and cosine of doy and of a longitude")};
  for (const Hyperparameter& hyperparameter : get_hyperparameters()) table.push_back(make_option_spec(hyperparameter));
  table.insert(
      table.end(),
      {make_option_spec("epochs", "N", kFittingCommands, &Options::epochs,
                        "BPNN: the maximum number of iterations (2000)"),
       make_option_spec(
           "patience", "N", kFittingCommands, &Options::patience,
           "BPNN: stop after this many iterations without improvement on 15 % of the training rows (6); 0 trains on "
           "all rows"),
       make_option_spec("folds", "N", kSweep | kBench, &Options::folds, "The number of folds (10)"),
       make_option_spec("seed", "N", kFittingCommands, &Options::seed,
                        "The seed of the folds and all other random draws (0)"),
       make_option_spec(
           "fold-by", "COLUMN|day|SIZE", kFittingCommands, &Options::fold_by,
           "Assign to one fold the rows with the same value, day, month or year, or in the same block, such as "
           "10days, 5deg or 200km"),
       make_option_spec("no-checks", "", kSweep, &Options::no_checks,
                        "Skip hold-out validation by station and day, and feature importance"),
       make_option_spec("interval", "FRACTION", kPredict, &Options::interval,
                        "Add the bounds lower and upper, which enclose this fraction of targets, such as 0.9"),
       make_option_spec("fold-column", "COLUMN", kSweep | kBench, &Options::fold_column,
                        "A column of user-defined fold numbers"),
       make_option_spec("group-by", "month|COLUMN", kFittingCommands, &Options::group_by,
                        "Fit a model and select a grid point for each group"),
       make_option_spec("by", "COLUMN|day|month|year,...", kEvaluate, &Options::by,
                        "Also score each value of these columns"),
       make_option_spec("stations", "FILE", kPairsZwd | kPairsPwv, &Options::stations,
                        "NOAA's igra2-station-list.txt, for positions and heights missing from the input files"),
       make_option_spec("station", "NAME", kPairsZwd, &Options::station,
                        "The station name for sounding files that contain none"),
       make_option_spec("gpt3", "FILE", kPairsZwd, &Options::gpt3,
                        "TU Wien's gpt3_5.grd or gpt3_1.grd, for two empirical models and ellipsoidal heights"),
       make_option_spec("max-gap", "KM", kPairsZwd, &Options::max_gap,
                        "The maximum height above the ground of an occultation's lowest level (1)"),
       make_option_spec("min-coverage", "FRACTION", kPairsZwd, &Options::min_coverage,
                        "Drop stations with under this fraction of two usable soundings a day (0)"),
       make_option_spec("dem", "RASTER", kCalibrate, &Options::dem,
                        "Heights above sea level, in any raster that GDAL reads; else they come from MOD03 files"),
       make_option_spec("field", "nir|ir", kModisCommands, &Options::field,
                        "The near-infrared field, at 1 km and by day, or the infrared one at 5 km (nir)"),
       make_option_spec("surface", "land|all", kModisCommands, &Options::surface, "The pixels to use (land)"),
       make_option_spec("clear", "66|95|99", kModisCommands, &Options::clear,
                        "Near-infrared: the minimum probability of clear sky, in per cent (99)"),
       make_option_spec("confidence", "0..3", kModisCommands, &Options::confidence,
                        "The minimum confidence in a pixel's quality flags (1)"),
       make_option_spec("interpolate", "nearest|sch", kModisCommands, &Options::interpolate,
                        "The mean of the clear pixels within the radius, or spherical cap harmonics (nearest)"),
       make_option_spec("radius", "KM", kModisCommands, &Options::radius, "The maximum distance to a clear pixel (5)"),
       make_option_spec("order", "N", kModisCommands, &Options::order, "The order of the spherical cap harmonics (5)"),
       make_option_spec("device", "auto|cpu|cuda[:N]", kTableCommands | kCalibrate, &Options::device,
                        "The compute device (auto)"),
       make_option_spec("threads", "N", kTableCommands | kObservationCommands, &Options::threads,
                        "The maximum number of CPU threads (all)"),
       make_option_spec("memory", "SIZE", kSweep | kTrain | kPredict | kEvaluate, &Options::memory,
                        "The memory limit, such as 8G (90 % of free memory)")});
  return table;
}

}  // namespace

const std::vector<OptionSpec>& get_option_table() {
  static const std::vector<OptionSpec> table = make_option_table();
  return table;
}

void Options::set(std::string_view name, std::string_view text) {
  const auto match =
      std::ranges::find(get_option_table(), name == "model" ? "models" : to_option_name(name), &OptionSpec::name);
  if (match == get_option_table().end()) {
    throw InputError(fmt::format("there is no option '{}'. 'tropofit sweep --help' lists the valid options", name));
  }
  try {
    match->parse(*this, text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("--{}: {}", match->name, error.what()));
  }
}

}  // namespace tropofit
