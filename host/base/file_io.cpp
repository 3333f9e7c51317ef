// Implements atomic file writes, path checks and checksums.
#include "base/file_io.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <set>
#include <system_error>
#include <vector>

#include "base/temporary_path.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

namespace fs = std::filesystem;

std::string format_io_error(std::string_view operation, const fs::path& path, int error_number) {
  return fmt::format("cannot {} {}: {}", operation, path.string(), std::generic_category().message(error_number));
}

/// Creates the parent directory of `path`, and returns a random hidden path in it.
fs::path prepare_temporary_path(const fs::path& path) {
  std::error_code error;
  if (!path.has_filename() || (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    throw InputError(
        fmt::format("cannot write {}: the path is a directory or a device. Specify a regular file", path.string()));
  }
  error.clear();
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) throw InputError(format_io_error("write", path, error.value()));
  return path.parent_path() / fmt::format(".tropofit-{}-{:08x}.tmp", getpid(), std::random_device()());
}

/// Returns true if `directory` or a subdirectory contains `file`, including through hard or symbolic links.
bool contains_file(const fs::path& directory, const fs::path& file) {
  std::error_code error, ignored_error;
  constexpr auto kOptions =
      fs::directory_options::skip_permission_denied | fs::directory_options::follow_directory_symlink;
  std::set<fs::path> visited_directories{fs::canonical(directory, ignored_error)};
  for (fs::recursive_directory_iterator entry(directory, kOptions, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (!entry->is_directory(ignored_error)) {
      if (fs::equivalent(entry->path(), file, ignored_error)) return true;
    } else if (!visited_directories.insert(fs::canonical(entry->path(), ignored_error)).second) {
      entry.disable_recursion_pending();
    }
  }
  return false;
}

}  // namespace

void write_atomically(const fs::path& path, const std::function<void(const fs::path&)>& write_content) {
  const fs::path temporary_path = prepare_temporary_path(path);
  const TemporaryPath cleanup_guard(temporary_path, TemporaryPath::kRecursive, [&] {
    if (!std::ofstream(temporary_path)) throw InputError(format_io_error("write", path, errno));
  });
  write_content(temporary_path);
  std::error_code error;
  fs::rename(temporary_path, path, error);
  if (error) throw Error(format_io_error("write", path, error.value()));
}

void throw_write_error(const fs::path& path) { throw Error(format_io_error("write", path, errno)); }

void sync_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void write_chunks_atomically(const fs::path& path, const std::function<void(const ChunkWriter&)>& write_content) {
  write_atomically(path, [&](const fs::path& temporary_path) {
    std::ofstream file(temporary_path, std::ios::binary);
    write_content([&](std::string_view chunk) {
      if (!(file << chunk)) throw_write_error(path);
    });
    file.close();
    if (!file) throw_write_error(path);
  });
}

void write_text_atomically(const fs::path& path, std::string_view text) {
  write_chunks_atomically(path, [&](const ChunkWriter& write_chunk) { write_chunk(text); });
}

void check_readable(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) throw InputError(format_io_error("read", path, errno));
  if (!fs::is_regular_file(path)) {
    throw InputError(fmt::format("cannot read {}: the path is a directory, a pipe or a device. Specify a regular file",
                                 path.string()));
  }
}

bool has_directory_entry(const fs::path& path) {
  std::error_code ignored_error;
  return fs::exists(fs::symlink_status(path, ignored_error));
}

fs::path find_existing_ancestor(const fs::path& directory) {
  std::error_code ignored_error;
  fs::path ancestor = fs::absolute(directory.empty() ? "." : directory);
  while (!fs::exists(ancestor, ignored_error) && ancestor.has_relative_path()) ancestor = ancestor.parent_path();
  return ancestor;
}

fs::path get_source_file(const std::string& source) {
  std::error_code ignored_error;
  return fs::exists(source, ignored_error) ? source : source.substr(0, source.rfind(":/"));
}

void check_not_input(const std::filesystem::path& output, const std::vector<std::string>& inputs) {
  std::error_code ignored_error;
  if (!fs::exists(output, ignored_error)) return;
  for (const std::string& input : inputs) {
    if (fs::equivalent(get_source_file(input), output, ignored_error)) {
      throw InputError(
          fmt::format("{} is an input of this command. Specify a different path with -o", output.string()));
    }
    if (fs::is_directory(input, ignored_error) && contains_file(input, output)) {
      throw InputError(fmt::format(
          "{} is an input of this command, because it is in the input directory {}. Specify a different path with -o",
          output.string(), input));
    }
  }
}

std::string compute_file_checksum(const fs::path& path) {
  check_readable(path);
  std::ifstream file(path, std::ios::binary);
  constexpr std::size_t kBlockBytes = std::size_t{1} << 17;
  std::vector<char> block(kBlockBytes);
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    XXH3_64bits_update(&state, block.data(), file.gcount());
  }
  if (file.bad()) throw Error(format_io_error("read", path, errno));
  return fmt::format("xxh3:{:016x}", XXH3_64bits_digest(&state));
}

}  // namespace tropofit
