// Compares station names regardless of letter case, surrounding spaces and Unicode normalisation form.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tropofit {

/// Returns `name` without leading and trailing white space, including Unicode spaces such as U+00A0.
std::string_view trim_station_name(std::string_view name);

/// Returns the key under which a station is compared: `name` trimmed, case-folded and in NFC. Keep the original
/// spelling for output. A name that is not valid UTF-8 is only trimmed.
std::string normalize_station_name(std::string_view name);

/// Returns the trimmed `name` in its original case, in lower case, in upper case and capitalised, each in NFC and NFD,
/// for exported models that can only compare bytes. The list may contain duplicates.
std::vector<std::string> list_station_spellings(std::string_view name);

/// Returns true if `column_name` indicates station names, as `station`, `site_id` and `stn` do.
bool is_station_column_name(std::string_view column_name);

}  // namespace tropofit
