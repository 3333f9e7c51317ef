// Declares the option table, which the command line, configuration files and run.json all use.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/options.hpp"

namespace tropofit {

/// Bit flags for the commands that accept an option.
enum Command : unsigned {
  kSweep = 1,
  kTrain = 2,
  kPredict = 4,
  kEvaluate = 8,
  kBench = 16,
  kPairsZwd = 32,
  kPairsPwv = 64,
  kCalibrate = 128
};

struct OptionSpec {
  std::string name;         ///< The command-line name, without the leading dashes.
  std::string placeholder;  ///< The value's placeholder in the help text. Ends in "..." for a list; empty for a flag.
  std::string help;
  unsigned commands;
  std::function<void(Options&, std::string_view)> parse;
  std::function<nlohmann::ordered_json(const Options&)> serialize;
};

const std::vector<OptionSpec>& get_option_table();

}  // namespace tropofit
