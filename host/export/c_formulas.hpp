// Formulas as an array of parameters, and the C functions that evaluate it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "learn/formula.hpp"

namespace tropofit {

class FormulaGenerator {
 public:
  explicit FormulaGenerator(int input_count) : input_count_(input_count) {}

  /// Returns the parameters of `formula`. Call once per group model, in order.
  std::vector<double> add_formula(const Formula& formula);

  /// Returns the forests of all added formulas. The caller must emit their nodes as the C arrays "values", of type
  /// "node_value", and "links".
  [[nodiscard]] const std::vector<formula::Trees>& get_forests() const { return forests_; }
  /// Returns C source that ends with evaluate_formula(inputs, next, end), which takes one group model's parameters.
  [[nodiscard]] std::string generate_functions() const;

 private:
  int input_count_;
  std::set<std::size_t> expression_indices_, feature_counts_;
  std::size_t node_count_ = 0;
  std::vector<formula::Trees> forests_;
};

}  // namespace tropofit
