// Applies feature transforms to features and problems.
#include "learn/feature_transform.hpp"

#include <numbers>

#include "base/parallel.hpp"

namespace tropofit {

std::vector<DerivedFeature> make_identity_features(int input_count) {
  return make_circular_features(std::vector<double>(input_count));
}

std::vector<DerivedFeature> make_circular_features(std::span<const double> periods) {
  std::vector<DerivedFeature> derived_features;
  for (int input_index = 0; input_index < std::ssize(periods); ++input_index) {
    const double angular_frequency = periods[input_index] == 0 ? 0 : 2 * std::numbers::pi / periods[input_index];
    derived_features.push_back({input_index, angular_frequency});
    if (angular_frequency != 0) derived_features.push_back({input_index, angular_frequency, std::numbers::pi / 2});
  }
  return derived_features;
}

Features transform_features(const Features& inputs, std::span<const DerivedFeature> derived_features) {
  Features features(inputs.row_count, static_cast<int>(derived_features.size()));
  for_each_row(inputs.row_count, [&](std::size_t row) {
    std::ranges::transform(derived_features, features.get_row(row), [&](const DerivedFeature& derived_feature) {
      return derived_feature.compute_value(inputs.get_row(row));
    });
  });
  return features;
}

Problem transform_problem(const Problem& source, const FeatureTransform& transform) {
  Problem problem{.features = transform_features(source.features, transform.derived_features),
                  .target = source.target,
                  .fold_count = source.fold_count,
                  .row_folds = source.row_folds,
                  .row_blocks = source.row_blocks,
                  .seed = source.seed,
                  .has_user_folds = source.has_user_folds};
  problem.ranges = compute_feature_ranges(problem.features);
  if (!transform.is_residual) return problem;
  problem.observed = source.target;
  problem.offset.resize(problem.get_row_count());
  for_each_row(problem.get_row_count(), [&](std::size_t row) {
    problem.offset[row] = source.features.get_row(row)[source.baseline_index];
    problem.target[row] -= problem.offset[row];
  });
  return problem;
}

}  // namespace tropofit
