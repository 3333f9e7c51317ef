// Schedules work units as oneTBB tasks, and retries those that run out of device memory.
#include "runtime/scheduler.hpp"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "base/first_exception.hpp"
#include "base/random.hpp"

namespace tropofit {
namespace {

class Scheduler {
 public:
  Scheduler(std::vector<DevicePlan> plans, WorkSource& work_source, std::size_t max_unit_count)
      : plans_(std::move(plans)), work_source_(work_source), free_slot_count_(max_unit_count) {
    for (const DevicePlan& plan : plans_) {
      devices_.push_back(
          {.max_unit_count = plan.backend->max_concurrent_units > 0 ? plan.backend->max_concurrent_units : INT_MAX});
    }
  }

  void run() {
    failure_.capture_exception([&] { start_units(); });
    tasks_.wait();
    failure_.rethrow_if_set();
  }

  [[nodiscard]] std::size_t get_retry_count() const { return retry_count_; }

 private:
  struct Attempt {
    std::size_t unit_index;
    double reported_fraction = 0;  ///< The progress that earlier attempts have reported.
  };

  struct DeviceState {
    int max_unit_count;
    int running_count = 0;
    std::vector<Attempt> retries;  ///< Units that ran out of device memory.
  };

  /// Starts units while slots are free, each on the least loaded device for which a unit is available.
  void start_units() {
    const std::scoped_lock lock(mutex_);
    while (free_slot_count_ > 0 && !failure_.is_set()) {
      std::vector<std::uint32_t> device_order = make_indices(plans_.size());
      std::ranges::stable_sort(device_order, {}, [&](std::uint32_t device) { return devices_[device].running_count; });
      if (std::ranges::none_of(device_order, [&](std::uint32_t device) { return try_start_unit(device); })) return;
    }
  }

  std::optional<Attempt> take_attempt(std::size_t device) {
    std::vector<Attempt>& retries = devices_[device].retries;
    if (retries.empty()) {
      return work_source_.acquire_unit(static_cast<int>(device)).transform([](std::size_t unit) {
        return Attempt{unit};
      });
    }
    const Attempt attempt = retries.back();
    retries.pop_back();
    return attempt;
  }

  bool try_start_unit(std::size_t device) {
    DeviceState& state = devices_[device];
    const auto attempt = state.running_count < state.max_unit_count ? take_attempt(device) : std::nullopt;
    if (!attempt) return false;
    ++state.running_count;
    --free_slot_count_;
    tasks_.run([this, device, attempt, is_exclusive = state.max_unit_count == 1] {
      failure_.capture_exception([&] {
        // Isolation prevents a thread that waits inside its unit from starting another unit.
        tbb::this_task_arena::isolate([&] { run_attempt(device, *attempt, is_exclusive); });
        std::unique_lock lock(mutex_);
        --devices_[device].running_count;
        ++free_slot_count_;
        lock.unlock();
        start_units();
      });
    });
    return true;
  }

  /// `is_exclusive` is true if no other unit can run on the device during this attempt.
  void run_attempt(std::size_t device, Attempt attempt, bool is_exclusive) {
    Stopwatch stopwatch;
    const double estimated_seconds = plans_[device].units[attempt.unit_index].estimated_seconds;
    std::atomic<double> completed_fraction = 0;
    const ProgressCallback report_unit_progress = [&](double fraction) {
      if (failure_.is_set()) throw Error("cancelled");
      const double unreported_fraction = completed_fraction.fetch_add(fraction) + fraction - attempt.reported_fraction;
      work_source_.report_progress(std::min(fraction, std::max(unreported_fraction, 0.0)) * estimated_seconds);
    };
    try {
      plans_[device].units[attempt.unit_index].run(report_unit_progress);
    } catch (const DeviceMemoryError&) {
      if (is_exclusive && !plans_[device].backend->shrink_workspace()) throw;
      schedule_retry(device, {attempt.unit_index, std::max<double>(attempt.reported_fraction, completed_fraction)});
      return;
    }
    for (DevicePlan& plan : plans_) plan.units[attempt.unit_index].run = {};  // Releases the unit's captured state.
    work_source_.complete_unit(attempt.unit_index, stopwatch.take_lap_seconds());
    report_unit_progress(1 - completed_fraction);
  }

  void schedule_retry(std::size_t device, Attempt attempt) {
    const std::scoped_lock lock(mutex_);
    DeviceState& state = devices_[device];
    state.retries.push_back(attempt);
    state.max_unit_count = std::clamp(state.running_count - 1, 1, state.max_unit_count);
    ++retry_count_;
  }

