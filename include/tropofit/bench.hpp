// Times the same cross-validation on each device.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tropofit/options.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

struct Timing {
  std::string model, work, device;
  double seconds = 0;            ///< Wall time from rows in memory to out-of-fold predictions in memory.
  double speed_up = 0;           ///< Relative to the first device.
  double rms = 0;                ///< Out-of-fold RMS at the best grid point.
  std::vector<double> fold_rms;  ///< The RMS of each timed fold at that grid point; empty if there are several groups.
  std::size_t iterations = 0;    ///< Sum over all folds; 0 unless the regressor is iterative.
  std::size_t peak_bytes = 0;    ///< Peak resident memory of the process, or peak GPU allocation.
  std::string limit;             ///< The bottleneck: the resource with the longest time at its peak rate.
  double share_of_limit = 0;     ///< Achieved fraction of the peak rate of `limit`.
};

struct Benchmark {
  std::size_t rows = 0;
  std::vector<std::string> devices;  ///< One description per device, and the reason if no GPU is usable.
  std::vector<Timing> timings;

  [[nodiscard]] std::string summary() const;
  [[nodiscard]] std::string json() const;
};

/// Returns options that give every device the same workload: no outlier removal, and 20 iterations at 40 and 256
/// neurons.
Options bench_defaults();

/// If `options.device` is "auto", times the CPU and every GPU, and throws an Error if their predictions disagree. If
/// `timed_fold_count` is positive, regressors that fit each fold separately run only that number of folds.
Benchmark bench(const Table& table, const Options& options, const Observer& observer = {}, int timed_fold_count = 0);

}  // namespace tropofit
