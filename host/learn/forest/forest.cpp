// Plans and runs the fits of the three tree regressors, and defines their hyperparameters.
#include "learn/forest/forest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "cpu/backend.hpp"
#include "learn/forest/ensemble.hpp"
#include "learn/forest/ranking.hpp"
#include "learn/forest/targets.hpp"

namespace tropofit::forest {
namespace {

enum class ForestKind { kRandom, kExtra, kBoosted };

/// Indices into a grid point. Only boosted trees have the last three.
constexpr std::size_t kTreeCountIndex = 0, kMaxFeaturesIndex = 1, kMinLeafIndex = 2, kDepthIndex = 3,
                      kLearningRateIndex = 4, kRandomCutsIndex = 5;

/// The grid points that differ only in their tree count, and so share one forest.
struct ForestConfiguration {
  ForestKind kind;
  TreeParameters parameters;  ///< `leaf_scale` is set per fit.
  double learning_rate;
  std::vector<int> tree_counts;
  std::vector<std::size_t> point_indices;

  /// Returns the expected number of distinct rows in a tree's sample.
  [[nodiscard]] double estimate_sampled_row_count(std::size_t row_count) const {
    return (parameters.is_extra_tree ? 1 : 1 - std::exp(-1)) * static_cast<double>(row_count);
  }
  /// Returns the depth of a balanced tree.
  [[nodiscard]] double estimate_depth(std::size_t row_count) const {
    return std::min<double>(parameters.max_depth,
                            std::log2(1 + estimate_sampled_row_count(row_count) / (2 * parameters.min_leaf)));
  }
};

std::vector<ForestConfiguration> make_configurations(ForestKind kind, const std::vector<GridPoint>& grid) {
  std::map<GridPoint, ForestConfiguration> configurations;
  for (const auto& [point_index, point] : std::views::enumerate(grid)) {
    const bool is_boosted = kind == ForestKind::kBoosted;
    const TreeParameters parameters{
        .mtry = static_cast<int>(point[kMaxFeaturesIndex]),
        .min_leaf = static_cast<int>(point[kMinLeafIndex]),
        .zero_point = is_boosted ? 1U << (kTargetBits - 1) : 0,
        .max_depth = is_boosted ? static_cast<int>(point[kDepthIndex]) : INT32_MAX,
        .is_extra_tree = is_boosted ? point[kRandomCutsIndex] != 0 : kind == ForestKind::kExtra};
    ForestConfiguration& configuration = configurations
                                             .try_emplace({point.begin() + kMaxFeaturesIndex, point.end()}, kind,
                                                          parameters, is_boosted ? point[kLearningRateIndex] : 1)
                                             .first->second;
    configuration.tree_counts.push_back(static_cast<int>(point[kTreeCountIndex]));
    configuration.point_indices.push_back(point_index);
  }
  return {std::from_range, configurations | std::views::values};
}

/// A group's rows on one back end.
struct LoadedRows {
  std::vector<FeatureEncoding> encodings;
  std::unique_ptr<ForestBuilder> builder;
};

/// The ranked rows that the fits of one group share. They are loaded lazily, once per back end.
class GroupRows {
 public:
  GroupRows(const Features& features, const Operations& device_operations)
      : is_cpu_(&device_operations == cpu::get_backend().forest),
        device_rows_([&] { return load_rows(features, device_operations); }),
        cpu_rows_([&] { return load_rows(features, *cpu::get_backend().forest); }) {}

  const LoadedRows& get_rows(bool needs_cpu) { return (needs_cpu && !is_cpu_ ? cpu_rows_ : device_rows_).get(); }

 private:
  static LoadedRows load_rows(const Features& features, const Operations& operations) {
    RankedRows ranked_rows = rank_rows(features);
    LoadedRows loaded_rows{std::move(ranked_rows.encodings)};
    loaded_rows.builder = operations.load_rows(std::move(ranked_rows));
    return loaded_rows;
  }

