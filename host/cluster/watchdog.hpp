// Terminates the process if a rank stops responding, because MPI would block indefinitely.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

namespace tropofit {

class Watchdog {
 public:
  /// Monitors the ranks in [first_rank, end_rank).
  Watchdog(int first_rank, int end_rank);

  void reset_timeout(int rank) { idle_seconds_[rank] = 0; }

 private:
  /// Per rank, counted in watchdog ticks instead of wall time, so that a suspended job does not time out.
  std::vector<std::atomic<int>> idle_seconds_;
  std::jthread thread_;
};

}  // namespace tropofit
