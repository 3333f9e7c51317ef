// Appends nodes, constants, inputs and outputs to an ONNX graph.
#include "export/onnx_graph.hpp"

#include <bit>

namespace tropofit::graph {
namespace {

void set_value_info(onnx::ValueInfoProto& info, const Value& name, onnx::TensorProto::DataType type,
                    const Integers& shape) {
  info.set_name(name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  onnx::TensorShapeProto& extents = *tensor.mutable_shape();
  for (const std::int64_t extent : shape) {
    if (extent == kDynamicRowCount) {
      extents.add_dim()->set_dim_param("rows");
    } else {
      extents.add_dim()->set_dim_value(extent);
    }
  }
}

template <class T>
Value fill_tensor(onnx::TensorProto& tensor, const Value& name, std::span<const T> values, const Integers& shape) {
  static_assert(std::endian::native == std::endian::little, "ONNX stores raw data in little-endian order");
  tensor.set_name(name);
  tensor.set_data_type(std::is_integral_v<T> ? kInt64 : kFloat64);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes()));
  return name;
}

}  // namespace

Node& Node::set_ml_domain() {
  node_->set_domain(kMlDomain);
  return *this;
}

onnx::AttributeProto& Node::add_attribute(const char* name, onnx::AttributeProto::AttributeType type) {
  onnx::AttributeProto& attribute = *node_->add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

Node& Node::set_attribute(const char* name, std::int64_t value) {
  add_attribute(name, onnx::AttributeProto::INT).set_i(value);
  return *this;
}

Node& Node::set_attribute(const char* name, const Integers& values) {
  add_attribute(name, onnx::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  return *this;
}

Graph::Graph(onnx::GraphProto& graph, const std::string& name) : graph_(graph) { graph.set_name(name); }

Value Graph::add_input(const Value& name, onnx::TensorProto::DataType type, const Integers& shape) {
  set_value_info(*graph_.add_input(), name, type, shape);
  return name;
}

void Graph::add_output(const Value& name, const Value& value, const Integers& shape) {
  (*this)("Identity", {value});
  graph_.mutable_node()->rbegin()->set_output(0, name);
  set_value_info(*graph_.add_output(), name, kFloat64, shape);
}

Value Graph::add_constant(std::span<const double> values, const Integers& shape) {
  return fill_tensor(*graph_.add_initializer(), generate_name(), values, shape);
}

Value Graph::add_integers(const Integers& values) {
  return fill_tensor(*graph_.add_initializer(), generate_name(), std::span(values), {std::ssize(values)});
}

Node Graph::operator()(const char* type, const std::vector<Value>& inputs) {
  onnx::NodeProto& node = *graph_.add_node();
  node.set_op_type(type);
  for (const Value& input : inputs) node.add_input(input);
  node.add_output(generate_name());
  return Node(node);
}

Value Graph::add_scan(const Value& matrix, std::int64_t column_count,
                      const std::function<Value(Graph&, const Value&)>& build_body) {
  Node node = (*this)("Scan", {matrix}).set_attribute("num_scan_inputs", 1);
  Graph body_graph(*node.add_attribute("body", onnx::AttributeProto::GRAPH).mutable_g(), generate_name());
  const Value row = body_graph.add_input(body_graph.generate_name(), kFloat64, {column_count});
  body_graph.add_output(body_graph.generate_name(), build_body(body_graph, row), {});
  return node;
}

Value Graph::generate_name() { return graph_.name() + '_' + std::to_string(++name_count_); }

}  // namespace tropofit::graph
