// Random forests (Breiman 2001), extra trees (Geurts, Ernst and Wehenkel 2006) and boosted trees (Friedman 2002).
#pragma once

#include "learn/regressor.hpp"

namespace tropofit::forest {

Regressor make_regressor();
Regressor make_extra_trees_regressor();
Regressor make_boosted_regressor();

}  // namespace tropofit::forest
