// Queries the record counts of a run.
#pragma once

#include <algorithm>
#include <string_view>

#include "tropofit/observations.hpp"

namespace tropofit::test {

/// Returns the number of records dropped for the first reason that starts with `reason_prefix`, or 0.
inline std::size_t get_drop_count(const Tally& counts, std::string_view reason_prefix) {
  const auto match = std::ranges::find_if(
      counts.dropped, [&](const Dropped& entry) { return entry.reason.starts_with(reason_prefix); });
  return match != counts.dropped.end() ? match->rows : 0;
}

}  // namespace tropofit::test
