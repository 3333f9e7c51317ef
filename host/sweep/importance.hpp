// Out-of-fold permutation importance. Copies of held-out rows, each with one input taken from another row, are added to
// their fold, so that every regressor predicts them as ordinary rows.
#pragma once

#include <string>
#include <vector>

#include "learn/regressor.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

/// Returns one problem per fold, from fold 0 until the sample is complete. Each problem has two folds, of which only
/// the first is predicted. `total_row_count` covers all groups, among which the sample is divided proportionally.
std::vector<Problem> make_permuted_problems(const Problem& inputs, std::size_t total_row_count);

class ImportanceAccumulator {
 public:
  explicit ImportanceAccumulator(std::vector<std::string> inputs)
      : inputs_(std::move(inputs)), moments_(inputs_.size() + 1) {}

  /// Accumulates `search`, which has one grid point and a problem from `make_permuted_problems`.
  void add_search(const GridSearch& search);
  /// Returns one entry per input, in input order.
  [[nodiscard]] std::vector<Importance> compute_importances() const;

 private:
  std::vector<std::string> inputs_;
  std::vector<Moments> moments_;  ///< One entry per permuted input, then one for the unpermuted rows.
};

}  // namespace tropofit
