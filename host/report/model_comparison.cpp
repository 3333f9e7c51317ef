// Finds the best model and the baseline, and warns about hold-out scores.
#include "report/model_comparison.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "model/holdout_kinds.hpp"
#include "options/resolve_options.hpp"

namespace tropofit {

std::vector<const ScoreRow*> get_selected_rows(std::span<const ScoreRow> scores, std::string_view group,
                                               std::string_view split) {
  std::vector<const ScoreRow*> rows;
  for (const ScoreRow& row : scores) {
    if (row.selected && row.group == group && row.split == split) rows.push_back(&row);
  }
  return rows;
}

ModelComparison compare_models(std::span<const ScoreRow> scores, const std::vector<std::string>& model_names) {
  ModelComparison comparison{};
  for (const ScoreRow* row : get_selected_rows(scores, "all", scores[0].split)) {
    const bool is_model = std::ranges::contains(model_names, row->model);
    const ScoreRow*& current_best = is_model ? comparison.best : comparison.baseline;
    if (current_best == nullptr ||
        (row->scores.rms < current_best->scores.rms && (is_model || current_best->model != kOriginalLabel))) {
      current_best = row;
    }
  }
  for (const HoldoutKind& holdout_kind : kHoldoutKinds) {
    const std::vector<const ScoreRow*> rows = get_selected_rows(scores, "all", holdout_kind.split);
    if (!rows.empty() && comparison.best != nullptr && rows[0]->scores.n < comparison.best->scores.n) {
      comparison.warnings.push_back(
          fmt::format("The RMS {} covers only {} rows, because the other groups have too few {}s to hold out.",
                      holdout_kind.description, rows[0]->scores.n, holdout_kind.fold_key));
    }
    if (comparison.baseline == nullptr) continue;
    const auto baseline = std::ranges::find(rows, comparison.baseline->model, &ScoreRow::model);
    if (baseline == rows.end()) continue;
    std::vector<std::string> worse_models;
    for (const ScoreRow* row : rows) {
      if (std::ranges::contains(model_names, row->model) && row->scores.rms > (*baseline)->scores.rms) {
        worse_models.push_back(fmt::format("{} ({:.4g})", row->model, row->scores.rms));
      }
    }
    if (worse_models.empty()) continue;
    comparison.warnings.push_back(fmt::format(
        "Worse than the baseline's RMS of {:.4g} {}: {}. For a model to use there, try --models best --fold-by {}.",
        (*baseline)->scores.rms, holdout_kind.description, fmt::join(worse_models, ", "), holdout_kind.fold_key));
  }
  return comparison;
}

}  // namespace tropofit
