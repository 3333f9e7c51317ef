// Solves a batch of damped normal equations in float32.
//
// cuSOLVER's batched routines are not used because they do not guarantee that a system's result is independent of the
// other systems in the batch, and a fold's predictions must not depend on the other folds.
#pragma once

#include <cstddef>

#include "base/host_device.hpp"

namespace tropofit::cuda {

/// The system (F G F + `diagonal_jitter` diag(F G F) + `damping` I) x = `right_hand_side`, where F is diagonal. All
/// pointers are device pointers.
struct LinearSystem {
  const float* gram;           ///< G, column-major with leading dimension `size`. Only the lower triangle is read.
  const float* scale_factors;  ///< The diagonal of F.
  const float* right_hand_side;
  float damping;
  float* solution;  ///< Not finite unless the matrix is positive definite.
  bool is_skipped = false;
};

struct SystemShape {
  static constexpr int kTileSize = 64;

  int size;
  float diagonal_jitter;

  /// Returns the padded dimension, which includes one row for the right-hand side.
  [[nodiscard]] TROPOFIT_HOST_DEVICE int get_padded_size() const { return round_up(size + 1, kTileSize); }
  /// Returns the number of scratch floats per system.
  [[nodiscard]] TROPOFIT_HOST_DEVICE std::size_t get_scratch_size() const {
    return static_cast<std::size_t>(get_padded_size()) * get_padded_size() + kTileSize * kTileSize;
  }
};

void solve_systems(SystemShape shape, const LinearSystem* systems, unsigned system_count, float* scratch);

}  // namespace tropofit::cuda
