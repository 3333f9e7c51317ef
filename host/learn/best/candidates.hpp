// The candidate models of `best`.
#pragma once

#include <vector>

#include "learn/feature_transform.hpp"
#include "learn/regressor.hpp"

namespace tropofit::best {

struct Candidate {
  const Regressor* regressor;
  FeatureTransform transform;
  std::vector<GridPoint> grid;  ///< In ascending order of cost. The point of minimum error enters the blend.
  /// If true, the residuals are winsorized at the 0.2 % and 99.8 % quantiles of the training rows, which limits the
  /// effect of a faulty station on its neighbours.
  bool should_winsorize = false;

  /// Returns `problem` transformed and, if `should_winsorize`, winsorized using the training rows for `held_out_fold`.
  [[nodiscard]] Problem make_training_problem(const Problem& problem, int held_out_fold) const;
};

/// Returns the candidates in descending order of cost. The result does not depend on the targets.
std::vector<Candidate> make_candidates(const Problem& problem);

}  // namespace tropofit::best
