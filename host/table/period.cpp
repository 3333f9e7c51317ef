// Parses --from and --to.
#include "table/period.hpp"

#include <fmt/format.h>

#include <cmath>

#include "table/calendar.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

double parse_period_bound(const std::string& text, std::string_view option, DateOrder order) {
  if (const auto time = parse_time(text, order)) return *time;
  throw InputError(
      fmt::format("--{}: '{}' is not a date. Use a format such as 2019-01-31 or 2019-01-31T12:00", option, text));
}

}  // namespace

Period::Period(const Options& options)
    : first(options.from.empty() ? -INFINITY : parse_period_bound(options.from, "from", options.date_order)),
      last(options.to.empty() ? INFINITY : parse_period_bound(options.to, "to", options.date_order)) {
  // --to is a date without a time of day only if it still parses with one appended. It then includes that entire day.
  const bool is_date_only =
      parse_time(options.to + " 00:00:00", options.date_order) == last && options.to.find(':') == std::string::npos;
  if (is_date_only) last = std::nextafter(last + kSecondsPerDay, last);
  if (first > last) {
    throw InputError(fmt::format("--from {} is later than --to {}. Swap them", options.from, options.to));
  }
}

}  // namespace tropofit
