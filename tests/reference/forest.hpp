// A reference regression tree with an exact split search in float64. It shares only the random draws with the engine.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

#include "backend/tree_math.hpp"
#include "reference/data.hpp"

namespace tropofit::reference {

class Tree {
 public:
  Tree(const Samples& samples, std::uint64_t key, int mtry, int min_leaf, bool is_extra_tree = false,
       int max_depth = INT32_MAX)
      : samples_(&samples),
        mtry_(mtry),
        min_leaf_(min_leaf),
        is_extra_tree_(is_extra_tree),
        weights_(samples.y.size()) {
    for (std::uint32_t draw = 0; draw < weights_.size(); ++draw) {
      weights_[is_extra_tree ? draw : forest::draw_bootstrap_row(key, draw, weights_.size())] += 1;
    }
    Rows rows;
    for (std::size_t row = 0; row < weights_.size(); ++row) {
      if (weights_[row] > 0) rows.push_back(row);
    }
    root_ = build_node(rows, forest::make_root_key(key), max_depth);
  }

  [[nodiscard]] double predict(const Vector& x) const {
    const Node* node = root_.get();
    while (node->left) node = x[node->feature] <= node->threshold ? node->left.get() : node->right.get();
    return node->mean;
  }

 private:
  using Rows = std::vector<std::size_t>;

  struct Node {
    double mean = 0, gain = 0, threshold = 0;
    std::size_t feature = 0;
    std::unique_ptr<Node> left, right;
  };

  /// Updates `node` if `feature` has a better split. Returns whether the feature varies in `rows`.
  bool update_best_split(Rows rows, std::size_t feature, double weight, std::uint32_t key, Node& node) const {
    const auto get_value = [&](std::size_t row) { return samples_->x[row][feature]; };
    std::ranges::sort(rows, {}, get_value);
    const double threshold = forest::draw_random_threshold(key, feature, static_cast<float>(get_value(rows.front())),
                                                           static_cast<float>(get_value(rows.back())));
    double left_weight = 0;
    double left_deviation = 0;
    for (int left_count = 1; left_count < std::ssize(rows); ++left_count) {
      const std::size_t row = rows[left_count - 1];
      left_weight += weights_[row];
      left_deviation += weights_[row] * (samples_->y[row] - node.mean);
      if (get_value(row) == get_value(rows[left_count]) || left_count < min_leaf_ ||
          std::ssize(rows) - left_count < min_leaf_) {
        continue;
      }
      if (is_extra_tree_ && !(get_value(row) <= threshold && threshold < get_value(rows[left_count]))) continue;
      const double gain = left_deviation * left_deviation * (1 / left_weight + 1 / (weight - left_weight));
      if (gain <= node.gain * (1 + 1e-9) + 1e-18) continue;
      node.gain = gain;
      node.feature = feature;
      node.threshold = is_extra_tree_ ? threshold : (get_value(row) + get_value(rows[left_count])) / 2;
    }
    return get_value(rows.front()) < get_value(rows.back());
  }

  [[nodiscard]] std::unique_ptr<Node> build_node(const Rows& rows, std::uint32_t key, int remaining_depth) const {
    auto node = std::make_unique<Node>();
    double weight = 0;
    for (const std::size_t row : rows) weight += weights_[row];
    for (const std::size_t row : rows) node->mean += weights_[row] * samples_->y[row] / weight;
    Rows features(samples_->x[0].size());
    std::iota(features.begin(), features.end(), 0);
    std::ranges::sort(features, {}, [&](std::size_t feature) { return forest::draw_feature_priority(key, feature); });
    int evaluated_feature_count = 0;
    for (const std::size_t feature : features) {
      evaluated_feature_count +=
          evaluated_feature_count < mtry_ && update_best_split(rows, feature, weight, key, *node) ? 1 : 0;
    }
    if (node->gain == 0 || remaining_depth == 0) return node;
    Rows left;
    Rows right;
    for (const std::size_t row : rows) {
      (samples_->x[row][node->feature] <= node->threshold ? left : right).push_back(row);
    }
    node->left = build_node(left, forest::make_child_key(key, false), remaining_depth - 1);
    node->right = build_node(right, forest::make_child_key(key, true), remaining_depth - 1);
    return node;
  }

  const Samples* samples_;
  int mtry_, min_leaf_;
  bool is_extra_tree_;
  Vector weights_;
  std::unique_ptr<Node> root_;
};

}  // namespace tropofit::reference