  bool is_cpu_;
  Lazy<LoadedRows> device_rows_, cpu_rows_;
};

/// The inputs of one fit, which its `ForestRequest` refers to.
struct FitInputs {
  int held_out_fold = kAllRows;
  std::vector<std::uint32_t> rows, queries;
  FitTargets targets;
};

ForestRequest make_forest_request(const Problem& problem, const ForestConfiguration& configuration,
                                  const FitInputs& fit) {
  TreeParameters parameters = configuration.parameters;
  parameters.leaf_scale = static_cast<float>(configuration.learning_rate * fit.targets.step);
  const double steps_per_unit = parameters.leaf_scale > 0 ? 1 / fit.targets.step : 1;
  return {.rows = fit.rows,
          .targets = fit.targets.quantized,
          .parameters = parameters,
          .key = make_stream_key(problem.seed, RandomStream::kBootstrap, fit.held_out_fold),
          .tree_counts = configuration.tree_counts,
          .queries = fit.queries,
          .should_keep_trees = fit.held_out_fold == kAllRows,
          .steps_per_unit = configuration.kind == ForestKind::kBoosted ? steps_per_unit : 0,
          .unquantized_targets = fit.targets.unquantized};
}

void record_fit(GridSearch& search, const TrainingOptions& training, const ForestConfiguration& configuration,
                const FitInputs& fit, ForestResult forest_result, const std::vector<FeatureEncoding>& encodings) {
  // A lower bound: each tree level reads and writes four bytes per row.
  constexpr double kBytesPerRowAndLevel = 8;
  (*search.work_counters)[kMemoryBytes] +=
      kBytesPerRowAndLevel * configuration.estimate_sampled_row_count(fit.rows.size()) *
      configuration.estimate_depth(fit.rows.size()) * configuration.tree_counts.back();

  const LeafAggregation aggregation{fit.targets.base, configuration.kind == ForestKind::kBoosted};
  const auto model =
      fit.held_out_fold == kAllRows ? make_ensemble(std::move(forest_result.trees), encodings, aggregation) : nullptr;
  for_each_index(configuration.tree_counts.size(), [&](std::size_t size_index) {
    const std::size_t point_index = configuration.point_indices[size_index];
    const std::span sums =
        std::span(forest_result.leaf_sums).subspan(size_index * fit.queries.size(), fit.queries.size());
    aggregation.aggregate_sums(sums, configuration.tree_counts[size_index]);
    search.record_predictions(point_index, fit.held_out_fold, fit.queries, sums);
    if (model) search.results[point_index].model = model->make_for_grid_point(training.grid[point_index]);
  });
}

/// Trains one fit per entry of `held_out_folds`. A repeated call overwrites the results with the same values.
void train_fits(GridSearch& search, const TrainingOptions& training, const ForestConfiguration& configuration,
                std::span<const int> held_out_folds, GroupRows& group_rows, const ProgressCallback& on_progress) {
  const Problem& problem = *search.problem;
  std::vector<FitInputs> fits(held_out_folds.size());
  for_each_index(fits.size(), [&](std::size_t index) {
    FitInputs& fit = fits[index];
    fit = {held_out_folds[index], problem.get_training_rows(held_out_folds[index]),
           problem.get_scored_rows(held_out_folds[index])};
    fit.targets = prepare_targets(problem.target, fit.rows, configuration.parameters.zero_point);
  });
  for (const bool needs_cpu : {false, true}) {
    std::vector<const FitInputs*> batch;
    std::vector<ForestRequest> requests;
    for (const FitInputs& fit : fits) {
      if (fit.targets.quantized.empty() != needs_cpu) continue;
      batch.push_back(&fit);
      requests.push_back(make_forest_request(problem, configuration, fit));
    }
    if (batch.empty()) continue;
    const LoadedRows& loaded_rows = group_rows.get_rows(needs_cpu);
    std::vector<ForestResult> results = loaded_rows.builder->build_forests(
        requests, scale_progress(on_progress, static_cast<double>(batch.size()) / static_cast<double>(fits.size())));
    for_each_index(batch.size(), [&](std::size_t index) {
      record_fit(search, training, configuration, *batch[index], std::move(results[index]), loaded_rows.encodings);
    });
  }
}

void check_target_range(const Problem& problem) {
  constexpr double kMaxRange = 1e38;
  const auto [low, high] = std::ranges::minmax(problem.target);
  if (high - low <= kMaxRange) return;
  throw InputError(
      fmt::format("the target ranges from {} to {}, but a tree's float32 leaves allow a range of {}. "
                  "Rescale it, or declare a missing-value marker with --missing",
                  low, high, kMaxRange));
}

void check_configuration(const Problem& problem, const ForestConfiguration& configuration) {
  if (configuration.parameters.mtry > problem.features.feature_count) {
    throw InputError(fmt::format(
        "--{} {} exceeds the {} features. Choose 1 to {}", configuration.kind == ForestKind::kRandom ? "mtry" : "tries",
        configuration.parameters.mtry, problem.features.feature_count, problem.features.feature_count));
  }
  if (get_max_node_count(problem.get_row_count(), configuration.parameters) > kMaxNodeCount) {
    throw InputError(
        fmt::format("a tree on {} rows with --min-leaf {} could exceed the limit of {} nodes. Increase --min-leaf",
                    problem.get_row_count(), configuration.parameters.min_leaf, kMaxNodeCount));
  }
}

/// Adds the memory of the fit for `held_out_fold` to `unit`.
void add_memory_estimate(const Problem& problem, const ForestConfiguration& configuration, int held_out_fold,
                         WorkUnit& unit) {
  // The fit's float32 columns and a thread's two copies of them, plus targets and row indices.
  constexpr std::size_t kTrainingBytesPerValue = 12, kTrainingBytesPerRow = 24;
  constexpr std::size_t kQueryBytesPerValue = 8, kQueryBytesPerTreeCount = 16, kQueryBytesPerRow = 20;
  constexpr std::size_t kRankedBytesPerValue = 12;  // A code, a rank and a distinct value.
  const std::size_t row_count = problem.get_row_count();
  const std::size_t feature_count = problem.features.feature_count;
  const bool is_random_forest = configuration.kind == ForestKind::kRandom;
  const bool is_final_fit = held_out_fold == kAllRows;

  // A bootstrap sample has about 2/3 of the distinct rows, and its tree about 2/3 of the nodes.
  const std::size_t max_tree_bytes = sizeof(Node) * get_max_node_count(row_count, configuration.parameters);
  const std::size_t tree_bytes = is_random_forest ? max_tree_bytes * 2 / 3 : max_tree_bytes;
  const std::size_t forest_bytes = tree_bytes * configuration.tree_counts.back();
  // The final fit holds its forest and a serialized copy. A fold's fit holds one batch and two trees in progress.
  const std::size_t node_bytes =
      is_final_fit ? 2 * forest_bytes : std::min(forest_bytes, kTreeBatchBytes + 2 * tree_bytes);
  // Extra and boosted trees need about twice the training workspace of a random forest.
  const std::size_t training_bytes =
      row_count * (kTrainingBytesPerValue * feature_count + kTrainingBytesPerRow) * (is_random_forest ? 1 : 2);
  const std::size_t query_bytes = problem.estimate_scored_row_count(held_out_fold) *
                                  (kQueryBytesPerValue * feature_count +
                                   kQueryBytesPerTreeCount * configuration.tree_counts.size() + kQueryBytesPerRow);
  unit.working_bytes += node_bytes + training_bytes + query_bytes;
  unit.retained_bytes += is_final_fit ? forest_bytes + kRankedBytesPerValue * row_count * feature_count : 0;
}

template <ForestKind Kind>
std::vector<WorkUnit> plan_work_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                      const Backend& backend) {
  constexpr double kSecondsPerRowAndLevel = 1.2e-9;  // For each evaluated feature, and once more for partitioning.
  constexpr double kFinalFitFactor = 1.5;            // The final fit also predicts all rows and retains its trees.
  const auto configurations =
      std::make_shared<const std::vector<ForestConfiguration>>(make_configurations(Kind, training.grid));
  std::vector<WorkUnit> units;
  for (GridSearch& search : searches) {
    const Problem& problem = *search.problem;
    check_target_range(problem);
    const auto group_rows = std::make_shared<GroupRows>(problem.features, *backend.forest);
    const std::vector<int> held_out_folds = training.get_held_out_folds(problem);
    for (const ForestConfiguration& configuration : *configurations) {
      check_configuration(problem, configuration);
      const double seconds = kSecondsPerRowAndLevel *
                             configuration.estimate_sampled_row_count(problem.get_row_count()) *
                             configuration.estimate_depth(problem.get_row_count()) *
                             (configuration.parameters.mtry + 1) * configuration.tree_counts.back();
      const std::size_t batch_size =
          Kind == ForestKind::kBoosted
              ? backend.forest->get_boosting_batch_size(problem.get_row_count(), configuration.parameters)
              : 1;
      const std::size_t batch_count = (held_out_folds.size() + batch_size - 1) / batch_size;
      for (std::size_t index = 0; index < batch_count; ++index) {
        const std::vector batch(held_out_folds.begin() + index * held_out_folds.size() / batch_count,
                                held_out_folds.begin() + (index + 1) * held_out_folds.size() / batch_count);
        WorkUnit& unit = units.emplace_back(0, [&search, &training, &configuration, configurations, group_rows,
                                                batch](const ProgressCallback& on_progress) {
          train_fits(search, training, configuration, batch, *group_rows, on_progress);
        });
        unit.output_slices.push_back({&search, batch, configuration.point_indices});
        for (const int held_out_fold : batch) {
          unit.estimated_seconds += seconds * (held_out_fold == kAllRows ? kFinalFitFactor : 1);
          add_memory_estimate(problem, configuration, held_out_fold, unit);
        }
        // A GPU launches kernels for each level of each round. The fits of a batch share these launches.
        if (Kind == ForestKind::kBoosted) {
          unit.iteration_count =
              configuration.tree_counts.back() * configuration.estimate_depth(problem.get_row_count());
        }
      }
    }
  }
  return units;
}

template <ForestKind Kind>
std::shared_ptr<const Predictor> load_predictor(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                                const GridPoint& point) {
  return load_ensemble(reader, ranges.size(), static_cast<std::size_t>(point[kTreeCountIndex]),
                       Kind == ForestKind::kBoosted);
}

constexpr Hyperparameter kTreeCountHyperparameter{
    .name = "trees",
    .help = "Forest and extra trees: the number of trees",
    .min_value = 1,
    .max_value = 10'000,
    .is_integer = true,
    .is_larger_cheaper = false,
    .get_sweep_defaults = [](int) { return make_arithmetic_sequence(5, 5, 21); },
    .train_default = 70};

constexpr Hyperparameter kMaxFeaturesHyperparameter{
    .name = "tries",
    .help = "Extra and boosted trees: the features tried at each split (all)",
    .min_value = 1,
    .max_value = kMaxFeatures,
    .is_integer = true,
    .is_larger_cheaper = false,
    .get_sweep_defaults = [](int feature_count) { return std::vector{1.0 * feature_count}; },
    .is_feature_count = true};

constexpr Hyperparameter kMinLeafHyperparameter{.name = "min_leaf",
                                                .help = "All trees: the minimum number of distinct rows in a leaf (5)",
                                                .min_value = 1,
                                                .max_value = 1'000'000,
                                                .is_integer = true,
                                                .is_larger_cheaper = true,
                                                .get_sweep_defaults = [](int) { return std::vector{5.0}; }};

}  // namespace

