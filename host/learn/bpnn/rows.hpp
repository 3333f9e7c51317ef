// Prepares rows for the network.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/bpnn_operations.hpp"
#include "learn/problem.hpp"

namespace tropofit::bpnn {

/// The row indices of a fit: `training_row_count` training rows, followed by the validation rows.
struct RowOrder {
  std::vector<std::uint32_t> rows;
  std::size_t training_row_count;
};

/// Shuffles a fit's rows. If `should_validate`, about 15 % become validation rows, by block where possible.
RowOrder order_rows(const Problem& problem, int held_out_fold, bool should_validate);

/// Returns the scaled rows of `order`. If `targets` is empty, the target column is 0.
ScaledRows scale_rows(const Features& features, const std::vector<Range>& ranges, const RowOrder& order,
                      std::span<const double> targets, Range target_range);

}  // namespace tropofit::bpnn
