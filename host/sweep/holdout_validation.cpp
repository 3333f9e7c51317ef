// Creates and scores the hold-out and permutation-importance jobs of a sweep.
#include "sweep/holdout_validation.hpp"

#include <fmt/format.h>

#include <ranges>

#include "base/ascii.hpp"
#include "base/parallel.hpp"
#include "learn/registry.hpp"
#include "sweep/importance.hpp"
#include "table/archive_serialization.hpp"

namespace tropofit {

std::string serialize_selected_points(std::span<const std::shared_ptr<ModelData>> models) {
  Archive archive;
  for (const auto& model : models) {
    for (const auto& [group_index, group_model] : std::views::enumerate(model->group_models)) {
      const ArchiveGroupWriter writer(archive, fmt::format("{}/{}/", model->regressor->name, group_index));
      writer.write_array("settings", group_model.point);
    }
  }
  return serialize_archive(archive);
}

HoldoutValidation::HoldoutValidation(Dataset& dataset, const ResolvedOptions& options, std::string_view selected_points)
    : dataset_(dataset), options_(options) {
  for (std::size_t holdout_index = 0; holdout_index < kHoldoutKinds.size(); ++holdout_index) {
    fold_assignments_[holdout_index] = make_fold_assignment(holdout_index);
  }
  Archive archive = deserialize_archive(selected_points);
  for (const std::string& name : options.models) add_model(find_regressor(name), {archive, name + '/'});
}

// Rows with a missing key form one additional block.
HoldoutValidation::FoldAssignment HoldoutValidation::make_fold_assignment(std::size_t holdout_index) const {
  GroupKeys keys = get_holdout_keys(dataset_.columns, holdout_index);
  FoldAssignment fold_assignment;
  fold_assignment.folds.resize(dataset_.groups.size());
  const auto block_count = std::ssize(collect_labels(keys, dataset_.filter.get_rows()));
  if (block_count < 2) return fold_assignment;
  const ColumnResolver& resolver = dataset_.columns.get_resolver();
  const std::string key = kHoldoutKinds[holdout_index].fold_key;
  fold_assignment.matches_sweep_folds =
      holdout_index == kDayHoldoutIndex ? equals_ignore_case(options_.fold_by, key) && !resolver.is_stored(key)
                                        : resolver.get_stored_name(options_.fold_by) == resolver.get_stored_name(key);
  std::ranges::replace(keys.row_keys, -1, static_cast<std::int32_t>(keys.labels.size()));
  keys.labels.emplace_back();
  const Options fold_options{.folds = std::min({*options_.folds, kDefaultFoldCount, static_cast<int>(block_count)}),
                             .seed = options_.seed,
                             .fold_by = key};
  FoldAssigner fold_assigner(std::move(keys), fold_options);
  fold_assigner.assign_folds(dataset_.filter.get_rows());
  for (auto [group, folds] : std::views::zip(dataset_.groups, fold_assignment.folds)) {
    folds = fold_assigner.make_group_folds(group.rows);
  }
  return fold_assignment;
}

// The problem keeps the sweep's blocks, so that each fit selects its inner validation rows like the saved model's fit.
HoldoutValidation::ProblemPointer HoldoutValidation::get_holdout_problem(const TrainingSet& training_set,
                                                                         std::size_t holdout_index,
                                                                         std::size_t group_index) {
  std::vector<ProblemPointer>& cached_problems = problem_cache_[{&training_set, holdout_index, group_index}];
  if (cached_problems.empty()) {
    const GroupFolds& folds = *fold_assignments_[holdout_index].folds[group_index];
    Problem problem = *training_set.problems[group_index];
    problem.convert_user_folds_to_blocks();
    problem.fold_count = static_cast<int>(folds.fold_numbers.size());
    problem.row_folds = folds.row_folds;
    cached_problems.push_back(std::make_shared<Problem>(std::move(problem)));
  }
  return cached_problems[0];
}

const std::vector<HoldoutValidation::ProblemPointer>& HoldoutValidation::get_permuted_problems(
    const TrainingSet& training_set, std::size_t group_index) {
  std::vector<ProblemPointer>& cached_problems = problem_cache_[{&training_set, kHoldoutKinds.size(), group_index}];
  if (cached_problems.empty()) {
    for (Problem& problem :
         make_permuted_problems(*training_set.inputs[group_index], dataset_.filter.get_rows().size())) {
      cached_problems.push_back(std::make_shared<Problem>(
          training_set.transform ? transform_problem(problem, *training_set.transform) : std::move(problem)));
    }
  }
  return cached_problems;
}

// Groups with the same selected grid point use one job, so that a GPU can batch their fits.
void HoldoutValidation::add_model(const Regressor& regressor, const ArchiveGroupReader& selected_points) {
  ModelSearches& model_searches = model_searches_.emplace_back(&dataset_.get_training_set(regressor));
  std::map<std::pair<GridPoint, int>, std::size_t> job_indices;
  for (std::size_t group_index = 0; group_index < dataset_.groups.size(); ++group_index) {
    const ArchiveGroupReader group_reader = selected_points.get_subgroup(fmt::format("{}/", group_index));
    const GridPoint point = load_grid_point(group_reader, regressor);
    const auto add_search = [&](const ProblemPointer& problem, int max_fold_count) {
      const auto [entry, is_new] = job_indices.try_emplace({point, max_fold_count}, jobs_.size());
      if (is_new) {
        jobs_.emplace_back(
            &regressor,
            TrainingOptions{
                {point}, options_.epochs, options_.patience, false, max_fold_count, dataset_.schema.target_minimum});
      }
      std::vector<GridSearch>& searches = jobs_[entry->second].searches;
      searches.push_back(std::move(make_grid_searches({&problem, 1}, 1)[0]));
      return SearchIndex{entry->second, searches.size() - 1};
    };
    for (std::size_t holdout_index = 0; holdout_index < kHoldoutKinds.size(); ++holdout_index) {
      const bool is_required =
          fold_assignments_[holdout_index].folds[group_index] && !fold_assignments_[holdout_index].matches_sweep_folds;
      model_searches.holdout_searches[holdout_index].push_back(
          is_required ? std::optional(add_search(
                            get_holdout_problem(*model_searches.training_set, holdout_index, group_index), INT_MAX))
                      : std::nullopt);
    }
    for (const ProblemPointer& problem : get_permuted_problems(*model_searches.training_set, group_index)) {
      model_searches.permutation_searches.push_back(add_search(problem, 1));
    }
  }
}

void HoldoutValidation::score_holdout_kind(std::size_t holdout_index,
                                           std::span<const std::shared_ptr<ModelData>> models, Results& results) const {
  const FoldAssignment& fold_assignment = fold_assignments_[holdout_index];
  const std::string split = kHoldoutKinds[holdout_index].split;
  const auto group_indices =
      std::views::iota(0UZ, dataset_.groups.size()) | std::views::filter([&](std::size_t group_index) {
        return fold_assignment.matches_sweep_folds || fold_assignment.folds[group_index].has_value();
      }) |
      std::ranges::to<std::vector>();
  if (group_indices.empty()) return;
  for (const auto& [baseline, column] : std::views::zip(dataset_.schema.baselines, dataset_.baselines)) {
    Moments pooled_moments;
    for (const std::size_t group_index : group_indices) {
      pooled_moments += Moments(select_values(column->values, dataset_.groups[group_index].rows),
                                dataset_.problems[group_index]->target);
    }
    results.scores.push_back({"all", baseline.label, split, pooled_moments.compute_scores()});
  }
  for (const auto& [model, model_searches] : std::views::zip(models, model_searches_)) {
    std::vector<Moments> moments(group_indices.size());
    for_each_index(fold_assignment.matches_sweep_folds ? 0 : group_indices.size(), [&](std::size_t index) {
      const std::size_t group_index = group_indices[index];
      const GridSearch& search = get_search(*model_searches.holdout_searches[holdout_index][group_index]);
      moments[index] = Moments(search.results[0].out_of_fold, search.problem->get_observed_target());
      PredictionIntervals::HoldoutErrors& holdout_errors =
          model->group_models[group_index].intervals.holdouts[holdout_index];
      if (!holdout_errors.training_keys.empty()) {
        holdout_errors.error_model.emplace(*model_searches.training_set->inputs[group_index], search.problem->row_folds,
                                           search.results[0].out_of_fold);
      }
    });
    const Moments pooled_moments = std::ranges::fold_left(
        moments, Moments(), [](Moments sum, const Moments& group_moments) { return sum += group_moments; });
    results.scores.push_back({"all", std::string(model->regressor->name), split,
                              fold_assignment.matches_sweep_folds ? model->scores.cv : pooled_moments.compute_scores(),
                              true, model->get_common_settings()});
  }
}

std::vector<Importance> HoldoutValidation::compute_importances(const ModelSearches& model_searches) const {
  ImportanceAccumulator accumulator(model_searches.training_set->schema.features);
  for (const SearchIndex search_index : model_searches.permutation_searches) {
    accumulator.add_search(get_search(search_index));
  }
  return accumulator.compute_importances();
}

void HoldoutValidation::score_models(std::span<const std::shared_ptr<ModelData>> models, Results& results) {
  for (RegressorJob& job : jobs_) job.clamp_out_of_fold();
  for (std::size_t holdout_index = 0; holdout_index < kHoldoutKinds.size(); ++holdout_index) {
    score_holdout_kind(holdout_index, models, results);
  }
  for (auto [result, model_searches] : std::views::zip(results.models, model_searches_)) {
    result.importance = compute_importances(model_searches);
  }
}

}  // namespace tropofit
