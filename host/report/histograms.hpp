// Histograms of a quantity whose range is not known in advance and that may have outliers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "learn/problem.hpp"
#include "report/bins.hpp"

namespace tropofit::report {

/// Uniform bins with an edge at 0. The bin width is a power of two and doubles as needed.
class AdaptiveAxis {
 public:
  static constexpr int kBinCount = 256;

  /// Widens the bins until `kBinCount` bins span `values` and all earlier values, excluding outliers. Returns the
  /// number of times that the width doubled.
  int extend_range(std::span<const double> values);
  /// The index saturates at +-2^60.
  [[nodiscard]] std::int64_t get_bin_index(double value) const {
    return static_cast<std::int64_t>(std::floor(std::clamp(value / bin_width_, -0x1p60, 0x1p60)));
  }
  [[nodiscard]] std::int64_t get_first_bin_index() const { return get_bin_index(range_.low); }
  [[nodiscard]] std::int64_t get_last_bin_index() const { return get_bin_index(range_.high); }
  [[nodiscard]] double get_bin_width() const { return bin_width_; }

 private:
  Range range_{INFINITY, -INFINITY};
  double bin_width_ = 0;
};

/// Error statistics in bins of a quantity.
class ErrorHistogram {
 public:
  void extend_range(std::span<const double> values);
  void add_row(double value, std::span<const double> errors);
  /// Returns the columns of `Bins::to_json`, after merging adjacent bins to a minimum width and row count.
  [[nodiscard]] Json to_json(std::span<const std::size_t> series_indices) const;

 private:
  AdaptiveAxis axis_;
  Bins bins_;
};

/// A two-dimensional histogram of target and estimate for each series.
class DensityHistogram {
 public:
  /// Extends both axes to span `values`, which are targets or estimates.
  void extend_range(std::span<const double> values, std::size_t series_count);
  void add_row(std::size_t series_index, double target, double estimate);
  /// Returns "width" and, for each series, the cells' "x", "y" and "n". A cell spans [x, x + 1) times "width".
  [[nodiscard]] Json to_json(std::span<const std::size_t> series_indices) const;

 private:
  /// The margin holds estimates on either side of the range of the targets.
  static constexpr int kMarginBinCount = AdaptiveAxis::kBinCount / 8,
                       kBinsPerSide = AdaptiveAxis::kBinCount + 2 * kMarginBinCount;

  AdaptiveAxis axis_;
  std::int64_t origin_bin_index_ = 0;
  std::vector<std::vector<std::uint32_t>> counts_;  ///< [series][estimate][target]
};

}  // namespace tropofit::report
