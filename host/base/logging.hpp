// Sends log messages and warnings to an Observer.
#pragma once

#include <string_view>

#include "tropofit/options.hpp"

namespace tropofit {

inline void log_message(const Observer& observer, std::string_view message) {
  if (observer.note) observer.note(message);
}

/// Falls back to `log_message` if `observer` has no warning callback.
inline void log_warning(const Observer& observer, std::string_view message) {
  if (observer.warning) {
    observer.warning(message);
  } else {
    log_message(observer, message);
  }
}

}  // namespace tropofit
