// The `best` regressor. Each fit selects, weights and trains its candidates on its training rows only, so held-out
// targets cannot leak into its predictions.
#include "learn/best/best.hpp"

#include <atomic>
#include <numeric>
#include <ranges>
#include <set>

#include "base/parallel.hpp"
#include "learn/best/candidates.hpp"
#include "learn/best/weights.hpp"
#include "learn/blend.hpp"
#include "learn/inner_folds.hpp"
#include "learn/sequential_fit.hpp"

namespace tropofit::best {
namespace {

/// The number of inner folds that a fit's training rows are split into.
constexpr int kInnerFoldCount = 5;
/// The maximum number of candidates that a fit trains concurrently.
constexpr std::size_t kMaxConcurrentFits = 3;

/// The selected candidates and their weights. The baseline and the mean target are weighted like candidates.
struct BlendSpec {
  struct SelectedCandidate {
    std::size_t candidate_index, point_index;
    double weight;
  };
  double baseline_weight = 0, mean_weight = 1;
  std::vector<SelectedCandidate> selections;
};

/// Returns the number of inner validation folds, 1 to kInnerFoldCount: enough to hold out kMinValidationBlocks blocks,
/// but at most kMaxTotalRows / row count.
int get_validation_fold_count(const Problem& problem) {
  constexpr std::size_t kMinValidationBlocks = 400, kMaxTotalRows = 250'000;
  const std::size_t block_count = problem.has_user_folds       ? problem.fold_count
                                  : problem.row_blocks.empty() ? problem.get_row_count()
                                                               : std::set(std::from_range, problem.row_blocks).size();
  return static_cast<int>(std::clamp<std::size_t>(
      std::min((kMinValidationBlocks * kInnerFoldCount - 1) / block_count + 1, kMaxTotalRows / problem.get_row_count()),
      1, kInnerFoldCount));
}

/// Calls `body(index)` for each index in [0, count), with at most kMaxConcurrentFits concurrent calls.
void for_each_bounded(std::size_t count, const auto& body) {
  std::atomic<std::size_t> next_index = 0;
  for_each_index(kMaxConcurrentFits, [&](std::size_t /*worker*/) {
    for (std::size_t index = next_index++; index < count; index = next_index++) body(index);
  });
}

class BestFit {
 public:
  BestFit(GridSearch& search, int held_out_fold, const TrainingOptions& training, const Backend& backend)
      : search_(search),
        problem_(*search.problem),
        held_out_fold_(held_out_fold),
        training_(training),
        backend_(backend),
        candidates_(make_candidates(problem_)) {}

  void run(const ProgressCallback& on_progress) const {
    constexpr double kSearchFraction = 0.55;
    const BlendSpec spec = select_blend(scale_progress(on_progress, kSearchFraction));
    const ProgressCallback on_training_progress = scale_progress(on_progress, 1 - kSearchFraction);
    const auto blend = std::make_shared<Blend>();
    blend->intercept = spec.mean_weight * compute_mean(problem_.target, problem_.get_training_rows(held_out_fold_));
    blend->baseline_index = std::max(problem_.baseline_index, 0);
    blend->baseline_weight = spec.baseline_weight;
    const std::vector<std::uint32_t> rows = problem_.get_scored_rows(held_out_fold_);
    if (held_out_fold_ == kAllRows) {
      constexpr double kTrainingFraction = 0.8, kPredictionFraction = 0.2;
      add_members(spec, *blend, scale_progress(on_training_progress, kTrainingFraction));
      search_.record_predictions(
          0, kAllRows, rows,
          blend->predict(problem_.features, backend_, scale_progress(on_training_progress, kPredictionFraction)));
      search_.results[0].model = blend;
      return;
    }
    Buffer<double> sums = blend->predict(problem_.features.select_rows(rows), backend_, ignore_progress);
    std::vector<GridPointResult> results(spec.selections.size());
    for_each_bounded(results.size(), [&](std::size_t index) {
      results[index] = train_candidate(spec, index, on_training_progress).first;
    });
    for (const auto& [selection, result] : std::views::zip(spec.selections, results)) {
      for (auto [row, sum] : std::views::zip(rows, sums)) sum += selection.weight * result.out_of_fold[row];
    }
    search_.record_predictions(0, held_out_fold_, rows, sums);
  }

