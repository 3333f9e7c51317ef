// The general regression neural network (Specht 1991).
#pragma once

#include "learn/regressor.hpp"

namespace tropofit::grnn {

Regressor make_regressor();
/// Returns the GRNN with one spread per feature.
Regressor make_anisotropic_regressor();

}  // namespace tropofit::grnn
