// The input values for which an exported model predicts.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "model/input_limits.hpp"

namespace tropofit {

/// The results of `get_accepted_range`, as [group][input]. The bounds are finite, so they also reject infinite inputs.
struct AcceptedRanges {
  std::vector<double> lows, highs;
};

inline AcceptedRanges tabulate_accepted_ranges(const ModelData& model) {
  constexpr double kMaxFinite = std::numeric_limits<double>::max();
  AcceptedRanges table;
  for (const GroupModel& group_model : model.group_models) {
    for (std::size_t input = 0; input < model.schema.features.size(); ++input) {
      const Range range = get_accepted_range(model.schema, group_model, input);
      table.lows.push_back(std::max(range.low, -kMaxFinite));
      table.highs.push_back(std::min(range.high, kMaxFinite));
    }
  }
  return table;
}

}  // namespace tropofit
