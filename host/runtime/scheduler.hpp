// Schedules work units on threads and devices.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "learn/regressor.hpp"
#include "runtime/device_selection.hpp"

namespace tropofit {

class Stopwatch {
 public:
  /// Returns the seconds since the previous call or since construction, and restarts the stopwatch.
  double take_lap_seconds() {
    const auto previous_start = std::exchange(start_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(start_ - previous_start).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Workload estimate_workload(const std::vector<WorkUnit>& units);

/// Assigns work units to workers. A worker is a device or a process. Implementations must be thread-safe.
class WorkSource {
 public:
  virtual ~WorkSource() = default;
  /// Returns a unit index, or std::nullopt if no unit is pending or if `worker` must first complete an assigned unit.
  virtual std::optional<std::size_t> acquire_unit(int worker) = 0;
  /// Reports progress, measured in the units' estimated seconds. Throws to cancel the run.
  virtual void report_progress(double seconds) = 0;
  virtual void complete_unit(std::size_t unit, double seconds) = 0;
};

/// Assigns units in descending order of estimated time. A busy worker receives another unit only if its load stays
/// within an equal fraction of the remaining work.
class WorkQueue final : public WorkSource {
 public:
  WorkQueue(const std::vector<WorkUnit>& units, int worker_count, std::function<void(double)> on_progress);

  /// Marks a unit as completed by an earlier run. Must be called before the first `acquire_unit`.
  void skip_completed_unit(std::size_t unit, double seconds);

  std::optional<std::size_t> acquire_unit(int worker) override;
  void report_progress(double seconds) override;
  void complete_unit(std::size_t unit, double seconds) override;

  /// Stops assigning units, and makes `report_progress` and `wait_for_completion` throw the first `failure`.
  void set_failure(std::exception_ptr failure);
  /// Blocks until all units are complete, and returns the run time of each in seconds. Rethrows the exception passed to
  /// `set_failure` if any unit is incomplete.
  std::vector<double> wait_for_completion();

 private:
  struct UnitState {
    double estimated_seconds, elapsed_seconds = 0;
    int worker = 0;
    bool is_complete = false;
  };
  struct Load {
    std::size_t unit_count = 0;
    double seconds = 0;
  };

  std::vector<UnitState> unit_states_;
  std::vector<std::uint32_t> pending_units_;  ///< In ascending order of estimated time.
  std::vector<Load> loads_;
  Load remaining_load_;
  double total_seconds_, completed_seconds_ = 0;
  std::function<void(double)> on_progress_;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable state_changed_;
};

/// The work units, planned for one device. The plans of all devices have the same unit indices.
struct DevicePlan {
  const Backend* backend;
  std::vector<WorkUnit> units;
};

/// Runs the units that `work_source` assigns, with the device of `plans[i]` as worker i. Concurrency is limited by the
/// thread count, by each device's capacity and by `max_concurrent_units`. Idle threads join the parallel loops of
/// running units.
///
/// A unit that throws a DeviceMemoryError is retried: first with fewer concurrent units, then exclusively with
/// successively smaller workspaces. Returns the number of retries.
std::size_t run_plans(std::vector<DevicePlan> plans, WorkSource& work_source, std::size_t max_concurrent_units);

/// Runs all `units` on `backend`. `on_progress` receives the completed fraction.
void run_units(std::vector<WorkUnit> units, const Backend& backend, const std::function<void(double)>& on_progress);

}  // namespace tropofit
