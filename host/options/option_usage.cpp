// Checks each explicit option against the command and the selected models.
#include "options/option_usage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/ascii.hpp"
#include "learn/registry.hpp"
#include "learn/regressor.hpp"
#include "options/resolve_options.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

std::string_view get_command_name(Command command) {
  switch (command) {
    case kSweep: return "sweep";
    case kTrain: return "train";
    case kPredict: return "predict";
    case kEvaluate: return "evaluate";
    case kBench: return "bench";
    case kPairsZwd: return "pairs zwd";
    case kPairsPwv: return "pairs pwv";
    case kCalibrate: return "calibrate";
  }
  return {};
}

/// Returns true if `regressor` uses the option `name`, or if the option is independent of the model.
bool is_used_by_regressor(const Regressor& regressor, const std::string& name, Command command) {
  const auto has_name = [&](const Hyperparameter& hyperparameter) {
    return to_option_name(hyperparameter.name) == name;
  };
  if (std::ranges::any_of(get_hyperparameters(), has_name)) {
    return std::ranges::any_of(regressor.hyperparameters, has_name);
  }
  // `best` has networks among its candidates, and chooses circular features itself.
  if (name == "epochs" || name == "patience") return regressor.is_iterative || regressor.selects_transforms;
  if (name == "circular") return !regressor.selects_transforms;
  // Without cross-validation, `--fold-by` only defines the inner validation rows, which only these models use.
  if (name == "fold-by" && command == kTrain) return equals_any_ignore_case(regressor.name, {"bpnn", "agrnn", "best"});
  return true;
}

void check_model_option(const std::string& name, const std::vector<const Regressor*>& selected_regressors,
                        Command command) {
  std::vector<std::string_view> applicable_models;
  for (const Regressor& regressor : get_regressors()) {
    if (!is_used_by_regressor(regressor, name, command)) continue;
    if (std::ranges::contains(selected_regressors, &regressor)) return;
    applicable_models.push_back(regressor.name);
  }
  throw InputError(fmt::format(
      "--{} has no effect on the selected model{} {}; it applies to {}. Remove the option, or select such a model with "
      "{}",
      name, selected_regressors.size() == 1 ? "" : "s",
      fmt::join(selected_regressors | std::views::transform(&Regressor::name), ", "),
      fmt::join(applicable_models, ", "), command == kTrain ? "--model" : "--models"));
}

}  // namespace

void check_option_usage(const Options& options, std::span<const std::string> explicit_names, Command command) {
  // `ResolvedOptions` throws the error for `train` without a model.
  const bool selects_models = command == kSweep || command == kBench || (command == kTrain && !options.models.empty());
  const std::vector selected_regressors = selects_models ? select_regressors(options) : std::vector<const Regressor*>();
  for (const std::string& explicit_name : explicit_names) {
    const std::string name = explicit_name == "model" ? "models" : to_option_name(explicit_name);
    const auto spec = std::ranges::find(get_option_table(), name, &OptionSpec::name);
    if (spec == get_option_table().end()) continue;
    if ((spec->commands & command) == 0) {
      throw InputError(fmt::format("{0} has no option '{1}'. Remove it; 'tropofit {0} --help' lists the valid options",
                                   get_command_name(command), explicit_name));
    }
    if (selects_models && (name != "circular" || options.circular)) {
      check_model_option(name, selected_regressors, command);
    }
    if (name == "clear" && equals_ignore_case(options.field, "ir")) {
      throw InputError("--clear applies to the near-infrared field, and has no effect with --field ir. Remove it");
    }
  }
}

}  // namespace tropofit
