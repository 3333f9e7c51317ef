// Drops rows, and counts them by reason.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "learn/problem.hpp"
#include "preprocess/column_resolver.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

inline constexpr std::size_t kMaxRowCount = 100'000'000;

/// The prefix of the reason that `evaluate` records for a row without a prediction. The model name is appended.
inline constexpr const char* kWithoutPredictionReason = "without a prediction from ";

struct RowCounts {
  std::size_t total_count = 0, retained_count = 0;
  std::vector<Dropped> dropped;

  void add_counts(const RowCounts& other);
  /// Throws an InputError that lists the reasons if `retained_count` is 0.
  void require_rows() const;
  /// Returns text such as "90 of 100 rows; dropped: 10 missing lat".
  [[nodiscard]] std::string to_string() const;
  /// Logs `to_string() + suffix`, as a warning if rows were dropped for a reason other than `--from`, `--to` or
  /// `--outliers`.
  void log_counts(const Observer& observer, std::string_view suffix = {}) const;
};

/// Tracks the retained rows of a table. A dropped row is counted under its first reason only.
class RowFilter {
 public:
  explicit RowFilter(std::size_t row_count);

  /// Drops and returns the rows for which `should_drop` returns true.
  template <class Predicate>
  std::vector<std::uint32_t> drop_if(const std::string& reason, const Predicate& should_drop) {
    std::vector<std::uint32_t> dropped_rows;
    std::erase_if(rows_, [&](std::uint32_t row) { return should_drop(row) && (dropped_rows.push_back(row), true); });
    if (!dropped_rows.empty()) dropped_.push_back({reason, dropped_rows.size()});
    return dropped_rows;
  }

  void drop_missing(const Column& column);
  void drop_missing(const std::string& name, const GroupKeys& keys);
  /// Drops the rows whose value is missing or, if `input` has a quantity, impossible.
  void drop_invalid(const QuantityColumn& input);
  /// Drops the rows outside the period from `options.from` to `options.to`.
  void drop_outside_period(const ColumnLoader& columns, const Options& options);
  /// Drops and returns the rows whose baseline error is more than `limit` standard deviations from the mean error; a
  /// `limit` of 0 drops none. Both statistics come from `error_scores` if set, otherwise from the retained rows.
  std::vector<std::uint32_t> drop_outliers(const Column& baseline, const Column& target, double limit,
                                           std::optional<Scores> error_scores = {});

  [[nodiscard]] const std::vector<std::uint32_t>& get_rows() const { return rows_; }
  [[nodiscard]] RowCounts get_counts() const { return {total_count_, rows_.size(), dropped_}; }

 private:
  std::size_t total_count_;
  std::vector<std::uint32_t> rows_;
  std::vector<Dropped> dropped_;
};

Features gather_features(std::span<const Column* const> columns, std::span<const std::uint32_t> rows);

/// Partitions `rows` into one list per key, omitting rows with a missing key.
std::vector<std::vector<std::uint32_t>> partition_rows_by_key(const GroupKeys& keys,
                                                              std::span<const std::uint32_t> rows);

}  // namespace tropofit
