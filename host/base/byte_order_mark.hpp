// Detection of the UTF-8 byte-order mark, which all text readers skip.
#pragma once

#include <cstddef>
#include <string_view>

namespace tropofit {

inline constexpr std::string_view kUtf8ByteOrderMark = "\xef\xbb\xbf";

/// Returns the size in bytes of the UTF-8 byte-order mark at the start of `text`, or 0 if there is none.
constexpr std::size_t get_byte_order_mark_size(std::string_view text) {
  return text.starts_with(kUtf8ByteOrderMark) ? kUtf8ByteOrderMark.size() : 0;
}

}  // namespace tropofit
