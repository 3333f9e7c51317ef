// Scores spreads on resident tiles, and decides when to rebuild the tiles.
#include "learn/grnn/spread_scorer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "cpu/backend.hpp"

namespace tropofit::grnn {

SpreadScorer::SpreadScorer(const Problem& problem, const std::vector<std::uint32_t>& validation_rows,
                           const Operations& operations)
    : problem_(problem),
      validation_problem_(problem.select_rows(validation_rows)),
      operations_(operations),
      target_centre_(compute_mean_target(problem, kAllRows)) {}

std::vector<double> SpreadScorer::compute_squared_errors(const Spreads& spreads, std::span<const double> factors,
                                                         const ProgressCallback& on_progress) {
  if (tiles_) {
    excess_visit_count_ += estimate_excess_fraction(spreads) * visits_per_factor_ * static_cast<double>(factors.size());
  }
  if (!tiles_ || should_rebuild_tiles()) {
    build_tiles(spreads);
  } else {
    rescale_tiles(spreads);
  }
  std::vector<float> decay_rates(factors.size());
  std::ranges::transform(factors, decay_rates.begin(),
                         [&](double factor) { return compute_decay_rate(factor * std::ranges::min(spreads)); });
  const KernelSums sums = tiles_->compute_kernel_sums(decay_rates, on_progress);
  const double visit_count = std::accumulate(sums.visit_counts.begin(), sums.visit_counts.end(), 0.0);
  visits_per_factor_ = visit_count / static_cast<double>(factors.size());

  std::vector<double> squared_errors(factors.size());
  for (const auto& [slot, row] : std::views::enumerate(query_rows_)) {
    for (std::size_t factor_index = 0; factor_index < factors.size() && row >= 0; ++factor_index) {
      const double error = target_centre_ - validation_problem_.target[row] +
                           sums.weighted_means[get_sum_index(slot, factor_index, factors.size())];
      squared_errors[factor_index] += error * error;
    }
  }
  return squared_errors;
}

/// Returns the estimated fraction of a trial's visits that a partition for `spreads` would save. It grows with the
/// total number of octaves by which the spreads differ from `partition_spreads_`, apart from a common factor.
double SpreadScorer::estimate_excess_fraction(const Spreads& spreads) const {
  constexpr double kFractionPerOctave = 0.08;  // Measured: about 0.04 on 5,000 rows, and 0.1 on 200,000.
  constexpr double kMaxFraction = 0.8;
  std::vector<double> octaves(spreads.size());
  std::ranges::transform(spreads, partition_spreads_, octaves.begin(),
                         [](double spread, double partition_spread) { return std::log2(spread / partition_spread); });
  std::ranges::sort(octaves);
  double octave_sum = 0;
  for (const double octave : octaves) octave_sum += std::abs(octave - octaves[octaves.size() / 2]);
  return std::min(kMaxFraction, kFractionPerOctave * octave_sum);
}

/// Returns true once the excess visits have cost as much as rebuilding. The rule uses counts and no timings, so it is
/// deterministic. A GPU never rebuilds: by its instruction count, it visits all tiles in less time than the host needs
/// to partition the rows.
bool SpreadScorer::should_rebuild_tiles() const {
  constexpr double kVisitsPerTiledRow = 0.8;  // With AVX2 and five features: 400 ns per row, and 500 ns per visit.
  const auto row_count = static_cast<double>(problem_.get_row_count() + validation_problem_.get_row_count());
  return &operations_ == cpu::get_backend().grnn && excess_visit_count_ > kVisitsPerTiledRow * row_count;
}

void SpreadScorer::build_tiles(const Spreads& spreads) {
  tiles_.reset();  // Limits the peak memory to one set of tiles.
  const std::vector<Range> ranges = scale_ranges(problem_.ranges, spreads);
  CrossValidationTiles tiles{
      .sources = tile_all_rows(scale_features(problem_.features, ranges), problem_.target, problem_.row_folds),
      .queries = tile_all_rows(scale_features(validation_problem_.features, ranges), {}, validation_problem_.row_folds),
      .target_centres = std::vector(problem_.fold_count, target_centre_)};
  tiles.tile_ranges = make_full_tile_ranges(tiles.sources, tiles.queries);
  query_rows_ = tiles.queries.rows;
  tiles_ = operations_.load_tiles(std::move(tiles));
  partition_spreads_ = coordinate_spreads_ = spreads;
  excess_visit_count_ = 0;
}

void SpreadScorer::rescale_tiles(const Spreads& spreads) {
  // As in `scale_ranges`, a coordinate is proportional to min(spreads) / spread.
  const double min_spread_ratio = std::ranges::min(spreads) / std::ranges::min(coordinate_spreads_);
  std::vector<double> factors(spreads.size());
  std::ranges::transform(spreads, coordinate_spreads_, factors.begin(), [&](double spread, double previous_spread) {
    return min_spread_ratio / (spread / previous_spread);
  });
  tiles_->multiply_coordinates(factors);
  coordinate_spreads_ = spreads;
}

}  // namespace tropofit::grnn
