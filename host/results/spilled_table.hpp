// A numeric table that is spilled to disk, because its row count is unknown until the last block.
#pragma once

#include <filesystem>
#include <utility>
#include <vector>

#include "base/spill_file.hpp"
#include "table/table_blocks.hpp"

namespace tropofit {

class SpilledTable {
 public:
  explicit SpilledTable(const std::filesystem::path& sibling_path) : spill_file_(sibling_path) {}

  /// All blocks must have the same columns. Integer columns must have no missing values.
  void add_block(Table block) {
    row_count_ += block.rows();
    for (Column& column : block.columns) {
      const std::vector<double> values = std::exchange(column.values, {});
      extents_.push_back(
          spill_file_.append_bytes({reinterpret_cast<const char*>(values.data()), sizeof(double) * values.size()}));
    }
    empty_table_ = std::move(block);
  }

  void write_file(const std::filesystem::path& path) const {
    const auto for_each_block = [&](const TableBlocks::BlockCallback& on_block) {
      for (auto extent = extents_.begin(); extent != extents_.end();) {
        Table block = empty_table_;
        for (Column& column : block.columns) {
          const std::string bytes = spill_file_.read_bytes(*extent++);
          column.values.resize(bytes.size() / sizeof(double));
          bytes.copy(reinterpret_cast<char*>(column.values.data()), bytes.size());
        }
        on_block(block);
      }
    };
    write_table(TableBlocks{.row_count = row_count_, .for_each_block = for_each_block, .has_complete_integers = true},
                path);
  }

 private:
  SpillFile spill_file_;
  Table empty_table_;
  std::vector<SpillFile::Extent> extents_;
  std::size_t row_count_ = 0;
};

}  // namespace tropofit
