// Scores the results of a sweep, and selects each group's grid point.
#pragma once

#include <span>
#include <vector>

#include "sweep/dataset.hpp"
#include "sweep/job.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

/// Returns the index of the cheapest grid point whose `rms` is within 0.1 % of the minimum. Among points with an equal
/// first hyperparameter, selects the lowest RMS.
std::size_t select_grid_point(const std::vector<GridPoint>& grid, std::span<const double> rms);

/// Adds the baselines' scores to `results`, under the split "cv", or "fit" if there are no folds.
void score_baselines(const Dataset& dataset, Results& results);

/// Adds a regressor's scores, model and predictions to `results`. Returns the model, which hold-out validation extends.
std::shared_ptr<ModelData> score_regressor(Dataset& dataset, RegressorJob& job, const Backend& backend,
                                           Results& results);

}  // namespace tropofit
