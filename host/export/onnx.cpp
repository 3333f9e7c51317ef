// Translates a model's formulas, input validation and metadata to ONNX.
#include "export/onnx.hpp"

#include <fmt/format.h>

#include <climits>
#include <cmath>
#include <ranges>

#include "base/file_io.hpp"
#include "base/json.hpp"
#include "export/accepted_ranges.hpp"
#include "export/group_labels.hpp"
#include "export/onnx_graph.hpp"
#include "learn/formula.hpp"

namespace tropofit {
namespace {

using graph::Graph;
using graph::Integers;
using graph::Value;
using Attribute = onnx::AttributeProto;

constexpr int kIrVersion = 8, kOpsetVersion = 17, kMlOpsetVersion = 3;

void check_file_size(std::size_t bytes) {
  if (bytes < INT_MAX) return;
  throw InputError("this model requires over 2 GB, the limit of an ONNX file. Export it as C instead, with -o NAME.c");
}

/// Returns a lower bound on the serialised size of `expression`.
std::size_t estimate_min_bytes(const formula::Expression& expression) {
  constexpr std::size_t kBytesPerNode = 32;  // Mean of splits and leaves, if each integer takes one byte.
  if (const auto* kernel = std::get_if<formula::Kernel>(&expression)) {
    return sizeof(double) * (kernel->training_rows.values.size() + kernel->targets.size());
  }
  std::size_t bytes = 0;
  if (const auto* forest = std::get_if<formula::Trees>(&expression)) {
    for (const forest::Tree& tree : forest->trees) bytes += kBytesPerNode * tree.size();
  }
  return bytes;
}

/// Adds the nodes that compute one unweighted term. The input rows must have no missing features.
class TermWriter {
 public:
  TermWriter(Graph& graph, const formula::Term& term, const Value& inputs)
      : graph_(graph),
        ranges_(term.ranges),
        rows_(term.derived_features.empty() ? inputs : write_derived_features(term.derived_features, inputs)) {}

  Value operator()(const formula::Linear& linear) {
    return graph_(
        "Add",
        {graph_("MatMul", {write_scaled_features(Range::kMaxScaledMagnitude), graph_.add_constant(linear.slopes)}),
         graph_.add_scalar(linear.intercept)});
  }

  Value operator()(const formula::Network& network) {
    const Value input_weights =
        graph_.add_constant(network.input_weights, {get_feature_count(), std::ssize(network.biases)});
    const Value sums =
        graph_("Add", {graph_("MatMul", {write_scaled_features(Range::kMaxScaledMagnitude), input_weights}),
                       graph_.add_constant(network.biases)});
    return graph_("Add", {graph_("MatMul", {graph_("Tanh", {sums}), graph_.add_constant(network.output_weights)}),
                          graph_.add_scalar(network.intercept)});
  }

  // Softmax subtracts the largest exponent, so the weights cannot all underflow.
  Value operator()(const formula::Kernel& kernel) {
    const std::size_t pattern_count = kernel.targets.size();
    std::vector<double> transposed_patterns(kernel.training_rows.values.size());
    for (std::size_t index = 0; index < transposed_patterns.size(); ++index) {
      transposed_patterns[index] = kernel.training_rows.get_row(index % pattern_count)[index / pattern_count];
    }
    const Value patterns = graph_.add_constant(transposed_patterns, {get_feature_count(), std::ssize(kernel.targets)});
    const Value targets = graph_.add_constant(kernel.targets);
    return graph_.add_scan(
        write_scaled_features(formula::Kernel::kMaxScaledMagnitude), get_feature_count(),
        [&](Graph& body, const Value& query) -> Value {
          const Value differences = body("Sub", {patterns, body("Unsqueeze", {query, body.add_integers({1})})});
          const Value squared_distances =
              body("ReduceSum", {body("Mul", {differences, differences}), body.add_integers({0})})
                  .set_attribute("keepdims", 0);
          return body(
              "MatMul",
              {body("Softmax", {body("Mul", {squared_distances, body.add_scalar(-kernel.decay_rate)})}), targets});
        });
  }

