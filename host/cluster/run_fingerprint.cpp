// Builds and compares run fingerprints, which are JSON documents.
#include "cluster/run_fingerprint.hpp"

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "base/json.hpp"
#include "options/option_table.hpp"

namespace tropofit {
namespace {

Json get_member_or_null(const Json& json, const std::string& key) { return json.contains(key) ? json[key] : Json(); }

/// Hashes the parsed values instead of the file, so that in-memory tables are supported too.
std::uint64_t compute_table_checksum(const Table& table) {
  std::uint64_t hash = 0;
  for (const Column& column : table.columns) {
    hash = hash_bytes(column.units, hash_bytes(column.name, hash));
    hash =
        hash_bytes({reinterpret_cast<const char*>(column.values.data()), sizeof(double) * column.values.size()}, hash);
    for (const std::string& label : column.labels) hash = hash_bytes(label, hash);
  }
  return hash;
}

}  // namespace

RunFingerprint::RunFingerprint(const Table& table, const Options& options) {
  Json settings;
  for (const OptionSpec& spec : get_option_table()) {
    if ((spec.commands & kSweep) != 0 && !equals_any_ignore_case(spec.name, {"device", "threads", "memory"})) {
      settings[spec.name] = spec.serialize(options);
    }
  }
  text_ = serialize_json({{"build", TROPOFIT_VERSION " by GCC " __VERSION__},
                          {"options", settings},
                          {"table", compute_table_checksum(table)}});
}

void RunFingerprint::set_device(const Backend& backend) {
  Json document = Json::parse(text_);
  document["device"] = fmt::format("{} ({})", backend.name.substr(0, backend.name.find(':')), backend.hardware);
  text_ = serialize_json(document);
}

bool RunFingerprint::is_on_gpu() const {
  return serialize_json(get_member_or_null(Json::parse(text_, nullptr, false), "device")).starts_with("\"cuda");
}

std::optional<std::string> RunFingerprint::describe_difference(const RunFingerprint& other) const {
  const Json current_document = Json::parse(text_);
  const Json other_document = Json::parse(other.text_, nullptr, false);
  const auto format_difference = [](std::string_view prefix, const Json& other_value, const Json& current_value) {
    const auto format_value = [](const Json& value) {
      return value.is_string() ? value.get<std::string>() : value.is_null() ? "unset" : serialize_json(value);
    };
    return fmt::format("{} {}, not {}", prefix, format_value(other_value), format_value(current_value));
  };
  if (get_member_or_null(other_document, "build") != current_document["build"]) {
    return format_difference("with tropofit", get_member_or_null(other_document, "build"), current_document["build"]);
  }
  for (const auto& option : current_document["options"].items()) {
    const Json other_value = get_member_or_null(get_member_or_null(other_document, "options"), option.key());
    if (other_value != option.value()) return format_difference("with --" + option.key(), other_value, option.value());
  }
  if (get_member_or_null(other_document, "table") != current_document["table"]) {
    return "on a table with different values";
  }
  if (current_document.contains("device") &&
      get_member_or_null(other_document, "device") != current_document["device"]) {
    return format_difference("on a different device type, which rounds differently:",
                             get_member_or_null(other_document, "device"), current_document["device"]);
  }
  return std::nullopt;
}

}  // namespace tropofit
