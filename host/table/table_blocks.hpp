// Streams tables in blocks of rows, so that they need not fit in memory.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>

#include "tropofit/table.hpp"

namespace tropofit {

struct TableBlocks {
  using BlockCallback = std::function<void(const Table&)>;

  std::size_t row_count = 0;       ///< The total over all blocks.
  std::size_t max_text_bytes = 0;  ///< The length of the longest label. A label of the first block may exceed it.
  /// Passes one or more blocks to the callback, in order. All blocks have the same columns.
  std::function<void(const BlockCallback&)> for_each_block;
  bool has_complete_integers = false;  ///< True if no integer column has a missing value in any block.
  std::string unbounded_text_column;   ///< The name of a column to which `max_text_bytes` does not apply.
};

/// Streams the blocks of a file. `for_each_block` may be called repeatedly, unless a callback has modified a block.
struct TableReader {
  using BlockCallback = std::function<void(Table&)>;

  std::size_t row_count = 0, max_text_bytes = 0;
  std::function<void(const BlockCallback&)> for_each_block;

  [[nodiscard]] double get_row_fraction(const Table& block) const {
    return block.rows() > 0 ? static_cast<double>(block.rows()) / static_cast<double>(row_count) : 1;
  }
};

/// Returns a reader with one block if the table fits in `options.most_bytes`, and otherwise with several blocks that
/// each fit. The values are the same in both cases.
TableReader open_table(const std::string& source, const ReadOptions& options);

/// The streaming overload of `write_table`.
void write_table(const TableBlocks& blocks, const std::filesystem::path& path);

}  // namespace tropofit
