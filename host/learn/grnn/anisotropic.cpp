// A GRNN with one spread per feature. Each fit selects the spreads by cross-validation within its training rows.
#include <numbers>

#include "base/random.hpp"
#include "learn/grnn/grnn.hpp"
#include "learn/grnn/predictor.hpp"
#include "learn/grnn/spread_scorer.hpp"
#include "learn/inner_folds.hpp"

namespace tropofit::grnn {
namespace {

/// Returns the maximum number of rows that a trial is scored on. Above kReferenceFeatureCount features, it
/// is inversely proportional to `feature_count`, since the search needs more trials.
std::size_t get_validation_row_count(int feature_count) {
  constexpr int kMaxRowCount = 4096, kReferenceFeatureCount = 8;
  return kMaxRowCount * kReferenceFeatureCount / std::max(feature_count, kReferenceFeatureCount);
}

std::vector<std::uint32_t> sample_validation_rows(const Problem& problem) {
  std::vector<std::uint32_t> rows = make_indices(problem.get_row_count());
  shuffle_items(rows, problem.seed);
  rows.resize(std::min(rows.size(), get_validation_row_count(problem.features.feature_count)));
  return rows;
}

/// Coordinate descent on the spreads, with decreasing step factors and at most kMaxSteps steps per feature and factor.
class SpreadSearch {
 public:
  SpreadSearch(Problem inner_problem, const Backend& backend, const ProgressCallback& on_progress)
      : inner_problem_(std::move(inner_problem)),
        scorer_(inner_problem_, sample_validation_rows(inner_problem_), *backend.grnn),
        on_progress_(on_progress) {}

  Spreads run() && {
    constexpr std::array kStepFactors{4.0, 2.0, std::numbers::sqrt2};
    constexpr int kMaxSteps = 3;
    if (inner_problem_.fold_count < 2) return best_spreads_;
    try_spreads(best_spreads_, {256, 16, 8, 4, 2, 1, 0.5, 0.25, 0.125});
    for (const double step : kStepFactors) {
      for (int feature = 0; feature < inner_problem_.features.feature_count; ++feature) {
        const auto try_factor = [&](double factor) {
          Spreads spreads = best_spreads_;
          spreads[feature] *= factor;
          return spreads[feature] >= kMinSearchSpread && spreads[feature] <= kMaxSearchSpread &&
                 try_spreads(spreads, {1.25, 1, 0.8});
        };
        for (const double factor : {step, 1 / step}) {
          int step_count = 0;
          while (step_count < kMaxSteps && inner_problem_.ranges[feature].get_half_width() > 0 && try_factor(factor)) {
            ++step_count;
          }
          if (step_count > 0) break;
        }
        on_progress_(1.0 / static_cast<double>(kStepFactors.size() * inner_problem_.features.feature_count));
      }
    }
    return best_spreads_;
  }

 private:
  static constexpr double kMinSearchSpread = 1e-3, kMaxSearchSpread = 50, kInitialSpread = 0.08;

  /// Scores `spreads` times each of the descending `factors` in one pass. If the best one reduces `min_squared_error_`
  /// by kMinRelativeGain, stores it and returns true.
  bool try_spreads(Spreads spreads, const std::vector<double>& factors) {
    constexpr double kMinRelativeGain = 5e-4;  // A smaller gain in squared error is noise and causes extra trials.
    const std::vector<double> squared_errors =
        scorer_.compute_squared_errors(spreads, factors, scale_progress(on_progress_, 0));
    const auto min_error = std::ranges::min_element(squared_errors);
    if (!(*min_error < min_squared_error_ * (1 - kMinRelativeGain))) return false;
    min_squared_error_ = *min_error;
    for (double& spread : spreads) {
      spread = std::clamp(spread * factors[min_error - squared_errors.begin()], kMinSpread, kMaxSpread);
    }
    best_spreads_ = std::move(spreads);
    return true;
  }

