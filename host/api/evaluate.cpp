// Scores saved models on another table or period.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <ranges>
#include <set>

#include "base/logging.hpp"
#include "model/input_limits.hpp"
#include "model/model_data.hpp"
#include "options/run_kind.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/row_filter.hpp"
#include "preprocess/station_names.hpp"
#include "report/figure_data.hpp"
#include "results/output_directory.hpp"
#include "results/spilled_table.hpp"
#include "runtime/progress_aggregator.hpp"
#include "runtime/resource_limits.hpp"
#include "runtime/scheduler.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit {
namespace {

std::string resolve_target(const std::vector<NamedModel>& models, const Options& options) {
  if (models.empty()) throw InputError("there is no model to evaluate. Specify at least one model");
  if (!options.target.empty()) return options.target;
  for (const auto& [name, model] : models) {
    if (model.target() == models[0].model.target()) continue;
    throw InputError(fmt::format(
        "{} predicts '{}' and {} predicts '{}'. Evaluate them separately, or specify one column with --target",
        models[0].name, models[0].model.target(), name, model.target()));
  }
  return models[0].model.target();
}

const Schema& get_first_schema(const std::vector<NamedModel>& models) { return models[0].model.data().schema; }

void check_model_names(const std::vector<NamedModel>& models, const std::vector<Baseline>& baselines) {
  std::set<std::string> names{"row"};
  for (const Baseline& baseline : baselines) names.insert(baseline.label);
  for (const NamedModel& model : models) {
    if (!names.insert(model.name).second) {
      throw InputError(
          fmt::format("the model name '{}' is taken by another model, a baseline or the column 'row'. Rename the model",
                      model.name));
    }
  }
}

Options apply_evaluation_target(Options options, const std::vector<NamedModel>& models) {
  options.target = resolve_target(models, options);
  return options;
}

/// Sets the target to the first model's: a recipe's baselines apply if the models predict its target, whatever the
/// stored column name is.
Options apply_model_target(Options options, const std::vector<NamedModel>& models) {
  options.target = get_first_schema(models).target;
  return options;
}

/// Returns the target requirement of the first model that specifies a unit. All scores are in this unit.
QuantityRequirement find_target_requirement(const std::vector<NamedModel>& models) {
  for (const NamedModel& named_model : models) {
    QuantityRequirement requirement = get_target_requirement(named_model.model.data());
    if (!requirement.unit.empty()) return requirement;
  }
  return {};
}

/// Loads a baseline in the unit of `target`. A baseline without a declared unit that is also a feature has the
/// feature's unit.
QuantityColumn load_baseline(ColumnLoader& columns, const std::string& name, const QuantityColumn& target,
                             const Schema& schema) {
  for (const auto& [feature, unit] : std::views::zip(schema.features, schema.units)) {
    if (columns.get_resolver().get_stored_name(feature) != columns.get_resolver().get_stored_name(name)) continue;
    const std::optional<UnitConversion> conversion = find_unit_conversion(unit, target.unit);
    if (conversion && !conversion->is_identity()) {
      return columns.convert_unit(columns.load_quantity(name, {unit, "the model's"}), target.unit, "the target");
    }
  }
  return columns.load_quantity(name, {target.unit, "the target", target.quantity});
}

/// The rows of a block for which all models and baselines have valid values.
struct EvaluationBlock {
  EvaluationBlock(const Table& block, const std::vector<NamedModel>& models, const std::vector<Baseline>& baselines,
                  const Options& options)
      : columns(block, options, get_first_schema(models).time_column),
        loaded_target(columns.load_quantity(options.target, find_target_requirement(models))),
        target(*loaded_target.column),
        filter(block.rows()) {
    std::vector<QuantityColumn> scored_columns{loaded_target};
    for (const Baseline& baseline : baselines) {
      scored_columns.push_back(load_baseline(columns, baseline.column, loaded_target, get_first_schema(models)));
      estimates.push_back(scored_columns.back().column);
    }
    filter.drop_outside_period(columns, options);
    for (QuantityColumn& input : scored_columns) {
      if (!columns.should_check_units() && has_excess_impossible_values(input)) input.quantity = nullptr;
      // A derived baseline is missing where its inputs are impossible, and the models report that cause.
      if (columns.get_resolver().is_stored(input.column->name)) filter.drop_invalid(input);
    }
    for (const NamedModel& named_model : models) {
      predictors.emplace_back(named_model.model.data(), columns, filter.get_rows());
    }
    std::vector<QuantityColumn> all_columns = scored_columns;
    all_columns.append_range(predictors[0].get_inputs());
    columns.check_undeclared_units(all_columns);
    std::ranges::for_each(scored_columns, check_impossible_values);
    for (const auto& [named_model, predictor] : std::views::zip(models, predictors)) {
      const std::vector<bool> is_covered = predictor.get_prediction_mask();
      filter.drop_if(kWithoutPredictionReason + named_model.name, [&](std::uint32_t row) { return !is_covered[row]; });
    }
    for (const QuantityColumn& input : scored_columns) filter.drop_invalid(input);
  }

