// Formats `Prediction::flags` as text.
#include <ranges>

#include "tropofit/model.hpp"

namespace tropofit {

std::string format_prediction_flags(std::uint8_t flags) {
  std::string text;
  for (const auto& [bit, name] : std::views::enumerate(kPredictionFlagNames)) {
    if (((flags >> bit) & 1) == 0) continue;
    if (!text.empty()) text += '+';
    text += name;
  }
  return text;
}

}  // namespace tropofit
