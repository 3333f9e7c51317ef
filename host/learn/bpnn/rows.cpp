// Selects a fit's validation rows, and scales rows into the network's layout.
#include "learn/bpnn/rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "base/random.hpp"

namespace tropofit::bpnn {
namespace {

constexpr double kValidationFraction = 0.15;

/// Returns a flag per block. Visits the blocks in random order, and selects each one that moves the selected fraction
/// of `rows` closer to kValidationFraction.
std::vector<bool> select_validation_blocks(const Problem& problem, std::span<const std::uint32_t> rows,
                                           std::uint64_t key) {
  std::vector<double> block_sizes(*std::ranges::max_element(problem.row_blocks) + 1);
  for (const std::uint32_t row : rows) block_sizes[problem.row_blocks[row]] += 1;
  std::vector<std::uint32_t> blocks = make_indices(block_sizes.size());
  shuffle_items(blocks, key);
  std::vector<bool> is_validation_block(block_sizes.size());
  double remaining_row_count = kValidationFraction * static_cast<double>(rows.size());
  for (const std::uint32_t block : blocks) {
    is_validation_block[block] = block_sizes[block] < 2 * remaining_row_count;
    if (is_validation_block[block]) remaining_row_count -= block_sizes[block];
  }
  return is_validation_block;
}

}  // namespace

RowOrder order_rows(const Problem& problem, int held_out_fold, bool should_validate) {
  const std::uint64_t key = make_stream_key(problem.seed, RandomStream::kHoldOut, held_out_fold);
  std::vector<std::uint32_t> rows = problem.get_training_rows(held_out_fold);
  shuffle_items(rows, draw_random_bits(key, 0));
  const std::size_t row_count = rows.size();
  if (!should_validate) return {std::move(rows), row_count};
  if (!problem.row_blocks.empty()) {
    const std::vector<bool> is_validation_block = select_validation_blocks(problem, rows, draw_random_bits(key, 1));
    const auto is_training_row = [&](std::uint32_t row) { return !is_validation_block[problem.row_blocks[row]]; };
    const std::size_t validation_row_count = std::ranges::stable_partition(rows, is_training_row).size();
    // No block is selected if each has at least 30 % of the rows. In that case, fall back to single rows.
    if (validation_row_count > 0) return {std::move(rows), row_count - validation_row_count};
  }
  return {std::move(rows), row_count - std::lround(kValidationFraction * static_cast<double>(row_count))};
}

ScaledRows scale_rows(const Features& features, const std::vector<Range>& ranges, const RowOrder& order,
                      std::span<const double> targets, Range target_range) {
  const int feature_count = features.feature_count;
  ScaledRows rows{feature_count, order.training_row_count, order.rows.size()};
  const std::size_t padded_row_count = round_up(rows.row_count, ScaledRows::kRowsPerBlock);
  rows.values.resize(padded_row_count * (feature_count + 1));
  for_each_row(padded_row_count, [&](std::size_t index) {
    float* values = &rows.values[ScaledRows::get_value_index(feature_count, index, 0)];
    const bool is_data_row = index < rows.row_count;
    const std::uint32_t row = is_data_row ? order.rows[index] : 0;
    for (int feature = 0; feature < feature_count; ++feature) {
      values[feature * ScaledRows::kRowsPerBlock] =
          is_data_row ? static_cast<float>(ranges[feature].scale_value(features.get_row(row)[feature])) : 0;
    }
    values[feature_count * ScaledRows::kRowsPerBlock] =
        is_data_row && !targets.empty() ? static_cast<float>(target_range.scale_value(targets[row])) : 0;
  });
  return rows;
}

}  // namespace tropofit::bpnn