  Problem inner_problem_;
  SpreadScorer scorer_;
  const ProgressCallback& on_progress_;
  Spreads best_spreads_ = Spreads(inner_problem_.features.feature_count, kInitialSpread);
  double min_squared_error_ = INFINITY;
};

void fit_anisotropic_model(GridSearch& search, int held_out_fold, const Backend& backend,
                           const ProgressCallback& on_progress) {
  constexpr int kInnerFoldCount = 10;
  constexpr double kSearchFraction = 0.8;
  const Problem& problem = *search.problem;
  const Spreads spreads = SpreadSearch(make_inner_problem(problem, held_out_fold, kInnerFoldCount), backend,
                                       scale_progress(on_progress, kSearchFraction))
                              .run();
  const auto training_problem =
      held_out_fold == kAllRows
          ? search.problem
          : std::make_shared<Problem>(problem.select_rows(problem.get_training_rows(held_out_fold)));
  const GrnnPredictor model(training_problem, 0, spreads);
  const std::vector<std::uint32_t> rows = problem.get_scored_rows(held_out_fold);
  search.record_predictions(
      0, held_out_fold, rows,
      model.predict(problem.features.select_rows(rows), backend, scale_progress(on_progress, 1 - kSearchFraction)));
  if (held_out_fold == kAllRows) {
    search.results[0].model = std::make_shared<GrnnPredictor>(training_problem, 0, spreads);
  }
}

std::vector<WorkUnit> plan_anisotropic_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                             const Backend& backend) {
  constexpr double kTrialsPerFeature = 8, kSecondsPerRowAndTrial = 3e-7;
  // The inner problem, the training problem, their scaled copies and their tiles.
  constexpr int kBytesPerValue = 56, kBytesPerRow = 160;
  std::vector<WorkUnit> units;
  for (GridSearch& search : searches) {
    const Problem& problem = *search.problem;
    const auto row_count = static_cast<double>(problem.get_row_count());
    const double trial_count = kTrialsPerFeature * problem.features.feature_count;
    const double validation_row_count =
        std::min<double>(row_count, get_validation_row_count(problem.features.feature_count));
    for (const int held_out_fold : training.get_held_out_folds(problem)) {
      const double query_count =
          trial_count * validation_row_count + static_cast<double>(problem.estimate_scored_row_count(held_out_fold));
      units.push_back(
          {.estimated_seconds =
               row_count * (kSecondsPerPair * query_count + kSecondsPerRowAndTrial * (trial_count + 1)),
           .run =
               [&search, &backend, held_out_fold](const ProgressCallback& on_progress) {
                 fit_anisotropic_model(search, held_out_fold, backend, on_progress);
               },
           .output_slices = {{&search, {held_out_fold}, {0}}},
           .working_bytes = problem.get_row_count() * (kBytesPerValue * problem.features.feature_count + kBytesPerRow),
           .iteration_count = trial_count});
    }
  }
  return units;
}

std::shared_ptr<const Predictor> load_anisotropic_predictor(const ArchiveGroupReader& reader,
                                                            const std::vector<Range>& ranges,
                                                            const GridPoint& /*point*/) {
  Spreads spreads = reader.take_finite_array<double>("spreads", ranges.size());
  reader.check_array(std::ranges::min(spreads) >= kMinSpread && std::ranges::max(spreads) <= kMaxSpread, "spreads",
                     "has a value outside the range of --spread");
  return std::make_shared<GrnnPredictor>(GrnnPredictor::load_rows(reader, ranges), 0, std::move(spreads), true);
}

}  // namespace

Regressor make_anisotropic_regressor() {
  return {.name = "agrnn",
          .plan_work_units = plan_anisotropic_units,
          .load_predictor = load_anisotropic_predictor,
          .is_iterative = false,
          .tolerance = Regressor::kUnboundedTolerance,
          .is_default = false};
}

}  // namespace tropofit::grnn
