// Scores the trials of a search for one spread per feature, on tiles that stay on the device between trials.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "learn/grnn/predictor.hpp"

namespace tropofit::grnn {

class SpreadScorer {
 public:
  /// Scores predictions for `validation_rows` of `problem`, each from the rows of the other folds. `problem` must
  /// outlive the scorer.
  SpreadScorer(const Problem& problem, const std::vector<std::uint32_t>& validation_rows, const Operations& operations);

  /// Returns the sum of squared errors for `spreads` times each of the descending `factors`. Requires at least two
  /// folds.
  std::vector<double> compute_squared_errors(const Spreads& spreads, std::span<const double> factors,
                                             const ProgressCallback& on_progress);

 private:
  [[nodiscard]] double estimate_excess_fraction(const Spreads& spreads) const;
  [[nodiscard]] bool should_rebuild_tiles() const;
  void build_tiles(const Spreads& spreads);
  void rescale_tiles(const Spreads& spreads);

  const Problem& problem_;
  Problem validation_problem_;
  const Operations& operations_;
  float target_centre_;
  std::unique_ptr<ResidentTiles> tiles_;
  std::vector<std::int32_t> query_rows_;  ///< [query tile][slot]: the row of `validation_problem_`, or -1.
  Spreads partition_spreads_;             ///< The spreads for which the rows were partitioned into `tiles_`.
  Spreads coordinate_spreads_;            ///< The spreads for which the coordinates of `tiles_` are scaled.
  double visits_per_factor_ = 0;          ///< The previous trial's total visit count, divided by its number of factors.
  double excess_visit_count_ = 0;  ///< The estimated visits since `build_tiles` that new partitions would have saved.
};

}  // namespace tropofit::grnn
