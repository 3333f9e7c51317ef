// The callback through which long operations report progress.
#pragma once

#include <functional>

namespace tropofit {

/// Receives the fraction of an operation completed since the previous call. May be called from any thread, and throws
/// to cancel the operation.
using ProgressCallback = std::function<void(double)>;

/// Returns the callback for a subtask that is the fraction `scale` of the operation. `on_progress` must outlive it.
inline ProgressCallback scale_progress(const ProgressCallback& on_progress, double scale) {
  return [&on_progress, scale](double increment) { on_progress(scale * increment); };
}

inline void ignore_progress(double /*increment*/) {}

}  // namespace tropofit
