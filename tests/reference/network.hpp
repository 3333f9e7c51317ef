// A reference network and textbook Levenberg-Marquardt in float64: all rows in J'J, and damping factors of 10.
#pragma once

#include <Eigen/Cholesky>
#include <cmath>

#include "reference/data.hpp"

namespace tropofit::reference {

/// `weights` has the engine's layout: [input][neuron], the hidden biases, the output weights and the output bias.
struct Network {
  int feature_count, hidden_count;
  Eigen::VectorXd weights;

  [[nodiscard]] double compute_activation(const Vector& x, int neuron) const {
    double sum = weights[feature_count * hidden_count + neuron];
    for (int input = 0; input < feature_count; ++input) sum += weights[input * hidden_count + neuron] * x[input];
    return std::tanh(sum);
  }

  [[nodiscard]] double compute_output(const Vector& x) const {
    double sum = weights[weights.size() - 1];
    for (int neuron = 0; neuron < hidden_count; ++neuron) {
      sum += weights[(feature_count + 1) * hidden_count + neuron] * compute_activation(x, neuron);
    }
    return sum;
  }

  [[nodiscard]] Eigen::VectorXd compute_residuals(const Samples& samples) const {
    Eigen::VectorXd result(samples.y.size());
    for (int row = 0; row < result.size(); ++row) result[row] = samples.y[row] - compute_output(samples.x[row]);
    return result;
  }

  [[nodiscard]] Eigen::MatrixXd compute_jacobian(const Samples& samples) const {
    Eigen::MatrixXd result = Eigen::MatrixXd::Ones(std::ssize(samples.y), weights.size());
    for (int neuron = 0; neuron < hidden_count; ++neuron) {
      for (int row = 0; row < result.rows(); ++row) {
        const double value = compute_activation(samples.x[row], neuron);
        const double slope = weights[(feature_count + 1) * hidden_count + neuron] * (1 - value * value);
        for (int input = 0; input < feature_count; ++input) {
          result(row, input * hidden_count + neuron) = slope * samples.x[row][input];
        }
        result(row, feature_count * hidden_count + neuron) = slope;
        result(row, (feature_count + 1) * hidden_count + neuron) = value;
      }
    }
    return result;
  }

  [[nodiscard]] Eigen::VectorXd compute_finite_differences(const Vector& x) const {
    constexpr double kStep = 1e-6;
    Eigen::VectorXd result(weights.size());
    for (int weight_index = 0; weight_index < weights.size(); ++weight_index) {
      Network incremented_network = *this;
      Network decremented_network = *this;
      incremented_network.weights[weight_index] += kStep;
      decremented_network.weights[weight_index] -= kStep;
      result[weight_index] =
          (incremented_network.compute_output(x) - decremented_network.compute_output(x)) / (2 * kStep);
    }
    return result;
  }
};

inline Eigen::VectorXd solve_damped_system(Eigen::MatrixXd gram, double damping, const Eigen::VectorXd& descent) {
  gram.diagonal().array() += damping;
  return gram.llt().solve(descent);
}

/// Returns the network of minimum validation error. Stops after 6 iterations without an improvement of 0.01 %.
inline Network train_network(Network network, const Samples& training, const Samples& validation) {
  Network best_network = network;
  double last_improved_error = network.compute_residuals(validation).norm();
  double damping = 1e-3;
  for (int iteration = 0, stalled_count = 0; iteration < 2000 && stalled_count < 6; ++iteration) {
    const Eigen::MatrixXd jacobian = network.compute_jacobian(training);
    const Eigen::VectorXd residuals = network.compute_residuals(training);
    const Eigen::MatrixXd gram = jacobian.transpose() * jacobian;
    Network trial_network = network;
    for (;; damping *= 10) {
      if (damping > 1e10) return best_network;
      trial_network.weights = network.weights + solve_damped_system(gram, damping, jacobian.transpose() * residuals);
      if (trial_network.compute_residuals(training).norm() < residuals.norm()) break;
    }
    damping /= 10;
    network = trial_network;
    const double error = network.compute_residuals(validation).norm();
    if (error < best_network.compute_residuals(validation).norm()) best_network = network;
    stalled_count = error < last_improved_error * (1 - 1e-4) ? 0 : stalled_count + 1;
    if (stalled_count == 0) last_improved_error = error;
  }
  return best_network;
}

}  // namespace tropofit::reference