Regressor make_regressor() {
  return {"rf",
          {kTreeCountHyperparameter,
           {.name = "mtry",
            .help = "Forest: the features tried at each split (a third of them, rounded up)",
            .min_value = 1,
            .max_value = kMaxFeatures,
            .is_integer = true,
            .is_larger_cheaper = false,
            .get_sweep_defaults = [](int feature_count) { return std::vector{std::ceil(feature_count / 3.0)}; },
            .is_feature_count = true},
           kMinLeafHyperparameter},
          plan_work_units<ForestKind::kRandom>,
          load_predictor<ForestKind::kRandom>};
}

Regressor make_extra_trees_regressor() {
  return {.name = "et",
          .hyperparameters = {kTreeCountHyperparameter, kMaxFeaturesHyperparameter, kMinLeafHyperparameter},
          .plan_work_units = plan_work_units<ForestKind::kExtra>,
          .load_predictor = load_predictor<ForestKind::kExtra>,
          .is_default = false};
}

Regressor make_boosted_regressor() {
  return {.name = "gbt",
          .hyperparameters = {{.name = "rounds",
                               .help = "Boosted trees: the number of trees",
                               .min_value = 1,
                               .max_value = 10'000,
                               .is_integer = true,
                               .is_larger_cheaper = false,
                               .get_sweep_defaults =
                                   [](int) { return std::vector<double>{10, 20, 50, 100, 200, 500, 1000}; },
                               .train_default = 200},
                              kMaxFeaturesHyperparameter,
                              kMinLeafHyperparameter,
                              {.name = "depth",
                               .help = "Boosted trees: the maximum number of splits from root to leaf",
                               .min_value = 1,
                               .max_value = 24,
                               .is_integer = true,
                               .is_larger_cheaper = false,
                               .get_sweep_defaults = [](int) { return std::vector<double>{4, 8}; },
                               .train_default = 6},
                              {.name = "learning_rate",
                               .help = "Boosted trees: the shrinkage factor applied to each tree (0.1)",
                               .min_value = 1e-4,
                               .max_value = 1,
                               .is_integer = false,
                               .is_larger_cheaper = true,
                               .get_sweep_defaults = [](int) { return std::vector{0.1}; }},
                              {.name = "random_cuts",
                               .help = "Boosted trees: 1 to boost extra trees, which are smoother (0)",
                               .min_value = 0,
                               .max_value = 1,
                               .is_integer = true,
                               .is_larger_cheaper = false,
                               .get_sweep_defaults = [](int) { return std::vector{0.0}; }}},
          .plan_work_units = plan_work_units<ForestKind::kBoosted>,
          .load_predictor = load_predictor<ForestKind::kBoosted>,
          .is_default = false};
}

}  // namespace tropofit::forest