  std::vector<DevicePlan> plans_;
  WorkSource& work_source_;
  std::vector<DeviceState> devices_;
  std::size_t free_slot_count_;
  std::size_t retry_count_ = 0;
  std::mutex mutex_;
  FirstException failure_;
  tbb::task_group tasks_;
};

}  // namespace

Workload estimate_workload(const std::vector<WorkUnit>& units) {
  Workload workload{0, units.size()};
  for (const WorkUnit& unit : units) {
    workload.seconds += unit.estimated_seconds;
    workload.iteration_count += unit.iteration_count;
  }
  return workload;
}

WorkQueue::WorkQueue(const std::vector<WorkUnit>& units, int worker_count, std::function<void(double)> on_progress)
    : pending_units_(make_indices(units.size())),
      loads_(worker_count),
      remaining_load_{units.size(), estimate_workload(units).seconds},
      total_seconds_(remaining_load_.seconds),
      on_progress_(std::move(on_progress)) {
  for (const WorkUnit& unit : units) unit_states_.push_back({unit.estimated_seconds});
  std::ranges::stable_sort(pending_units_, std::greater(),
                           [&](std::uint32_t unit) { return units[unit].estimated_seconds; });
  std::ranges::reverse(pending_units_);
}

void WorkQueue::skip_completed_unit(std::size_t unit, double seconds) {
  UnitState& state = unit_states_.at(unit);
  if (std::exchange(state.is_complete, true)) return;
  state.elapsed_seconds = seconds;
  remaining_load_ = {remaining_load_.unit_count - 1, total_seconds_ -= state.estimated_seconds};
}

std::optional<std::size_t> WorkQueue::acquire_unit(int worker) {
  const std::scoped_lock lock(mutex_);
  while (!pending_units_.empty() && unit_states_[pending_units_.back()].is_complete) pending_units_.pop_back();
  if (pending_units_.empty() || failure_) return std::nullopt;
  const std::size_t unit = pending_units_.back();
  Load& load = loads_[worker];
  const Load new_load{load.unit_count + 1, load.seconds + unit_states_[unit].estimated_seconds};
  const auto worker_count = static_cast<double>(loads_.size());
  if (worker_count > 1 && load.unit_count > 0 && new_load.seconds > remaining_load_.seconds / worker_count) {
    return std::nullopt;
  }
  load = new_load;
  unit_states_[unit].worker = worker;
  pending_units_.pop_back();
  return unit;
}

void WorkQueue::report_progress(double seconds) {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  if (on_progress_ && total_seconds_ > 0) {
    on_progress_(std::clamp((completed_seconds_ += seconds) / total_seconds_, 0.0, 1.0));
  }
}

void WorkQueue::complete_unit(std::size_t unit, double seconds) {
  const std::scoped_lock lock(mutex_);
  UnitState& state = unit_states_.at(unit);
  state.elapsed_seconds = seconds;
  state.is_complete = true;
  for (Load* load : {&loads_[state.worker], &remaining_load_}) {
    *load = {load->unit_count - 1, load->seconds - state.estimated_seconds};
  }
  state_changed_.notify_all();
}

void WorkQueue::set_failure(std::exception_ptr failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  state_changed_.notify_all();
}

std::vector<double> WorkQueue::wait_for_completion() {
  std::unique_lock lock(mutex_);
  state_changed_.wait(lock, [&] { return remaining_load_.unit_count == 0 || failure_; });
  if (remaining_load_.unit_count > 0) std::rethrow_exception(failure_);
  std::vector<double> seconds(unit_states_.size());
  std::ranges::transform(unit_states_, seconds.begin(), &UnitState::elapsed_seconds);
  return seconds;
}

// A thread that drives a GPU is mostly idle, so there is at least one thread per GPU, regardless of the core count.
std::size_t run_plans(std::vector<DevicePlan> plans, WorkSource& work_source, std::size_t max_concurrent_units) {
  const int thread_count = std::max(get_thread_count(), static_cast<int>(plans.size()));
  Scheduler scheduler(std::move(plans), work_source, std::min<std::size_t>(max_concurrent_units, thread_count));
  if (thread_count > get_thread_count()) {
    run_with_threads({.threads = thread_count}, [&] { scheduler.run(); });
  } else {
    scheduler.run();
  }
  return scheduler.get_retry_count();
}

void run_units(std::vector<WorkUnit> units, const Backend& backend, const std::function<void(double)>& on_progress) {
  WorkQueue queue(units, 1, on_progress);
  std::vector<DevicePlan> plans;
  plans.emplace_back(&backend, std::move(units));
  run_plans(std::move(plans), queue, SIZE_MAX);
}

}  // namespace tropofit
