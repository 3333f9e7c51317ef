// Builds the tables of scores.csv and predictions.h5.
#include "results/result_tables.hpp"

#include <cmath>
#include <unordered_map>

#include "learn/registry.hpp"
#include "learn/regressor.hpp"

namespace tropofit {

Table make_prediction_table(const Results& results) {
  Table table;
  for (const auto& [name, values] : {std::pair("row", &results.rows), std::pair("fold", &results.folds)}) {
    if (values->empty()) continue;
    table.columns.push_back({.name = name, .values = {values->begin(), values->end()}, .storage = Storage::kInteger});
  }
  for (const ModelResult& model : results.models) {
    if (model.predictions.empty()) continue;
    table.columns.push_back({.name = model.name, .values = model.predictions, .units = model.model.target_units()});
  }
  return table;
}

Table Results::score_table() const {
  Table table;
  const auto add_text_column = [&](const std::string& name, std::string ScoreRow::* field) {
    Column& column = table.columns.emplace_back(Column{.name = name, .kind = ColumnKind::kText});
    std::unordered_map<std::string, double> codes;
    for (const ScoreRow& row : scores) {
      const auto [entry, is_new] = codes.try_emplace(row.*field, column.labels.size());
      if (is_new) column.labels.push_back(row.*field);
      column.values.push_back(entry->second);
    }
  };
  const auto add_numeric_column = [&](std::string_view name, bool is_integer, const auto& get_value) {
    Column& column = table.columns.emplace_back(
        Column{.name = std::string(name), .storage = is_integer ? Storage::kInteger : Storage::kFloat64});
    for (const ScoreRow& row : scores) column.values.push_back(static_cast<double>(get_value(row)));
  };
  add_text_column("group", &ScoreRow::group);
  add_text_column("model", &ScoreRow::model);
  add_text_column("split", &ScoreRow::split);
  add_numeric_column("n", true, [](const ScoreRow& row) { return row.scores.n; });
  add_numeric_column("bias", false, [](const ScoreRow& row) { return row.scores.bias; });
  add_numeric_column("std", false, [](const ScoreRow& row) { return row.scores.std; });
  add_numeric_column("rms", false, [](const ScoreRow& row) { return row.scores.rms; });
  add_numeric_column("r", false, [](const ScoreRow& row) { return row.scores.r; });
  add_numeric_column("selected", true, [](const ScoreRow& row) { return row.selected; });
  for (const Hyperparameter& hyperparameter : get_hyperparameters()) {
    add_numeric_column(hyperparameter.name, hyperparameter.is_integer,
                       [name = std::string(hyperparameter.name)](const ScoreRow& row) {
                         return row.settings.contains(name) ? row.settings.at(name) : NAN;
                       });
  }
  return table;
}

}  // namespace tropofit
