// Tests the device self-test and the recovery from failed allocations. tests/python/test_gpu.py runs the SimulatedGpu
// cases.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "cpu/backend.hpp"
#include "runtime/scheduler.hpp"
#include "runtime/self_test.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// The CPU's kernel sums, with an offset added to every mean.
class BiasedGrnnOperations final : public grnn::Operations {
 public:
  explicit BiasedGrnnOperations(float bias) : bias_(bias) {}

  [[nodiscard]] grnn::KernelSums compute_kernel_sums(const grnn::KernelSumRequest& request,
                                                     const ProgressCallback& on_progress) const override {
    grnn::KernelSums sums = cpu::get_backend().grnn->compute_kernel_sums(request, on_progress);
    for (float& mean : sums.weighted_means) mean += bias_;
    return sums;
  }

  [[nodiscard]] std::unique_ptr<grnn::ResidentTiles> load_tiles(grnn::CrossValidationTiles&& tiles) const override {
    return cpu::get_backend().grnn->load_tiles(std::move(tiles));
  }

 private:
  float bias_;
};

TEST(SelfTest, AcceptsTheCpuAndRejectsBiasedOrNanPredictions) {
  EXPECT_NO_THROW(run_self_test(cpu::get_backend()));
  for (const float bias : {1e-3F, NAN}) {
    const BiasedGrnnOperations operations(bias);
    Backend faulty_backend = cpu::get_backend();
    faulty_backend.grnn = &operations;
    EXPECT_THAT([&] { run_self_test(faulty_backend); },
                ThrowsMessage<Error>(HasSubstr("failed the self-test of grnn")));
  }
}

/// Runs units that each allocate `workspace_size` from a memory of `capacity`.
struct MockDeviceRun {
  int capacity, workspace_size, min_workspace_size;
  std::atomic<int> used_size = 0;
  std::vector<int> completion_counts = std::vector<int>(12);
  std::vector<double> progress;

  void run_units_on_threads() {
    const Backend backend{.max_concurrent_units = 6, .shrink_workspace = [&] {
                            return workspace_size > min_workspace_size && (workspace_size /= 2) > 0;
                          }};
    std::vector<WorkUnit> units;
    units.reserve(completion_counts.size());
    for (int& completion_count : completion_counts) {
      units.push_back({1, [&](const ProgressCallback& on_progress) {
                         on_progress(0.5);
                         const bool is_within_capacity = (used_size += workspace_size) <= capacity;
                         std::this_thread::sleep_for(std::chrono::milliseconds(1));
                         used_size -= workspace_size;
                         if (!is_within_capacity) throw DeviceMemoryError("out of memory");
                         ++completion_count;
                       }});
    }
    run_with_threads({.threads = 6}, [&] {
      run_units(std::move(units), backend, [&](double fraction) { progress.push_back(fraction); });
    });
  }
};

TEST(Scheduler, CompletesEachUnitOnceWithInsufficientDeviceMemory) {
  for (const int capacity : {48, 20, 8, 3}) {
    MockDeviceRun run{capacity, 8, 2};
    run.run_units_on_threads();
    EXPECT_THAT(run.completion_counts, testing::Each(1)) << capacity;
    EXPECT_EQ(run.workspace_size, capacity < 8 ? 2 : 8)
        << "the workspace shrinks only for a unit that fails while running exclusively";
    EXPECT_NEAR(run.progress.back(), 1, 1e-9);
    EXPECT_LT(run.progress[run.progress.size() - 2], 1 - 1e-9) << "a retry must not report its progress twice";
  }
}

TEST(Scheduler, FailsIfOneUnitCannotFitInDeviceMemory) {
  MockDeviceRun run{1, 8, 2};
  EXPECT_THROW(run.run_units_on_threads(), DeviceMemoryError);
}

class SimulatedGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("GPU_SIM") == nullptr) GTEST_SKIP() << "needs the GPU simulator";
  }

  template <class... Arguments>
  static void call_cuda(const char* name, Arguments... arguments) {
    ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...), 0) << name;
  }

  static std::size_t get_free_bytes() {
    std::size_t free_bytes = 0, total_bytes = 0;
    call_cuda("cudaMemGetInfo", &free_bytes, &total_bytes);
    return free_bytes;
  }

  /// Allocates all free device memory except `remaining_bytes`, until the result is destroyed.
  static std::shared_ptr<void> reserve_device_memory(std::size_t remaining_bytes) {
    void* memory = nullptr;
    call_cuda("cudaMalloc", &memory, get_free_bytes() - remaining_bytes);
    return {memory, [](void* allocation) { call_cuda("cudaFree", allocation); }};
  }
};

TEST_F(SimulatedGpu, IsNotUsedAfterAFailedSelfTest) {
  const auto memory = reserve_device_memory(0);
  const Device device = select_and_log_device({}, {1e6, 1}, {});
  EXPECT_EQ(device.backend, &cpu::get_backend());
  EXPECT_THAT(device.reason, HasSubstr("failed the self-test"));
  EXPECT_THAT([] { select_and_log_device({.device = "cuda"}, {}, {}); },
              ThrowsMessage<InputError>(HasSubstr("failed the self-test")));
}

TEST_F(SimulatedGpu, ProducesIdenticalResultsUntilOneUnitCannotFit) {
  const Table table = simulate("pwv", 40);
  const Options options{.recipe = "pwv",
                        .features = {"modis_pwv"},
                        .models = {"grnn", "bpnn", "rf", "gbt"},
                        .grid = {{"spread", {0.2}}, {"hidden", {1}}, {"trees", {2}}, {"rounds", {2}}, {"depth", {2}}},
                        .epochs = 1,
                        .folds = 2,
                        .device = "cuda",
                        .threads = 3,
                        .no_checks = true};
  const Results expected = sweep(table, options);
  const std::size_t free_bytes = get_free_bytes();
  int recovery_count = 0;
  const Observer observer{[&](std::string_view line) { recovery_count += line.contains("ran out of memory") ? 1 : 0; }};
  const auto sweep_with_decreasing_memory = [&] {
    for (std::size_t bytes = 1 << 18; bytes > 0; bytes /= 2) {
      const auto memory = reserve_device_memory(bytes);
      const Results actual = sweep(table, options, observer);
      for (std::size_t model = 0; model < expected.models.size(); ++model) {
        EXPECT_EQ(actual.models[model].predictions, expected.models[model].predictions) << bytes << " bytes";
      }
    }
  };
  EXPECT_THAT(sweep_with_decreasing_memory, ThrowsMessage<Error>(HasSubstr("the GPU is out of memory")));
  EXPECT_GT(recovery_count, 0);
  EXPECT_EQ(get_free_bytes(), free_bytes) << "failed units must release their memory";
}

}  // namespace
}  // namespace tropofit::test
