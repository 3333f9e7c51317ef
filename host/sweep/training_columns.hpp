// Loads the target, the features and the baselines of a sweep or a training run in the model's units.
#pragma once

#include <vector>

#include "options/resolve_options.hpp"
#include "preprocess/column_resolver.hpp"

namespace tropofit {

struct TrainingColumns {
  QuantityColumn target;
  std::vector<QuantityColumn> features;
  std::vector<QuantityColumn> baselines;  ///< In the target's unit.
  /// The original unit of the first baseline if it was converted to the unit of a user-defined target; otherwise empty.
  /// Such a baseline is scored but cannot be a model input, because the model would expect a unit that the user's
  /// tables do not have.
  std::string baseline_source_unit;
};

/// Throws an InputError for a column in a wrong unit.
TrainingColumns load_training_columns(ColumnLoader& columns, const ColumnOptions& options,
                                      const std::vector<Baseline>& baselines);

}  // namespace tropofit
