// Measures the CPU's peak throughput on all threads, and the peak memory use of the process.
#include <malloc.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <string>

#include "base/parallel.hpp"
#include "cpu/backend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/device_metrics.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp2-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {

/// Runs independent dependency chains of exponentials or of multiply-adds, and returns the scalar operation count.
double run_arithmetic_chains(bool use_exponentials) {
  constexpr int kChainCount = 12, kStepCount = 2'000'000;
  volatile float volatile_value = 0.5F;
  const FloatVector half = hn::Set(kFloat, volatile_value);
  std::array<FloatVector, kChainCount> chains;
  for (FloatVector& chain : chains) chain = hn::Set(kFloat, volatile_value);
  for (int step = 0; step < kStepCount && use_exponentials; ++step) {
    for (FloatVector& chain : chains) {
      chain = approximate_exp2(hn::NegMulAdd(chain, half, hn::Zero(kFloat)), kCoarseExp2);
    }
  }
  for (int step = 0; step < kStepCount && !use_exponentials; ++step) {
    for (FloatVector& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  for (const FloatVector chain : chains) volatile_value = hn::GetLane(chain);
  return 1.0 * kChainCount * kStepCount * kLaneCount;
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tropofit::cpu {
namespace {

HWY_EXPORT(run_arithmetic_chains);

/// Runs `run_workload` on all threads kRepetitionCount times, and returns the highest total rate per second.
/// `run_workload(thread_index, thread_count)` returns the amount of work that it performed.
template <class Workload>
double measure_peak_rate(const Workload& run_workload) {
  const std::size_t thread_count = tbb::this_task_arena::max_concurrency();
  constexpr int kRepetitionCount = 8;
  double max_rate = 0;
  for (int repetition = 0; repetition < kRepetitionCount; ++repetition) {
    std::atomic<double> work_amount = 0;
    const auto start = std::chrono::steady_clock::now();
    for_each_index(thread_count,
                   [&](std::size_t thread_index) { work_amount += run_workload(thread_index, thread_count); });
    max_rate = std::max(max_rate,
                        work_amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return max_rate;
}

class CpuMetrics final : public DeviceMetrics {
 public:
  [[nodiscard]] std::array<double, kResourceCount> get_peak_rates() const override {
    constexpr std::size_t kBufferBytes = 128 << 20;
    const Buffer<char> source(kBufferBytes, 1);
    Buffer<char> destination(kBufferBytes, 0);
    const double bytes_per_second = measure_peak_rate([&](std::size_t thread_index, std::size_t thread_count) {
      const std::size_t chunk_bytes = kBufferBytes / thread_count;
      std::memcpy(&destination[thread_index * chunk_bytes], &source[thread_index * chunk_bytes], chunk_bytes);
      return 2.0 * static_cast<double>(chunk_bytes);
    });
    const double flop_rate = measure_peak_rate(
        [](std::size_t, std::size_t) { return 2 * HWY_DYNAMIC_DISPATCH(run_arithmetic_chains)(false); });
    return {
        measure_peak_rate([](std::size_t, std::size_t) { return HWY_DYNAMIC_DISPATCH(run_arithmetic_chains)(true); }),
        flop_rate, flop_rate, bytes_per_second};
  }

  [[nodiscard]] std::size_t get_and_reset_peak_bytes() const override {
    std::ifstream status_file("/proc/self/status");
    std::size_t kilobytes = 0;
    for (std::string token; status_file >> token;) {
      if (token == "VmHWM:") status_file >> kilobytes;
    }
    malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << "5";  // Resets VmHWM, the peak resident set size.
    return kilobytes * 1024;
  }
};

}  // namespace

const DeviceMetrics& get_device_metrics() {
  static const CpuMetrics instance;
  return instance;
}

}  // namespace tropofit::cpu
#endif
