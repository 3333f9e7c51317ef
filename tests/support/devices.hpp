// Runs a test on each back end: the CPU with each of its instruction sets, and CUDA.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "cpu/backend.hpp"
#include "runtime/device_selection.hpp"
#include "tropofit/error.hpp"

namespace tropofit::test {

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "avx2") select_simd_target(HWY_AVX2);
    if (GetParam() == "ssse3") select_simd_target(HWY_SSSE3);
    if (!is_gpu()) return;
    try {
      backend_ = &open_gpu(0);
    } catch (const Error& error) {
      if (is_simulated()) FAIL() << error.what();
      GTEST_SKIP() << "no GPU: " << error.what();
    }
  }

  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  [[nodiscard]] const Backend& get_backend() const { return *backend_; }
  [[nodiscard]] static bool is_gpu() { return GetParam() == "cuda"; }
  [[nodiscard]] static std::string get_device_option() { return is_gpu() ? "cuda" : "cpu"; }
  [[nodiscard]] static bool is_simulated() { return is_gpu() && std::getenv("GPU_SIM") != nullptr; }

  /// Returns the problem size for this device. The simulator is several thousand times slower than the CPU.
  [[nodiscard]] static int select_size(int hardware_size, int simulator_size) {
    return is_simulated() ? simulator_size : hardware_size;
  }

 private:
  /// Disables all SIMD targets above `target`. A CPU without `target` keeps its best remaining one.
  static void select_simd_target(std::int64_t target) {
    const std::int64_t supported_targets = hwy::SupportedTargets();
    // In Highway's masks, a lower bit is a better target.
    hwy::SetSupportedTargetsForTest(supported_targets & ~(target - 1));
    if ((supported_targets & target) == 0) return;
    const std::int64_t enabled_targets = hwy::SupportedTargets() & HWY_TARGETS;
    ASSERT_STREQ(hwy::TargetName(enabled_targets & -enabled_targets), hwy::TargetName(target));
  }

  const Backend* backend_ = &cpu::get_backend();
};

inline auto get_test_devices() { return testing::Values("cpu", "avx2", "ssse3", "cuda"); }
inline std::string get_device_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace tropofit::test
