// Reads options from a TOML file by converting each value to its command-line text.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <toml++/toml.h>
#include <sstream>

#include "base/file_io.hpp"
#include "tropofit/error.hpp"
#include "tropofit/options.hpp"

namespace tropofit {
namespace {

std::string format_toml_scalar(std::string_view option_key, const toml::node& node) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_floating_point()) return fmt::format("{}", node.as_floating_point()->get());
  if (node.is_integer()) return fmt::format("{}", node.as_integer()->get());
  if (!node.is_value()) {
    throw InputError(fmt::format("option '{}': nested arrays and tables are not supported", option_key));
  }
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return text.str();
}

std::string format_toml_value(std::string_view option_key, const toml::node& node) {
  std::vector<std::string> items;
  if (node.is_array()) {
    for (const toml::node& item : *node.as_array()) items.push_back(format_toml_scalar(option_key, item));
  } else if (node.is_table()) {
    for (const auto& [key, item] : *node.as_table()) {
      items.push_back(fmt::format("{}={}", key.str(), format_toml_scalar(option_key, item)));
    }
  } else {
    items.push_back(format_toml_scalar(option_key, node));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

}  // namespace

void Options::read_config(const std::filesystem::path& path) {
  check_readable(path);
  toml::table table;
  try {
    table = toml::parse_file(path.string());
  } catch (const toml::parse_error& error) {
    throw InputError(
        fmt::format("{}, line {}: {}. The file must be TOML, in UTF-8, with lines such as target = \"gnss_pwv\"",
                    path.string(), error.source().begin.line, error.description()));
  }
  for (const auto& [key, node] : table) {
    try {
      set(key.str(), format_toml_value(key.str(), node));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}, line {}: {}", path.string(), key.source().begin.line, error.what()));
    }
  }
}

}  // namespace tropofit
