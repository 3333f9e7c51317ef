// Selects the device and the number of threads.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "backend/backend.hpp"
#include "base/logging.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

struct Workload {
  double seconds;  ///< The estimated run time on one core.
  std::size_t unit_count;
  double iteration_count = 0;
};

struct Device {
  const Backend* backend;
  std::string reason;
};

/// Returns the device that `options.device` names or, for "auto", the device that is estimated to finish `workload`
/// first. Logs the selection to `observer`. Throws an InputError if a requested GPU is unusable.
Device select_and_log_device(const Options& options, const Workload& workload, const Observer& observer);

/// Returns a description such as "cpu (AVX2, 8 threads)".
std::string describe_backend(const Backend& backend);

void record_device(const Device& device, Results& results);

/// Returns the number of visible GPUs. Throws an Error with the cause if no GPU is usable.
int count_gpus();
/// Initialises and self-tests GPU `gpu_index` on the first call. Throws an Error with the cause if it is unusable.
const Backend& open_gpu(int gpu_index);

/// Returns true if `options.device` has the form "cuda:N".
bool has_gpu_index(const Options& options);
/// Returns `first_gpu`, which must be GPU 0, and the other usable GPUs of the same model with indices below
/// `max_gpu_count`.
std::vector<const Backend*> find_matching_gpus(const Backend& first_gpu, std::size_t max_gpu_count);

/// Returns the number of threads available to the caller's parallel loops.
int get_thread_count();

/// Runs `function` in a task arena of `options.threads` threads, or of all available cores if that is 0. Throws an
/// InputError if `options.threads` is out of range.
void run_with_threads(const Options& options, const std::function<void()>& function);

/// Calls `run_with_threads`, and returns the result of `function`.
template <class Function>
auto invoke_with_threads(const Options& options, const Function& function) {
  std::optional<decltype(function())> result;
  run_with_threads(options, [&] { result.emplace(function()); });
  return std::move(*result);
}

}  // namespace tropofit