  [[nodiscard]] Moments compute_moments(const Column& estimate, std::span<const std::uint32_t> rows) const {
    return {select_values(estimate.values, rows), select_values(target.values, rows)};
  }

  ColumnLoader columns;
  QuantityColumn loaded_target;
  const Column& target;
  RowFilter filter;
  std::vector<const Column*> estimates;  ///< The baselines; the models' predictions are appended later.
  std::vector<GroupedPredictor> predictors;
};

class Evaluation {
 public:
  Evaluation(const std::vector<std::string>& names, const std::vector<NamedModel>& models,
             const Options& requested_options, const Observer& observer)
      : models_(models),
        observer_(observer),
        results_(make_results(RunKind::kEvaluate, apply_evaluation_target(requested_options, models))),
        baselines_(resolve_baselines(apply_model_target(requested_options, models),
                                     ColumnResolver(names, requested_options, get_first_schema(models).time_column),
                                     get_first_schema(models).baselines)),
        warning_counts_(models.size()),
        moments_by_key_(requested_options.by.size()),
        progress_(observer) {
    check_outliers(requested_options, baselines_);
    check_model_names(models, baselines_);
    results_.options.baselines.emplace();
    for (const Baseline& baseline : baselines_) results_.options.baselines->push_back(baseline.column);
    std::vector series_names(std::from_range, baselines_ | std::views::transform(&Baseline::label));
    series_names.append_range(models | std::views::transform(&NamedModel::name));
    results_.figures = figure_data_ = std::make_shared<FigureData>(series_names);
  }

  /// Returns the read options for a table with the columns `names`.
  [[nodiscard]] ReadOptions make_read_options(const std::vector<std::string>& names) const {
    ColumnRequirements requirements{*get_options().baselines, get_options().by,
                                    !get_options().from.empty() || !get_options().to.empty()};
    requirements.numeric_columns.push_back(get_options().target);
    const ColumnResolver resolver(names, get_options(), get_first_schema(models_).time_column);
    for (const NamedModel& named_model : models_) {
      named_model.model.data().add_column_requirements(resolver, requirements);
    }
    FigureData::add_column_requirements(resolver, requirements);
    return resolver.make_read_options(requirements);
  }

  /// Evaluates all `blocks`. If there are several, their predictions go to a spill file in `output_directory`.
  Results run(const TableBlocks& blocks, const std::filesystem::path& output_directory) && {
    Stopwatch stopwatch;
    if (get_options().outliers.value_or(0) > 0) {
      blocks.for_each_block([&](const Table& block) {
        const EvaluationBlock evaluation_block(block, models_, baselines_, get_options());
        baseline_moments_ +=
            evaluation_block.compute_moments(*evaluation_block.estimates[0], evaluation_block.filter.get_rows());
      });
    }
    std::shared_ptr<SpilledTable> spilled_predictions;
    Table prediction_table;
    blocks.for_each_block([&](const Table& block) {
      if (block.rows() == blocks.row_count) {
        prediction_table = evaluate_block(block, 1);
        return;
      }
      if (!spilled_predictions) {
        spilled_predictions = std::make_shared<SpilledTable>(output_directory / kPredictionsFile);
      }
      spilled_predictions->add_block(
          evaluate_block(block, static_cast<double>(block.rows()) / static_cast<double>(blocks.row_count)));
    });
    for (const auto& [named_model, counts] : std::views::zip(models_, warning_counts_)) {
      for (const std::string& warning : format_warnings(counts)) {
        log_warning(observer_, fmt::format("{}: {}", named_model.name, warning));
      }
      results_.models.push_back({named_model.name, named_model.model});
    }
    row_counts_.require_rows();
    row_counts_.log_counts(observer_);
    append_scores();
    results_.spooled = spilled_predictions;
    if (!spilled_predictions) {
      results_.rows.assign(prediction_table.columns[0].values.begin(), prediction_table.columns[0].values.end());
    }
    for (std::size_t column_index = 1; column_index < prediction_table.columns.size(); ++column_index) {
      results_.models[column_index - 1].predictions = std::move(prediction_table.columns[column_index].values);
    }
    results_.seconds["evaluate"] = stopwatch.take_lap_seconds();
    return std::move(results_);
  }

