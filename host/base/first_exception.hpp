// Collects the first exception of concurrent tasks.
#pragma once

#include <atomic>
#include <exception>

namespace tropofit {

class FirstException {
 public:
  /// Calls `task`, and stores its exception if none is stored yet. Thread-safe.
  void capture_exception(const auto& task) noexcept {
    try {
      task();
    } catch (...) {
      if (!is_set_.exchange(true)) exception_ = std::current_exception();
    }
  }

  /// Returns true if a task has thrown. Thread-safe.
  [[nodiscard]] bool is_set() const { return is_set_; }

  /// Rethrows the stored exception, if any. All calls of `capture_exception` must have returned.
  void rethrow_if_set() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  std::atomic<bool> is_set_ = false;
  std::exception_ptr exception_;
};

}  // namespace tropofit
