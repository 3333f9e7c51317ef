// Normalises station names with utf8proc.
#include "preprocess/station_names.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <memory>

#include "base/ascii.hpp"

namespace tropofit {
namespace {

const utf8proc_uint8_t* get_utf8_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_unicode_space(utf8proc_int32_t code_point) {
  return (code_point >= '\t' && code_point <= '\r') || utf8proc_category(code_point) == UTF8PROC_CATEGORY_ZS;
}

/// Applies `map_code_point`, if it is not null, and the utf8proc `options`. Invalid UTF-8 is returned unchanged.
std::string map_unicode(std::string_view text, int options, utf8proc_custom_func map_code_point = nullptr) {
  if (text.empty()) return {};
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map_custom(get_utf8_bytes(text), std::ssize(text), &bytes,
                          static_cast<utf8proc_option_t>(UTF8PROC_STABLE | options), map_code_point, nullptr);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  return length < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(bytes), length);
}

}  // namespace

std::string_view trim_station_name(std::string_view name) {
  std::size_t begin = name.size();
  std::size_t end = 0;
  for (std::size_t index = 0; index < name.size();) {
    utf8proc_int32_t code_point = 0;
    const std::string_view remainder = name.substr(index);
    const utf8proc_ssize_t length = utf8proc_iterate(get_utf8_bytes(remainder), std::ssize(remainder), &code_point);
    const std::size_t next_index = index + std::max<utf8proc_ssize_t>(length, 1);
    if (length < 0 || !is_unicode_space(code_point)) {
      begin = std::min(begin, index);
      end = next_index;
    }
    index = next_index;
  }
  return begin < end ? name.substr(begin, end - begin) : std::string_view();
}

std::string normalize_station_name(std::string_view name) {
  return map_unicode(trim_station_name(name), UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
}

std::vector<std::string> list_station_spellings(std::string_view name) {
  const utf8proc_custom_func to_lower = [](utf8proc_int32_t code_point, void*) { return utf8proc_tolower(code_point); };
  const utf8proc_custom_func to_upper = [](utf8proc_int32_t code_point, void*) { return utf8proc_toupper(code_point); };
  const std::string_view trimmed_name = trim_station_name(name);
  const std::string lower_case_name = map_unicode(trimmed_name, UTF8PROC_COMPOSE, to_lower);
  utf8proc_int32_t initial_code_point = 0;
  const std::size_t initial_length = std::max<utf8proc_ssize_t>(
      utf8proc_iterate(get_utf8_bytes(lower_case_name), std::ssize(lower_case_name), &initial_code_point), 0);
  const std::string capitalised_name =
      map_unicode(lower_case_name.substr(0, initial_length), UTF8PROC_COMPOSE, to_upper) +
      lower_case_name.substr(initial_length);
  std::vector<std::string> spellings;
  for (const std::string& spelling : {std::string(trimmed_name), lower_case_name,
                                      map_unicode(trimmed_name, UTF8PROC_COMPOSE, to_upper), capitalised_name}) {
    for (const int form : {UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE}) spellings.push_back(map_unicode(spelling, form));
  }
  return spellings;
}

bool is_station_column_name(std::string_view column_name) {
  const std::string name = normalize_station_name(column_name);
  return name.contains("station") || name.starts_with("site") || name.ends_with("_site") || name.starts_with("stn") ||
         equals_any_ignore_case(
             name, {"sta", "stat", "sta_id", "stid", "id", "name", "icao", "marker", "receiver", "location"});
}

}  // namespace tropofit
