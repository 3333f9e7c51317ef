// Defines the candidates of `best` and their hyperparameter grids.
#include "learn/best/candidates.hpp"

#include <cmath>
#include <ranges>

#include "learn/registry.hpp"

namespace tropofit::best {
namespace {

/// Returns circular features for the periodic inputs whose range covers at least kMinPeriodFraction of the period.
/// Returns identity features if the result would exceed kMaxFeatures.
std::vector<DerivedFeature> select_circular_features(const Problem& problem) {
  constexpr double kMinPeriodFraction = 0.75;
  std::vector<double> periods = problem.periods;
  periods.resize(problem.features.feature_count);
  for (auto [period, range] : std::views::zip(periods, problem.ranges)) {
    if (range.high - range.low < kMinPeriodFraction * period) period = 0;
  }
  const std::vector<DerivedFeature> derived_features = make_circular_features(periods);
  return derived_features.size() <= kMaxFeatures ? derived_features
                                                 : make_identity_features(problem.features.feature_count);
}

}  // namespace

Problem Candidate::make_training_problem(const Problem& problem, int held_out_fold) const {
  constexpr std::size_t kRowsPerClippedValue = 500;  // In each tail.
  Problem transformed_problem = transform_problem(problem, transform);
  if (!should_winsorize) return transformed_problem;
  std::vector<double> sorted_targets =
      select_values(transformed_problem.target, transformed_problem.get_training_rows(held_out_fold));
  std::ranges::sort(sorted_targets);
  const std::size_t clipped_count = sorted_targets.size() / kRowsPerClippedValue;
  for (double& residual : transformed_problem.target) {
    residual =
        std::clamp(residual, sorted_targets[clipped_count], sorted_targets[sorted_targets.size() - 1 - clipped_count]);
  }
  return transformed_problem;
}

std::vector<Candidate> make_candidates(const Problem& problem) {
  constexpr std::size_t kMaxKernelRows = 1'000'000;  // A GRNN's time is quadratic in the row count.
  constexpr std::size_t kRowsPerWeight = 10;
  const bool has_baseline = problem.baseline_index >= 0;
  const FeatureTransform identity_transform{make_identity_features(problem.features.feature_count)};
  const FeatureTransform noncircular_transform{identity_transform.derived_features, has_baseline};
  const FeatureTransform circular_transform{select_circular_features(problem), has_baseline};
  const auto get_max_features = [](const FeatureTransform& transform, double fraction) {
    return std::ceil(fraction * static_cast<double>(transform.derived_features.size()));
  };
  // The minimum leaf size grows with the row count, which bounds the model's size.
  constexpr double kRowsPerLeafIncrement = 40'000;
  const double base_min_leaf = std::ceil(static_cast<double>(problem.get_row_count()) / kRowsPerLeafIncrement);

  std::vector<Candidate> candidates;
  const auto add_candidate = [&](std::string_view name, const FeatureTransform& transform,
                                 const std::vector<Settings>& grid) {
    Candidate& candidate = candidates.emplace_back(&find_regressor(name), transform);
    for (const Settings& settings : grid) {
      candidate.grid.push_back(
          make_grid_point(*candidate.regressor, settings, static_cast<int>(transform.derived_features.size())));
    }
  };
  // The grid has settings["rounds"] divided by 64, 32, ..., 1, rounded up.
  const auto add_boosted_trees = [&](const FeatureTransform& transform, double feature_fraction, Settings settings) {
    const double max_rounds = settings.at("rounds");
    settings["tries"] = get_max_features(transform, feature_fraction);
    std::vector<Settings> grid;
    for (const double halving_count : {6, 5, 4, 3, 2, 1, 0}) {
      settings["rounds"] = std::ceil(max_rounds / std::exp2(halving_count));
      grid.push_back(settings);
    }
    add_candidate("gbt", transform, grid);
  };
  const auto enable_winsorizing = [&] { candidates.back().should_winsorize = has_baseline; };
  const auto add_network = [&](std::size_t hidden_count) {
    if (hidden_count * (circular_transform.derived_features.size() + 2) * kRowsPerWeight > problem.get_row_count()) {
      return;
    }
    add_candidate("bpnn", circular_transform, {Settings{{"hidden", static_cast<double>(hidden_count)}}});
  };
  const auto add_forest = [&](std::string_view name, const FeatureTransform& transform, double feature_fraction,
                              double min_leaf) {
    const std::string_view option_key = name == "rf" ? "mtry" : "tries";
    add_candidate(
        name, transform,
        {Settings{
            {"trees", 100}, {option_key, get_max_features(transform, feature_fraction)}, {"min_leaf", min_leaf}}});
  };

  add_boosted_trees(noncircular_transform, 0.6,
                    {{"rounds", 1024}, {"min_leaf", 5}, {"depth", 10}, {"learning_rate", 0.04}, {"random_cuts", 0}});
  add_boosted_trees(noncircular_transform, 1,
                    {{"rounds", 128}, {"min_leaf", 5}, {"depth", 18}, {"learning_rate", 0.06}, {"random_cuts", 1}});
  enable_winsorizing();
  add_boosted_trees(circular_transform, 1,
                    {{"rounds", 1024}, {"min_leaf", 10}, {"depth", 5}, {"learning_rate", 0.1}, {"random_cuts", 1}});
  add_boosted_trees(circular_transform, 0.5,
                    {{"rounds", 512}, {"min_leaf", 20}, {"depth", 4}, {"learning_rate", 0.1}, {"random_cuts", 0}});
  if (problem.get_row_count() <= kMaxKernelRows) {
    add_candidate("agrnn", noncircular_transform, {Settings()});
    enable_winsorizing();
    if (has_baseline || circular_transform.derived_features.size() > noncircular_transform.derived_features.size()) {
      add_candidate("agrnn", circular_transform, {Settings()});
    }
  }
  for (const std::size_t hidden_count : {48, 16, 4}) add_network(hidden_count);
  add_forest("et", noncircular_transform, 0.8, base_min_leaf);
  enable_winsorizing();
  add_forest("et", circular_transform, 0.5, 5 * base_min_leaf);
  add_forest("rf", noncircular_transform, 1.0 / 3, 3 * base_min_leaf);
  if (has_baseline) add_forest("rf", identity_transform, 1.0 / 3, std::max(5.0, base_min_leaf));
  add_candidate("mlr", identity_transform, {Settings()});
  return candidates;
}

}  // namespace tropofit::best
