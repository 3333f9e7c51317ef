// The run record, run.json.
#pragma once

#include <string>

#include "tropofit/results.hpp"

namespace tropofit {

inline constexpr int kRunRecordFormat = 1;

/// Returns the text of run.json. `write_seconds` is the duration of the write stage.
std::string format_run_record(const Results& results, double write_seconds);

}  // namespace tropofit
