// Builds one tree on one thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/forest_operations.hpp"

namespace tropofit::cpu {

/// Vector loads and stores may access up to this many elements past the end of a column.
inline constexpr int kColumnPadding = 32;

/// The training data shared by the trees of one fit.
struct TreeSource {
  const forest::RankedRows* ranked_rows;
  const forest::ForestRequest* request;
  Buffer<std::int32_t> columns;  ///< [feature ranks, then targets][training row], `stride` apart.
  std::size_t stride;
  Buffer<double> unquantized_targets;  ///< If not empty, replaces the target column.

  TreeSource(const forest::RankedRows& rows, const forest::ForestRequest& forest_request);

  [[nodiscard]] std::int32_t* get_targets() { return &columns[ranked_rows->feature_count * stride]; }
};

/// Per-thread buffers that are reused between trees.
struct TreeScratch {
  Buffer<std::uint8_t> draw_counts;
  Buffer<std::int32_t> columns;
  forest::Tree nodes;
};

/// Builds the tree whose random stream is `key`.
forest::Tree build_tree(const TreeSource& source, std::uint64_t key, TreeScratch& scratch);

}  // namespace tropofit::cpu
