// Fuzzes the parsers of option values, sizes, periods, CF time units, MODIS extraction settings and journal headers.
#include "cluster/run_fingerprint.hpp"
#include "fuzz.hpp"
#include "options/option_table.hpp"
#include "runtime/resource_limits.hpp"
#include "sources/modis/extraction_settings.hpp"
#include "table/calendar.hpp"
#include "table/period.hpp"

void fuzz_input(std::string_view bytes) {
  using namespace tropofit;
  const std::string text(bytes);
  for (const char* name : {"features", "column", "seed", "outliers", "trees", "date-order"}) {
    is_accepted([&] { Options().set(name, text); });
  }
  is_accepted([&] { parse_bytes(text); });
  is_accepted([&] { return Period({.from = text, .to = text}); });
  is_accepted([&] { parse_time_units(text, ""); });
  is_accepted([&] { sources::ExtractionSettings::from_recorded_texts({text}, {}); });
  static const RunFingerprint fingerprint(Table(), {});
  static_cast<void>(fingerprint.describe_difference(RunFingerprint(text)));
}
