// Assigns rows to folds.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "preprocess/column_resolver.hpp"
#include "preprocess/row_filter.hpp"

namespace tropofit {

/// The folds of one group.
struct GroupFolds {
  std::vector<std::int32_t> row_folds;     ///< Each row's fold index, from 0. No fold is empty.
  std::vector<std::int64_t> fold_numbers;  ///< Each fold's number in the output files.
};

/// Assigns folds as the options specify: at random, by blocks of rows, or from `fold_column`.
class FoldAssigner {
 public:
  /// Drops from `filter` the rows whose `fold_by` or `fold_column` value is missing.
  FoldAssigner(ColumnLoader& columns, const Options& options, RowFilter& filter);

  /// Assigns folds by `blocks`, in which no row may have a missing key.
  FoldAssigner(GroupKeys blocks, const Options& options);

  /// Assigns the blocks of `rows` to folds. Call it once, before `make_group_folds`.
  void assign_folds(std::span<const std::uint32_t> rows);

  [[nodiscard]] int get_fold_count() const { return fold_count_; }

  /// Returns std::nullopt if the group with these `rows` is too small to cross-validate.
  [[nodiscard]] std::optional<GroupFolds> make_group_folds(std::span<const std::uint32_t> rows) const;

  /// Returns each row's block index, numbered from 0 within `rows`; empty unless `fold_by` is set.
  [[nodiscard]] std::vector<std::int32_t> get_row_blocks(std::span<const std::uint32_t> rows) const;

  /// Returns the minimum size of a group as text for messages, such as "rows in at least two folds".
  [[nodiscard]] std::string describe_requirement() const;

 private:
  void limit_fold_count(int block_count);
  void read_fold_column(std::span<const std::uint32_t> blocks);

  const Options& options_;
  int fold_count_;
  GroupKeys blocks_;  ///< With `fold_column`, each fold is one block.
  std::vector<std::int32_t> block_folds_;
  std::vector<std::int64_t> fold_numbers_;
};

}  // namespace tropofit
