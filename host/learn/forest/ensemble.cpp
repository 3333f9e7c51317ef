// Prediction, serialization and validation of a tree ensemble.
#include "learn/forest/ensemble.hpp"

#include <algorithm>
#include <ranges>
#include <type_traits>

#include "base/parallel.hpp"
#include "learn/forest/ranking.hpp"

namespace tropofit::forest {
namespace {

/// Trees, and the encoding of each feature that their thresholds refer to.
struct EncodedTrees {
  std::vector<Tree> trees;
  std::vector<FeatureEncoding> encodings;
};

/// A predictor that uses the first `tree_count` trees of a shared EncodedTrees.
class Ensemble final : public Predictor {
 public:
  Ensemble(std::shared_ptr<const EncodedTrees> encoded_trees, std::size_t tree_count, LeafAggregation aggregation)
      : encoded_trees_(std::move(encoded_trees)), tree_count_(tree_count), aggregation_(aggregation) {}

  [[nodiscard]] Buffer<double> predict(const Features& queries, const Backend& backend,
                                       const ProgressCallback& on_progress) const override {
    constexpr std::size_t kTraversalsPerCallback = std::size_t{1} << 27;  // About two seconds on one core.
    const Buffer<float> values = encode_features(queries, encoded_trees_->encodings);
    Buffer<double> sums;
    sums.reserve(queries.row_count);
    for (const auto block :
         std::span(values) | std::views::chunk(kTraversalsPerCallback / tree_count_ * queries.feature_count)) {
      sums.append_range(backend.forest->sum_leaves(get_trees(), block, queries.feature_count));
      on_progress(static_cast<double>(block.size()) / static_cast<double>(values.size()));
    }
    aggregation_.aggregate_sums(sums, tree_count_);
    return sums;
  }

  [[nodiscard]] double estimate_seconds_per_query() const override {
    constexpr double kSecondsPerTraversal = 1.5e-8;
    return kSecondsPerTraversal * static_cast<double>(tree_count_);
  }

  void save(const ArchiveGroupWriter& writer) const override {
    std::vector<std::int64_t> tree_starts{0};
    for (const Tree& tree : get_trees()) tree_starts.push_back(tree_starts.back() + std::ssize(tree));
    if (needs_float64(encoded_trees_->encodings)) {
      writer.write_array("values", flatten_nodes(tree_starts, [&](Node node) {
                           return decode_node_value(node, encoded_trees_->encodings);
                         }));
    } else {
      writer.write_array("values", flatten_nodes(tree_starts, [](Node node) { return node.value; }));
    }
    writer.write_array("links",
                       flatten_nodes(tree_starts, [](Node node) { return static_cast<std::int32_t>(node.link); }));
    writer.write_array("tree_starts", std::move(tree_starts));
    writer.write_array("base", std::vector{aggregation_.base});
  }

  [[nodiscard]] Formula to_formula() const override {
    return make_formula(formula::Trees{get_trees(), aggregation_.base, aggregation_.get_divisor(tree_count_),
                                       encoded_trees_->encodings},
                        {});
  }

  [[nodiscard]] std::size_t estimate_memory_bytes() const override {
    std::size_t node_count = 0;
    for (const Tree& tree : get_trees()) node_count += tree.size();
    // Loading holds the nodes and the file's arrays, whose values may be float64.
    return (needs_float64(encoded_trees_->encodings) ? 3 : 2) * sizeof(Node) * node_count;
  }

  [[nodiscard]] std::shared_ptr<const Predictor> make_for_grid_point(const GridPoint& point) const override {
    return std::make_shared<Ensemble>(encoded_trees_, static_cast<std::size_t>(point[0]), aggregation_);
  }

 private:
  [[nodiscard]] std::span<const Tree> get_trees() const { return std::span(encoded_trees_->trees).first(tree_count_); }

  /// Returns `projection(node)` for all nodes. `tree_starts` has each tree's first node index, then the node count.
  template <class Projection, class Value = std::invoke_result_t<Projection, Node>>
  [[nodiscard]] std::vector<Value> flatten_nodes(const std::vector<std::int64_t>& tree_starts,
                                                 Projection projection) const {
    std::vector<Value> values(tree_starts.back());
    for_each_index(tree_count_, [&](std::size_t tree) {
      std::ranges::transform(get_trees()[tree], values.begin() + tree_starts[tree], projection);
    });
    return values;
  }

