// Helpers for tests that run small sweeps on generated tables.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tropofit/sweep.hpp"

namespace tropofit::test {

inline Options make_fast_options(const std::string& models) {
  Options options{.recipe = "pwv",
                  .outliers = 0,
                  .grid = {{"spread", {0.1, 0.2}}, {"hidden", {2, 3}}, {"trees", {3, 6}}},
                  .epochs = 15,
                  .device = "cpu"};
  options.set("models", models);
  return options;
}

inline std::vector<double>& get_column_values(Table& table, const std::string& name) {
  return std::ranges::find(table.columns, name, &Column::name)->values;
}

template <class ValueFunction>
void add_column(Table& table, const std::string& name, const ValueFunction& get_value) {
  Column column{.name = name};
  for (std::size_t row = 0; row < table.rows(); ++row) column.values.push_back(get_value(row));
  table.columns.push_back(std::move(column));
}

/// Returns the selected score row of `model`, `split` and `group`. Throws an Error unless there is exactly one.
inline ScoreRow get_selected_row(const Results& results, const std::string& model, const std::string& split,
                                 const std::string& group = "all") {
  const auto is_match = [&](const ScoreRow& row) {
    return row.selected && row.model == model && row.split == split && row.group == group;
  };
  if (std::ranges::count_if(results.scores, is_match) != 1) {
    throw Error("expected exactly one selected score row for model " + model);
  }
  return *std::ranges::find_if(results.scores, is_match);
}

}  // namespace tropofit::test