  // For float32 thresholds, features are rounded to float32 and cast back, so that leaves are summed in float64.
  Value operator()(const formula::Trees& forest) {
    const bool is_float64 = forest::needs_float64(forest.encodings);
    const Value rounded_features =
        is_float64 ? rows_ : Value(graph_.add_cast(graph_.add_cast(rows_, graph::kFloat32), graph::kFloat64));
    graph::Node ensemble =
        graph_("TreeEnsembleRegressor", {rounded_features}).set_ml_domain().set_attribute("n_targets", 1);
    const auto add_integer_list = [&](const char* name) {
      return ensemble.add_attribute(name, Attribute::INTS).mutable_ints();
    };
    auto *tree_ids = add_integer_list("nodes_treeids"), *node_ids = add_integer_list("nodes_nodeids"),
         *feature_ids = add_integer_list("nodes_featureids"), *left_child_ids = add_integer_list("nodes_truenodeids"),
         *right_child_ids = add_integer_list("nodes_falsenodeids"), *leaf_tree_ids = add_integer_list("target_treeids"),
         *leaf_node_ids = add_integer_list("target_nodeids"), *leaf_target_ids = add_integer_list("target_ids");
    Attribute& modes = ensemble.add_attribute("nodes_modes", Attribute::STRINGS);
    Attribute& thresholds = is_float64 ? ensemble.add_attribute("nodes_values_as_tensor", Attribute::TENSOR)
                                       : ensemble.add_attribute("nodes_values", Attribute::FLOATS);
    Attribute& leaf_values = ensemble.add_attribute("target_weights", Attribute::FLOATS);
    for (const auto& [tree_index, tree] : std::views::enumerate(forest.trees)) {
      for (const auto& [index, node] : std::views::enumerate(tree)) {
        const bool is_leaf = node.link == 0;
        tree_ids->Add(tree_index);
        node_ids->Add(index);
        feature_ids->Add(node.get_feature());
        left_child_ids->Add(node.get_left_child());
        right_child_ids->Add(is_leaf ? 0 : node.get_left_child() + 1);
        modes.add_strings(is_leaf ? "LEAF" : "BRANCH_LEQ");
        if (is_float64) {
          thresholds.mutable_t()->add_double_data(is_leaf ? 0 : forest::decode_node_value(node, forest.encodings));
        } else {
          thresholds.add_floats(is_leaf ? 0 : node.value);
        }
        if (!is_leaf) continue;
        leaf_tree_ids->Add(tree_index);
        leaf_node_ids->Add(index);
        leaf_target_ids->Add(0);
        leaf_values.add_floats(node.value);
      }
    }
    if (is_float64) {
      thresholds.mutable_t()->set_data_type(graph::kFloat64);
      thresholds.mutable_t()->add_dims(tree_ids->size());
    }
    const Value sums = graph_("Reshape", {graph_.add_cast(ensemble, graph::kFloat64), graph_.add_integers({-1})});
    return graph_("Add", {graph_("Div", {sums, graph_.add_scalar(forest.divisor)}), graph_.add_scalar(forest.base)});
  }

 private:
  [[nodiscard]] std::int64_t get_feature_count() const { return std::ssize(ranges_); }

  Value write_derived_features(const std::vector<DerivedFeature>& derived_features, const Value& inputs) {
    Integers columns;
    std::vector<double> angular_frequencies, phases, identity_mask;
    for (const DerivedFeature& feature : derived_features) {
      columns.push_back(feature.input_index);
      angular_frequencies.push_back(feature.angular_frequency);
      phases.push_back(feature.phase);
      identity_mask.push_back(feature.angular_frequency == 0 ? 1 : 0);
    }
    Value gathered = graph_("Gather", {inputs, graph_.add_integers(columns)}).set_attribute("axis", 1);
    if (!std::ranges::contains(identity_mask, 0)) return gathered;
    // An identity feature has angular frequency and phase 0, so its sine term is 0.
    const Value sines =
        graph_("Sin", {graph_("Add", {graph_("Mul", {gathered, graph_.add_constant(angular_frequencies)}),
                                      graph_.add_constant(phases)})});
    return graph_("Add", {sines, graph_("Mul", {gathered, graph_.add_constant(identity_mask)})});
  }

  Value write_scaled_features(double max_scaled_value) {
    std::vector<double> midpoints, half_widths;
    for (const Range& range : ranges_) {
      midpoints.push_back(range.get_midpoint());
      half_widths.push_back(range.high > range.low ? range.get_half_width() : INFINITY);
    }
    const Value unclipped =
        graph_("Div", {graph_("Sub", {rows_, graph_.add_constant(midpoints)}), graph_.add_constant(half_widths)});
    return graph_("Clip", {unclipped, graph_.add_scalar(-max_scaled_value), graph_.add_scalar(max_scaled_value)});
  }

