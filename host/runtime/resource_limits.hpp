// The CPU and memory limits of this process.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>

#include "tropofit/options.hpp"

namespace tropofit {

/// The estimated memory of the executable, its libraries and its thread stacks.
inline constexpr std::size_t kProgramBytes = std::size_t{32} << 20;

/// Returns the minimum CPU quota of the process's cgroups (v1 or v2) and their ancestors in cores, rounded up, or
/// std::nullopt if unlimited. `root` is the file-system root, which tests override.
std::optional<int> get_cpu_quota(const std::filesystem::path& root = "/");
/// Returns the system's available memory, capped by the limits of the process's cgroups and their ancestors.
std::size_t get_free_memory_bytes(const std::filesystem::path& root = "/");

/// Parses a size such as "512M" or "1.5 GB". Throws an InputError if `text` is not a positive size with a unit.
std::size_t parse_bytes(std::string_view text);

/// Returns `options.memory` in bytes, or 90 % of the free memory if it is empty.
std::size_t get_memory_limit(const Options& options);

/// Throws an InputError that states `required_bytes`, the memory limit and `remedy`.
[[noreturn]] void throw_memory_error(double required_bytes, const Options& options, std::string_view remedy);

/// Returns `read_options` with a size limit such that the table, `extra_bytes_per_row` per row and `reserved_bytes`
/// together fit in the memory limit. Throws an InputError if the limit is too small for any table.
ReadOptions apply_memory_limit(ReadOptions read_options, const Options& options, std::size_t reserved_bytes,
                               std::size_t extra_bytes_per_row);

}  // namespace tropofit
