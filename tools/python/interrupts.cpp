// Runs the engine on a worker thread while the calling thread polls for signals. Only Python's main thread handles
// signals, and progress callbacks on any single thread may be infrequent.
#include "interrupts.hpp"

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <future>
#include <string>
#include <vector>

#include "base/logging.hpp"
#include "tropofit/error.hpp"
#include "user_warnings.hpp"

namespace tropofit::python {

namespace nb = nanobind;

void run_interruptibly(bool is_verbose, const std::function<void(const Observer&)>& run_engine) {
  constexpr std::chrono::milliseconds kSignalPollInterval(50);
  std::atomic<bool> is_interrupted = false;
  Observer observer{.progress = [&](double) {
    if (is_interrupted) throw Error("interrupted");
  }};
  if (is_verbose) {
    observer.note = [](std::string_view line) {
      const nb::gil_scoped_acquire gil;
      PySys_FormatStderr("%s\n", std::string(line).c_str());
    };
  }
  std::vector<std::string> warnings;
  observer.warning = [&](std::string_view line) {
    warnings.emplace_back(line);
    log_message(observer, line);
  };
  std::future<void> completion = std::async(std::launch::async, [&] { run_engine(observer); });
  const auto wait_for_completion = [&] {
    const nb::gil_scoped_release release;
    return completion.wait_for(kSignalPollInterval) == std::future_status::ready;
  };
  while (!wait_for_completion()) {
    if (!is_interrupted && PyErr_CheckSignals() != 0) is_interrupted = true;
  }
  if (is_interrupted) throw nb::python_error();
  completion.get();
  raise_warnings(warnings);
}

}  // namespace tropofit::python
