// Converts results to tables.
#pragma once

#include "tropofit/results.hpp"

namespace tropofit {

/// Returns the contents of predictions.h5.
Table make_prediction_table(const Results& results);

}  // namespace tropofit