 private:
  /// A `fold_count` of 0 selects only the final fit.
  [[nodiscard]] TrainingOptions make_training_options(std::vector<GridPoint> grid, int fold_count) const {
    return {std::move(grid), training_.max_epochs, training_.patience, fold_count == 0, fold_count};
  }

  [[nodiscard]] BlendSpec select_blend(const ProgressCallback& on_progress) const {
    const Problem inner_problem = make_inner_problem(problem_, held_out_fold_, kInnerFoldCount);
    if (inner_problem.fold_count < 2) return {};
    const int validation_fold_count = std::min(inner_problem.fold_count, get_validation_fold_count(inner_problem));
    std::vector<std::uint32_t> rows;
    for (int fold = 0; fold < validation_fold_count; ++fold) rows.append_range(inner_problem.get_scored_rows(fold));
    const auto compute_errors = [&](const auto& get_prediction) {
      return std::vector(std::from_range, rows | std::views::transform([&](std::uint32_t row) {
                                            return get_prediction(row) - inner_problem.target[row];
                                          }));
    };

    std::vector<BlendSpec::SelectedCandidate> selections(candidates_.size());
    std::vector<std::vector<double>> errors(candidates_.size());
    for_each_bounded(candidates_.size(), [&](std::size_t index) {
      const Candidate& candidate = candidates_[index];
      const std::vector<GridPointResult> results = fit_sequentially(
          *candidate.regressor, std::make_shared<Problem>(candidate.make_training_problem(inner_problem, kAllRows)),
          make_training_options(candidate.grid, validation_fold_count), backend_,
          scale_progress(on_progress, 1 / static_cast<double>(candidates_.size())));
      double min_squared_error = INFINITY;
      for (const auto& [point_index, result] : std::views::enumerate(results)) {
        std::vector<double> point_errors = compute_errors([&](std::uint32_t row) { return result.out_of_fold[row]; });
        const double squared_error =
            std::inner_product(point_errors.begin(), point_errors.end(), point_errors.begin(), 0.0);
        if (point_index > 0 && squared_error >= min_squared_error) continue;
        min_squared_error = squared_error;
        selections[index] = {index, static_cast<std::size_t>(point_index)};
        errors[index] = std::move(point_errors);
      }
    });
    std::vector<double> mean_targets(validation_fold_count);
    for (int fold = 0; fold < validation_fold_count; ++fold) {
      mean_targets[fold] = compute_mean(inner_problem.target, inner_problem.get_training_rows(fold));
    }
    errors.push_back(compute_errors([&](std::uint32_t row) { return mean_targets[inner_problem.row_folds[row]]; }));
    if (inner_problem.baseline_index >= 0) {
      errors.push_back(compute_errors(
          [&](std::uint32_t row) { return inner_problem.features.get_row(row)[inner_problem.baseline_index]; }));
    }

    const std::vector<double> weights =
        compute_blend_weights(errors, inner_problem.select_rows(rows).row_blocks, inner_problem.seed);
    BlendSpec spec{inner_problem.baseline_index >= 0 ? weights.back() : 0, weights[selections.size()]};
    for (auto [selection, weight] : std::views::zip(selections, weights)) {
      selection.weight = weight;
      if (weight > 0) spec.selections.push_back(selection);
    }
    return spec;
  }

  /// Trains `spec.selections[index]` on all training rows of this fit. Also returns its derived features' ranges.
  [[nodiscard]] std::pair<GridPointResult, std::vector<Range>> train_candidate(
      const BlendSpec& spec, std::size_t index, const ProgressCallback& on_progress) const {
    const BlendSpec::SelectedCandidate& selection = spec.selections[index];
    const Candidate& candidate = candidates_[selection.candidate_index];
    Problem training_problem = candidate.make_training_problem(problem_, held_out_fold_);
    const auto problem = std::make_shared<Problem>(
        held_out_fold_ == kAllRows ? std::move(training_problem)
                                   : make_holdout_problem(std::move(training_problem), held_out_fold_));
    return {std::move(fit_sequentially(
                *candidate.regressor, problem,
                make_training_options({candidate.grid[selection.point_index]}, held_out_fold_ == kAllRows ? 0 : 1),
                backend_, scale_progress(on_progress, 1 / static_cast<double>(spec.selections.size())))[0]),
            problem->ranges};
  }

