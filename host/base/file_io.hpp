// Atomic file writes, path checks and checksums.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tropofit {

/// Calls `write_content` with a temporary path in the directory of `path`, then renames that file to `path`. If
/// `write_content` throws, removes the temporary file and leaves `path` unchanged. Creates missing parent directories.
void write_atomically(const std::filesystem::path& path,
                      const std::function<void(const std::filesystem::path&)>& write_content);

/// Writes `text` to `path` atomically. Throws an Error if the write fails or is incomplete.
void write_text_atomically(const std::filesystem::path& path, std::string_view text);

/// Appends a chunk of bytes to the output file.
using ChunkWriter = std::function<void(std::string_view)>;
/// Writes `path` atomically from the chunks that `write_content` passes to its ChunkWriter argument.
void write_chunks_atomically(const std::filesystem::path& path,
                             const std::function<void(const ChunkWriter&)>& write_content);

/// Throws an Error that names `path` and describes the current errno.
[[noreturn]] void throw_write_error(const std::filesystem::path& path);

/// Calls fsync on a file or directory, so that its content or entries persist after a power failure. Ignores errors.
void sync_to_disk(const std::filesystem::path& path);

/// Returns the 64-bit XXH3 hash of `bytes`.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

/// Throws an InputError unless `path` is a readable regular file.
void check_readable(const std::filesystem::path& path);

/// Returns true if `path` exists or is a dangling symbolic link.
bool has_directory_entry(const std::filesystem::path& path);

/// Returns the absolute path of `directory` if it exists, otherwise its nearest existing ancestor, which may be a file.
std::filesystem::path find_existing_ancestor(const std::filesystem::path& directory);

/// Returns the file path of a table source: `FILE.h5` for `FILE.h5:/group`.
std::filesystem::path get_source_file(const std::string& source);

/// Throws an InputError if `output` is the file of one of `inputs` (table sources or paths), or an existing file within
/// an input directory. Links are resolved.
void check_not_input(const std::filesystem::path& output, const std::vector<std::string>& inputs);

/// Returns "xxh3:" followed by the 64-bit XXH3 hash of the file's content, as `xxhsum -H3` prints it.
std::string compute_file_checksum(const std::filesystem::path& path);

}  // namespace tropofit
