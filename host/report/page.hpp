// A report as one self-contained HTML file, whose script renders the embedded data.
#pragma once

#include <string>

#include "base/json.hpp"

namespace tropofit::report {

/// Rounds `value` to six significant digits, which shortens the JSON.
double round_for_display(double value);

/// Returns the HTML page. page/report.js reads `data`.
std::string render_page(const Json& data);

}  // namespace tropofit::report
