// The time interval that --from and --to select.
#pragma once

#include "tropofit/options.hpp"

namespace tropofit {

struct Period {
  /// Inclusive bounds in seconds since 1970; infinite if the option is unset.
  double first, last;

  /// Throws an InputError if a bound is not a date, or if --from is later than --to.
  explicit Period(const Options& options);

  [[nodiscard]] bool excludes_time(double time) const { return time < first || time > last; }
};

}  // namespace tropofit
