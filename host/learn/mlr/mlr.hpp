// Multiple linear regression.
#pragma once

#include "learn/regressor.hpp"

namespace tropofit::mlr {

Regressor make_regressor();

}  // namespace tropofit::mlr