  std::shared_ptr<const EncodedTrees> encoded_trees_;
  std::size_t tree_count_;
  LeafAggregation aggregation_;
};

/// Returns `tree` with its nodes in breadth-first order, which does not depend on the back end.
Tree sort_breadth_first(const Tree& tree) {
  Tree sorted_nodes;
  sorted_nodes.reserve(tree.size());
  sorted_nodes.push_back(tree[0]);
  for (std::size_t index = 0; index < sorted_nodes.size(); ++index) {
    const Node node = sorted_nodes[index];
    if (node.link == 0) continue;
    sorted_nodes[index].link = make_link(sorted_nodes.size(), node.get_feature());
    sorted_nodes.push_back(tree[node.get_left_child()]);
    sorted_nodes.push_back(tree[node.get_left_child() + 1]);
  }
  return sorted_nodes;
}

/// Adds the breakpoints that the float64 thresholds in `values` need to `encodings`, and returns the float32 node
/// values.
std::vector<float> encode_node_values(std::span<const double> values, std::span<const std::int32_t> links,
                                      std::vector<FeatureEncoding>& encodings) {
  const auto get_encoding = [&](std::size_t index) -> FeatureEncoding* {
    const Node node{0, static_cast<std::uint32_t>(links[index])};
    return node.link != 0 && node.get_feature() < encodings.size() ? &encodings[node.get_feature()] : nullptr;
  };
  for (std::size_t index = 0; index < values.size(); ++index) {
    FeatureEncoding* encoding = get_encoding(index);
    if (encoding != nullptr && !is_rounding_boundary(values[index])) encoding->breakpoints.push_back(values[index]);
  }
  for_each_index(encodings.size(), [&](std::size_t feature) {
    std::vector<double>& breakpoints = encodings[feature].breakpoints;
    std::ranges::sort(breakpoints);
    breakpoints.erase(std::ranges::unique(breakpoints).begin(), breakpoints.end());
  });
  std::vector<float> codes(values.size());
  for_each_row(values.size(), [&](std::size_t index) {
    const FeatureEncoding* encoding = get_encoding(index);
    codes[index] = encoding != nullptr ? encoding->encode_value(values[index]) : static_cast<float>(values[index]);
  });
  return codes;
}

}  // namespace

std::shared_ptr<const Predictor> make_ensemble(std::vector<Tree> trees, std::vector<FeatureEncoding> encodings,
                                               LeafAggregation aggregation) {
  for_each_index(trees.size(), [&](std::size_t tree) { trees[tree] = sort_breadth_first(trees[tree]); });
  const std::size_t tree_count = trees.size();
  return std::make_shared<Ensemble>(std::make_shared<const EncodedTrees>(std::move(trees), std::move(encodings)),
                                    tree_count, aggregation);
}

std::shared_ptr<const Predictor> load_ensemble(const ArchiveGroupReader& reader, std::size_t feature_count,
                                               std::size_t tree_count, bool is_sum) {
  const auto tree_starts = reader.take_array<std::int64_t>("tree_starts", tree_count + 1);
  reader.check_array(
      tree_starts[0] == 0 && std::ranges::adjacent_find(tree_starts, std::greater_equal()) == tree_starts.end(),
      "tree_starts", "does not ascend from 0");
  const auto links = reader.take_array<std::int32_t>("links", tree_starts.back());
  const auto encoded_trees =
      std::make_shared<EncodedTrees>(std::vector<Tree>(tree_count), std::vector<FeatureEncoding>(feature_count));
  const std::vector<float> values =
      reader.has_array_of_type<double>("values")
          ? encode_node_values(reader.take_finite_array<double>("values", tree_starts.back()), links,
                               encoded_trees->encodings)
          : reader.take_array<float>("values", tree_starts.back());
  for_each_index(tree_count, [&](std::size_t tree) {
    Tree& nodes = encoded_trees->trees[tree];
    nodes.resize(tree_starts[tree + 1] - tree_starts[tree]);
    bool is_valid = true;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const Node node{values[tree_starts[tree] + index], static_cast<std::uint32_t>(links[tree_starts[tree] + index])};
      const bool has_valid_link = (node.get_left_child() > index) & (node.get_left_child() + 1 < nodes.size()) &
                                  (node.get_feature() < feature_count);
      is_valid &= (node.link == 0) | has_valid_link;
      nodes[index] = node;
    }
    reader.check_array(is_valid, "links", "do not form trees");
  });
  return std::make_shared<Ensemble>(encoded_trees, tree_count,
                                    LeafAggregation{reader.take_finite_array<double>("base", 1)[0], is_sum});
}

}  // namespace tropofit::forest
