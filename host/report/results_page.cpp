// Prepares the scores, grids and run record for the report's script.
#include "report/results_page.hpp"

#include <map>
#include <ranges>

#include "learn/registry.hpp"
#include "learn/regressor.hpp"
#include "report/model_comparison.hpp"

namespace tropofit::report {
namespace {

std::vector<std::string> get_model_names(const Json& run) {
  std::vector<std::string> names;
  for (const auto& model : run.at("models").items()) names.push_back(model.key());
  return names;
}

bool is_pooled(const ScoreRow& row) { return row.group == "all" || row.group == "mean"; }

/// Returns the selected rows: all pooled rows, and the group rows if there are at most `kMaxGroupRowCount`.
Json convert_selected_scores_to_json(std::span<const ScoreRow> scores) {
  constexpr std::ptrdiff_t kMaxGroupRowCount = 1500;
  const bool should_include_groups = std::ranges::count_if(scores, [](const ScoreRow& row) {
                                       return row.selected && !is_pooled(row);
                                     }) <= kMaxGroupRowCount;
  Json rows = Json::array();
  for (const ScoreRow& row : scores) {
    if (!row.selected || !(should_include_groups || is_pooled(row))) continue;
    const Scores& row_scores = row.scores;
    rows.push_back({{"group", row.group},
                    {"model", row.model},
                    {"split", row.split},
                    {"setting", describe_settings(row.settings)},
                    {"n", row_scores.n},
                    {"bias", row_scores.bias},
                    {"std", row_scores.std},
                    {"rms", row_scores.rms},
                    {"r", row_scores.r}});
  }
  return rows;
}

/// Returns, for each grid point of `model`, the RMS pooled over all groups and the number of groups that selected it.
Json convert_grid_to_json(std::span<const ScoreRow> scores, const std::string& model, bool is_grouped) {
  struct Sums {
    double row_count = 0, cv_square_sum = 0, fit_square_sum = 0;
    int selection_count = 0;
  };
  std::map<std::map<std::string, double>, Sums> points;
  for (const ScoreRow& row : scores) {
    if (row.model != model || (row.split != "cv" && row.split != "fit") || (is_grouped && is_pooled(row))) continue;
    Sums& sums = points[row.settings];
    const auto row_count = static_cast<double>(row.scores.n);
    (row.split == "cv" ? sums.cv_square_sum : sums.fit_square_sum) += row_count * row.scores.rms * row.scores.rms;
    sums.row_count += row.split == "cv" ? row_count : 0;
    sums.selection_count += row.split == "cv" && row.selected ? 1 : 0;
  }
  Json grid = Json::array();
  for (const auto& [settings, sums] : points) {
    grid.push_back({{"settings", settings},
                    {"cv", std::sqrt(sums.cv_square_sum / sums.row_count)},
                    {"fit", std::sqrt(sums.fit_square_sum / sums.row_count)},
                    {"chosen", sums.selection_count}});
  }
  return grid;
}

/// Replaces the records per fit and per work unit, of which there may be millions, by the total time.
void summarize_timings(Json& model) {
  const std::vector<double> seconds = model.at("unit_seconds");
  model["seconds"] = std::ranges::fold_left(seconds, 0.0, std::plus());
  model.erase("unit_seconds");
  model.erase("fits");
}

}  // namespace

std::vector<std::string> select_series(std::span<const ScoreRow> scores, const Json& run) {
  // The size of `COLOURS` in page/figure.js. The baseline has a separate colour.
  constexpr std::size_t kMaxModelCount = 7;
  const std::vector<std::string> model_names = get_model_names(run);
  std::vector<const ScoreRow*> rows = get_selected_rows(scores, "all", scores[0].split);
  std::erase_if(rows, [&](const ScoreRow* row) { return !std::ranges::contains(model_names, row->model); });
  std::ranges::stable_sort(rows, {}, [](const ScoreRow* row) { return row->scores.rms; });
  std::vector<std::string> names;
  if (const ScoreRow* baseline = compare_models(scores, model_names).baseline) names.push_back(baseline->model);
  names.append_range(rows | std::views::take(kMaxModelCount) | std::views::transform(&ScoreRow::model));
  return names;
}

std::string render_results_page(std::span<const ScoreRow> scores, Json run, Json figures) {
  const std::vector<std::string> model_names = get_model_names(run);
  const ModelComparison comparison = compare_models(scores, model_names);
  if (comparison.best == nullptr) throw InputError("scores.csv has no scores for any model in run.json");
  Json data{{"kind", "results"},
            {"best", comparison.best->model},
            {"baseline", comparison.baseline != nullptr ? Json(comparison.baseline->model) : Json()},
            {"warnings", comparison.warnings},
            {"scores", convert_selected_scores_to_json(scores)},
            {"grids", Json::object()}};
  for (const std::string& model : model_names) {
    summarize_timings(run["models"][model]);
    if (run.at("command") == "sweep") {
      data["grids"][model] = convert_grid_to_json(scores, model, !run.at("options").at("group-by").is_null());
    }
  }
  for (const Hyperparameter& hyperparameter : get_hyperparameters()) {
    data["limits"][hyperparameter.name] = {hyperparameter.min_value, hyperparameter.max_value};
  }
  data["run"] = std::move(run);
  data["figures"] = std::move(figures);
  return render_page(data);
}

}  // namespace tropofit::report
