// Embeds the report's static assets. #embed is a C++26 feature that GCC accepts in every language mode.
#include "report/assets.hpp"

namespace tropofit::report {
namespace {

// NOLINTBEGIN(*-avoid-c-arrays, clang-diagnostic-c23-extensions)
constexpr unsigned char kStyle[] = {
#embed "page/style.css" suffix(, )
    0};

constexpr unsigned char kPageScript[] = {
#embed "page/elements.js" suffix(, )
#embed "page/figure.js" suffix(, )
#embed "page/maps.js" suffix(, )
#embed "page/charts.js" suffix(, )
#embed "page/tables.js" suffix(, )
#embed "page/report.js" suffix(, )
    0};

constexpr unsigned char kChartScript[] = {
#ifdef TROPOFIT_HAS_CHARTS
#embed "vega/build/vega.min.js" suffix(, '\n', )
#embed "vega-lite/build/vega-lite.min.js" suffix(, '\n', )
#endif
    0};

constexpr unsigned char kChartLicences[] = {
#ifdef TROPOFIT_HAS_CHARTS
#embed "vega/LICENSE" suffix(, '\n', )
#embed "vega-lite/LICENSE" suffix(, )
#endif
    0};

constexpr unsigned char kWorldMap[] = {
#ifdef TROPOFIT_HAS_CHARTS
#embed "bqplot/map_data/WorldMap.json" suffix(, )
#endif
    0};
// NOLINTEND(*-avoid-c-arrays, clang-diagnostic-c23-extensions)

std::string_view to_string_view(const unsigned char* bytes) { return reinterpret_cast<const char*>(bytes); }

}  // namespace

Assets get_assets() {
  return {to_string_view(kStyle), to_string_view(kPageScript), to_string_view(kChartScript),
          to_string_view(kChartLicences), to_string_view(kWorldMap)};
}

}  // namespace tropofit::report
