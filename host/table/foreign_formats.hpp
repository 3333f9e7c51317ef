// Recognises files that are not tables in a supported format, so that the error can name the format.
#pragma once

#include <filesystem>
#include <string_view>

namespace tropofit {

/// Throws an InputError with the format and the remedy unless `prefix`, the start of the file, may be delimited text.
void check_text_format(const std::filesystem::path& path, std::string_view prefix);

}  // namespace tropofit
