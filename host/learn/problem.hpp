// The features, targets and folds that one group's models are trained on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/buffer.hpp"

namespace tropofit {

/// Finite feature values in physical units.
struct Features {
  std::size_t row_count = 0;
  int feature_count = 0;
  Buffer<double> values;  ///< [row][feature]

  Features() = default;
  Features(std::size_t initial_row_count, int initial_feature_count)
      : row_count(initial_row_count),
        feature_count(initial_feature_count),
        values(initial_row_count * initial_feature_count) {}

  [[nodiscard]] const double* get_row(std::size_t index) const { return &values[index * feature_count]; }
  [[nodiscard]] double* get_row(std::size_t index) { return &values[index * feature_count]; }
  [[nodiscard]] Features select_rows(std::span<const std::uint32_t> indices) const;
};

/// An interval that `scale_value` maps to [-1, 1].
struct Range {
  /// Scaled values are clamped to this magnitude, so that their squares stay finite in float32 for any query.
  static constexpr double kMaxScaledMagnitude = 1e7;

  double low = 0;
  double high = 0;

  [[nodiscard]] double get_midpoint() const { return (low + high) / 2; }
  [[nodiscard]] double get_half_width() const { return (high - low) / 2; }

  /// Returns 0 if the range has zero width.
  [[nodiscard]] double scale_value(double value, double max_magnitude = kMaxScaledMagnitude) const {
    return high > low ? std::clamp((value - get_midpoint()) / get_half_width(), -max_magnitude, max_magnitude) : 0;
  }
};

std::vector<Range> compute_feature_ranges(const Features& features);
Range compute_range(std::span<const double> values, std::span<const std::uint32_t> rows);
double compute_mean(std::span<const double> values, std::span<const std::uint32_t> rows);
std::vector<double> select_values(std::span<const double> values, std::span<const std::uint32_t> rows);

/// The value of `held_out_fold` for the final fit, which trains on all rows.
inline constexpr int kAllRows = -1;

struct Problem {
  Features features;
  std::vector<Range> ranges;  ///< One entry per feature, computed over all rows.
  std::vector<double> target;
  int fold_count = 0;                    ///< 0 without cross-validation.
  std::vector<std::int32_t> row_folds;   ///< One entry per row. No fold is empty.
  std::vector<std::int32_t> row_blocks;  ///< The rows of a block are held out together. Empty if rows are independent.
  std::uint64_t seed = 0;
  bool has_user_folds = false;  ///< If true, the folds come from --fold-column instead of random assignment.

  // The inputs for choosing a `FeatureTransform`.
  int baseline_index = -1;      ///< The feature that is an existing estimate of the target, or -1.
  std::vector<double> periods;  ///< One entry per feature, 0 if not periodic. Empty if no feature is periodic.

  /// If `target` is a residual: each row's subtracted offset and original target. Otherwise both are empty.
  std::vector<double> offset, observed;

  /// Returns the targets that predictions are scored against after `add_offset`.
  [[nodiscard]] const std::vector<double>& get_observed_target() const { return offset.empty() ? target : observed; }
  [[nodiscard]] double add_offset(std::size_t row, double value) const {
    return offset.empty() ? value : value + offset[row];
  }
  /// Call this before reassigning `row_folds`, so that the rows of each user-defined fold stay together.
  void convert_user_folds_to_blocks() {
    if (std::exchange(has_user_folds, false)) row_blocks = row_folds;
  }
  /// Returns the rows at `indices`, with unchanged ranges. Folds of the result may be empty.
  [[nodiscard]] Problem select_rows(std::span<const std::uint32_t> indices) const;

  [[nodiscard]] std::size_t get_row_count() const { return target.size(); }
  /// Returns the rows outside `held_out_fold`, or all rows for kAllRows.
  [[nodiscard]] std::vector<std::uint32_t> get_training_rows(int held_out_fold) const;
  /// Returns the rows in `held_out_fold`, or all rows for kAllRows.
  [[nodiscard]] std::vector<std::uint32_t> get_scored_rows(int held_out_fold) const;
  /// Returns the size of `get_scored_rows`, assuming folds of equal size.
  [[nodiscard]] std::size_t estimate_scored_row_count(int held_out_fold) const {
    return held_out_fold == kAllRows ? get_row_count() : get_row_count() / fold_count;
  }
};

}  // namespace tropofit
