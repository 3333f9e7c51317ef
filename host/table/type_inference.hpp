// Converts a text column block by block, with the same result as converting it in one step.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "table/value_parsing.hpp"

namespace tropofit {

/// A single cell, such as a date with a day above 12, can determine how its entire column is parsed. This class samples
/// the first cell with each such trait, and appends the samples to every block during conversion.
class TypeInference {
 public:
  /// Converts a text column in place, as `convert_text` or `infer_from_text` does.
  using Converter = std::function<std::optional<InvalidCell>(Column&)>;

  /// Samples the cells of `block`, which starts at `first_row`. Call it for the blocks in order.
  void add_block(const Column& block, std::size_t first_row, DateOrder order);

  /// Returns the result that `converter` would return for the entire column.
  [[nodiscard]] std::optional<InvalidCell> validate_column(const Converter& converter);
  /// After `validate_column`, returns the length of the longest label, or 0 if the column is converted from text.
  [[nodiscard]] std::size_t get_max_text_bytes() const { return max_text_bytes_; }
  void convert_block(Column& block, const Converter& converter) const;

 private:
  Column sample_cells_{.kind = ColumnKind::kText};
  std::vector<std::size_t> sample_rows_;  ///< The row of each cell in `sample_cells_`.
  unsigned traits_ = 0;
  std::size_t max_text_bytes_ = 0;
};

}  // namespace tropofit
