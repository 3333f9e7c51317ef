// Selects grid points, and builds the score rows and the model of each regressor.
#include "sweep/scoring.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "learn/blend.hpp"
#include "model/input_limits.hpp"

namespace tropofit {
namespace {

/// Aggregates scores over groups, both pooled and averaged.
class ScoreAggregator {
 public:
  void add_group(const Moments& group_moments) {
    pooled_moments_ += group_moments;
    group_scores_.push_back(group_moments.compute_scores());
  }

  [[nodiscard]] const Moments& get_pooled_moments() const { return pooled_moments_; }

  /// Appends the rows of the groups "all" and "mean" to `rows`, copying the other fields from `row`.
  void append_rows(ScoreRow row, std::vector<ScoreRow>& rows) const {
    row.group = "all";
    row.scores = pooled_moments_.compute_scores();
    rows.push_back(row);
    row.group = "mean";
    for (const auto score : {&Scores::bias, &Scores::std, &Scores::rms, &Scores::r}) {
      row.scores.*score = compute_mean_score(score);
    }
    rows.push_back(row);
  }

 private:
  /// Returns the mean of `score` over the groups in which it is not NaN.
  [[nodiscard]] double compute_mean_score(double Scores::* score) const {
    double sum = 0;
    double group_count = 0;
    for (const Scores& scores : group_scores_) {
      if (std::isnan(scores.*score)) continue;
      sum += scores.*score;
      group_count += 1;
    }
    return group_count > 0 ? sum / group_count : NAN;
  }