 private:
  /// One entry per baseline, then one per model.
  using SeriesMoments = std::vector<Moments>;
  struct LabelledMoments {
    std::string label;  ///< The spelling in the first block that has this key.
    SeriesMoments series_moments;
  };

  [[nodiscard]] const Options& get_options() const { return results_.options; }

  static void accumulate_rows(const EvaluationBlock& evaluation_block, std::span<const std::uint32_t> rows,
                              SeriesMoments& series_moments) {
    series_moments.resize(evaluation_block.estimates.size());
    for (auto [estimate, moments] : std::views::zip(evaluation_block.estimates, series_moments)) {
      moments += evaluation_block.compute_moments(*estimate, rows);
    }
  }

  void select_backend(const EvaluationBlock& evaluation_block, double block_fraction) {
    Workload workload{0, 0};
    for (const GroupedPredictor& predictor : evaluation_block.predictors) {
      workload.seconds += predictor.estimate_seconds() / block_fraction;
    }
    for (const NamedModel& named_model : models_) workload.unit_count += named_model.model.data().group_models.size();
    const Device device = select_and_log_device(get_options(), workload, observer_);
    record_device(device, results_);
    backend_ = device.backend;
  }

  /// Accumulates the scores of `block`, and returns its rows of predictions.h5. `block_fraction` is the block's
  /// fraction of the table's rows.
  Table evaluate_block(const Table& block, double block_fraction) {
    EvaluationBlock evaluation_block(block, models_, baselines_, get_options());
    if (backend_ == nullptr) select_backend(evaluation_block, block_fraction);
    std::deque<Column> predictions;
    for (auto [named_model, predictor, counts] :
         std::views::zip(models_, evaluation_block.predictors, warning_counts_)) {
      Prediction prediction =
          predictor.predict(*backend_, progress_.make_callback(block_fraction / static_cast<double>(models_.size())));
      add_counts(prediction, counts);
      Column& column =
          predictions.emplace_back(Column{.name = named_model.name, .values = std::move(prediction.values)});
      const QuantityColumn converted_column = evaluation_block.columns.convert_unit(
          {.column = &column, .unit = get_target_requirement(named_model.model.data()).unit},
          evaluation_block.loaded_target.unit, "the target");
      if (converted_column.column != &column) column = *converted_column.column;
      column.units = converted_column.unit;
      evaluation_block.estimates.push_back(&predictions.back());
    }
    if (get_options().outliers.value_or(0) > 0) {
      accumulate_rows(evaluation_block, evaluation_block.filter.get_rows(), moments_with_outliers_);
      evaluation_block.filter.drop_outliers(*evaluation_block.estimates[0], evaluation_block.target,
                                            *get_options().outliers, baseline_moments_.compute_scores());
    }
    const std::vector<std::uint32_t>& rows = evaluation_block.filter.get_rows();
    accumulate_rows(evaluation_block, rows, overall_moments_);
    const std::vector estimates(std::from_range,
                                evaluation_block.estimates | std::views::transform([&](const Column* column) {
                                  return select_values(column->values, rows);
                                }));
    figure_data_->add_rows(evaluation_block.columns, evaluation_block.target, rows,
                           std::vector<std::span<const double>>(std::from_range, estimates));
    for (auto [name, moments_by_label] : std::views::zip(get_options().by, moments_by_key_)) {
      const GroupKeys keys = evaluation_block.columns.load_keys(name);
      for (const auto& [label, key_rows] : std::views::zip(keys.labels, partition_rows_by_key(keys, rows))) {
        if (!key_rows.empty()) {
          const double numeric_value = keys.has_text_labels ? 0 : parse_number(label, '.').value_or(0);
          const std::pair key(numeric_value, keys.has_station_labels ? normalize_station_name(label) : label);
          accumulate_rows(evaluation_block, key_rows,
                          moments_by_label.try_emplace(key, label).first->second.series_moments);
        }
      }
    }
    Table prediction_table{{{.name = "row", .values = {rows.begin(), rows.end()}, .storage = Storage::kInteger}}};
    for (double& row : prediction_table.columns[0].values) row += static_cast<double>(row_counts_.total_count);
    for (Column& column : predictions) {
      column.values = select_values(column.values, rows);
      prediction_table.columns.push_back(std::move(column));
    }
    row_counts_.add_counts(evaluation_block.filter.get_counts());
    return prediction_table;
  }

