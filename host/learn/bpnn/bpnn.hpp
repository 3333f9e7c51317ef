// A neural network with one tanh hidden layer, trained by Levenberg-Marquardt.
#pragma once

#include "learn/regressor.hpp"

namespace tropofit::bpnn {

Regressor make_regressor();

}  // namespace tropofit::bpnn