  Graph& graph_;
  const std::vector<Range>& ranges_;
  Value rows_;
};

Value write_formula(Graph& graph, const Formula& formula, const Value& rows) {
  const Value baseline =
      graph("Reshape", {graph("Gather", {rows, graph.add_integers({formula.baseline_index})}).set_attribute("axis", 1),
                        graph.add_integers({-1})});
  Value sum = graph("Add", {graph("Mul", {baseline, graph.add_scalar(formula.baseline_weight)}),
                            graph.add_scalar(formula.intercept)});
  for (const formula::Term& term : formula.terms) {
    const Value value = std::visit(TermWriter(graph, term, rows), term.expression);
    sum = graph("Add", {sum, graph("Mul", {value, graph.add_scalar(term.weight)})});
  }
  return sum;
}

/// Features other than longitudes have a NaN start, so both comparisons are false and they are unchanged.
Value wrap_longitudes(Graph& graph, const Schema& schema, const Value& rows) {
  if (std::ranges::all_of(schema.longitude_starts, [](double start) { return std::isnan(start); })) return rows;
  const Value starts = graph.add_constant(schema.longitude_starts);
  const Value period = graph.add_scalar(360);
  const Value is_outside =
      graph("Or", {graph("Less", {rows, starts}), graph("GreaterOrEqual", {rows, graph("Add", {starts, period})})});
  const Value period_count = graph("Floor", {graph("Div", {graph("Sub", {rows, starts}), period})});
  return graph("Where", {is_outside, graph("Sub", {rows, graph("Mul", {period_count, period})}), rows});
}

/// Returns a tensor with the index of each row's group model, or -1 if the group has no model.
Value write_group_indices(Graph& graph, const ModelData& model) {
  const auto integer_labels = parse_integer_groups(model);
  graph::Node encoder =
      graph("LabelEncoder",
            {graph.add_input("group", integer_labels ? graph::kInt64 : graph::kString, {graph::kDynamicRowCount})})
          .set_ml_domain()
          .set_attribute("default_int64", -1);
  if (integer_labels) {
    return encoder.set_attribute("keys_int64s", *integer_labels)
        .set_attribute("values_int64s",
                       Integers(std::from_range, std::views::iota(std::int64_t{0}, std::ssize(model.group_models))));
  }
  const auto spellings = map_group_spellings(model);
  Attribute& labels = encoder.add_attribute("keys_strings", Attribute::STRINGS);
  for (const std::string& spelling : spellings | std::views::keys) labels.add_strings(spelling);
  return encoder.set_attribute("values_int64s", Integers(std::from_range, spellings | std::views::values));
}

/// Returns a tensor that is true for each row whose inputs are all within the accepted ranges of its group model.
/// `group_indices` is empty for an ungrouped model.
Value write_input_validation(Graph& graph, const ModelData& model, const Value& rows, const Value& group_indices) {
  const std::int64_t feature_count = std::ssize(model.schema.features);
  const auto select_bounds = [&](const std::vector<double>& bounds) -> Value {
    Value table = graph.add_constant(bounds, {std::ssize(model.group_models), feature_count});
    return group_indices.empty() ? table : graph("Gather", {table, group_indices});
  };
  const AcceptedRanges accepted_ranges = tabulate_accepted_ranges(model);
  const Value is_inside = graph("And", {graph("GreaterOrEqual", {rows, select_bounds(accepted_ranges.lows)}),
                                        graph("LessOrEqual", {rows, select_bounds(accepted_ranges.highs)})});
  const Value inside_count = graph("ReduceSum", {graph.add_cast(is_inside, graph::kInt64), graph.add_integers({1})})
                                 .set_attribute("keepdims", 0);
  return graph("Equal", {inside_count, graph.add_integers({feature_count})});
}

// Each group model gathers its valid rows and scatters its predictions into a tensor of NaNs. Runtimes fail on an empty
// batch, so every group model also gets a padding row, which is sliced off at the end.
void write_graph(Graph graph, const ModelData& model) {
  const std::int64_t feature_count = std::ssize(model.schema.features);
  const Value inputs = graph.add_input("features", graph::kFloat64, {graph::kDynamicRowCount, feature_count});
  const Value group_indices = model.schema.group_by.empty() ? "" : write_group_indices(graph, model);
  const Value is_valid = write_input_validation(graph, model, inputs, group_indices);

  const Value padding_row = graph.add_constant(std::vector<double>(feature_count), {1, feature_count});
  const Value rows =
      graph("Concat", {wrap_longitudes(graph, model.schema, inputs), padding_row}).set_attribute("axis", 0);
  const Value row_count = graph("Shape", {inputs}).set_attribute("end", 1);
  std::vector<Value> row_indices, group_predictions;
  for (const auto& [group_index, group_model] : std::views::enumerate(model.group_models)) {
    const Value is_selected =
        group_indices.empty()
            ? is_valid
            : graph("And", {is_valid, graph("Equal", {group_indices, graph.add_integers({group_index})})});
    const Value selected_rows = graph("Squeeze", {graph("NonZero", {is_selected}), graph.add_integers({0})});
    row_indices.push_back(graph("Concat", {selected_rows, row_count}).set_attribute("axis", 0));
    group_predictions.push_back(
        write_formula(graph, group_model.predictor->to_formula(), graph("Gather", {rows, row_indices.back()})));
  }
  const Value nan_values = graph("Expand", {graph.add_scalar(NAN), graph("Shape", {rows}).set_attribute("end", 1)});
  Value values = graph("Concat", group_predictions).set_attribute("axis", 0);
  if (std::isfinite(model.schema.target_minimum)) {
    values = graph("Max", {values, graph.add_scalar(model.schema.target_minimum)});
  }
  const Value predictions =
      graph("ScatterElements", {nan_values, graph("Concat", row_indices).set_attribute("axis", 0), values});
  graph.add_output("prediction", graph("Slice", {predictions, graph.add_integers({0}), row_count}),
                   {graph::kDynamicRowCount});
}

Json convert_scores_to_json(const ModelScores& scores) {
  Json splits = Json::object();
  for (const auto& [split, split_scores] : {std::pair("cv", scores.cv), std::pair("fit", scores.fit)}) {
    if (split_scores.n > 0) {
      splits[split] = {{"n", split_scores.n},
                       {"bias", split_scores.bias},
                       {"std", split_scores.std},
                       {"rms", split_scores.rms},
                       {"r", split_scores.r}};
    }
  }
  return splits;
}

void write_metadata(onnx::ModelProto& model_proto, const ModelData& model) {
  Json group_models = Json::array();
  for (const GroupModel& group_model : model.group_models) {
    Json ranges = Json::array();
    for (const Range& range : group_model.ranges) ranges.push_back({range.low, range.high});
    group_models.push_back({{"group", group_model.label},
                            {"settings", get_settings(*model.regressor, group_model.point)},
                            {"ranges", ranges},
                            {"scores", convert_scores_to_json(group_model.scores)}});
  }
  const Schema& schema = model.schema;
  const Json metadata{{"regressor", model.regressor->name},
                      {"features", schema.features},
                      {"units", schema.units},
                      {"target", schema.target},
                      {"target_units", schema.target_units},
                      {"target_minimum", std::isfinite(schema.target_minimum) ? Json(schema.target_minimum) : Json()},
                      {"group_by", schema.group_by},
                      {"height_datum", schema.height_datum},
                      {"scores", convert_scores_to_json(model.scores)},
                      {"parts", group_models}};
  for (const auto& item : metadata.items()) {
    onnx::StringStringEntryProto& entry = *model_proto.add_metadata_props();
    entry.set_key(item.key());
    entry.set_value(serialize_json(item.value()));
  }
}

}  // namespace

void write_onnx(const Model& model, const std::filesystem::path& path) {
  std::size_t min_bytes = 0;
  for (const GroupModel& group_model : model.data().group_models) {
    for (const formula::Term& term : group_model.predictor->to_formula().terms) {
      check_file_size(min_bytes += estimate_min_bytes(term.expression));
    }
  }
  onnx::ModelProto model_proto;
  model_proto.set_ir_version(kIrVersion);
  model_proto.set_producer_name("tropofit");
  model_proto.set_producer_version(TROPOFIT_VERSION);
  for (const auto& [domain, version] : {std::pair("", kOpsetVersion), {graph::kMlDomain, kMlOpsetVersion}}) {
    onnx::OperatorSetIdProto& operators = *model_proto.add_opset_import();
    operators.set_domain(domain);
    operators.set_version(version);
  }
  write_metadata(model_proto, model.data());
  write_graph(Graph(*model_proto.mutable_graph(), model.regressor()), model.data());
  check_file_size(model_proto.ByteSizeLong());
  write_text_atomically(path, model_proto.SerializeAsString());
}

}  // namespace tropofit