  void append_scores() {
    std::vector<ScoreRow> rows;
    rows.reserve(baselines_.size() + models_.size());
    for (const Baseline& baseline : baselines_) rows.push_back({.model = baseline.label});
    for (const auto& [name, model] : models_) {
      rows.push_back({.model = name, .settings = model.data().get_common_settings()});
    }
    const auto append_group_scores = [&](const std::string& group, const SeriesMoments& series_moments) {
      for (const auto& [row, moments] : std::views::zip(rows, series_moments)) {
        results_.scores.push_back({group, row.model, "test", moments.compute_scores(), true, row.settings});
      }
    };
    append_group_scores("all", overall_moments_);
    for (const auto& [name, moments_by_label] : std::views::zip(get_options().by, moments_by_key_)) {
      for (const LabelledMoments& labelled_moments : moments_by_label | std::views::values) {
        append_group_scores(name + "=" + labelled_moments.label, labelled_moments.series_moments);
      }
    }
    for (const auto& [row, moments] : std::views::zip(rows, moments_with_outliers_)) {
      if (moments.compute_scores().n > row_counts_.retained_count) {
        results_.with_outliers[row.model] = moments.compute_scores();
      }
    }
    results_.input_rows = row_counts_.total_count;
    results_.dropped = row_counts_.dropped;
  }

  const std::vector<NamedModel>& models_;
  const Observer& observer_;
  Results results_;
  std::vector<Baseline> baselines_;
  const Backend* backend_ = nullptr;
  std::shared_ptr<FigureData> figure_data_;
  RowCounts row_counts_;
  std::vector<Prediction> warning_counts_;  ///< One entry per model; only the row counts are set.
  Moments baseline_moments_;                ///< The first baseline's errors, including outliers.
  SeriesMoments overall_moments_, moments_with_outliers_;
  /// One map per `--by` column, ordered by numeric value, then by label.
  std::vector<std::map<std::pair<double, std::string>, LabelledMoments>> moments_by_key_;
  ProgressAggregator progress_;
};

}  // namespace

Results evaluate(const Table& table, const std::vector<NamedModel>& models, const Options& options,
                 const Observer& observer) {
  return invoke_with_threads(options, [&] {
    return Evaluation(table.names(), models, options, observer)
        .run({table.rows(), 0, [&](const auto& process_block) { process_block(table); }}, {});
  });
}

Results evaluate_file(const Destination& destination, const std::vector<NamedModel>& models, const Options& options,
                      const Observer& observer) {
  check_results_folder(destination.folder, destination.overwrite, destination.source);
  const std::jthread device_startup = start_device(options);
  const std::vector<std::string> names = read_column_names(destination.source);
  Evaluation evaluation(names, models, options, observer);
  constexpr std::size_t kRetainedBytesPerModel = 32;  // Per row: a model's predictions and their copies.
  std::size_t model_bytes = 0;
  std::size_t row_bytes = 0;
  for (const NamedModel& named_model : models) {
    model_bytes += named_model.model.data().estimate_bytes();
    row_bytes = std::max(row_bytes, named_model.model.data().estimate_bytes_per_query()) + kRetainedBytesPerModel;
  }
  const ReadOptions read_options =
      apply_memory_limit(evaluation.make_read_options(names), options, model_bytes, row_bytes);
  return invoke_with_threads(options, [&] {
    Stopwatch stopwatch;
    const TableReader reader = open_table(destination.source, read_options);
    const double read_seconds = stopwatch.take_lap_seconds();
    Results results = std::move(evaluation).run({reader.row_count, 0, reader.for_each_block}, destination.folder);
    results.source = destination.source;
    results.seconds["read"] = read_seconds;
    results.write(destination.folder, destination.overwrite);
    return results;
  });
}

}  // namespace tropofit
