// Builds histograms on axes that grow with the data.
#include "report/histograms.hpp"

#include <map>
#include <ranges>

namespace tropofit::report {

// An outlier is a value outside the central 99 % of the values by more than a quarter of that range's width.
int AdaptiveAxis::extend_range(std::span<const double> values) {
  constexpr std::size_t kMaxSampleSize = 20'011;
  std::vector sample(std::from_range, values | std::views::stride(values.size() / kMaxSampleSize + 1) |
                                          std::views::filter([](double value) { return std::abs(value) < 1e31; }));
  if (sample.empty()) return 0;
  std::ranges::sort(sample);
  const Range central_range{sample[sample.size() / 200], sample[sample.size() - 1 - sample.size() / 200]};
  range_ = {
      std::min(range_.low, *std::ranges::lower_bound(sample, central_range.low - central_range.get_half_width() / 2)),
      std::max(range_.high,
               std::ranges::upper_bound(sample, central_range.high + central_range.get_half_width() / 2)[-1])};
  const double required_width =
      std::max({range_.high - range_.low, 1e-6 * std::abs(range_.low), 1e-30}) / (kBinCount - 2);
  const double previous_width =
      std::exchange(bin_width_, std::max(bin_width_, std::exp2(std::ceil(std::log2(required_width)))));
  return previous_width > 0 ? std::min(std::ilogb(bin_width_ / previous_width), 62) : 0;
}

void ErrorHistogram::extend_range(std::span<const double> values) {
  const int doubling_count = axis_.extend_range(values);
  if (doubling_count > 0) bins_.merge_by_key([&](const Bins::Bin& bin) { return bin.key >> doubling_count; });
}

void ErrorHistogram::add_row(double value, std::span<const double> errors) {
  if (axis_.get_bin_width() == 0 || !std::isfinite(value)) return;
  const std::int64_t bin_index = axis_.get_bin_index(value);
  if (bin_index >= axis_.get_first_bin_index() - AdaptiveAxis::kBinCount / 8 &&
      bin_index <= axis_.get_last_bin_index() + AdaptiveAxis::kBinCount / 8) {
    bins_.add_row(bin_index, value, 0, errors);
  }
}

Json ErrorHistogram::to_json(std::span<const std::size_t> series_indices) const {
  constexpr std::int64_t kMaxOutputBinCount = 20;
  constexpr double kMinRowsPerBin = 30;
  if (bins_.size() < 2) return {};
  double remaining_row_count = 0;
  for (const Bins::Bin* bin : bins_.get_sorted_bins()) remaining_row_count += bin->row_count;
  const double min_row_count =
      std::clamp(remaining_row_count / 200, std::min(kMinRowsPerBin, remaining_row_count / 4), 1e4);
  const std::int64_t min_bin_span = (axis_.get_last_bin_index() - axis_.get_first_bin_index()) / kMaxOutputBinCount + 1;
  Bins merged = bins_;
  std::int64_t first_key = bins_.get_sorted_bins()[0]->key;
  double merged_row_count = 0;
  merged.merge_by_key([&](const Bins::Bin& bin) {
    if (merged_row_count >= min_row_count && remaining_row_count >= min_row_count &&
        bin.key - first_key >= min_bin_span) {
      first_key = bin.key, merged_row_count = 0;
    }
    merged_row_count += bin.row_count;
    remaining_row_count -= bin.row_count;
    return first_key;
  });
  return merged.to_json(series_indices);
}

void DensityHistogram::extend_range(std::span<const double> values, std::size_t series_count) {
  const int doubling_count = axis_.extend_range(values);
  if (axis_.get_bin_width() == 0) return;
  const std::int64_t old_origin_bin_index =
      std::exchange(origin_bin_index_, axis_.get_first_bin_index() - kMarginBinCount);
  counts_.resize(series_count);
  for (std::vector<std::uint32_t>& counts : counts_) {
    const std::vector<std::uint32_t> old_counts =
        std::exchange(counts, std::vector<std::uint32_t>(std::size_t{kBinsPerSide} * kBinsPerSide));
    for (const auto& [index, count] : std::views::enumerate(old_counts)) {
      const std::uint64_t x = ((old_origin_bin_index + index % kBinsPerSide) >> doubling_count) - origin_bin_index_;
      const std::uint64_t y = ((old_origin_bin_index + index / kBinsPerSide) >> doubling_count) - origin_bin_index_;
      if (x < kBinsPerSide && y < kBinsPerSide) counts[y * kBinsPerSide + x] += count;
    }
  }
}

void DensityHistogram::add_row(std::size_t series_index, double target, double estimate) {
  const std::uint64_t x = axis_.get_bin_index(target) - origin_bin_index_;
  const std::uint64_t y = axis_.get_bin_index(estimate) - origin_bin_index_;
  if (x < kBinsPerSide && y < kBinsPerSide) ++counts_[series_index][y * kBinsPerSide + x];
}

Json DensityHistogram::to_json(std::span<const std::size_t> series_indices) const {
  constexpr std::int64_t kMaxCellsPerSide = 72;
  if (counts_.empty()) return {};
  const std::int64_t bins_per_cell = (axis_.get_last_bin_index() - axis_.get_first_bin_index()) / kMaxCellsPerSide + 1;
  const auto get_cell_index = [&](std::int64_t index) {
    return static_cast<std::int64_t>(
        std::floor(static_cast<double>(origin_bin_index_ + index) / static_cast<double>(bins_per_cell)));
  };
  Json json{{"width", axis_.get_bin_width() * static_cast<double>(bins_per_cell)}};
  for (const std::size_t series_index : series_indices) {
    std::map<std::pair<std::int64_t, std::int64_t>, std::uint64_t> cells;
    for (const auto& [index, count] : std::views::enumerate(counts_[series_index])) {
      if (count > 0) cells[{get_cell_index(index % kBinsPerSide), get_cell_index(index / kBinsPerSide)}] += count;
    }
    json["series"].push_back({{"x", std::vector(std::from_range, cells | std::views::keys | std::views::keys)},
                              {"y", std::vector(std::from_range, cells | std::views::keys | std::views::values)},
                              {"n", std::vector(std::from_range, cells | std::views::values)}});
  }
  return json;
}

}  // namespace tropofit::report
