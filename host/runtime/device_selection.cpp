// Loads the CUDA plug-in, selects a device and applies the thread limit.
#include "runtime/device_selection.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <charconv>
#include <future>
#include <map>
#include <mutex>

#include "backend/cuda_plugin_api.hpp"
#include "base/ascii.hpp"
#include "base/plugin_loader.hpp"
#include "cpu/backend.hpp"
#include "runtime/resource_limits.hpp"
#include "runtime/self_test.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// Estimated GPU overheads: loading, initialising and shutting down CUDA; the launches and synchronisations of one work
/// unit; and the launches of one iteration of one fit.
constexpr double kGpuStartSeconds = 1.0, kGpuSecondsPerUnit = 2e-4, kGpuSecondsPerIteration = 1e-5;
constexpr int kMaxThreads = 1024;

// The driver is loaded first, because the plug-in's libraries use 160 MB even if there is no GPU.
void* load_cuda_plugin() {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) throw Error("no NVIDIA driver is installed");
  static void* const plugin = open_plugin("libtropofit_cuda.so", "CUDA", RTLD_LOCAL);
  return plugin;
}

/// Returns a deferred future, so each GPU is initialised and self-tested once, by the first thread that waits for it.
std::shared_future<const Backend*> get_gpu_future(int gpu_index) {
  static std::mutex mutex;
  static std::map<int, std::shared_future<const Backend*>> futures;
  const std::scoped_lock lock(mutex);
  if (!futures.contains(gpu_index)) {
    futures[gpu_index] = std::async(std::launch::deferred, [gpu_index] {
      const Backend* gpu =
          find_plugin_function<decltype(tropofit_open_gpu)>(load_cuda_plugin(), "tropofit_open_gpu")(gpu_index);
      run_self_test(*gpu);
      return gpu;
    });
  }
  return futures[gpu_index];
}

/// Returns the GPU index in the --device value `device`, or std::nullopt for "auto" and "cpu". Throws an InputError for
/// an invalid value.
std::optional<int> parse_gpu_index(std::string_view device) {
  if (equals_any_ignore_case(device, {"auto", "cpu"})) return std::nullopt;
  if (equals_ignore_case(device, "cuda")) return 0;
  constexpr std::string_view kPrefix = "cuda:";
  int gpu_index = 0;
  if (equals_ignore_case(device.substr(0, kPrefix.size()), kPrefix) && is_digit_string(device.substr(kPrefix.size())) &&
      std::from_chars(device.data() + kPrefix.size(), device.data() + device.size(), gpu_index).ec == std::errc()) {
    return gpu_index;
  }
  throw InputError(fmt::format("--device cannot be '{}'. Choose auto, cpu, cuda or cuda:N", device));
}

Device select_device(const Options& options, const Workload& workload) {
  if (const std::optional<int> gpu_index = parse_gpu_index(options.device)) {
    try {
      return {&open_gpu(*gpu_index), "as requested"};
    } catch (const Error& error) {
      throw InputError(
          fmt::format("--device {} has no usable GPU: {}. Use --device cpu, or run on a machine with a GPU",
                      options.device, error.what()));
    }
  }
  if (equals_ignore_case(options.device, "cpu")) return {&cpu::get_backend(), "as requested"};
  const double overhead_seconds = kGpuStartSeconds + kGpuSecondsPerUnit * static_cast<double>(workload.unit_count) +
                                  kGpuSecondsPerIteration * workload.iteration_count;
  if (workload.seconds / get_thread_count() < overhead_seconds) {
    return {&cpu::get_backend(), "because a GPU would not finish a job of this size sooner"};
  }
  try {
    return {&open_gpu(0), "because the job is large enough to amortise the GPU start-up time"};
  } catch (const Error& error) {
    return {&cpu::get_backend(), fmt::format("because no GPU is usable: {}", error.what())};
  }
}

}  // namespace

int count_gpus() {
  return find_plugin_function<decltype(tropofit_count_gpus)>(load_cuda_plugin(), "tropofit_count_gpus")();
}

const Backend& open_gpu(int gpu_index) { return *get_gpu_future(gpu_index).get(); }

bool has_gpu_index(const Options& options) { return options.device.contains(':'); }

std::vector<const Backend*> find_matching_gpus(const Backend& first_gpu, std::size_t max_gpu_count) {
  const int gpu_count = static_cast<int>(std::min<std::size_t>(count_gpus(), max_gpu_count));
  std::vector<std::jthread> initialization_threads;
  for (int gpu_index = 1; gpu_index < gpu_count; ++gpu_index) {
    initialization_threads.push_back(start_device({.device = fmt::format("cuda:{}", gpu_index)}));
  }
  std::vector<const Backend*> gpus{&first_gpu};
  for (int gpu_index = 1; gpu_index < gpu_count; ++gpu_index) {
    try {
      if (open_gpu(gpu_index).hardware == first_gpu.hardware) gpus.push_back(&open_gpu(gpu_index));
    } catch (const Error&) {
      continue;  // The GPU is unsupported, or in exclusive use by another process.
    }
  }
  return gpus;
}

std::jthread start_device(const Options& options) {
  const std::optional<int> gpu_index = parse_gpu_index(options.device);
  return gpu_index ? std::jthread([gpu = get_gpu_future(*gpu_index)] { gpu.wait(); }) : std::jthread();
}

Device select_and_log_device(const Options& options, const Workload& workload, const Observer& observer) {
  Device device = select_device(options, workload);
  log_message(observer, fmt::format("device: {}, {}", describe_backend(*device.backend), device.reason));
  return device;
}

std::string describe_backend(const Backend& backend) {
  if (&backend != &cpu::get_backend()) return fmt::format("{} ({})", backend.name, backend.hardware);
  return fmt::format("cpu ({}, {} thread{})", backend.hardware, get_thread_count(), get_thread_count() == 1 ? "" : "s");
}

void record_device(const Device& device, Results& results) {
  results.device = device.backend->name;
  results.hardware = device.backend->hardware;
  results.device_reason = device.reason;
  results.options.threads = get_thread_count();
}

int get_thread_count() { return tbb::this_task_arena::max_concurrency(); }

void run_with_threads(const Options& options, const std::function<void()>& function) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw InputError(fmt::format("--threads is {}. Choose 1 to {}, or 0 for all cores", options.threads, kMaxThreads));
  }
  if (options.threads == 0) {
    // oneTBB respects the affinity mask, but not a cgroup's CPU quota.
    static const std::optional<int> quota = get_cpu_quota();
    if (quota && *quota < get_thread_count()) {
      static tbb::task_arena arena(*quota);
      arena.execute(function);
    } else {
      function();
    }
    return;
  }
  std::optional<tbb::global_control> parallelism_override;
  if (options.threads > get_thread_count()) {
    parallelism_override.emplace(tbb::global_control::max_allowed_parallelism, options.threads);
  }
  tbb::task_arena(options.threads).execute(function);
}

}  // namespace tropofit
