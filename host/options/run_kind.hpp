// Maps the kind of a run to its command.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "options/option_table.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

struct CommandDescription {
  Command command;
  std::string_view name;  ///< The command name on the command line and in run.json.
};

constexpr CommandDescription describe_command(RunKind kind) {
  constexpr std::array<CommandDescription, 3> kCommands{
      {{kSweep, "sweep"}, {kTrain, "train"}, {kEvaluate, "evaluate"}}};
  return kCommands[std::to_underlying(kind)];
}

/// Returns results that have only `command`, `options` and `kind` set.
inline Results make_results(RunKind kind, Options options) {
  return {.command = std::string(describe_command(kind).name), .options = std::move(options), .kind = kind};
}

}  // namespace tropofit
