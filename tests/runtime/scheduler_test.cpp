// Seeded stress tests of the scheduler. They also run under ThreadSanitizer, so they use no layer above runtime.
#include "runtime/scheduler.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <numeric>
#include <random>
#include <thread>

namespace tropofit::test {
namespace {

constexpr unsigned kSchedulerSeedCount = 10;

/// Runs many trivial units on mock devices. The seed determines the limits, the thread count and the time estimates.
class SchedulerStressRun {
 public:
  static constexpr int kUnitCount = 300;

  explicit SchedulerStressRun(unsigned seed) : generator_(seed) {
    max_concurrent_units_ = draw_integer(2, 8);
    for (int device_count = draw_integer(1, 3); device_count > 0; --device_count) {
      devices_.emplace_back().backend = {.max_concurrent_units = draw_integer(1, 4),
                                         .shrink_workspace = [] { return true; }};
    }
  }

  /// Returns a uniform integer in [minimum, maximum].
  int draw_integer(int minimum, int maximum) {
    return std::uniform_int_distribution<int>(minimum, maximum)(generator_);
  }

  /// Runs all units, and returns the number of retries.
  std::size_t run() {
    std::vector<double> estimated_seconds(kUnitCount);
    for (double& seconds : estimated_seconds) seconds = draw_integer(1, 100);
    std::vector<DevicePlan> plans;
    for (MockDevice& device : devices_) {
      std::vector<WorkUnit>& units = plans.emplace_back(&device.backend).units;
      for (int unit_index = 0; unit_index < kUnitCount; ++unit_index) {
        units.push_back(
            {estimated_seconds[unit_index], [this, &device, unit_index](const ProgressCallback& on_progress) {
               run_unit(device, unit_index, on_progress);
             }});
      }
    }
    WorkQueue queue(plans[0].units, static_cast<int>(plans.size()), [&](double fraction) {
      progress_fractions.push_back(fraction);
      if (fraction > cancellation_fraction) throw InputError("cancelled by the observer");
    });
    return invoke_with_threads({.threads = draw_integer(3, 8)},
                               [&] { return run_plans(std::move(plans), queue, max_concurrent_units_); });
  }

  /// Called once per attempt, concurrently for different units. May throw to fail the attempt.
  std::function<void(int unit_index)> on_attempt = [](int /*unit_index*/) {};
  double cancellation_fraction = 2;  ///< The progress callback throws above this fraction.

  // The scheduler must order the accesses to these two, so they are not atomic and ThreadSanitizer checks them.
  std::vector<int> completion_counts = std::vector<int>(kUnitCount);
  std::vector<double> progress_fractions;
  std::atomic<int> running_count = 0;

 private:
  struct MockDevice {
    Backend backend;
    std::atomic<int> running_count = 0;
  };

  void run_unit(MockDevice& device, int unit_index, const ProgressCallback& on_progress) {
    EXPECT_LE(++running_count, max_concurrent_units_);
    EXPECT_LE(++device.running_count, device.backend.max_concurrent_units);
    std::this_thread::sleep_for(std::chrono::microseconds(unit_index % 50));
    --device.running_count;
    --running_count;
    on_progress(0.5);
    on_attempt(unit_index);
    ++completion_counts[unit_index];
  }

  std::mt19937 generator_;
  std::deque<MockDevice> devices_;
  int max_concurrent_units_;
};

TEST(Scheduler, RunsEachUnitOnceWithinTheConcurrencyLimits) {
  for (unsigned seed = 0; seed < kSchedulerSeedCount; ++seed) {
    SCOPED_TRACE(seed);
    SchedulerStressRun stress_run(seed);
    EXPECT_EQ(stress_run.run(), 0U);
    EXPECT_THAT(stress_run.completion_counts, testing::Each(1));
    EXPECT_TRUE(std::ranges::is_sorted(stress_run.progress_fractions));
    EXPECT_NEAR(stress_run.progress_fractions.back(), 1, 1e-9);
  }
}

TEST(Scheduler, RethrowsAUnitFailureAfterRunningUnitsReturn) {
  for (unsigned seed = 0; seed < kSchedulerSeedCount; ++seed) {
    SCOPED_TRACE(seed);
    SchedulerStressRun stress_run(seed);
    const int failing_index = stress_run.draw_integer(0, SchedulerStressRun::kUnitCount - 1);
    int failed_attempt_count = 0;
    stress_run.on_attempt = [&](int unit_index) {
      if (unit_index != failing_index) return;
      ++failed_attempt_count;
      throw InputError("injected unit failure");
    };
    EXPECT_THAT([&] { stress_run.run(); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("injected")));
    EXPECT_EQ(failed_attempt_count, 1);
    EXPECT_EQ(stress_run.running_count.load(), 0);
    EXPECT_THAT(stress_run.completion_counts, testing::Each(testing::Le(1)));
  }
}

TEST(Scheduler, StopsStartingUnitsAfterCancellation) {
  for (unsigned seed = 0; seed < kSchedulerSeedCount; ++seed) {
    SCOPED_TRACE(seed);
    SchedulerStressRun stress_run(seed);
    stress_run.cancellation_fraction = stress_run.draw_integer(0, 40) / 100.0;
    EXPECT_THAT([&] { stress_run.run(); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("by the observer")));
    EXPECT_EQ(stress_run.running_count.load(), 0);
    // Each unit reports progress, so a scheduler that kept starting units would make at least one call per unit.
    EXPECT_LT(std::ssize(stress_run.progress_fractions), SchedulerStressRun::kUnitCount);
  }
}

TEST(Scheduler, RetriesEachDeviceMemoryErrorWithoutRepeatingProgress) {
  for (unsigned seed = 0; seed < kSchedulerSeedCount; ++seed) {
    SCOPED_TRACE(seed);
    SchedulerStressRun stress_run(seed);
    std::vector<int> remaining_failure_counts(SchedulerStressRun::kUnitCount);
    for (int& failure_count : remaining_failure_counts) failure_count = std::max(0, stress_run.draw_integer(-20, 3));
    const int expected_retry_count = std::reduce(remaining_failure_counts.begin(), remaining_failure_counts.end());
    stress_run.on_attempt = [&](int unit_index) {
      if (remaining_failure_counts[unit_index]-- > 0) throw DeviceMemoryError("injected allocation failure");
    };
    EXPECT_EQ(static_cast<int>(stress_run.run()), expected_retry_count);
    EXPECT_THAT(stress_run.completion_counts, testing::Each(1));
    const std::vector<double>& fractions = stress_run.progress_fractions;
    EXPECT_NEAR(fractions.back(), 1, 1e-9);
    EXPECT_LT(fractions[fractions.size() - 2], 1 - 1e-9);
  }
}

}  // namespace
}  // namespace tropofit::test
