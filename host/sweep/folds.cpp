// Implements random, block-wise and user-defined fold assignment.
#include "sweep/folds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/random.hpp"
#include "learn/inner_folds.hpp"
#include "options/resolve_options.hpp"

namespace tropofit {
namespace {

/// Renumbers `values` consecutively from 0, preserving their order. Returns the original value of each new value.
std::vector<std::int32_t> renumber_consecutively(std::vector<std::int32_t>& values) {
  std::vector<std::int32_t> ranks(*std::ranges::max_element(values) + 1, -1);
  for (const std::int32_t value : values) ranks[value] = 0;
  std::vector<std::int32_t> original_values;
  for (std::int32_t value = 0; value < std::ssize(ranks); ++value) {
    if (ranks[value] < 0) continue;
    ranks[value] = static_cast<std::int32_t>(original_values.size());
    original_values.push_back(value);
  }
  for (std::int32_t& value : values) value = ranks[value];
  return original_values;
}

}  // namespace

FoldAssigner::FoldAssigner(ColumnLoader& columns, const Options& options, RowFilter& filter)
    : options_(options), fold_count_(options.folds.value_or(kDefaultFoldCount)) {
  const std::string& name = options.fold_column.empty() ? options.fold_by : options.fold_column;
  if (name.empty()) return;
  blocks_ = columns.load_keys(name);
  filter.drop_missing(name, blocks_);
}

FoldAssigner::FoldAssigner(GroupKeys blocks, const Options& options)
    : options_(options), fold_count_(*options.folds), blocks_(std::move(blocks)) {}

void FoldAssigner::assign_folds(std::span<const std::uint32_t> rows) {
  std::vector<std::size_t> block_sizes(blocks_.labels.size());
  if (!block_sizes.empty()) {
    for (const std::uint32_t row : rows) ++block_sizes[blocks_.row_keys[row]];
  }
  std::vector<std::uint32_t> blocks = make_indices(block_sizes.size());
  std::erase_if(blocks, [&](std::uint32_t block) { return block_sizes[block] == 0; });
  block_folds_.resize(block_sizes.size());
  if (!options_.fold_column.empty()) {
    read_fold_column(blocks);
    return;
  }
  if (!options_.fold_by.empty()) {
    limit_fold_count(static_cast<int>(blocks.size()));
    block_folds_ =
        assign_blocks_to_folds(block_sizes, fold_count_, make_stream_key(options_.seed, RandomStream::kFolds));
  }
  fold_numbers_.resize(fold_count_);
  std::iota(fold_numbers_.begin(), fold_numbers_.end(), 0);
}

void FoldAssigner::read_fold_column(std::span<const std::uint32_t> blocks) {
  for (const std::uint32_t block : blocks) {
    const std::string& label = blocks_.labels[block];
    const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), fold_numbers_.emplace_back());
    if (error != std::errc() || end != label.data() + label.size()) {
      throw InputError(
          fmt::format("--fold-column {} holds '{}', which is not an integer. To keep rows with the same "
                      "value in one fold, use --fold-by",
                      options_.fold_column, label));
    }
    block_folds_[block] = static_cast<std::int32_t>(fold_numbers_.size()) - 1;
  }
  fold_count_ = static_cast<int>(blocks.size());
  if (fold_count_ < 2 || fold_count_ > kMaxFoldCount) {
    throw InputError(fmt::format("--fold-column {} has {} distinct numbers in the usable rows. It must have 2 to {}",
                                 options_.fold_column, fold_count_, kMaxFoldCount));
  }
  if (options_.folds.value_or(fold_count_) != fold_count_) {
    throw InputError(fmt::format("--folds is {}, but --fold-column {} has {} folds. Remove --folds", *options_.folds,
                                 options_.fold_column, fold_count_));
  }
}

void FoldAssigner::limit_fold_count(int block_count) {
  if (block_count < options_.folds.value_or(2)) {
    throw InputError(fmt::format("--fold-by {} has {} distinct value(s) in the usable rows, too few for {} folds. {}",
                                 options_.fold_by, block_count, options_.folds.value_or(2),
                                 block_count < 2 ? "Choose another column" : "Lower --folds"));
  }
  fold_count_ = std::min(fold_count_, block_count);
}

std::optional<GroupFolds> FoldAssigner::make_group_folds(std::span<const std::uint32_t> rows) const {
  GroupFolds folds{std::vector<std::int32_t>(rows.size()), {}};
  if (blocks_.labels.empty()) {
    if (std::ssize(rows) < fold_count_) return std::nullopt;
    for (std::uint32_t index = 0; index < rows.size(); ++index) {
      folds.row_folds[index] = static_cast<std::int32_t>(index % fold_count_);
    }
    shuffle_items(folds.row_folds, make_stream_key(options_.seed, RandomStream::kFolds));
  } else {
    std::ranges::transform(rows, folds.row_folds.begin(),
                           [&](std::uint32_t row) { return block_folds_[blocks_.row_keys[row]]; });
  }
  for (const std::int32_t fold : renumber_consecutively(folds.row_folds)) {
    folds.fold_numbers.push_back(fold_numbers_[fold]);
  }
  if (folds.fold_numbers.size() < 2) return std::nullopt;
  return folds;
}

std::vector<std::int32_t> FoldAssigner::get_row_blocks(std::span<const std::uint32_t> rows) const {
  if (options_.fold_by.empty()) return {};
  std::vector<std::int32_t> blocks(rows.size());
  std::ranges::transform(rows, blocks.begin(), [&](std::uint32_t row) { return blocks_.row_keys[row]; });
  renumber_consecutively(blocks);
  return blocks;
}

std::string FoldAssigner::describe_requirement() const {
  return blocks_.labels.empty() ? fmt::format("at least {} rows, one for each fold", fold_count_)
                                : "rows in at least two folds";
}

}  // namespace tropofit
