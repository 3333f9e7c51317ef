// Parallel loops whose partitioning is independent of the thread count, and lazy initialisation.
#pragma once

#include <tbb/collaborative_call_once.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

namespace tropofit {

/// Calls `body(index)` in parallel for each index in [0, count).
template <class Body>
void for_each_index(std::size_t count, const Body& body) {
  if (count == 1) {
    body(std::size_t{0});
  } else {
    tbb::parallel_for(std::size_t{0}, count, body);
  }
}

/// Calls `body(begin, end)` in parallel for consecutive blocks of up to `block_size` indices that cover [0, count).
template <class Body>
void for_each_block(std::size_t count, std::size_t block_size, const Body& body) {
  for_each_index((count + block_size - 1) / block_size,
                 [&](std::size_t index) { body(index * block_size, std::min(count, (index + 1) * block_size)); });
}

/// Calls `body(row)` in parallel for each row in [0, row_count), in large blocks to amortise the cost of a task.
template <class Body>
void for_each_row(std::size_t row_count, const Body& body) {
  constexpr std::size_t kRowsPerTask = 8192;
  for_each_block(row_count, kRowsPerTask, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) body(row);
  });
}

/// A shared value that is initialised on first access. Concurrent callers execute the factory's parallel tasks while
/// they wait.
template <class Value>
class Lazy {
 public:
  explicit Lazy(std::function<Value()> factory) : factory_(std::move(factory)) {}

  const Value& get() {
    tbb::collaborative_call_once(once_flag_, [&] { value_.emplace(factory_()); });
    return *value_;
  }

 private:
  std::function<Value()> factory_;
  tbb::collaborative_once_flag once_flag_;
  std::optional<Value> value_;
};

}  // namespace tropofit
