// The static assets that every report contains.
#pragma once

#include <string_view>

namespace tropofit::report {

struct Assets {
  std::string_view style, script;
  /// Empty in a build without the chart packages. `world_map` is TopoJSON.
  std::string_view chart_script, chart_licences, world_map;
};

Assets get_assets();

}  // namespace tropofit::report
