// The second round of a sweep: refits each selected model with entire stations and entire days held out, and with
// permuted inputs.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "sweep/dataset.hpp"
#include "sweep/folds.hpp"
#include "sweep/job.hpp"

namespace tropofit {

/// Serialises the selected grid point of each model and group, for transfer to other ranks.
std::string serialize_selected_points(std::span<const std::shared_ptr<ModelData>> models);

class HoldoutValidation {
 public:
  /// Keeps references to `dataset` and `options`. `selected_points` comes from `serialize_selected_points`.
  HoldoutValidation(Dataset& dataset, const ResolvedOptions& options, std::string_view selected_points);

  [[nodiscard]] std::deque<RegressorJob>& get_jobs() { return jobs_; }

  /// Adds the jobs' scores and importances to `results`, and their error distributions to `models`. Call it after the
  /// jobs have run.
  void score_models(std::span<const std::shared_ptr<ModelData>> models, Results& results);

 private:
  /// The folds of each group for one hold-out kind.
  struct FoldAssignment {
    bool matches_sweep_folds = false;  ///< True if the first round used the same folds.
    std::vector<std::optional<GroupFolds>> folds;
  };
  /// Identifies a grid search within `jobs_`.
  struct SearchIndex {
    std::size_t job_index, search_index;
  };
  /// The grid searches of one model.
  struct ModelSearches {
    const TrainingSet* training_set;
    /// Indexed by hold-out kind, then by group.
    std::array<std::vector<std::optional<SearchIndex>>, kHoldoutKinds.size()> holdout_searches;
    std::vector<SearchIndex> permutation_searches;
  };
  using ProblemPointer = std::shared_ptr<const Problem>;

  [[nodiscard]] FoldAssignment make_fold_assignment(std::size_t holdout_index) const;
  void add_model(const Regressor& regressor, const ArchiveGroupReader& selected_points);
  ProblemPointer get_holdout_problem(const TrainingSet& training_set, std::size_t holdout_index,
                                     std::size_t group_index);
  const std::vector<ProblemPointer>& get_permuted_problems(const TrainingSet& training_set, std::size_t group_index);
  [[nodiscard]] const GridSearch& get_search(SearchIndex search_index) const {
    return jobs_[search_index.job_index].searches[search_index.search_index];
  }
  void score_holdout_kind(std::size_t holdout_index, std::span<const std::shared_ptr<ModelData>> models,
                          Results& results) const;
  [[nodiscard]] std::vector<Importance> compute_importances(const ModelSearches& model_searches) const;

  Dataset& dataset_;
  const ResolvedOptions& options_;
  std::array<FoldAssignment, kHoldoutKinds.size()> fold_assignments_;
  std::deque<RegressorJob> jobs_;
  std::vector<ModelSearches> model_searches_;
  /// Problems cached by training set, hold-out kind and group. The index after the last hold-out kind identifies the
  /// permuted problems.
  std::map<std::tuple<const TrainingSet*, std::size_t, std::size_t>, std::vector<ProblemPointer>> problem_cache_;
};

}  // namespace tropofit
