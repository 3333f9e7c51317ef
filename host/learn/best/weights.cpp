// Least squares on the simplex, averaged over bootstrap samples of the blocks. The averaging reduces the weight of a
// model whose advantage comes from a few blocks.
#include "learn/best/weights.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <map>

#include "base/host_device.hpp"

namespace tropofit::best {
namespace {

/// Minimizes w' gram w over the simplex. Each step transfers weight between the two models whose gradients differ most.
Eigen::VectorXd minimize_on_simplex(const Eigen::MatrixXd& gram) {
  constexpr int kMaxSteps = 2000;
  Eigen::Index destination_index = 0;
  const double tolerance = 1e-7 * gram.diagonal().minCoeff(&destination_index);
  Eigen::VectorXd weights = Eigen::VectorXd::Unit(gram.rows(), destination_index);
  Eigen::VectorXd gradient = gram.col(destination_index);
  for (int step = 0; step < kMaxSteps; ++step) {
    Eigen::Index source_index = 0;
    const double gap = (weights.array() > 0).select(gradient, -INFINITY).maxCoeff(&source_index) -
                       gradient.minCoeff(&destination_index);
    if (!(gap > tolerance)) break;
    const double curvature = gram(source_index, source_index) + gram(destination_index, destination_index) -
                             2 * gram(source_index, destination_index);
    const double transferred_weight = gap < curvature * weights[source_index] ? gap / curvature : weights[source_index];
    weights[source_index] -= transferred_weight;
    weights[destination_index] += transferred_weight;
    gradient += transferred_weight * (gram.col(destination_index) - gram.col(source_index));
  }
  return weights;
}

}  // namespace

std::vector<double> compute_blend_weights(std::span<const std::vector<double>> errors,
                                          std::span<const std::int32_t> blocks, std::uint64_t key) {
  constexpr std::size_t kMaxBuckets = 256;
  constexpr int kBootstrapSampleCount = 64;
  constexpr double kRidge = 0.005;     // Distributes the weight among models of equal accuracy.
  constexpr double kMinWeight = 0.02;  // A smaller weight does not justify a model's time and size.
  const Eigen::Index model_count = std::ssize(errors);
  std::map<std::size_t, std::size_t> block_buckets;
  std::vector<Eigen::MatrixXd> bucket_grams;
  Eigen::VectorXd row_errors(model_count);
  for (std::size_t row = 0; row < errors[0].size(); ++row) {
    const std::size_t block = blocks.empty() ? row % kMaxBuckets : blocks[row];
    const std::size_t bucket = block_buckets.try_emplace(block, block_buckets.size() % kMaxBuckets).first->second;
    if (bucket == bucket_grams.size()) bucket_grams.emplace_back(Eigen::MatrixXd::Zero(model_count, model_count));
    for (Eigen::Index model = 0; model < model_count; ++model) row_errors[model] = errors[model][row];
    bucket_grams[bucket].noalias() += row_errors * row_errors.transpose();
  }

  Eigen::VectorXd weights = Eigen::VectorXd::Zero(model_count);
  for (int sample = 0; sample < kBootstrapSampleCount; ++sample) {
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(model_count, model_count);
    for (std::size_t draw = 0; draw < bucket_grams.size(); ++draw) {
      gram += bucket_grams[reduce_to_range(draw_random_bits(draw_random_bits(key, sample), draw), bucket_grams.size())];
    }
    gram.diagonal().array() += kRidge * gram.diagonal().minCoeff();
    weights += minimize_on_simplex(gram) / kBootstrapSampleCount;
  }
  weights = (weights.array() < kMinWeight).select(0, weights);
  weights /= weights.sum();
  return {weights.begin(), weights.end()};
}

}  // namespace tropofit::best
