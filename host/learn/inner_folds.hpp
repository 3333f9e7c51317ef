// Folds for cross-validation within the training rows of one fit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "learn/problem.hpp"

namespace tropofit {

/// Returns the fold of each block. In random order, each nonempty block joins the fold that has the fewest rows.
std::vector<std::int32_t> assign_blocks_to_folds(std::span<const std::size_t> block_sizes, int fold_count,
                                                 std::uint64_t key);

/// Returns the training rows for `held_out_fold`, split into at most `max_fold_count` new folds: by block if they have
/// two or more blocks, otherwise by row. The ranges are those of `problem`.
Problem make_inner_problem(const Problem& problem, int held_out_fold, int max_fold_count);

/// Returns `problem` with two folds: `held_out_fold` becomes fold 0, and all other rows become fold 1.
Problem make_holdout_problem(Problem problem, int held_out_fold);

}  // namespace tropofit
