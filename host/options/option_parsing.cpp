// Parses numbers, lists, ranges and NAME=VALUE pairs.
#include "options/option_parsing.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/ascii.hpp"
#include "learn/regressor.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

std::vector<std::string> split_trimmed(std::string_view text, char separator) {
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    items.emplace_back(trim_whitespace(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return items;
}

template <class Number>
bool try_parse_number(std::string_view text, Number& value) {
  text = trim_whitespace(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

std::vector<double> parse_range(const std::string& text) {
  const std::vector<std::string> parts = split_trimmed(text, ':');
  if (parts.size() == 1) return {parse_number(text)};
  if (parts.size() > 3) throw InputError(fmt::format("'{}' is not a range. Write FIRST:LAST:STEP", text));
  const double first = parse_number(parts[0]);
  const double last = parse_number(parts[1]);
  const double step = parts.size() == 3 ? parse_number(parts[2]) : 1;
  if (step <= 0 || last < first) {
    throw InputError(
        fmt::format("the range {} is empty. Write FIRST:LAST:STEP with FIRST <= LAST and a positive step", text));
  }
  const double value_count = std::floor((last - first) / step + 1e-9) + 1;
  // MATLAB's order, FIRST:STEP:LAST, usually yields a single value, so reject it.
  if (value_count == 1 && (last > first || step > last)) {
    throw InputError(fmt::format("the step of {} exceeds the range. The order is FIRST:LAST:STEP", text));
  }
  if (value_count > kMaxGridPoints) {
    throw InputError(
        fmt::format("{} has {} values, and the limit is {}. Increase the step", text, value_count, kMaxGridPoints));
  }
  return make_arithmetic_sequence(first, step, static_cast<std::size_t>(value_count));
}

}  // namespace

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items = split_trimmed(text, ',');
  std::erase(items, "");
  return items;
}

double parse_number(std::string_view text) {
  double value = 0;
  if (!try_parse_number(text, value) || !std::isfinite(value)) {
    throw InputError(fmt::format("'{}' is not a number. Write a finite number such as 3 or 0.05", text));
  }
  return value;
}

std::uint64_t parse_unsigned(std::string_view text, std::uint64_t max_value) {
  std::uint64_t value = 0;
  if (!try_parse_number(text, value) || value > max_value) {
    throw InputError(fmt::format("'{}' is invalid. Write an integer from 0 to {}", text, max_value));
  }
  return value;
}

std::vector<double> parse_values(std::string_view text) {
  std::vector<double> values;
  for (const std::string& item : parse_list(text)) std::ranges::copy(parse_range(item), std::back_inserter(values));
  if (values.empty()) {
    throw InputError("the value is empty. Write a number, a list such as 2,4,8 or a range such as 5:105:5");
  }
  return values;
}

std::map<std::string, std::string> parse_pairs(std::string_view text) {
  std::map<std::string, std::string> pairs;
  for (const std::string& item : parse_list(text)) {
    const std::vector<std::string> name_and_value = split_trimmed(item, '=');
    if (name_and_value.size() != 2 || name_and_value[0].empty() || name_and_value[1].empty()) {
      throw InputError(fmt::format("'{}' is not a pair. Write NAME=COLUMN, such as height=height_m", item));
    }
    if (!pairs.emplace(name_and_value[0], name_and_value[1]).second) {
      throw InputError(fmt::format("'{}' is specified twice. Remove the duplicate", name_and_value[0]));
    }
  }
  return pairs;
}

}  // namespace tropofit
