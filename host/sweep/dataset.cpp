// Builds a `Dataset` from a table, and each regressor's training set from the dataset.
#include "sweep/dataset.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "base/logging.hpp"
#include "base/parallel.hpp"
#include "model/input_limits.hpp"
#include "report/figure_data.hpp"
#include "runtime/device_selection.hpp"

namespace tropofit {
namespace {

constexpr std::size_t kMaxGroupCount = 100'000;

void check_column_roles(const Schema& schema, const ColumnResolver& resolver) {
  const std::string target = resolver.get_stored_name(schema.target);
  std::set<std::string> unique_names;
  for (const std::string& feature : schema.features) {
    const std::string stored_name = resolver.get_stored_name(feature);
    if (stored_name == target) {
      throw InputError(fmt::format("'{}' is both the target and a feature. Remove it from --features", target));
    }
    if (!unique_names.insert(stored_name).second) {
      throw InputError(fmt::format("--features names '{}' twice. Remove the duplicate", stored_name));
    }
  }
  for (const Baseline& baseline : schema.baselines) {
    if (resolver.get_stored_name(baseline.column) == target) {
      throw InputError(
          fmt::format("'{}' is both the target and a baseline. Specify another --baseline, or '' for none", target));
    }
  }
}

std::vector<Group> split_into_groups(const GroupKeys& keys, const Options& options,
                                     const std::vector<std::uint32_t>& rows) {
  if (options.group_by.empty()) return {{"all", rows}};
  std::vector<std::vector<std::uint32_t>> partitions = partition_rows_by_key(keys, rows);
  std::vector<Group> groups;
  for (std::size_t key = 0; key < partitions.size(); ++key) {
    if (partitions[key].empty()) continue;
    if (keys.labels[key] == "all" || keys.labels[key] == "mean") {
      throw InputError(
          fmt::format("--group-by {} has the value '{}', which scores.csv uses for all groups together. Rename it",
                      options.group_by, keys.labels[key]));
    }
    groups.push_back({keys.labels[key], std::move(partitions[key])});
  }
  if (groups.size() > kMaxGroupCount) {
    throw InputError(
        fmt::format("--group-by {} makes {} groups, and the limit is {}. Choose a column with fewer values",
                    options.group_by, groups.size(), kMaxGroupCount));
  }
  return groups;
}

std::optional<Range> compute_time_range(const Column* time, std::span<const std::uint32_t> rows) {
  if (time == nullptr) return std::nullopt;
  Range period{INFINITY, -INFINITY};
  for (const std::uint32_t row : rows) {
    if (std::isfinite(time->values[row])) {
      period = {std::min(period.low, time->values[row]), std::max(period.high, time->values[row])};
    }
  }
  return period.low <= period.high ? std::optional(period) : std::nullopt;
}

std::string get_height_datum(const Schema& schema, const ColumnLoader& columns, std::span<const std::uint32_t> rows) {
  const ColumnResolver& resolver = columns.get_resolver();
  const auto is_height = [&](const std::string& name) {
    return resolver.get_stored_name(name) == resolver.get_stored_name("height");
  };
  const std::vector<std::string> datums = columns.collect_labels(kDatumColumn, rows);
  if (datums.empty() || std::ranges::none_of(schema.features, is_height)) return {};
  if (datums.size() > 1) {
    throw InputError(
        fmt::format("the table's heights are measured from both '{}' and '{}'. Create all of its source tables either "
                    "with or without --gpt3",
                    datums[0], datums[1]));
  }
  return datums[0];
}

bool is_held_out_by_folds(std::size_t holdout_index, const Options& options, const ColumnResolver& resolver) {
  if (holdout_index != kDayHoldoutIndex) {
    return resolver.get_stored_name(options.fold_by) == resolver.get_stored_name(kHoldoutKinds[holdout_index].fold_key);
  }
  if (resolver.is_stored(options.fold_by)) return false;
  const std::optional<BlockGrid> grid = BlockGrid::from_name(options.fold_by);
  return is_calendar_key(options.fold_by) || (grid && grid->is_temporal());
}

int find_baseline_index(const Schema& schema, const ColumnResolver& resolver) {
  for (const auto& [index, feature] : std::views::enumerate(schema.features)) {
    if (!schema.baselines.empty() &&
        resolver.get_stored_name(feature) == resolver.get_stored_name(schema.baselines[0].column)) {
      return static_cast<int>(index);
    }
  }
  return -1;
}

std::vector<DerivedFeature> make_derived_features(std::span<const double> periods, bool is_circular) {
  if (!is_circular) return make_identity_features(static_cast<int>(periods.size()));
  const std::vector<DerivedFeature> derived_features = make_circular_features(periods);
  if (derived_features.size() == periods.size()) {
    throw InputError(
        "--circular requires a periodic feature: doy or a longitude. Rename such a column with --column, as in "
        "--features doy --column doy=day_number");
  }
  if (derived_features.size() > kMaxFeatures) {
    throw InputError(fmt::format("--circular makes {} features, and the limit is {}. Specify fewer features",
                                 derived_features.size(), kMaxFeatures));
  }
  return derived_features;
}

Problem append_baseline_feature(Problem problem, std::span<const double> values) {
  problem.baseline_index = problem.features.feature_count;
  problem.periods.push_back(0);
  Features features(problem.get_row_count(), problem.features.feature_count + 1);
  for_each_row(problem.get_row_count(), [&](std::size_t row) {
    *std::copy_n(problem.features.get_row(row), problem.features.feature_count, features.get_row(row)) = values[row];
  });
  problem.features = std::move(features);
  problem.ranges = compute_feature_ranges(problem.features);
  return problem;
}

bool is_coordinate_feature(const std::string& name, const QuantityColumn& feature, const ColumnResolver& resolver) {
  const Column& column = *feature.column;
  const auto matches_column = [&](const std::string& candidate_name) {
    return resolver.get_stored_name(candidate_name) == column.name;
  };
  return column.kind == ColumnKind::kTime || is_coordinate_column(name, feature.unit) ||
         is_coordinate_column(column.name, feature.unit) ||
         std::ranges::any_of(std::array<std::string, 5>{resolver.get_time_name(), "doy", "lat", "lon", "height"},
                             matches_column);
}

void add_input_metadata(Schema& schema, const QuantityColumn& input, bool is_coordinate) {
  schema.units.push_back(input.unit);
  schema.limits.push_back(get_possible_range(input.quantity));
  schema.is_coordinate.push_back(is_coordinate ? 1 : 0);
}

/// Removes the groups whose problem is null, and drops their rows. Throws an InputError if no group remains.
void drop_small_groups(Dataset& dataset, const Options& options, const FoldAssigner& fold_assigner,
                       const Observer& observer) {
  std::vector<std::string> labels;
  std::vector<bool> is_dropped(dataset.target->values.size());
  for (std::size_t index = 0; index < dataset.groups.size(); ++index) {
    if (dataset.problems[index] != nullptr) continue;
    labels.push_back(dataset.groups[index].label);
    for (const std::uint32_t row : std::exchange(dataset.groups[index].rows, {})) is_dropped[row] = true;
  }
  if (labels.empty()) return;
  if (labels.size() == dataset.groups.size()) {
    if (options.group_by.empty()) {
      throw InputError(fmt::format("cross-validation needs {}, and the table has {}. Lower --folds, or add rows",
                                   fold_assigner.describe_requirement(), dataset.filter.get_counts().to_string()));
    }
    throw InputError(
        fmt::format("no group of --group-by {} is large enough: each needs {}. Choose larger groups or other folds",
                    options.group_by, fold_assigner.describe_requirement()));
  }
  std::erase_if(dataset.groups, [](const Group& group) { return group.rows.empty(); });
  std::erase(dataset.problems, nullptr);
  dataset.filter.drop_if("in a group too small for its folds", [&](std::uint32_t row) { return is_dropped[row]; });
  constexpr std::size_t kMaxListedLabels = 10;
  log_warning(
      observer,
      fmt::format("no model for {} {}{}: too small, as a group needs {}", options.group_by,
                  fmt::join(std::span(labels).first(std::min(kMaxListedLabels, labels.size())), ", "),
                  labels.size() > kMaxListedLabels ? fmt::format(" and {} more", labels.size() - kMaxListedLabels) : "",
                  fold_assigner.describe_requirement()));
}

}  // namespace

ColumnRequirements get_training_requirements(const ColumnOptions& options, const ColumnResolver& resolver) {
  ColumnRequirements requirements{options.features,
                                  {options.group_by, options.fold_by, options.fold_column},
                                  !options.from.empty() || !options.to.empty()};
  requirements.numeric_columns.push_back(options.target);
  for (const char* name : {kMethodColumn, kDatumColumn}) {
    if (resolver.is_stored(name)) requirements.key_columns.emplace_back(name);
  }
  FigureData::add_column_requirements(resolver, requirements);
  for (const Baseline& baseline : resolve_baselines(options, resolver)) {
    requirements.numeric_columns.push_back(baseline.column);
  }
  return requirements;
}

Dataset::Dataset(const Table& table, const ColumnOptions& options, bool should_cross_validate, const Observer& observer)
    : columns(table, options),
      schema{.features = options.features,
             .target = options.target,
             .baselines = resolve_baselines(options, columns.get_resolver()),
             .group_by = options.group_by,
             .time_column = columns.get_resolver().get_time_name()},
      filter(table.rows()),
      is_residual_(options.residual),
      is_circular_(options.circular) {
  check_column_roles(schema, columns.get_resolver());
  check_outliers(options, schema.baselines);
  if (is_residual_ && schema.baselines.empty()) {
    throw InputError("--residual requires a baseline to subtract from the target. Specify one with --baseline COLUMN");
  }
  const TrainingColumns loaded_columns = load_columns(options);

  filter_rows(options, loaded_columns);
  const GroupKeys keys = options.group_by.empty() ? GroupKeys() : columns.load_keys(options.group_by);
  if (!options.group_by.empty()) filter.drop_missing(options.group_by, keys);
  FoldAssigner fold_assigner(columns, options, filter);
  if (!baselines.empty()) outlier_rows = filter.drop_outliers(*baselines[0], *target, *options.outliers);
  filter.get_counts().require_rows();
  const std::vector<const Column*> features = wrap_longitude_features(loaded_columns);

  if (should_cross_validate) {
    fold_assigner.assign_folds(filter.get_rows());
    fold_count_ = fold_assigner.get_fold_count();
  }
  groups = split_into_groups(keys, options, filter.get_rows());
  make_problems(options, fold_assigner, features);
  drop_small_groups(*this, options, fold_assigner, observer);

  schema.period = compute_time_range(columns.find_time(), filter.get_rows());
  schema.modis_methods = columns.collect_labels(kMethodColumn, filter.get_rows());
  schema.height_datum = get_height_datum(schema, columns, filter.get_rows());
  filter.get_counts().log_counts(
      observer, fmt::format("{}{}", options.group_by.empty() ? "" : fmt::format("; {} groups", groups.size()),
                            fold_count_ ? fmt::format("; {} folds", *fold_count_) : ""));
}

TrainingColumns Dataset::load_columns(const ColumnOptions& options) {
  TrainingColumns loaded_columns = load_training_columns(columns, options, schema.baselines);
  target = loaded_columns.target.column;
  schema.target_units = loaded_columns.target.unit;
  schema.target_minimum = get_target_minimum(options);
  schema.groups_are_stations = !options.group_by.empty() && columns.get_resolver().is_station_column(options.group_by);
  for (const auto& [name, feature] : std::views::zip(options.features, loaded_columns.features)) {
    add_input_metadata(schema, feature, is_coordinate_feature(name, feature, columns.get_resolver()));
    periods_.push_back(get_feature_period(name, *feature.column));
  }
  derived_features_ = make_derived_features(periods_, is_circular_);
  for (const QuantityColumn& baseline : loaded_columns.baselines) baselines.push_back(baseline.column);
  if (!baselines.empty()) first_baseline_ = loaded_columns.baselines[0];
  baseline_source_unit_ = loaded_columns.baseline_source_unit;
  return loaded_columns;
}

void Dataset::filter_rows(const ColumnOptions& options, const TrainingColumns& loaded_columns) {
  filter.drop_outside_period(columns, options);
  filter.drop_invalid(loaded_columns.target);
  for (const QuantityColumn& feature : loaded_columns.features) filter.drop_invalid(feature);
  for (const QuantityColumn& baseline : loaded_columns.baselines) filter.drop_invalid(baseline);
}

std::vector<const Column*> Dataset::wrap_longitude_features(const TrainingColumns& loaded_columns) {
  std::vector<const Column*> features;
  for (const auto& [name, feature] : std::views::zip(schema.features, loaded_columns.features)) {
    const double start =
        schema.longitude_starts.emplace_back(compute_longitude_start(name, *feature.column, filter.get_rows()));
    features.push_back(&columns.wrap_longitudes(*feature.column, start));
  }
  return features;
}

void Dataset::make_problems(const ColumnOptions& options, const FoldAssigner& fold_assigner,
                            std::span<const Column* const> features) {
  const int baseline_index = baseline_source_unit_.empty() ? find_baseline_index(schema, columns.get_resolver()) : -1;
  HoldoutKeys keys_by_kind;
  for (auto [holdout_index, holdout_keys] : std::views::enumerate(keys_by_kind)) {
    if (fold_count_ && !is_held_out_by_folds(holdout_index, options, columns.get_resolver())) {
      holdout_keys = get_holdout_keys(columns, holdout_index);
    }
  }
  problems.resize(groups.size());
  for_each_index(groups.size(), [&](std::size_t index) {
    Group& group = groups[index];
    std::optional<GroupFolds> folds = fold_count_ ? fold_assigner.make_group_folds(group.rows) : GroupFolds();
    if (!folds) return;
    for (auto [holdout_keys, training_keys] : std::views::zip(keys_by_kind, group.training_keys)) {
      training_keys = make_training_keys(collect_labels(holdout_keys, group.rows));
    }
    group.fold_numbers = std::move(folds->fold_numbers);
    Problem problem{.features = gather_features(features, group.rows),
                    .target = select_values(target->values, group.rows),
                    .fold_count = static_cast<int>(group.fold_numbers.size()),
                    .row_folds = std::move(folds->row_folds),
                    .row_blocks = fold_assigner.get_row_blocks(group.rows),
                    .seed = options.seed,
                    .has_user_folds = !options.fold_column.empty(),
                    .baseline_index = baseline_index,
                    .periods = periods_};
    problem.ranges = compute_feature_ranges(problem.features);
    problems[index] = std::make_shared<Problem>(std::move(problem));
  });
}

DatasetProperties Dataset::get_properties() const {
  return {.baselines = schema.baselines,
          .fold_count = fold_count_,
          .feature_count = static_cast<int>(derived_features_.size())};
}

// A recipe's empirical models serve only for comparison, so `best` takes a baseline as an input only if it is labelled
// `kOriginalLabel`, or under --residual.
const TrainingSet& Dataset::get_training_set(const Regressor& regressor) {
  const bool has_original = !schema.baselines.empty() && schema.baselines[0].label == kOriginalLabel;
  const std::pair cache_key{is_residual_ || (regressor.selects_transforms && has_original),
                            !regressor.selects_transforms && (is_residual_ || is_circular_)};
  if (!training_sets_.contains(cache_key)) {
    training_sets_.emplace(cache_key, make_training_set(cache_key.first, cache_key.second));
  }
  return training_sets_.at(cache_key);
}

TrainingSet Dataset::make_training_set(bool has_baseline_input, bool has_transform) const {
  TrainingSet training_set{schema, problems};
  if (has_baseline_input && problems[0]->baseline_index < 0) {
    if (!baseline_source_unit_.empty()) {
      throw InputError(fmt::format(
          "the baseline '{}' is in '{}', and the target in '{}'. --residual and --models best make the baseline an "
          "input, which needs the target's unit. Convert one of them, or add --baseline ''",
          schema.baselines[0].column, baseline_source_unit_, schema.target_units));
    }
    if (schema.features.size() == kMaxFeatures) {
      throw InputError(fmt::format("the baseline would be input {}, and the limit is {}. Specify fewer features",
                                   kMaxFeatures + 1, kMaxFeatures));
    }
    training_set.schema.features.push_back(schema.baselines[0].column);
    add_input_metadata(training_set.schema, first_baseline_, false);
    training_set.schema.longitude_starts.push_back(NAN);
    for (auto [group, problem] : std::views::zip(groups, training_set.inputs)) {
      problem =
          std::make_shared<Problem>(append_baseline_feature(*problem, select_values(baselines[0]->values, group.rows)));
    }
  }
  training_set.problems = training_set.inputs;
  if (!has_transform) return training_set;
  training_set.transform = {derived_features_, is_residual_};
  for (auto& problem : training_set.problems) {
    problem = std::make_shared<Problem>(transform_problem(*problem, *training_set.transform));
  }
  return training_set;
}

}  // namespace tropofit
