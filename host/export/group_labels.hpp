// The group labels that an exported model accepts.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "model/model_data.hpp"
#include "preprocess/station_names.hpp"

namespace tropofit {

/// Returns the group labels as integers, or std::nullopt unless all are canonical integers, as months are.
inline std::optional<std::vector<std::int64_t>> parse_integer_groups(const ModelData& model) {
  std::vector<std::int64_t> integer_labels;
  for (const GroupModel& group_model : model.group_models) {
    std::int64_t& integer_label = integer_labels.emplace_back();
    std::from_chars(group_model.label.data(), group_model.label.data() + group_model.label.size(), integer_label);
    if (std::to_string(integer_label) != group_model.label) return std::nullopt;
  }
  return integer_labels;
}

/// Maps each accepted spelling to the index of its group model: the label and, for a station, its common variants.
inline std::map<std::string, std::int64_t> map_group_spellings(const ModelData& model) {
  std::map<std::string, std::int64_t> index_by_spelling;
  for (const auto& [index, group_model] : std::views::enumerate(model.group_models)) {
    index_by_spelling.emplace(group_model.label, index);
  }
  if (!model.schema.groups_are_stations) return index_by_spelling;
  for (const auto& [index, group_model] : std::views::enumerate(model.group_models)) {
    for (const std::string& spelling : list_station_spellings(group_model.label)) {
      if (normalize_station_name(spelling) == normalize_station_name(group_model.label)) {
        index_by_spelling.emplace(spelling, index);
      }
    }
  }
  return index_by_spelling;
}

}  // namespace tropofit
