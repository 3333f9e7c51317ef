// Formats the terminal summaries of results and models.
#include "results/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "learn/registry.hpp"
#include "model/input_limits.hpp"
#include "model/model_data.hpp"
#include "preprocess/row_filter.hpp"
#include "report/model_comparison.hpp"
#include "table/calendar.hpp"
#include "tropofit/results.hpp"

namespace tropofit {
namespace {

std::string format_fixed(double value, int decimals) {
  return std::isnan(value) ? "-" : fmt::format("{:.{}f}", value, decimals);
}

/// Returns a model's selected hyperparameters, with a range for each that differs between groups.
std::string describe_selected_settings(const ModelData& model) {
  std::vector<std::string> items;
  for (std::size_t index = 0; index < model.regressor->hyperparameters.size(); ++index) {
    const auto get_value = [&](const GroupModel& group_model) { return group_model.point[index]; };
    const auto [min_model, max_model] = std::ranges::minmax_element(model.group_models, {}, get_value);
    items.push_back(
        fmt::format("{} {}{}", model.regressor->hyperparameters[index].name, get_value(*min_model),
                    get_value(*max_model) > get_value(*min_model) ? fmt::format(" to {}", get_value(*max_model)) : ""));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string describe_importance(const ModelResult& result, int decimals) {
  constexpr std::size_t kMaxFeatureCount = 8;
  std::vector<Importance> sorted = result.importance;
  std::ranges::stable_sort(sorted, std::greater(), &Importance::rise);
  std::string text;
  for (const Importance& importance : sorted | std::views::take(kMaxFeatureCount)) {
    text += fmt::format("{} {} {:+.{}f}", text.empty() ? result.name + ": RMS with an input shuffled:" : ",",
                        importance.feature, importance.rise, decimals);
  }
  return text.empty() ? text : text + '\n';
}

std::string describe_fits(const ModelResult& result) {
  if (result.fits.empty()) return {};
  std::map<std::string, int> stop_reason_counts;
  double iteration_count = 0;
  for (const FitRow& fit : result.fits) {
    ++stop_reason_counts[fit.stop];
    iteration_count += fit.iterations;
  }
  std::vector<std::string> items;
  items.reserve(stop_reason_counts.size());
  for (const auto& [stop_reason, count] : stop_reason_counts) {
    items.push_back(fmt::format("{} ({})", stop_reason, count));
  }
  return fmt::format("{}: {:.0f} iterations per fit on average; stopped by {}\n", result.name,
                     iteration_count / static_cast<double>(result.fits.size()), fmt::join(items, ", "));
}

std::string describe_scores(const ModelScores& scores) {
  const auto format_split = [](std::string_view split, const Scores& split_scores) {
    return fmt::format("{} RMS {:.4g}, bias {:.2g}, R {:.4f}", split, split_scores.rms, split_scores.bias,
                       split_scores.r);
  };
  return fmt::format("{} rows; {}{}", scores.fit.n, scores.cv.n > 0 ? format_split("cv", scores.cv) + "; " : "",
                     format_split("fit", scores.fit));
}

}  // namespace

std::string Model::describe() const {
  const Schema& schema = data_->schema;
  std::string text = fmt::format("{} model of {}{}\n", regressor(), schema.target,
                                 schema.target_units.empty() ? "" : " (" + schema.target_units + ")");
  const std::size_t width = std::ranges::max_element(schema.features, {}, &std::string::size)->size();
  for (std::size_t feature = 0; feature < schema.features.size(); ++feature) {
    const Range range = get_training_range(*data_, feature);
    text += fmt::format("  {:{}}  {:g} to {:g}{}{}\n", schema.features[feature], width, range.low, range.high,
                        schema.units[feature].empty() ? "" : " ", schema.units[feature]);
  }
  if (std::isfinite(schema.target_minimum)) text += fmt::format("predictions: at least {}\n", schema.target_minimum);
  if (schema.period) {
    text += fmt::format("period: {} to {}\n", format_time(schema.period->low), format_time(schema.period->high));
  }
  if (!schema.height_datum.empty()) text += fmt::format("heights above: {}\n", schema.height_datum);
  for (const std::string& method : schema.modis_methods) text += fmt::format("MODIS values: {}\n", method);
  for (const GroupModel& group_model : data_->group_models) {
    const std::string settings = describe_settings(get_settings(*data_->regressor, group_model.point));
    text += fmt::format("{}{}{}{}\n",
                        schema.group_by.empty() ? "" : fmt::format("{} {}: ", schema.group_by, group_model.label),
                        settings, settings.empty() ? "" : "; ", describe_scores(group_model.scores));
    text += group_model.predictor->describe_model(schema.features);
  }
  if (!schema.group_by.empty()) text += fmt::format("all: {}\n", describe_scores(data_->scores));
  return text;
}

std::string format_table(const std::vector<std::vector<std::string>>& rows, std::size_t text_column_count) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += column < text_column_count ? fmt::format("{:<{}}  ", row[column], widths[column])
                                         : fmt::format("{:>{}}  ", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::vector<std::string> Results::list_warnings() const {
  std::vector<std::string> warnings =
      compare_models(scores, {std::from_range, models | std::views::transform(&ModelResult::name)}).warnings;
  for (const auto& [reason, row_count] : dropped) {
    if (!reason.starts_with(kWithoutPredictionReason)) continue;
    warnings.push_back(fmt::format("All scores exclude {} of {} rows {}.", row_count, input_rows, reason));
  }
  return warnings;
}

std::string Results::summary() const {
  const std::string split = scores[0].split;
  const auto select_rows = std::bind_front(get_selected_rows, std::span(scores));
  const std::vector<const ScoreRow*> rows = select_rows("all", split);
  double max_rms = 0;
  for (const ScoreRow* row : rows) max_rms = std::max(max_rms, row->scores.rms);
  const int decimals = max_rms > 0 ? std::clamp(3 - static_cast<int>(std::floor(std::log10(max_rms))), 2, 12) : 3;

  std::vector<std::vector<std::string>> cells{{"model", "setting", "bias", "STD", "RMS", "R"}};
  for (const ScoreRow* row : rows) {
    const auto model = std::ranges::find(models, row->model, &ModelResult::name);
    const bool is_original = model == models.end() && row->model == kOriginalLabel;
    cells.push_back({row->model,
                     model != models.end() ? describe_selected_settings(model->model.data())
                     : is_original         ? options.baselines->front()
                                           : "",
                     format_fixed(row->scores.bias, decimals), format_fixed(row->scores.std, decimals),
                     format_fixed(row->scores.rms, decimals), format_fixed(row->scores.r, 4)});
  }
  const auto add_column = [&](const std::string& title, const std::map<std::string, Scores>& scores_by_model) {
    if (scores_by_model.empty()) return;
    for (std::vector<std::string>& line : cells) {
      const auto entry = scores_by_model.find(line[0]);
      line.push_back(&line == cells.data()            ? title
                     : entry == scores_by_model.end() ? ""
                                                      : format_fixed(entry->second.rms, decimals));
    }
  };
  const auto get_scores_by_model = [&](const std::string& group, const std::string& split_name) {
    std::map<std::string, Scores> model_scores;
    for (const ScoreRow* row : select_rows(group, split_name)) model_scores[row->model] = row->scores;
    return model_scores;
  };
  if (split == "cv") add_column("fit RMS", get_scores_by_model("all", "fit"));
  for (const HoldoutKind& holdout_kind : kHoldoutKinds) {
    add_column(fmt::format("new {} RMS", holdout_kind.fold_key), get_scores_by_model("all", holdout_kind.split));
  }
  add_column("groups' mean RMS", get_scores_by_model("mean", split));
  add_column("RMS with outliers", with_outliers);

  const std::string& units = models[0].model.target_units();
  std::string text = fmt::format("{} of {}{}, on {} rows:\n",
                                 split == "cv"    ? "Cross-validation"
                                 : split == "fit" ? "Fit"
                                                  : "Test",
                                 options.target, units.empty() ? "" : " (" + units + ")", rows[0]->scores.n);
  text += format_table(cells, 2);
  for (const ModelResult& model : models) text += describe_fits(model);
  const ModelComparison comparison =
      compare_models(scores, {std::from_range, models | std::views::transform(&ModelResult::name)});
  text += describe_importance(*std::ranges::find(models, comparison.best->model, &ModelResult::name), decimals);
  for (const std::string& warning : list_warnings()) text += warning + '\n';
  if (kind == RunKind::kSweep && !std::ranges::contains(options.models, "best")) {
    text += "--models best searches more kinds of model and blends them, which is slower and often more accurate.\n";
  }
  return text;
}

}  // namespace tropofit
