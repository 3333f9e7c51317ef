// Rejects options that would have no effect.
#pragma once

#include <span>
#include <string>

#include "options/option_table.hpp"

namespace tropofit {

/// Throws an InputError if an option in `explicit_names` has no effect on `command` with these `options`.
/// `explicit_names` lists the command-line options or Python keywords, excluding those set by a recipe or a
/// configuration file.
void check_option_usage(const Options& options, std::span<const std::string> explicit_names, Command command);

}  // namespace tropofit
