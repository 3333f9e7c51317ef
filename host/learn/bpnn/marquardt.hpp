// Levenberg-Marquardt training.
#pragma once

#include <cstdint>
#include <vector>

#include "learn/regressor.hpp"

namespace tropofit::bpnn {

/// Returns initial weights that distribute the neurons' active regions over the input space (Nguyen and Widrow 1990).
std::vector<float> make_nguyen_widrow_weights(Shape shape, std::uint64_t key);

MarquardtState make_initial_state(Shape shape, std::size_t training_row_count, bool has_validation_rows,
                                  const TrainingOptions& training);

/// Iterates until every network in `batch` has stopped, and returns their final states.
std::vector<MarquardtState> train_batch(Batch& batch, const TrainingOptions& training,
                                        const ProgressCallback& on_progress);

FitRecord make_fit_record(const MarquardtState& state);

/// Returns the approximate number of iterations of one fit.
double estimate_iteration_count(const TrainingOptions& training);

}  // namespace tropofit::bpnn
