// The comparison of models that the summary and the report both show.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tropofit/results.hpp"

namespace tropofit {

/// Returns the rows of `group` and `split` for the baselines and for each model's selected grid point.
std::vector<const ScoreRow*> get_selected_rows(std::span<const ScoreRow> scores, std::string_view group,
                                               std::string_view split);

/// The pointers refer to the `scores` passed to `compare_models`.
struct ModelComparison {
  const ScoreRow* best;               ///< The model with the lowest RMS.
  const ScoreRow* baseline;           ///< "original", else the baseline with the lowest RMS, else null.
  std::vector<std::string> warnings;  ///< Hold-out warnings, such as models that are worse than the baseline.
};

/// A row of `scores` whose model is not in `model_names` is a baseline.
ModelComparison compare_models(std::span<const ScoreRow> scores, const std::vector<std::string>& model_names);

}  // namespace tropofit
