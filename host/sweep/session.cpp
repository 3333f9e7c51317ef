// Plans, runs and scores the rounds of a sweep, and estimates their memory use.
#include "sweep/session.hpp"

#include <fmt/format.h>

#include <ranges>

#include "cpu/backend.hpp"
#include "learn/registry.hpp"
#include "learn/unit_result.hpp"
#include "options/run_kind.hpp"
#include "report/figure_data.hpp"
#include "runtime/resource_limits.hpp"
#include "sweep/scoring.hpp"
#include "table/archive_serialization.hpp"

namespace tropofit {
namespace {

/// Copies of each row that the memory estimate allows for transformed training sets and for hold-out validation.
constexpr std::size_t kTransformCopyCount = 2, kHoldoutCopyCount = 4;
/// Values of type double in a copied row, in addition to one per feature and one per model.
constexpr std::size_t kExtraValuesPerRow = 4;

void record_rows_and_folds(const Dataset& dataset, Results& results) {
  const std::vector<std::uint32_t>& rows = dataset.filter.get_rows();
  results.input_rows = dataset.target->values.size();
  results.dropped = dataset.filter.get_counts().dropped;
  results.rows.assign(rows.begin(), rows.end());
  if (dataset.problems[0]->fold_count == 0) return;
  Buffer<std::int64_t> folds(results.input_rows);
  for (std::size_t index = 0; index < dataset.groups.size(); ++index) {
    const Group& group = dataset.groups[index];
    for (std::size_t row = 0; row < group.rows.size(); ++row) {
      folds[group.rows[row]] = group.fold_numbers[dataset.problems[index]->row_folds[row]];
    }
  }
  results.folds.resize(rows.size());
  std::ranges::transform(rows, results.folds.begin(), [&](std::uint32_t row) { return folds[row]; });
}

std::shared_ptr<const FigureData> make_figure_data(const Dataset& dataset, const Results& results) {
  std::vector<std::string> names;
  std::deque<std::vector<double>> baselines;
  std::vector<std::span<const double>> estimates;
  for (const auto& [baseline, column] : std::views::zip(dataset.schema.baselines, dataset.baselines)) {
    names.push_back(baseline.label);
    estimates.emplace_back(baselines.emplace_back(select_values(column->values, dataset.filter.get_rows())));
  }
  for (const ModelResult& model : results.models) {
    names.push_back(model.name);
    estimates.emplace_back(model.predictions);
  }
  const auto figures = std::make_shared<FigureData>(names);
  figures->add_rows(dataset.columns, *dataset.target, dataset.filter.get_rows(), estimates);
  return figures;
}

std::size_t get_table_bytes(const Table& table) { return sizeof(double) * table.rows() * table.columns.size(); }

}  // namespace

// Without --memory, the limit comes from the free memory, which excludes the loaded table, so its bytes are added.
SweepSession::SweepSession(const Table& table, const Options& requested_options, RunKind kind, const Observer& observer)
    : table_(table),
      observer_(observer),
      column_options_(requested_options),
      memory_limit_bytes_(get_memory_limit(requested_options) +
                          (requested_options.memory.empty() ? get_table_bytes(table) : 0)),
      dataset_(table, column_options_, kind == RunKind::kSweep, observer),
      options_(column_options_, dataset_.get_properties()),
      results_(make_results(kind, options_)),
      backends_{&cpu::get_backend()} {
  for (const std::string& name : get_options().models) {
    const Regressor& regressor = find_regressor(name);
    const TrainingOptions training = make_training_options(regressor, get_options());
    jobs_.push_back({&regressor, training,
                     make_grid_searches(dataset_.get_training_set(regressor).problems, training.grid.size())});
  }
  plan_units();
  static_cast<void>(compute_max_concurrent_units());
  results_.seconds["prepare"] = stopwatch_.take_lap_seconds();
}

void SweepSession::plan_units() {
  plans_.clear();
  for (const Backend* backend : backends_) {
    DevicePlan& plan = plans_.emplace_back(backend);
    outputs_.clear();
    for (RegressorJob& job : holdout_validation_ ? holdout_validation_->get_jobs() : jobs_) {
      for (WorkUnit& unit : job.regressor->plan_work_units(job.searches, job.training, *backend)) {
        outputs_.emplace_back(&job, std::move(unit.output_slices));
        plan.units.push_back(std::move(unit));
      }
    }
  }
}

std::size_t SweepSession::compute_max_concurrent_units() const {
  const std::size_t row_count = dataset_.filter.get_rows().size();
  std::size_t required_bytes = kProgramBytes + get_table_bytes(table_) +
                               row_count * estimate_training_bytes_per_row(get_options().features.size());
  // Out-of-fold predictions: one array per grid point, and one for the selected point.
  for (const RegressorJob& job : jobs_) {
    required_bytes +=
        dataset_.problems[0]->fold_count > 0 ? sizeof(double) * row_count * (job.training.grid.size() + 1) : 0;
  }
  // Copies of the rows in transformed training sets and in hold-out validation.
  const auto has_copied_problem = [&](const RegressorJob& job) {
    return job.searches[0].problem != dataset_.problems[0];
  };
  const std::size_t copy_count = (std::ranges::any_of(jobs_, has_copied_problem) ? kTransformCopyCount : 0) +
                                 (has_holdout_validation() ? kHoldoutCopyCount : 0);
  required_bytes +=
      copy_count * row_count *
      (sizeof(double) * (dataset_.get_properties().feature_count + kExtraValuesPerRow + get_options().models.size()));
  std::vector<std::size_t> unit_bytes;
  for (const WorkUnit& unit : get_units()) {
    required_bytes += unit.retained_bytes;
    unit_bytes.push_back(unit.working_bytes);
  }
  std::ranges::sort(unit_bytes, std::greater());
  std::size_t unit_count = 0;
  while (unit_count < unit_bytes.size() && (required_bytes += unit_bytes[unit_count]) <= memory_limit_bytes_) {
    ++unit_count;
  }
  if (unit_count == 0 && !holdout_validation_) {
    throw_memory_error(static_cast<double>(required_bytes), get_options(),
                       std::string(kMemoryRemedy) + (has_holdout_validation() ? ", or --no-checks" : ""));
  }
  return std::max<std::size_t>(unit_count, 1);
}

int SweepSession::set_device(const Device& device, bool use_all_gpus) {
  record_device(device, results_);
  if (device.backend != &cpu::get_backend()) {
    backends_ = use_all_gpus ? find_matching_gpus(*device.backend, get_units().size()) : std::vector{device.backend};
    if (backends_.size() > 1) log_message(observer_, fmt::format("using {} GPUs", backends_.size()));
    plan_units();
  }
  results_.seconds["start_device"] = stopwatch_.take_lap_seconds();
  return static_cast<int>(plans_.size());
}

void SweepSession::run_rounds(int worker_count, const RoundRunner& run_round) {
  std::optional<std::string> selected_points;
  do {
    WorkQueue queue(get_units(), worker_count, make_progress_callback());
    selected_points = finish_round(run_round(queue, selected_points));
  } while (selected_points);
}

void SweepSession::execute_units(WorkSource& work_source) {
  const std::size_t max_concurrent_units = compute_max_concurrent_units();
  if (max_concurrent_units < std::min<std::size_t>(get_thread_count(), get_units().size())) {
    log_message(observer_, fmt::format("the memory limit allows {} concurrent work unit(s)", max_concurrent_units));
  }
  if (const std::size_t retry_count = run_plans(std::move(plans_), work_source, max_concurrent_units);
      retry_count > 0) {
    log_message(observer_,
                fmt::format("the GPU ran out of memory {} time(s), so fewer units ran concurrently", retry_count));
  }
}

std::string SweepSession::serialize_unit_result(std::size_t unit_index, double seconds) const {
  Archive archive;
  ArchiveGroupWriter(archive, "").write_array("unit", std::vector{static_cast<double>(unit_index), seconds});
  save_unit_result(outputs_[unit_index].slices, archive);
  return serialize_archive(archive);
}

std::pair<std::size_t, double> SweepSession::restore_unit_result(std::string_view bytes) {
  Archive archive = deserialize_archive(bytes);
  const ArchiveGroupReader reader(archive, "");
  const auto header = reader.take_finite_array<double>("unit", 2);
  reader.check_array(header[0] >= 0 && header[0] < static_cast<double>(outputs_.size()), "unit",
                     "is not a unit index of this sweep");
  const auto unit_index = static_cast<std::size_t>(header[0]);
  load_unit_result(outputs_[unit_index].slices, *outputs_[unit_index].job->regressor,
                   outputs_[unit_index].job->training, archive);
  return {unit_index, header[1]};
}

std::function<void(double)> SweepSession::make_progress_callback() const {
  if (!observer_.progress || !has_holdout_validation()) return observer_.progress;
  return [this, round_offset = holdout_validation_ ? 0.5 : 0](double fraction) {
    observer_.progress(round_offset + fraction / 2);
  };
}

void SweepSession::start_holdout_validation(std::string_view selected_points) {
  jobs_.clear();
  holdout_validation_.emplace(dataset_, get_options(), selected_points);
  plan_units();
}

std::optional<std::string> SweepSession::finish_round(const std::vector<double>& seconds) {
  if (holdout_validation_) {
    holdout_validation_->score_models(models_, results_);
    results_.seconds["checks"] = stopwatch_.take_lap_seconds();
    return std::nullopt;
  }
  results_.seconds["fit"] = stopwatch_.take_lap_seconds();
  record_rows_and_folds(dataset_, results_);
  score_baselines(dataset_, results_);
  for (RegressorJob& job : jobs_) {
    models_.push_back(score_regressor(dataset_, job, *backends_[0], results_));
    job.searches.clear();
    for (std::size_t unit_index = 0; unit_index < seconds.size(); ++unit_index) {
      if (outputs_[unit_index].job == &job) results_.models.back().unit_seconds.push_back(seconds[unit_index]);
    }
  }
  if (results_.kind == RunKind::kSweep) results_.figures = make_figure_data(dataset_, results_);
  results_.seconds["score"] = stopwatch_.take_lap_seconds();
  if (!has_holdout_validation()) return std::nullopt;
  std::string selected_points = serialize_selected_points(models_);
  start_holdout_validation(selected_points);
  return selected_points;
}

}  // namespace tropofit
