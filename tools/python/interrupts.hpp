// Runs the engine without blocking other Python threads, and cancels it on Ctrl-C.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "tropofit/options.hpp"

namespace tropofit::python {

/// The caller must hold the GIL; `run_engine` runs without it. If `is_verbose`, log messages are written to sys.stderr.
/// Warnings are raised after `run_engine` returns.
void run_interruptibly(bool is_verbose, const std::function<void(const Observer&)>& run_engine);

/// Calls `run_interruptibly` and returns the result of `run_engine`.
template <class EngineFunction>
auto compute_interruptibly(bool is_verbose, const EngineFunction& run_engine) {
  std::optional<decltype(run_engine(Observer()))> result;
  run_interruptibly(is_verbose, [&](const Observer& observer) { result.emplace(run_engine(observer)); });
  return std::move(*result);
}

}  // namespace tropofit::python
