// The back-end interface of the back-propagation neural network (BPNN).
//
// The network's output is c + sum over h of v[h] tanh(b[h] + sum over i of w[i][h] x[i]). The weights are stored in the
// order w, b, v, c. J is the Jacobian of the outputs with respect to the weights, and r is targets minus outputs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "backend/marquardt_update.hpp"
#include "base/buffer.hpp"
#include "base/host_device.hpp"

namespace tropofit::bpnn {

inline constexpr int kMaxWeightCount = 8192;

struct Shape {
  int feature_count, neuron_count;

  /// `input` == `feature_count` selects the neuron's bias b.
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_input_weight_index(int input, int neuron) const {
    return input * neuron_count + neuron;
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_output_weight_index(int neuron) const {
    return (feature_count + 1) * neuron_count + neuron;
  }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_output_bias_index() const { return (feature_count + 2) * neuron_count; }
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_weight_count() const { return get_output_bias_index() + 1; }

  /// Returns the common factor of the column `weight_index` of J: v[h] for w and b, otherwise 1. Without these factors,
  /// the entries of J are in [-1, 1].
  [[nodiscard]] TROPOFIT_HOST_DEVICE float get_outer_factor(const float* weights, int weight_index) const {
    return weight_index < get_output_weight_index(0) ? weights[get_output_weight_index(weight_index % neuron_count)]
                                                     : 1;
  }
};

/// Returns the number of training rows that J'J is summed over.
inline std::size_t get_sample_row_count(Shape shape, std::size_t training_row_count) {
  // Using all rows changes the cross-validated RMS less than a new seed does. With 2 rows per weight, the fit stalls.
  constexpr std::size_t kRowsPerWeight = 12;
  constexpr std::size_t kMinRowCount = 4096;
  return std::min(training_row_count, std::max(kMinRowCount, kRowsPerWeight * shape.get_weight_count()));
}

/// Scaled features and targets. The training rows come first, shuffled, so any contiguous range of them is a random
/// sample. The validation rows follow.
struct ScaledRows {
  static constexpr int kRowsPerBlock = 128;

  int feature_count = 0;
  std::size_t training_row_count = 0;
  std::size_t row_count = 0;
  Buffer<float> values;  ///< [block][features, then target][row in block]. The last block is zero-padded.

  [[nodiscard]] TROPOFIT_HOST_DEVICE static std::size_t get_value_index(int feature_count, std::size_t row,
                                                                        int column) {
    return (row / kRowsPerBlock * (feature_count + 1) + column) * kRowsPerBlock + row % kRowsPerBlock;
  }
};

/// An opaque handle to ScaledRows in the back end's memory.
class LoadedRows {
 public:
  virtual ~LoadedRows() = default;
};

/// The initial state of one network.
struct NetworkStart {
  const LoadedRows* rows;  ///< Must outlive the batch.
  std::vector<float> weights;
  MarquardtState state;
};

/// A network's vectors, each with one entry per weight.
struct NetworkVectors {
  std::vector<float> best_weights;
  std::vector<float> descent;  ///< J'r over the training rows, at the current weights.
  std::vector<float> step;     ///< The last solution; not finite if the matrix was not positive definite.
};

/// The relative increment of the diagonal of J'J. It approximates the reduction of the eigenvalues by rounding errors.
inline constexpr float kDiagonalJitter = 2e-6F;

/// From this weight count on, the CPU solves for a step iteratively, which is faster than assembling J'J.
inline constexpr int kMinIterativeWeightCount = 200;

/// The floating-point operations of a fit's solves, for benchmarks.
struct SolverFlops {
  double matrix_flops = 0, vector_flops = 0;
};

/// Returns the operation count of one triangle of M'M, where M has `size` columns and `row_count` rows.
inline double count_gram_flops(double size, std::size_t row_count) {
  return size * size * static_cast<double>(row_count);
}
inline double count_cholesky_flops(double size) { return size * size * size / 3; }

/// Networks of equal shape that iterate synchronously. Their weights and states stay on the device, and each operation
/// skips stopped networks. A network's results are independent of the others in the batch. Only the thread that created
/// a batch may use it.
class Batch {
 public:
  virtual ~Batch() = default;
  /// Computes the losses and J'r at the trial weights, which equal the initial weights until the first solve.
  virtual void evaluate_trials() = 0;
  /// Calls `MarquardtState::accept_or_reject` and applies its decision.
  virtual void apply_update_rule() = 0;
  /// Solves (A + damping I) step = J'r, and sets the trial weights. A is J'J over the state's sample of rows, scaled by
  /// training_row_count / sample_row_count. The step may be an iterate of conjugate gradients instead of the solution.
  virtual void solve_steps() = 0;

  /// `get_states` and `get_vectors` block until the preceding operations have completed.
  [[nodiscard]] virtual std::vector<MarquardtState> get_states() const = 0;
  [[nodiscard]] virtual std::vector<NetworkVectors> get_vectors() const = 0;
  /// Returns the number of iterations to run between calls of `get_states`.
  [[nodiscard]] virtual int get_poll_interval() const = 0;
  /// Returns the operations of one network's solves so far. `state` is its current state. The default is that of direct
  /// solves.
  [[nodiscard]] virtual SolverFlops count_solver_flops(std::size_t /*network_index*/, Shape shape,
                                                       const MarquardtState& state) const {
    return {state.iteration_count * count_gram_flops(shape.get_weight_count(), state.sample_row_count),
            state.solve_count * count_cholesky_flops(shape.get_weight_count())};
  }
};

class Operations {
 public:
  virtual ~Operations() = default;
  [[nodiscard]] virtual std::unique_ptr<LoadedRows> load_rows(ScaledRows rows) const = 0;
  /// Returns the number of networks of `shape` per work unit, which is equal on all devices of the same type.
  [[nodiscard]] virtual std::size_t get_unit_size(Shape shape) const = 0;
  /// Returns the number of networks of `shape` that fit in the device's current workspace; at least 1.
  [[nodiscard]] virtual std::size_t get_batch_size(Shape shape) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Batch> make_batch(Shape shape,
                                                          std::span<const NetworkStart> networks) const = 0;
  /// Returns the network's output for each row.
  [[nodiscard]] virtual Buffer<float> compute_outputs(Shape shape, std::span<const float> weights,
                                                      const ScaledRows& rows) const = 0;
};

}  // namespace tropofit::bpnn
