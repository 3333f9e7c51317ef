// The report of a sweep or an evaluation.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/page.hpp"
#include "tropofit/results.hpp"

namespace tropofit::report {

/// Returns the names of the series to plot: the baseline, if any, then up to seven models in ascending order of RMS.
std::vector<std::string> select_series(std::span<const ScoreRow> scores, const Json& run);

/// Returns the HTML page for the contents of scores.csv, run.json and figures.json. `figures` may be null.
std::string render_results_page(std::span<const ScoreRow> scores, Json run, Json figures);

}  // namespace tropofit::report
