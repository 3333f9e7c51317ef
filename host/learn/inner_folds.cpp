// Assigns blocks of rows to folds and builds inner cross-validation problems.
#include "learn/inner_folds.hpp"

#include "base/random.hpp"

namespace tropofit {

std::vector<std::int32_t> assign_blocks_to_folds(std::span<const std::size_t> block_sizes, int fold_count,
                                                 std::uint64_t key) {
  std::vector<std::uint32_t> blocks = make_indices(block_sizes.size());
  std::erase_if(blocks, [&](std::uint32_t block) { return block_sizes[block] == 0; });
  shuffle_items(blocks, key);
  std::vector<std::int32_t> block_folds(block_sizes.size());
  std::vector<std::size_t> fold_sizes(fold_count);
  for (const std::uint32_t block : blocks) {
    const auto smallest_fold_size = std::ranges::min_element(fold_sizes);
    *smallest_fold_size += block_sizes[block];
    block_folds[block] = static_cast<std::int32_t>(smallest_fold_size - fold_sizes.begin());
  }
  return block_folds;
}

Problem make_inner_problem(const Problem& problem, int held_out_fold, int max_fold_count) {
  Problem inner_problem = problem.select_rows(problem.get_training_rows(held_out_fold));
  inner_problem.seed = make_stream_key(problem.seed, RandomStream::kInnerFolds, held_out_fold);
  inner_problem.convert_user_folds_to_blocks();
  if (std::ranges::adjacent_find(inner_problem.row_blocks, std::not_equal_to()) == inner_problem.row_blocks.end()) {
    inner_problem.row_blocks.clear();
  }
  const auto get_block = [&](std::size_t row) {
    return inner_problem.row_blocks.empty() ? row : inner_problem.row_blocks[row];
  };

  std::vector<std::size_t> block_sizes(inner_problem.row_blocks.empty()
                                           ? inner_problem.get_row_count()
                                           : std::ranges::max(inner_problem.row_blocks) + 1);
  for (std::size_t row = 0; row < inner_problem.get_row_count(); ++row) ++block_sizes[get_block(row)];
  inner_problem.fold_count =
      std::min<int>(max_fold_count, std::ssize(block_sizes) - std::ranges::count(block_sizes, 0));
  const std::vector<std::int32_t> block_folds =
      assign_blocks_to_folds(block_sizes, inner_problem.fold_count, inner_problem.seed);
  inner_problem.row_folds.resize(inner_problem.get_row_count());
  for (std::size_t row = 0; row < inner_problem.get_row_count(); ++row) {
    inner_problem.row_folds[row] = block_folds[get_block(row)];
  }
  return inner_problem;
}

Problem make_holdout_problem(Problem problem, int held_out_fold) {
  problem.convert_user_folds_to_blocks();
  for (std::int32_t& row_fold : problem.row_folds) row_fold = row_fold == held_out_fold ? 0 : 1;
  problem.fold_count = 2;
  return problem;
}

}  // namespace tropofit
