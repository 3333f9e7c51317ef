// A JSON type that preserves the insertion order of keys.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace tropofit {

using Json = nlohmann::ordered_json;

/// Serialises `json`, on a single line if `indent` is negative. Replaces invalid UTF-8 bytes with U+FFFD.
inline std::string serialize_json(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tropofit
