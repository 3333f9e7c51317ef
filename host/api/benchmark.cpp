// Times cross-validation on each device, and checks that the devices agree.
#include "tropofit/bench.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/random.hpp"
#include "cpu/backend.hpp"
#include "learn/registry.hpp"
#include "results/summary.hpp"
#include "runtime/scheduler.hpp"
#include "sweep/dataset.hpp"
#include "sweep/job.hpp"

namespace tropofit {
namespace {

using Problems = std::vector<std::shared_ptr<const Problem>>;

/// Grid points that are timed together.
struct BenchmarkCase {
  const Regressor* regressor;
  TrainingOptions training;
};

struct BenchmarkDevice {
  const Backend* backend;
  std::array<double, kResourceCount> peak_rates;
  std::size_t overhead_bytes;  ///< Resident memory of the CUDA runtime, which is subtracted from the CPU's peak.
};

std::vector<BenchmarkCase> make_benchmark_cases(const ResolvedOptions& options, int timed_fold_count) {
  std::vector<BenchmarkCase> cases;
  for (const std::string& name : options.models) {
    const Regressor& regressor = find_regressor(name);
    TrainingOptions training = make_training_options(regressor, options);
    training.should_fit_all_rows = false;
    training.max_fold_count = timed_fold_count > 0 ? timed_fold_count : training.max_fold_count;
    if (!regressor.is_iterative) cases.push_back({&regressor, training});
    for (const GridPoint& point : regressor.is_iterative ? training.grid : std::vector<GridPoint>()) {
      cases.push_back({&regressor, training});
      cases.back().training.grid = {point};
    }
  }
  return cases;
}

std::string describe_case(const BenchmarkCase& benchmark_case) {
  const std::vector<GridPoint>& grid = benchmark_case.training.grid;
  if (grid[0].empty()) return {};
  const std::string_view name = benchmark_case.regressor->hyperparameters[0].name;
  const auto [min_value, max_value] = std::minmax(grid.front()[0], grid.back()[0]);
  return grid.size() == 1 ? fmt::format("{} {}", name, min_value)
                          : fmt::format("{} {} to {}, {} points", name, min_value, max_value, grid.size());
}

/// Returns a two-fold problem with the first `kSampleRowCount` rows of `problem`.
Problems make_sample_problems(const Problem& problem) {
  constexpr std::size_t kSampleRowCount = 2000;
  const std::vector<std::uint32_t> rows = make_indices(std::min(kSampleRowCount, problem.get_row_count()));
  Problem sample = problem.select_rows(rows);
  sample.fold_count = 2;
  sample.row_blocks.clear();
  for (const std::uint32_t row : rows) sample.row_folds[row] = static_cast<std::int32_t>(row % 2);
  return {std::make_shared<Problem>(std::move(sample))};
}

struct TimedRun {
  std::vector<GridSearch> searches;
  double seconds;
};

TimedRun run_case(const BenchmarkCase& benchmark_case, const Problems& problems, const Backend& backend,
                  const std::function<void(double)>& on_progress) {
  RegressorJob job(benchmark_case.regressor, benchmark_case.training,
                   make_grid_searches(problems, benchmark_case.training.grid.size()));
  for (GridSearch& search : job.searches) {
    for (GridPointResult& result : search.results) std::ranges::fill(result.out_of_fold, NAN);
  }
  Stopwatch stopwatch;
  run_units(benchmark_case.regressor->plan_work_units(job.searches, job.training, backend), backend, on_progress);
  const double seconds = stopwatch.take_lap_seconds();
  job.clamp_out_of_fold();
  return {std::move(job.searches), seconds};
}

/// Throws an Error unless the predictions of `candidate`, from `backend`, agree with those of `reference`.
void check_agreement(const BenchmarkCase& benchmark_case, const TimedRun& reference, const TimedRun& candidate,
                     const Backend& backend) {
  constexpr double kRmsTolerance = 0.05;  // Iterative fits amplify rounding errors and reach different minima.
  for (std::size_t point_index = 0; point_index < benchmark_case.training.grid.size(); ++point_index) {
    std::array<Moments, 2> moments;
    double max_difference = 0;
    for (std::size_t group_index = 0; group_index < reference.searches.size(); ++group_index) {
      const std::vector<double>& target = reference.searches[group_index].problem->get_observed_target();
      const Buffer<double>& expected = reference.searches[group_index].results[point_index].out_of_fold;
      const Buffer<double>& actual = candidate.searches[group_index].results[point_index].out_of_fold;
      moments[0] += Moments(expected, target);
      moments[1] += Moments(actual, target);
      const double target_std = score(std::vector<double>(target.size()), target).std;
      for (std::size_t row = 0; row < target.size() && target_std > 0; ++row) {
        max_difference = std::fmax(max_difference, std::abs(expected[row] - actual[row]) / target_std);
      }
    }
    const Scores expected = moments[0].compute_scores();
    const Scores actual = moments[1].compute_scores();
    const bool is_close =
        benchmark_case.regressor->is_iterative || benchmark_case.regressor->tolerance == Regressor::kUnboundedTolerance
            ? std::abs(actual.rms - expected.rms) <= kRmsTolerance * expected.rms
            : max_difference <= benchmark_case.regressor->tolerance;
    if (is_close && actual.n == expected.n) continue;
    throw Error(
        fmt::format("{} disagrees with the first device on {}: RMS {} against {}, and rows differ by up to {:g} STD",
                    backend.name, benchmark_case.regressor->name, actual.rms, expected.rms, max_difference));
  }
}

void add_scores(const TimedRun& run, Timing& timing) {
  timing.rms = INFINITY;
  std::size_t best_point_index = 0;
  for (std::size_t point_index = 0; point_index < run.searches[0].results.size(); ++point_index) {
    Moments pooled_moments;
    for (const GridSearch& search : run.searches) {
      pooled_moments += Moments(search.results[point_index].out_of_fold, search.problem->get_observed_target());
      for (const FitRecord& record : search.results[point_index].fit_records) {
        timing.iterations += record.iteration_count;
      }
    }
    if (pooled_moments.compute_scores().rms < timing.rms) best_point_index = point_index;
    timing.rms = std::min(timing.rms, pooled_moments.compute_scores().rms);
  }
  const GridSearch& search = run.searches[0];
  for (int fold = 0; fold < search.problem->fold_count && run.searches.size() == 1; ++fold) {
    const std::vector<std::uint32_t> rows = search.problem->get_scored_rows(fold);
    const Scores scores = score(select_values(search.results[best_point_index].out_of_fold, rows),
                                select_values(search.problem->get_observed_target(), rows));
    if (scores.n > 0) timing.fold_rms.push_back(scores.rms);
  }
}

void add_limiting_resource(const TimedRun& run, const BenchmarkDevice& device, Timing& timing) {
  constexpr std::array kResourceNames{"exponentials", "matrix flops", "vector flops", "memory"};
  for (int resource_index = 0; resource_index < kResourceCount; ++resource_index) {
    double work_count = 0;
    for (const GridSearch& search : run.searches) work_count += (*search.work_counters)[resource_index];
    const double fraction_of_peak = work_count / device.peak_rates[resource_index] / timing.seconds;
    if (fraction_of_peak > timing.share_of_limit) timing.limit = kResourceNames[resource_index];
    timing.share_of_limit = std::max(timing.share_of_limit, fraction_of_peak);
  }
}

/// Times `benchmark_case` and fills `timing`. Short runs are repeated, and the minimum time is reported.
TimedRun time_case(const BenchmarkCase& benchmark_case, const Problems& problems, const BenchmarkDevice& device,
                   const Observer& observer, Timing& timing) {
  constexpr double kRepeatBudgetSeconds = 2;
  constexpr int kMaxRunCount = 5;
  const Backend& backend = *device.backend;
  static_cast<void>(backend.metrics->get_and_reset_peak_bytes());
  TimedRun run = run_case(benchmark_case, problems, backend, observer.progress);
  timing.peak_bytes =
      std::max(backend.metrics->get_and_reset_peak_bytes(), device.overhead_bytes) - device.overhead_bytes;
  timing.seconds = run.seconds;
  for (int run_count = 1; run_count < kMaxRunCount && run_count * timing.seconds < kRepeatBudgetSeconds; ++run_count) {
    timing.seconds = std::min(timing.seconds, run_case(benchmark_case, problems, backend, {}).seconds);
  }
  add_scores(run, timing);
  add_limiting_resource(run, device, timing);
  return run;
}

std::size_t measure_resident_bytes() {
  static_cast<void>(cpu::get_backend().metrics->get_and_reset_peak_bytes());
  return cpu::get_backend().metrics->get_and_reset_peak_bytes();
}

std::vector<BenchmarkDevice> find_benchmark_devices(const Options& options, std::vector<std::string>& descriptions) {
  const std::size_t bytes_before_cuda = measure_resident_bytes();
  std::vector<const Backend*> backends{options.device == "auto" ? &cpu::get_backend()
                                                                : select_and_log_device(options, {}, {}).backend};
  std::string gpu_error_message;
  try {
    for (int gpu = 0; options.device == "auto" && gpu < count_gpus(); ++gpu) backends.push_back(&open_gpu(gpu));
  } catch (const Error& error) {
    gpu_error_message =
        fmt::format("{}: {}", backends.size() == 1 ? "no GPU is usable, so only the CPU is timed" : "a GPU is skipped",
                    error.what());
  }
  std::vector<BenchmarkDevice> devices;
  const std::size_t cuda_bytes = std::max(measure_resident_bytes(), bytes_before_cuda) - bytes_before_cuda;
  for (const Backend* backend : backends) {
    descriptions.push_back(describe_backend(*backend));
    devices.push_back({backend, backend->metrics->get_peak_rates(), backend == &cpu::get_backend() ? cuda_bytes : 0});
  }
  if (!gpu_error_message.empty()) descriptions.push_back(gpu_error_message);
  return devices;
}

Benchmark run_benchmarks(const Table& table, const Options& requested_options, const Observer& observer,
                         int timed_fold_count) {
  const ColumnOptions column_options(requested_options);
  Dataset dataset(table, column_options, true, observer);
  const ResolvedOptions options(column_options, dataset.get_properties());
  Benchmark benchmark{.rows = dataset.filter.get_rows().size()};
  const std::vector<BenchmarkDevice> devices = find_benchmark_devices(options, benchmark.devices);
  const std::vector<BenchmarkCase> cases = make_benchmark_cases(options, timed_fold_count);

  // Verify each GPU on a small sample. This also loads its kernels before the timed runs.
  for (BenchmarkCase benchmark_case : devices.size() > 1 ? cases : std::vector<BenchmarkCase>()) {
    const Problems sample = make_sample_problems(*dataset.get_training_set(*benchmark_case.regressor).problems[0]);
    benchmark_case.training.max_epochs = 1;
    const TimedRun reference = run_case(benchmark_case, sample, cpu::get_backend(), {});
    for (const BenchmarkDevice& gpu : std::span(devices).subspan(1)) {
      check_agreement(benchmark_case, reference, run_case(benchmark_case, sample, *gpu.backend, {}), *gpu.backend);
    }
  }

  for (const BenchmarkCase& benchmark_case : cases) {
    std::optional<TimedRun> reference;
    for (const BenchmarkDevice& device : devices) {
      Timing timing{std::string(benchmark_case.regressor->name), describe_case(benchmark_case), device.backend->name};
      log_message(observer, fmt::format("timing {} on {}", timing.model, timing.device));
      TimedRun run = time_case(benchmark_case, dataset.get_training_set(*benchmark_case.regressor).problems, device,
                               observer, timing);
      run.seconds = timing.seconds;
      if (reference) {
        check_agreement(benchmark_case, *reference, run, *device.backend);
      } else {
        reference = std::move(run);
      }
      timing.speed_up = reference->seconds / timing.seconds;
      benchmark.timings.push_back(timing);
    }
  }
  return benchmark;
}

}  // namespace

Options bench_defaults() {
  return {
      .outliers = 0, .models = {"grnn", "bpnn", "rf"}, .grid = {{"hidden", {40, 256}}}, .epochs = 20, .patience = 0};
}

Benchmark bench(const Table& table, const Options& options, const Observer& observer, int timed_fold_count) {
  return invoke_with_threads(options, [&] { return run_benchmarks(table, options, observer, timed_fold_count); });
}

std::string Benchmark::summary() const {
  std::vector<std::vector<std::string>> table_cells{
      {"model", "work", "device", "seconds", "speed-up", "RMS", "ms/iteration", "peak MB", "fraction of peak"}};
  for (const Timing& timing : timings) {
    table_cells.push_back(
        {timing.model, timing.work, timing.device, fmt::format("{:.4f}", timing.seconds),
         fmt::format("{:.1f}", timing.speed_up), fmt::format("{:#.5g}", timing.rms),
         timing.iterations > 0 ? fmt::format("{:.3f}", 1e3 * timing.seconds / static_cast<double>(timing.iterations))
                               : "",
         fmt::format("{}", timing.peak_bytes / 1'000'000),
         timing.limit.empty() ? "" : fmt::format("{:.0f} % of {}", 100 * timing.share_of_limit, timing.limit)});
  }
  return fmt::format("{}\nCross-validation on {} rows, without the fit to all rows:\n{}", fmt::join(devices, "\n"),
                     rows, format_table(table_cells, 3));
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, model, work, device, seconds, speed_up, rms, fold_rms, iterations,
                                   peak_bytes, limit, share_of_limit)

std::string Benchmark::json() const {
  return nlohmann::json{{"rows", rows}, {"devices", devices}, {"timings", timings}}.dump(2) + '\n';
}

}  // namespace tropofit
