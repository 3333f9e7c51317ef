// Builds ONNX graphs from expressions. A tensor value is identified by its name.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace tropofit::graph {

using Value = std::string;
using Integers = std::vector<std::int64_t>;

inline constexpr const char* kMlDomain = "ai.onnx.ml";
inline constexpr auto kFloat32 = onnx::TensorProto::FLOAT, kFloat64 = onnx::TensorProto::DOUBLE,
                      kInt64 = onnx::TensorProto::INT64, kString = onnx::TensorProto::STRING;
/// Marks the dynamic row dimension of a shape.
inline constexpr std::int64_t kDynamicRowCount = -1;

/// An operator node in a graph. Converts implicitly to its output value.
class Node {
 public:
  explicit Node(onnx::NodeProto& node) : node_(&node) {}

  operator Value() const { return node_->output(0); }

  Node& set_ml_domain();
  /// Adds an attribute for the caller to fill.
  onnx::AttributeProto& add_attribute(const char* name, onnx::AttributeProto::AttributeType type);
  Node& set_attribute(const char* name, std::int64_t value);
  Node& set_attribute(const char* name, const Integers& values);

 private:
  onnx::NodeProto* node_;
};

class Graph {
 public:
  /// `name` is the prefix of the generated value names, so it must differ from the name of every enclosing graph.
  Graph(onnx::GraphProto& graph, const std::string& name);

  Value add_input(const Value& name, onnx::TensorProto::DataType type, const Integers& shape);
  void add_output(const Value& name, const Value& value, const Integers& shape);

  Value add_constant(std::span<const double> values, const Integers& shape);
  Value add_constant(std::span<const double> values) { return add_constant(values, {std::ssize(values)}); }
  Value add_scalar(double value) { return add_constant({&value, 1}, {}); }
  Value add_integers(const Integers& values);

  Node operator()(const char* type, const std::vector<Value>& inputs);
  Node add_cast(const Value& value, onnx::TensorProto::DataType type) {
    return (*this)("Cast", {value}).set_attribute("to", type);
  }
  /// Maps each row of `matrix` to a scalar, sequentially. `build_body` builds the subgraph for one row.
  Value add_scan(const Value& matrix, std::int64_t column_count,
                 const std::function<Value(Graph&, const Value& row)>& build_body);

 private:
  Value generate_name();

  onnx::GraphProto& graph_;
  int name_count_ = 0;
};

}  // namespace tropofit::graph
