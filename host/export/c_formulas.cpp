// Flattens formulas to parameter arrays, and generates the C functions that evaluate them.
#include "export/c_formulas.hpp"

#include <fmt/format.h>

#include <array>
#include <ranges>

namespace tropofit {
namespace {

constexpr std::array<std::string_view, std::variant_size_v<formula::Expression>> kEvaluatorNames{
    "evaluate_linear", "evaluate_kernel", "evaluate_network", "evaluate_trees"};

/// One C function body per expression type. `x` holds `count` features, and [`next`, `end`) holds the term's
/// parameters.
constexpr std::array<std::string_view, std::variant_size_v<formula::Expression>> kEvaluatorBodies{
    R"(  /* Parameters: the intercept, then the slopes. */
  double sum = *next++;
  for (int feature = 0; feature < count && next < end; ++feature) sum += *next++ * x[feature];
  return sum;
)",
    R"(  /* Parameters: the decay rate, then each pattern with its target.
     Weights are relative to the nearest pattern visited, so that they cannot all underflow. */
  const double rate = *next++;
  double min_square_distance = HUGE_VAL, weight_sum = 0, sum = 0;
  for (; next < end; next += count + 1) {
    double square_distance = 0, weight;
    for (int feature = 0; feature < count; ++feature) {
      square_distance += (x[feature] - next[feature]) * (x[feature] - next[feature]);
    }
    if (rate * (square_distance - min_square_distance) > 50) continue;
    weight = exp(-rate * fabs(square_distance - min_square_distance));
    if (square_distance < min_square_distance) {
      min_square_distance = square_distance;
      weight_sum = weight_sum * weight + 1;
      sum = sum * weight + next[count];
    } else {
      weight_sum += weight;
      sum += weight * next[count];
    }
  }
  return sum / weight_sum;
)",
    R"(  /* Parameters: the intercept, then each neuron's bias, input weights and output weight. */
  double sum = *next++;
  while (next < end) {
    double input = *next++;
    for (int feature = 0; feature < count; ++feature) input += *next++ * x[feature];
    sum += *next++ * tanh(input);
  }
  return sum;
)",
    R"(  /* Parameters: the base, the divisor, then the index of each tree's root.
     A link is 0 for a leaf, else (left child index << 6) | feature index. */
  const double base = *next++, divisor = *next++;
  double sum = 0;
  (void)count;
  while (next < end) {
    const size_t root = (size_t)*next++;
    size_t node = root;
    while (links[node] != 0) node = root + (links[node] >> 6) + ((node_value)x[links[node] & 63] > values[node]);
    sum += (double)values[node];
  }
  return base + sum / divisor;
)"};
static_assert(kFeatureBits == 6);

/// Returns a term's parameters in the order in which `kEvaluatorBodies` reads them.
struct ParameterFlattener {
  std::vector<double> operator()(const formula::Linear& linear) const {
    std::vector parameters{linear.intercept};
    parameters.append_range(linear.slopes);
    return parameters;
  }

  std::vector<double> operator()(const formula::Kernel& kernel) const {
    std::vector parameters{kernel.decay_rate};
    for (std::size_t row = 0; row < kernel.targets.size(); ++row) {
      parameters.append_range(std::span(kernel.training_rows.get_row(row), kernel.training_rows.feature_count));
      parameters.push_back(kernel.targets[row]);
    }
    return parameters;
  }

  std::vector<double> operator()(const formula::Network& network) const {
    std::vector parameters{network.intercept};
    const std::size_t neuron_count = network.biases.size();
    for (std::size_t neuron = 0; neuron < neuron_count; ++neuron) {
      parameters.push_back(network.biases[neuron]);
      for (std::size_t index = neuron; index < network.input_weights.size(); index += neuron_count) {
        parameters.push_back(network.input_weights[index]);
      }
      parameters.push_back(network.output_weights[neuron]);
    }
    return parameters;
  }

  std::vector<double> operator()(const formula::Trees& forest) const {
    std::vector parameters{forest.base, forest.divisor};
    for (const forest::Tree& tree : forest.trees) {
      parameters.push_back(static_cast<double>(std::exchange(node_count, node_count + tree.size())));
    }
    forests.push_back(forest);
    return parameters;
  }

  std::size_t& node_count;
  std::vector<formula::Trees>& forests;
};

}  // namespace

std::vector<double> FormulaGenerator::add_formula(const Formula& formula) {
  std::vector parameters{formula.intercept, formula.baseline_weight, static_cast<double>(formula.baseline_index)};
  for (const formula::Term& term : formula.terms) {
    const std::vector<DerivedFeature> features =
        term.derived_features.empty() ? make_identity_features(input_count_) : term.derived_features;
    const std::vector<double> term_parameters = std::visit(ParameterFlattener{node_count_, forests_}, term.expression);
    const double max_scaled_value = term.ranges.empty() ? 0
                                    : std::holds_alternative<formula::Kernel>(term.expression)
                                        ? formula::Kernel::kMaxScaledMagnitude
                                        : Range::kMaxScaledMagnitude;
    expression_indices_.insert(term.expression.index());
    feature_counts_.insert(features.size());
    parameters.insert(parameters.end(),
                      {static_cast<double>(term.expression.index()), term.weight, static_cast<double>(features.size()),
                       static_cast<double>(term_parameters.size()), max_scaled_value});
    for (const auto& [index, feature] : std::views::enumerate(features)) {
      const Range range = term.ranges.empty() ? Range() : term.ranges[index];
      parameters.insert(parameters.end(), {static_cast<double>(feature.input_index), feature.angular_frequency,
                                           feature.phase, range.get_midpoint(), range.get_half_width()});
    }
    parameters.append_range(term_parameters);
  }
  return parameters;
}

// If all terms have the same feature count, it is emitted as a literal so that the compiler can unroll the loops.
std::string FormulaGenerator::generate_functions() const {
  std::string definitions;
  std::string calls;
  for (const std::size_t expression_index : expression_indices_) {
    definitions +=
        fmt::format("static double {}(const double *x, int count, const double *next, const double *end) {{\n{}}}\n\n",
                    kEvaluatorNames[expression_index], kEvaluatorBodies[expression_index]);
    calls += fmt::format("    if (term[0] == {}) sum += term[1] * {}(x, count, next, next + (size_t)term[3]);\n",
                         expression_index, kEvaluatorNames[expression_index]);
  }
  return definitions +
         fmt::format(R"(/* Parameters: the intercept, the baseline's weight and input index, then the terms. */
static double evaluate_formula(const double *inputs, const double *next, const double *end) {{
  double sum = next[0] + next[1] * inputs[(int)next[2]];
  for (next += 3; next < end;) {{
    /* Term header: type, weight, feature count, parameter count, and the maximum scaled value (0: no scaling). */
    const double *term = next;
    const int count = {};
    double x[{}] = {{0}};
    next += 5;
    /* Per feature: input index, angular frequency (0: no sine), phase, and the midpoint and half-width of its range. */
    for (int feature = 0; feature < count; ++feature, next += 5) {{
      double value = inputs[(int)next[0]];
      if (next[1] != 0) value = sin(next[1] * value + next[2]);
      if (term[4] > 0) value = next[4] > 0 ? fmin(fmax((value - next[3]) / next[4], -term[4]), term[4]) : 0;
      x[feature] = value;
    }}
{}    next += (size_t)term[3];
  }}
  return sum;
}}

)",
                     feature_counts_.size() == 1 ? std::to_string(*feature_counts_.begin()) : "(int)term[2]",
                     feature_counts_.empty() ? 1 : *feature_counts_.rbegin(), calls);
}

}  // namespace tropofit
