// Assembles the report's HTML from its assets and data.
#include "report/page.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "report/assets.hpp"

namespace tropofit::report {

double round_for_display(double value) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific, 5).ptr;
  std::from_chars(digits.data(), end, value);
  return value;
}

// User-supplied text appears only in the JSON, where "<" is escaped so that it cannot close the script element.
std::string render_page(const Json& data) {
  const Assets page_assets = get_assets();
  std::string escaped;
  for (const char c : serialize_json(data)) escaped += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:">
<title>tropofit report</title>
<link rel="icon" href="data:,">
<style>{}</style>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
<main></main>
<script type="application/json" id="data">{}</script>
<script type="application/json" id="world">{}</script>
<script type="text/plain" id="licences">{}</script>
<script>{}</script>
<script type="module">{}</script>
</body>
</html>
)",
                     page_assets.style, escaped, page_assets.world_map, page_assets.chart_licences,
                     page_assets.chart_script, page_assets.script);
}

}  // namespace tropofit::report
