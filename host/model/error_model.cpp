// Fits, stores and evaluates the distribution of a model's errors.
#include "model/error_model.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <ranges>

#include "base/random.hpp"
#include "base/sort_key.hpp"
#include "cpu/backend.hpp"
#include "learn/registry.hpp"
#include "learn/sequential_fit.hpp"

namespace tropofit {
namespace {

/// Maximum number of sampled errors. A coverage estimated from this many rows has a standard error of about 0.2 %.
constexpr std::size_t kMaxErrorCount = 30'000;
constexpr std::size_t kMinRowsPerBin = 300, kMaxBinCount = 10;
/// Quantiles are stored at the probabilities 0, 1 / `kQuantileStepCount`, ... 1.
constexpr std::size_t kQuantileStepCount = 200;
constexpr double kScaleTreeCount = 12;

/// Interpolates `values` linearly at the fractional index `position`, which is clamped to [0, size - 1].
double interpolate(std::span<const double> values, double position) {
  position = std::clamp(position, 0.0, static_cast<double>(values.size() - 1));
  const auto lower_index = static_cast<std::size_t>(position);
  return std::lerp(values[lower_index], values[std::min(lower_index + 1, values.size() - 1)],
                   position - static_cast<double>(lower_index));
}

/// Returns a stratified sample: one random row from each of at most `kMaxErrorCount` equal ranges of rows.
std::vector<std::uint32_t> sample_rows(const Problem& training_problem) {
  const std::size_t sample_count = std::min(training_problem.get_row_count(), kMaxErrorCount);
  const std::uint64_t key = make_stream_key(training_problem.seed, RandomStream::kErrorModel);
  std::vector<std::uint32_t> rows(sample_count);
  for (std::size_t stratum = 0; stratum < sample_count; ++stratum) {
    const std::size_t first_row = stratum * training_problem.get_row_count() / sample_count;
    rows[stratum] =
        first_row + reduce_to_range(draw_random_bits(key, stratum),
                                    (stratum + 1) * training_problem.get_row_count() / sample_count - first_row);
  }
  return rows;
}

}  // namespace

ErrorModel::ErrorModel(const Problem& training_problem, std::span<const std::int32_t> folds,
                       std::span<const double> predictions) {
  const std::vector<std::uint32_t> rows = sample_rows(training_problem);
  Problem sample = training_problem.select_rows(rows);
  std::ranges::transform(rows, sample.row_folds.begin(), [&](std::uint32_t row) { return folds[row] % 2; });
  sample.fold_count = 2;
  std::vector<double> errors(rows.size());
  std::ranges::transform(rows, errors.begin(),
                         [&](std::uint32_t row) { return training_problem.target[row] - predictions[row]; });
  const std::vector<double> scales = fit_scale(std::move(sample), errors);

  const hwy::Sorter sorter;
  std::vector<std::uint64_t> order(rows.size());
  for (std::uint32_t index = 0; index < rows.size(); ++index) {
    order[index] = make_sort_key(static_cast<float>(predictions[rows[index]]), index);
  }
  sorter(order.data(), order.size(), hwy::SortAscending());
  const std::size_t bin_count = std::clamp<std::size_t>(rows.size() / kMinRowsPerBin, 1, kMaxBinCount);
  rows_per_bin_ = std::floor(static_cast<double>(rows.size()) / static_cast<double>(bin_count));
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const std::span keys(order.begin() + bin * order.size() / bin_count,
                         order.begin() + (bin + 1) * order.size() / bin_count);
    std::vector<double> scaled_errors(keys.size());
    std::ranges::transform(keys, scaled_errors.begin(),
                           [&](std::uint32_t index) { return errors[index] / scales[index]; });
    sorter(scaled_errors.data(), scaled_errors.size(), hwy::SortAscending());
    bin_medians_.push_back(static_cast<float>(predictions[rows[static_cast<std::uint32_t>(keys[keys.size() / 2])]]));
    // A new error is below the k-th smallest of n errors with probability k / (n + 1).
    for (std::size_t step = 0; step <= kQuantileStepCount; ++step) {
      quantiles_.push_back(
          interpolate(scaled_errors, static_cast<double>(step * (scaled_errors.size() + 1)) / kQuantileStepCount - 1));
    }
  }
}

