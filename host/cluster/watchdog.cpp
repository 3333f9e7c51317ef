// The watchdog thread, whose timeout is TROPOFIT_RANK_TIMEOUT seconds.
#include "cluster/watchdog.hpp"

#include <cstdio>
#include <cstdlib>

#include "base/interruptible_sleep.hpp"
#include "base/temporary_path.hpp"

namespace tropofit {

Watchdog::Watchdog(int first_rank, int end_rank) : idle_seconds_(end_rank) {
  constexpr long kDefaultTimeoutSeconds = 120;
  const char* variable_value = std::getenv("TROPOFIT_RANK_TIMEOUT");
  const long requested_timeout_seconds = variable_value != nullptr ? std::strtol(variable_value, nullptr, 10) : 0;
  const long timeout_seconds = requested_timeout_seconds > 0 ? requested_timeout_seconds : kDefaultTimeoutSeconds;
  thread_ = std::jthread([this, first_rank, end_rank, timeout_seconds](const std::stop_token& stop_token) {
    while (sleep_interruptibly(stop_token, std::chrono::seconds(1))) {
      for (int rank = first_rank; rank < end_rank; ++rank) {
        if (++idle_seconds_[rank] <= timeout_seconds) continue;
        std::fprintf(
            stderr,
            "tropofit: rank %d has not responded for %ld s (TROPOFIT_RANK_TIMEOUT). Rerun the command to resume\n",
            rank, timeout_seconds);
        TemporaryPath::remove_registered_paths();
        std::_Exit(1);
      }
    }
  });
}

}  // namespace tropofit
