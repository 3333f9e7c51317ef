// Reads the CPU and memory limits from cgroups and /proc, and applies --memory.
#include "runtime/resource_limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <vector>

#include "base/ascii.hpp"
#include "options/option_parsing.hpp"
#include "preprocess/row_filter.hpp"
#include "table/size_limits.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

namespace fs = std::filesystem;

/// A size of at least this many bytes is treated as unlimited.
constexpr double kUnlimitedBytes = 0x1p60;

/// Returns the number at the start of the file or, if `key` is not empty, after that token; NaN if there is none.
double read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string token; !key.empty() && file >> token && token != key;) {
  }
  double value = 0;
  return file >> value ? value : NAN;
}

/// Returns the directories of the process's cgroups for `controller`, and of all their ancestors.
std::vector<fs::path> list_cgroup_directories(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> directories;
  std::ifstream cgroup_file(root / "proc/self/cgroup");
  for (std::string hierarchy_id, controllers, path;
       std::getline(std::getline(std::getline(cgroup_file, hierarchy_id, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && !std::ranges::contains(parse_list(controllers), controller)) continue;
    directories.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const fs::path& component : fs::path(path).relative_path()) {
      directories.push_back(directories.back() / component);
    }
  }
  return directories;
}

}  // namespace

std::optional<int> get_cpu_quota(const fs::path& root) {
  double min_core_count = INFINITY;
  for (const fs::path& directory : list_cgroup_directories(root, "cpu")) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(directory / "cpu.max") >> quota >> period)) {
      quota = read_number(directory / "cpu.cfs_quota_us");
      period = read_number(directory / "cpu.cfs_period_us");
    }
    if (quota > 0 && period > 0) min_core_count = std::min(min_core_count, quota / period);
  }
  return std::isinf(min_core_count) ? std::nullopt : std::optional(static_cast<int>(std::ceil(min_core_count)));
}

// A cgroup's page cache is reclaimable, so it counts as free. std::fmin ignores the NaN of a missing file.
std::size_t get_free_memory_bytes(const fs::path& root) {
  double min_free_bytes = std::fmin(kUnlimitedBytes, 1024 * read_number(root / "proc/meminfo", "MemAvailable:"));
  for (const fs::path& directory : list_cgroup_directories(root, "memory")) {
    const auto get_available_bytes = [&](const char* limit_file, const char* usage_file, const std::string& prefix) {
      const double limit_bytes = read_number(directory / limit_file);
      if (!(limit_bytes < kUnlimitedBytes)) return limit_bytes;
      return limit_bytes - read_number(directory / usage_file) +
             read_number(directory / "memory.stat", prefix + "inactive_file") +
             read_number(directory / "memory.stat", prefix + "active_file");
    };
    min_free_bytes = std::fmin(min_free_bytes, get_available_bytes("memory.max", "memory.current", ""));
    min_free_bytes =
        std::fmin(min_free_bytes, get_available_bytes("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"));
  }
  return static_cast<std::size_t>(std::max(min_free_bytes, 0.0));
}

std::size_t parse_bytes(std::string_view text) {
  double value = 0;
  const char* end = std::from_chars(text.begin(), text.end(), value).ptr;
  const std::string_view unit = trim_whitespace({end, text.end()});
  const std::size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(static_cast<char>(unit[0] | 0x20));
  if (power == std::string_view::npos || !equals_any_ignore_case(unit.substr(1), {"", "b", "ib"}) ||
      !(value > 0 && value < 1e12)) {
    throw InputError(fmt::format("--memory cannot be '{}'. Write a size with its unit, such as 500M or 8G", text));
  }
  return static_cast<std::size_t>(std::min(std::ldexp(value, 10 * static_cast<int>(power + 1)), kUnlimitedBytes));
}

std::size_t get_memory_limit(const Options& options) {
  return options.memory.empty() ? get_free_memory_bytes() / 10 * 9 : parse_bytes(options.memory);
}

void throw_memory_error(double required_bytes, const Options& options, std::string_view remedy) {
  throw InputError(fmt::format("the job needs about {} of memory, and {} allows {}. {}", format_bytes(required_bytes),
                               options.memory.empty() ? "the free memory" : "--memory",
                               format_bytes(static_cast<double>(get_memory_limit(options))), remedy));
}

// A third of the available memory is reserved for I/O buffers and for memory that the allocator retains.
ReadOptions apply_memory_limit(ReadOptions read_options, const Options& options, std::size_t reserved_bytes,
                               std::size_t extra_bytes_per_row) {
  constexpr std::size_t kMinAvailableBytes = std::size_t{16} << 20;
  const std::size_t limit_bytes = get_memory_limit(options);
  const std::size_t fixed_bytes = kProgramBytes + reserved_bytes;
  if (limit_bytes < fixed_bytes + kMinAvailableBytes) {
    throw_memory_error(static_cast<double>(fixed_bytes + kMinAvailableBytes), options, "Increase --memory");
  }
  read_options.most_bytes =
      std::min((limit_bytes - fixed_bytes - kMinAvailableBytes / 2) / 3 * 2, kMaxRowCount * extra_bytes_per_row);
  read_options.extra_bytes_per_row = extra_bytes_per_row;
  return read_options;
}

}  // namespace tropofit
