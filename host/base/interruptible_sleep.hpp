// A sleep that a stop request interrupts.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace tropofit {

/// Sleeps for `duration` or until a stop is requested on `stop_token`. Returns false if a stop was requested.
inline bool sleep_interruptibly(const std::stop_token& stop_token, std::chrono::milliseconds duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop_token, duration,
                                                 [&] { return stop_token.stop_requested(); });
}

}  // namespace tropofit