// `scale_weight_` is the regression slope of the absolute error on the forest's out-of-fold prediction, capped at
// `kMaxScaleWeight`. The weight is 0 if the slope is at most `kMinScaleWeight`.
std::vector<double> ErrorModel::fit_scale(Problem sample, std::span<const double> errors) {
  constexpr double kMinScaleWeight = 0.2, kMaxScaleWeight = 0.9;
  std::vector<double> scales(errors.size(), 1);
  std::ranges::transform(errors, sample.target.begin(), [](double error) { return std::abs(error); });
  const double mean = compute_mean(sample.target, make_indices(errors.size()));
  if (!(mean > 0) || std::min(sample.get_scored_rows(0).size(), sample.get_scored_rows(1).size()) < kMinRowsPerBin) {
    return scales;
  }
  for (double& magnitude : sample.target) magnitude /= mean;

  const Regressor& forest = find_regressor("rf");
  const GridPoint point = make_grid_point(forest,
                                          {{"trees", kScaleTreeCount},
                                           {"mtry", std::ceil(sample.features.feature_count / 2.0)},
                                           {"min_leaf", std::ceil(std::sqrt(errors.size()) / 2)}},
                                          sample.features.feature_count);
  const auto problem = std::make_shared<const Problem>(std::move(sample));
  const GridPointResult result = fit_sequentially(forest, problem, {{point}}, cpu::get_backend(), ignore_progress)[0];
  double product_sum = 0;
  double square_sum = 0;
  for (const auto& [predicted_magnitude, magnitude] : std::views::zip(result.out_of_fold, problem->target)) {
    product_sum += (predicted_magnitude - 1) * (magnitude - 1);
    square_sum += (predicted_magnitude - 1) * (predicted_magnitude - 1);
  }
  if (product_sum <= kMinScaleWeight * square_sum) return scales;
  scale_weight_ = std::min(product_sum / square_sum, kMaxScaleWeight);
  magnitude_predictor_ = result.model;
  std::ranges::transform(result.out_of_fold, scales.begin(),
                         [&](double magnitude) { return compute_scale(magnitude); });
  return scales;
}

ErrorModel::ErrorModel(const ArchiveGroupReader& reader, const std::vector<Range>& ranges)
    : scale_weight_(reader.take_finite_array<double>("trust", 1)[0]),
      rows_per_bin_(reader.take_finite_array<double>("rows", 1)[0]),
      bin_medians_(reader.take_array<double>("centres")),
      quantiles_(reader.take_finite_array<double>("quantiles", bin_medians_.size() * (kQuantileStepCount + 1))) {
  reader.check_array(!bin_medians_.empty() && std::ranges::is_sorted(bin_medians_), "centres",
                     "is empty or not in ascending order");
  if (scale_weight_ == 0) return;
  const Regressor& forest = find_regressor("rf");
  magnitude_predictor_ = forest.load_predictor(
      reader, ranges, make_grid_point(forest, {{"trees", kScaleTreeCount}}, static_cast<int>(ranges.size())));
}

void ErrorModel::save(const ArchiveGroupWriter& writer) const {
  writer.write_array("trust", std::vector{scale_weight_});
  writer.write_array("rows", std::vector{rows_per_bin_});
  writer.write_array("centres", bin_medians_);
  writer.write_array("quantiles", quantiles_, kQuantileStepCount + 1);
  if (magnitude_predictor_) magnitude_predictor_->save(writer);
}

double ErrorModel::get_quantile(std::size_t bin, double probability) const {
  return interpolate(std::span(quantiles_).subspan(bin * (kQuantileStepCount + 1), kQuantileStepCount + 1),
                     probability * kQuantileStepCount);
}

std::vector<Range> ErrorModel::compute_margins(const Features& queries, std::span<const double> predictions,
                                               double level) const {
  const double tail_probability = (1 - level) / 2;
  std::vector<Range> margins(queries.row_count, {NAN, NAN});
  if (tail_probability * (rows_per_bin_ + 1) < 1 - 1e-9) return margins;
  std::vector<double> lower_quantiles, upper_quantiles;
  for (std::size_t bin = 0; bin < bin_medians_.size(); ++bin) {
    lower_quantiles.push_back(get_quantile(bin, tail_probability));
    upper_quantiles.push_back(get_quantile(bin, 1 - tail_probability));
  }
  const Buffer<double> magnitudes = magnitude_predictor_
                                        ? magnitude_predictor_->predict(queries, cpu::get_backend(), ignore_progress)
                                        : Buffer<double>(queries.row_count, 1.0);
  for (auto [margin, prediction, magnitude] : std::views::zip(margins, predictions, magnitudes)) {
    const auto next_median = std::ranges::upper_bound(bin_medians_, prediction);
    auto position = static_cast<double>(next_median - bin_medians_.begin() - 1);
    if (next_median != bin_medians_.begin() && next_median != bin_medians_.end()) {
      position += (prediction - next_median[-1]) / (next_median[0] - next_median[-1]);
    }
    margin = {compute_scale(magnitude) * interpolate(lower_quantiles, position),
              compute_scale(magnitude) * interpolate(upper_quantiles, position)};
  }
  return margins;
}

}  // namespace tropofit