  Moments pooled_moments_;
  std::vector<Scores> group_scores_;
};

bool has_folds(const Dataset& dataset) { return dataset.problems[0]->fold_count > 0; }

Scores score_with_outliers(const Dataset& dataset, Moments inlier_moments, std::span<const double> estimates) {
  return (inlier_moments += Moments(select_values(estimates, dataset.outlier_rows),
                                    select_values(dataset.target->values, dataset.outlier_rows)))
      .compute_scores();
}

void append_fit_rows(const Group& group, const GridPointResult& result, const std::map<std::string, double>& settings,
                     std::vector<FitRow>& fits) {
  for (std::size_t fit_index = 0; fit_index < result.fit_records.size(); ++fit_index) {
    const FitRecord& record = result.fit_records[fit_index];
    fits.push_back({group.label, settings,
                    fit_index < group.fold_numbers.size() ? std::optional(group.fold_numbers[fit_index]) : std::nullopt,
                    record.iteration_count, record.solve_count, std::string(record.stop_reason)});
  }
}

/// Wraps `model`, which was trained on transformed features, in a predictor that takes the untransformed inputs.
std::shared_ptr<const Predictor> wrap_with_transform(std::shared_ptr<const Predictor> model, const Regressor& regressor,
                                                     const GridPoint& point, const TrainingSet& training_set,
                                                     std::size_t group_index) {
  if (!training_set.transform) return model;
  const auto blend = std::make_shared<Blend>();
  blend->members.push_back(
      {&regressor, point, *training_set.transform, training_set.problems[group_index]->ranges, std::move(model), 1});
  blend->baseline_index = std::max(training_set.inputs[group_index]->baseline_index, 0);
  blend->baseline_weight = training_set.transform->is_residual ? 1 : 0;
  return blend;
}

/// Sets the prediction intervals of each group model. `out_of_fold` is indexed by table row.
void add_intervals(const Dataset& dataset, const TrainingSet& training_set, std::span<const double> out_of_fold,
                   ModelData& model) {
  const auto outlier_count = static_cast<double>(dataset.outlier_rows.size());
  for_each_index(model.group_models.size(), [&](std::size_t group_index) {
    const Problem& inputs = *training_set.inputs[group_index];
    PredictionIntervals& intervals = model.group_models[group_index].intervals;
    intervals.error_model.emplace(inputs, inputs.row_folds,
                                  select_values(out_of_fold, dataset.groups[group_index].rows));
    intervals.outlier_fraction =
        outlier_count / (outlier_count + static_cast<double>(dataset.filter.get_rows().size()));
    for (auto [holdout_errors, training_keys] :
         std::views::zip(intervals.holdouts, dataset.groups[group_index].training_keys)) {
      holdout_errors.training_keys = training_keys;
    }
  });
}

/// The result of cross-validation in one group.
struct GroupSelection {
  std::vector<Moments> cv_moments;  ///< One entry per grid point; each is empty without folds.
  std::size_t point_index;          ///< The selected grid point.
};

[[noreturn]] void throw_non_finite_predictions(const Regressor& regressor, const Group& group, const GridPoint& point,
                                               std::size_t finite_count) {
  std::string settings_text;
  for (const auto& [name, value] : get_settings(regressor, point)) settings_text += fmt::format(", {} {}", name, value);
  throw Error(fmt::format("model {}, group {}{}: {} of {} out-of-fold predictions are not finite", regressor.name,
                          group.label, settings_text, group.rows.size() - finite_count, group.rows.size()));
}

/// Scores each grid point of one group, and selects one. Throws an Error if a prediction is not finite.
GroupSelection select_group_point(const Dataset& dataset, const RegressorJob& job, std::size_t group_index) {
  const std::vector<GridPoint>& grid = job.training.grid;
  const GridSearch& search = job.searches[group_index];
  const Problem& problem = *search.problem;
  std::vector<Moments> cv_moments(grid.size());
  std::vector<double> rms(grid.size());
  // For a constant target, the grid points differ only by rounding error, so they are treated as equal.
  const bool is_constant = std::ranges::adjacent_find(problem.target, std::not_equal_to()) == problem.target.end();
  for (std::size_t point_index = 0; point_index < grid.size() && has_folds(dataset); ++point_index) {
    cv_moments[point_index] = Moments(search.results[point_index].out_of_fold, problem.get_observed_target());
    const Scores scores = cv_moments[point_index].compute_scores();
    if (scores.n != problem.get_row_count()) {
      throw_non_finite_predictions(*job.regressor, dataset.groups[group_index], grid[point_index], scores.n);
    }
    rms[point_index] = is_constant ? 0 : scores.rms;
  }
  return {std::move(cv_moments), select_grid_point(grid, rms)};
}

/// Appends the score rows and the fit rows of one group, in ascending order of grid point.
void append_group_rows(const Dataset& dataset, const RegressorJob& job, std::size_t group_index,
                       const GroupSelection& selection, std::vector<ScoreRow>& score_rows,
                       std::vector<FitRow>& fit_rows) {
  const Group& group = dataset.groups[group_index];
  const std::vector<GridPoint>& grid = job.training.grid;
  const std::string name(job.regressor->name);
  std::vector<std::uint32_t> point_order = make_indices(grid.size());
  std::ranges::sort(point_order, {}, [&](std::uint32_t point_index) -> const GridPoint& { return grid[point_index]; });
  for (const std::size_t point_index : point_order) {
    const GridPointResult& result = job.searches[group_index].results[point_index];
    const auto settings = get_settings(*job.regressor, grid[point_index]);
    const bool is_selected = point_index == selection.point_index;
    if (has_folds(dataset)) {
      score_rows.push_back(
          {group.label, name, "cv", selection.cv_moments[point_index].compute_scores(), is_selected, settings});
    }
    score_rows.push_back({group.label, name, "fit", result.fit_moments.compute_scores(), is_selected, settings});
    append_fit_rows(group, result, settings, fit_rows);
  }
}

/// Returns the model of one group at its selected grid point, without prediction intervals.
GroupModel make_group_model(const Dataset& dataset, const TrainingSet& training_set, const RegressorJob& job,
                            std::size_t group_index, const GroupSelection& selection) {
  const GridPoint& point = job.training.grid[selection.point_index];
  const GridPointResult& result = job.searches[group_index].results[selection.point_index];
  return {dataset.groups[group_index].label,
          point,
          training_set.inputs[group_index]->ranges,
          wrap_with_transform(result.model, *job.regressor, point, training_set, group_index),
          {selection.cv_moments[selection.point_index].compute_scores(), result.fit_moments.compute_scores()}};
}

/// Predicts the outlier rows with `model`, and returns their scores pooled with `inlier_moments`.
Scores score_model_with_outliers(Dataset& dataset, const ModelData& model, const Moments& inlier_moments,
                                 const Backend& backend) {
  const Prediction prediction = GroupedPredictor(model, dataset.columns, dataset.outlier_rows).predict(backend);
  return score_with_outliers(dataset, inlier_moments, prediction.values);
}

}  // namespace

std::size_t select_grid_point(const std::vector<GridPoint>& grid, std::span<const double> rms) {
  constexpr double kTolerance = 1e-3;
  const double min_rms = *std::ranges::min_element(rms);
  std::size_t selected_index =
      std::ranges::find_if(rms, [&](double value) { return value <= min_rms * (1 + kTolerance); }) - rms.begin();
  if (selected_index == rms.size()) throw Error("cannot select a grid point: the cross-validation RMS is not finite");
  for (std::size_t point_index = selected_index + 1;
       point_index < grid.size() && grid[point_index][0] == grid[selected_index][0]; ++point_index) {
    if (rms[point_index] < rms[selected_index]) selected_index = point_index;
  }
  return selected_index;
}

void score_baselines(const Dataset& dataset, Results& results) {
  for (std::size_t baseline_index = 0; baseline_index < dataset.baselines.size(); ++baseline_index) {
    const std::vector<double>& values = dataset.baselines[baseline_index]->values;
    ScoreRow row{.model = dataset.schema.baselines[baseline_index].label, .split = has_folds(dataset) ? "cv" : "fit"};
    ScoreAggregator aggregator;
    for (std::size_t group_index = 0; group_index < dataset.groups.size(); ++group_index) {
      const Moments moments(select_values(values, dataset.groups[group_index].rows),
                            dataset.problems[group_index]->target);
      aggregator.add_group(moments);
      row.group = dataset.groups[group_index].label;
      row.scores = moments.compute_scores();
      results.scores.push_back(row);
    }
    if (!dataset.schema.group_by.empty()) aggregator.append_rows(row, results.scores);
    if (!dataset.outlier_rows.empty()) {
      results.with_outliers[row.model] = score_with_outliers(dataset, aggregator.get_pooled_moments(), values);
    }
  }
}

std::shared_ptr<ModelData> score_regressor(Dataset& dataset, RegressorJob& job, const Backend& backend,
                                           Results& results) {
  job.clamp_out_of_fold();
  const TrainingSet& training_set = dataset.get_training_set(*job.regressor);
  const std::string name(job.regressor->name);
  const auto model = std::make_shared<ModelData>(ModelData{job.regressor, training_set.schema});
  ModelResult model_result{name, Model(model)};
  std::vector<double> out_of_fold(has_folds(dataset) ? dataset.target->values.size() : 0);
  ScoreAggregator cv_aggregator;
  ScoreAggregator fit_aggregator;
  for (std::size_t group_index = 0; group_index < job.searches.size(); ++group_index) {
    const GroupSelection selection = select_group_point(dataset, job, group_index);
    append_group_rows(dataset, job, group_index, selection, results.scores, model_result.fits);
    model->group_models.push_back(make_group_model(dataset, training_set, job, group_index, selection));
    const GridPointResult& result = job.searches[group_index].results[selection.point_index];
    cv_aggregator.add_group(selection.cv_moments[selection.point_index]);
    fit_aggregator.add_group(result.fit_moments);
    for (std::size_t row = 0; row < result.out_of_fold.size(); ++row) {
      out_of_fold[dataset.groups[group_index].rows[row]] = result.out_of_fold[row];
    }
  }
  infer_input_limits(*model);
  model->scores = {cv_aggregator.get_pooled_moments().compute_scores(),
                   fit_aggregator.get_pooled_moments().compute_scores()};
  if (!dataset.schema.group_by.empty()) {
    if (has_folds(dataset)) {
      cv_aggregator.append_rows({.model = name, .split = "cv", .settings = model->get_common_settings()},
                                results.scores);
    }
    fit_aggregator.append_rows({.model = name, .split = "fit", .settings = model->get_common_settings()},
                               results.scores);
  }
  if (!dataset.outlier_rows.empty()) {
    results.with_outliers[name] = score_model_with_outliers(
        dataset, *model, (has_folds(dataset) ? cv_aggregator : fit_aggregator).get_pooled_moments(), backend);
  }
  if (has_folds(dataset)) {
    model_result.predictions = select_values(out_of_fold, dataset.filter.get_rows());
    add_intervals(dataset, training_set, out_of_fold, *model);
  }
  results.models.push_back(std::move(model_result));
  return model;
}

}  // namespace tropofit
