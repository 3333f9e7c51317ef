// Collects the cells that determine a text column's conversion, and applies that conversion to each block.
#include "table/type_inference.hpp"

#include <algorithm>

#include "tropofit/error.hpp"

namespace tropofit {

void TypeInference::add_block(const Column& block, std::size_t first_row, DateOrder order) {
  for (std::size_t label_index = 0; label_index < block.labels.size(); ++label_index) {
    max_text_bytes_ = std::max(max_text_bytes_, block.labels[label_index].size());
    const unsigned traits = compute_label_traits(block.labels[label_index], order);
    if ((traits & ~traits_) == 0) continue;
    traits_ |= traits;
    sample_cells_.values.push_back(static_cast<double>(sample_rows_.size()));
    sample_cells_.labels.push_back(block.labels[label_index]);
    sample_rows_.push_back(first_row +
                           (std::ranges::find(block.values, static_cast<double>(label_index)) - block.values.begin()));
  }
}

std::optional<InvalidCell> TypeInference::validate_column(const Converter& converter) {
  Column sample = sample_cells_;
  std::optional<InvalidCell> invalid_cell = converter(sample);
  if (invalid_cell) invalid_cell->row = sample_rows_[invalid_cell->row];
  if (sample.kind != ColumnKind::kText) max_text_bytes_ = 0;
  return invalid_cell;
}

void TypeInference::convert_block(Column& block, const Converter& converter) const {
  const std::size_t block_label_count = block.labels.size();
  block.labels.append_range(sample_cells_.labels);
  if (converter(block)) throw Error("the table changed while it was read");
  if (block.kind == ColumnKind::kText) block.labels.resize(block_label_count);
}

}  // namespace tropofit
