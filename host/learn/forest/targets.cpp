// Quantizes a fit's targets, unless the quantization step would be too coarse.
#include "learn/forest/targets.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "backend/tree_math.hpp"
#include "base/parallel.hpp"
#include "learn/problem.hpp"

namespace tropofit::forest {
namespace {

/// Returns the sorted targets of `rows`, or of a pseudo-random sample if there are over kMaxSampleSize rows.
std::vector<double> sample_targets(std::span<const double> targets, std::span<const std::uint32_t> rows) {
  constexpr std::size_t kMaxSampleSize = 1024;
  std::vector<double> sample(std::min(rows.size(), kMaxSampleSize));
  for (std::size_t index = 0; index < sample.size(); ++index) {
    sample[index] = targets[rows[sample.size() == rows.size() ? index : draw_bootstrap_row(0, index, rows.size())]];
  }
  std::ranges::sort(sample);
  return sample;
}

/// Returns whether a twentieth of the distinct values of the sorted `sample` lie within 64 steps. For normally
/// distributed targets, this requires an outlier at about 8,000 standard deviations, or 2,000 for boosted trees.
bool is_step_too_coarse(std::vector<double> sample, double step) {
  constexpr std::size_t kIntervalCount = 20;
  constexpr double kMinStepsPerInterval = 64;
  sample.erase(std::ranges::unique(sample).begin(), sample.end());
  const std::size_t window_size = 1 + sample.size() / kIntervalCount;
  for (std::size_t index = window_size; index < sample.size(); ++index) {
    if (sample[index] - sample[index - window_size] < kMinStepsPerInterval * step) return true;
  }
  return false;
}

}  // namespace

// Quantizes the targets to kTargetBits bits. A forest maps [min, max] to the full integer range. Boosting centres on
// the mean and uses a quarter of the range, so that residuals can grow to twice the targets' range.
FitTargets prepare_targets(std::span<const double> targets, std::span<const std::uint32_t> rows,
                           std::uint32_t zero_point) {
  const Range range = compute_range(targets, rows);
  const double step = (range.high - range.low) / (zero_point != 0 ? 1 << (kTargetBits - 2) : (1 << kTargetBits) - 1);
  const std::vector<double> sample = sample_targets(targets, rows);
  FitTargets fit_targets;
  if (is_step_too_coarse(sample, step)) {
    // A float32 leaf's error is proportional to its distance from the base. With this base, the distance is at most the
    // target's magnitude for all targets from the 1st to the 99th percentile.
    const std::size_t outlier_count = sample.size() / 100;
    fit_targets.base = std::clamp(0.0, sample[outlier_count], sample[sample.size() - 1 - outlier_count]);
    fit_targets.unquantized.resize(rows.size());
    for_each_row(rows.size(),
                 [&](std::size_t index) { fit_targets.unquantized[index] = targets[rows[index]] - fit_targets.base; });
    return fit_targets;
  }
  fit_targets.base = zero_point != 0 ? std::clamp(compute_mean(targets, rows), range.low, range.high) : range.low;
  fit_targets.step = step;
  fit_targets.quantized.resize(rows.size());
  for_each_row(rows.size(), [&](std::size_t index) {
    fit_targets.quantized[index] =
        zero_point + (step > 0 ? std::lrint((targets[rows[index]] - fit_targets.base) / step) : 0);
  });
  return fit_targets;
}

}  // namespace tropofit::forest
