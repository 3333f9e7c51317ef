// Reads TU Wien's GPT3 grid files.
#pragma once

#include <filesystem>

#include "atmosphere/gpt3.hpp"

namespace tropofit::sources {

/// Reads gpt3_5.grd or gpt3_1.grd, plain or compressed. Throws an InputError if the grid is malformed or incomplete.
Gpt3 read_gpt3(const std::filesystem::path& path);

}  // namespace tropofit::sources
