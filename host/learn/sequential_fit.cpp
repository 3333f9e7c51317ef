// Runs a regressor's work units without the scheduler.
#include "learn/sequential_fit.hpp"

namespace tropofit {

std::vector<GridPointResult> fit_sequentially(const Regressor& regressor, std::shared_ptr<const Problem> problem,
                                              const TrainingOptions& training, const Backend& backend,
                                              const ProgressCallback& on_progress) {
  std::vector<GridSearch> searches = make_grid_searches({&problem, 1}, training.grid.size());
  const std::vector<WorkUnit> units = regressor.plan_work_units(searches, training, backend);
  for (const WorkUnit& unit : units) unit.run(scale_progress(on_progress, 1 / static_cast<double>(units.size())));
  return std::move(searches[0].results);
}

}  // namespace tropofit
