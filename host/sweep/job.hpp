// The grid searches of one regressor with one set of training options.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit {

struct RegressorJob {
  RegressorJob(const Regressor* job_regressor, TrainingOptions job_training, std::vector<GridSearch> job_searches = {})
      : regressor(job_regressor), training(std::move(job_training)), searches(std::move(job_searches)) {
    for (GridSearch& search : searches) search.prediction_minimum = training.prediction_minimum;
  }

  /// Clamps the out-of-fold predictions to at least `training.prediction_minimum`, as the saved model does. Call it
  /// after the job has run.
  void clamp_out_of_fold() {
    if (std::isinf(training.prediction_minimum)) return;
    for (GridSearch& search : searches) {
      for (GridPointResult& result : search.results) {
        for (double& value : result.out_of_fold) value = std::max(value, training.prediction_minimum);
      }
    }
  }

  const Regressor* regressor;
  TrainingOptions training;
  std::vector<GridSearch> searches;
};

}  // namespace tropofit
