// The kinds of hold-out validation: by station and by day.
#pragma once

#include <array>

namespace tropofit {

struct HoldoutKind {
  const char* fold_key;     ///< The value of `--fold-by`.
  const char* split;        ///< The split's name in scores.csv and in a model file.
  const char* description;  ///< The phrase used in messages.
};

inline constexpr std::array kHoldoutKinds{HoldoutKind{"station", "new_station", "at unseen stations"},
                                          HoldoutKind{"day", "new_day", "on unseen days"}};
inline constexpr std::size_t kDayHoldoutIndex = 1;

}  // namespace tropofit