  void add_members(const BlendSpec& spec, Blend& blend, const ProgressCallback& on_progress) const {
    blend.members.resize(spec.selections.size());
    for_each_bounded(blend.members.size(), [&](std::size_t index) {
      const BlendSpec::SelectedCandidate& selection = spec.selections[index];
      const Candidate& candidate = candidates_[selection.candidate_index];
      auto [result, ranges] = train_candidate(spec, index, on_progress);
      blend.members[index] = {candidate.regressor, candidate.grid[selection.point_index],
                              candidate.transform, std::move(ranges),
                              result.model,        selection.weight};
    });
    for (const Blend::Member& member : blend.members) {
      blend.baseline_weight += member.transform.is_residual ? member.weight : 0;
    }
  }

  GridSearch& search_;
  const Problem& problem_;
  int held_out_fold_;
  const TrainingOptions& training_;
  const Backend& backend_;
  std::vector<Candidate> candidates_;
};

/// Returns the estimates for training each candidate once, as a WorkUnit that cannot be run.
WorkUnit estimate_candidate_cost(const std::shared_ptr<const Problem>& problem, const Backend& backend) {
  WorkUnit total{0};
  for (const Candidate& candidate : make_candidates(*problem)) {
    TrainingOptions training{.grid = candidate.grid, .max_fold_count = 0};
    // A candidate's transform may have more features than `problem`, which this estimate uses untransformed.
    for (GridPoint& point : training.grid) {
      for (auto [hyperparameter, value] : std::views::zip(candidate.regressor->hyperparameters, point)) {
        if (hyperparameter.is_feature_count) value = std::min<double>(value, problem->features.feature_count);
      }
    }
    GridSearch search{problem, std::vector<GridPointResult>(training.grid.size())};
    for (const WorkUnit& unit : candidate.regressor->plan_work_units({&search, 1}, training, backend)) {
      total.estimated_seconds += unit.estimated_seconds;
      total.iteration_count += unit.iteration_count;
      total.working_bytes = std::max(total.working_bytes, unit.working_bytes);
      total.retained_bytes += unit.retained_bytes;
    }
  }
  return total;
}

std::vector<WorkUnit> plan_work_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                      const Backend& backend) {
  // The time of a fit, in multiples of the time to train each candidate once.
  constexpr double kRetrainingCost = 0.7, kCostPerValidationFold = 0.8, kFinalFitFactor = 1.3;
  // A copy of the problem: the features, plus targets, folds and the candidates' predictions.
  constexpr int kCopyBytesPerValue = sizeof(double), kCopyBytesPerRow = 128;
  // A fold's fit retains no models, so it needs about half the memory of the final fit.
  constexpr int kFoldMemoryDivisor = 2;
  std::vector<WorkUnit> units;
  for (GridSearch& search : searches) {
    const Problem& problem = *search.problem;
    const WorkUnit candidate_cost = estimate_candidate_cost(search.problem, backend);
    const double cost_multiplier = kRetrainingCost + kCostPerValidationFold * get_validation_fold_count(problem);
    const std::size_t copy_bytes =
        problem.get_row_count() * (kCopyBytesPerValue * problem.features.feature_count + kCopyBytesPerRow);
    for (const int held_out_fold : training.get_held_out_folds(problem)) {
      const bool is_final_fit = held_out_fold == kAllRows;
      units.push_back({.estimated_seconds =
                           cost_multiplier * candidate_cost.estimated_seconds * (is_final_fit ? kFinalFitFactor : 1),
                       .run =
                           [&search, &training, &backend, held_out_fold](const ProgressCallback& on_progress) {
                             BestFit(search, held_out_fold, training, backend).run(on_progress);
                           },
                       .output_slices = {{&search, {held_out_fold}, {0}}},
                       .working_bytes =
                           copy_bytes + kMaxConcurrentFits * (copy_bytes + candidate_cost.working_bytes /
                                                                               (is_final_fit ? 1 : kFoldMemoryDivisor)),
                       .retained_bytes = is_final_fit ? candidate_cost.retained_bytes : 0,
                       .iteration_count = cost_multiplier * candidate_cost.iteration_count});
    }
  }
  return units;
}

}  // namespace

Regressor make_regressor() {
  return {.name = "best",
          .plan_work_units = plan_work_units,
          .load_predictor = Blend::load,
          .tolerance = Regressor::kUnboundedTolerance,
          .is_default = false,
          .selects_transforms = true};
}

}  // namespace tropofit::best
