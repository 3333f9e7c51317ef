// A regressor that cross-validates the other regressors within each fit's training rows and blends them.
#pragma once

#include "learn/regressor.hpp"

namespace tropofit::best {

Regressor make_regressor();

}  // namespace tropofit::best
