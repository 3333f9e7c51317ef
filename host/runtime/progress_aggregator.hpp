// Combines the progress of several tasks into one fraction for an observer.
#pragma once

#include <algorithm>
#include <mutex>

#include "base/progress_callback.hpp"
#include "tropofit/options.hpp"

namespace tropofit {

class ProgressAggregator {
 public:
  explicit ProgressAggregator(const Observer& observer) : observer_(observer) {}

  /// Returns a thread-safe callback for a task that is the fraction `weight` of the total work.
  ProgressCallback make_callback(double weight) {
    return [this, weight](double increment) {
      const std::scoped_lock lock(mutex_);
      if (observer_.progress) observer_.progress(std::min(completed_fraction_ += weight * increment, 1.0));
    };
  }

 private:
  const Observer& observer_;
  std::mutex mutex_;
  double completed_fraction_ = 0;
};

}  // namespace tropofit
