// The state of a sweep or a training run, with steps that support journaling and distribution over ranks.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/scheduler.hpp"
#include "sweep/holdout_validation.hpp"

namespace tropofit {

/// Runs one round of work units for the grids, then one for hold-out validation if enabled. Keeps references to the
/// table and the observer.
class SweepSession {
 public:
  /// Runs the work units of `queue`, and returns the seconds of each. `selected_points` is set in the second round.
  using RoundRunner =
      std::function<std::vector<double>(WorkQueue& queue, const std::optional<std::string>& selected_points)>;

  /// Throws an InputError if the input is invalid or the work exceeds the memory limit.
  SweepSession(const Table& table, const Options& requested_options, RunKind kind, const Observer& observer);

  [[nodiscard]] const ResolvedOptions& get_options() const { return options_; }
  /// Returns the work units of the current round. They are planned for the CPU until `set_device` is called.
  [[nodiscard]] const std::vector<WorkUnit>& get_units() const { return plans_[0].units; }

  /// Selects `device` and, if `use_all_gpus`, the node's other GPUs of the same kind. Returns the device count.
  int set_device(const Device& device, bool use_all_gpus);
  /// Calls `run_round` for each round, with a queue for `worker_count` workers, and scores the round.
  void run_rounds(int worker_count, const RoundRunner& run_round);
  /// Runs the work units that `work_source` assigns to this process.
  void execute_units(WorkSource& work_source);

  /// Serialises the result and the duration of the finished unit at `unit_index`.
  [[nodiscard]] std::string serialize_unit_result(std::size_t unit_index, double seconds) const;
  /// Restores a result of `serialize_unit_result` as if the unit had run here. Returns the unit index and its seconds.
  std::pair<std::size_t, double> restore_unit_result(std::string_view bytes);

  /// Starts the second round. Ranks other than 0 call it with the grid points that rank 0 selected.
  void start_holdout_validation(std::string_view selected_points);
  [[nodiscard]] bool has_holdout_validation() const {
    return results_.kind == RunKind::kSweep && !get_options().no_checks;
  }

  [[nodiscard]] bool is_in_holdout_round() const { return holdout_validation_.has_value(); }

  Results take_results() && { return std::move(results_); }

 private:
  struct UnitOutput {
    const RegressorJob* job;
    std::vector<OutputSlice> slices;
  };

  void plan_units();
  /// Returns a callback that maps the progress of the current round to the overall progress.
  [[nodiscard]] std::function<void(double)> make_progress_callback() const;
  /// Scores the current round, whose units took `seconds`. If hold-out validation follows, starts it and returns the
  /// serialised grid points.
  std::optional<std::string> finish_round(const std::vector<double>& seconds);
  /// Returns how many units fit in memory together, counting the largest first. Throws an InputError if no unit of the
  /// first round fits.
  [[nodiscard]] std::size_t compute_max_concurrent_units() const;

  Stopwatch stopwatch_;
  const Table& table_;
  const Observer& observer_;
  ColumnOptions column_options_;
  std::size_t memory_limit_bytes_;
  Dataset dataset_;
  ResolvedOptions options_;
  Results results_;
  std::deque<RegressorJob> jobs_;
  std::vector<DevicePlan> plans_;
  std::vector<UnitOutput> outputs_;  ///< One entry per work unit.
  std::vector<const Backend*> backends_;
  std::vector<std::shared_ptr<ModelData>> models_;
  std::optional<HoldoutValidation> holdout_validation_;
};

}  // namespace tropofit
