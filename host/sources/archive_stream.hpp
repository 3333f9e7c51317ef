// Lists input files, and exposes plain files, gzip files and archive members as byte streams.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/error.hpp"

namespace tropofit::sources {

/// Thrown if a file cannot be decompressed or is truncated.
class CorruptFileError : public InputError {
 public:
  CorruptFileError(const std::string& message, bool is_file_truncated)
      : InputError(message), is_truncated(is_file_truncated) {}

  /// If true, the bytes before the truncation are valid. If false, any byte may be wrong.
  bool is_truncated;
};

/// A buffered, forward-only byte stream. A decompression error ends the stream, and `unpack_file` throws it afterwards.
class ByteStream {
 public:
  /// Writes at most the requested number of bytes and returns their count, 0 at the end. May throw a CorruptFileError.
  using FillCallback = std::function<std::size_t(char*, std::size_t)>;
  explicit ByteStream(FillCallback fill_buffer) : fill_buffer_(std::move(fill_buffer)) {}

  /// Returns the next `size` bytes (fewer at the end) without consuming them. Views are valid until the next call.
  std::string_view peek(std::size_t size);
  /// Consumes `size` of the bytes that `peek` returned.
  void skip(std::size_t size) { position_ += size; }
  /// Consumes and returns the buffered bytes, refilling first if necessary. The result is empty at the end.
  std::string_view read_block();
  /// Consumes a line and returns it without trailing whitespace, or std::nullopt at the end. A line longer than 64 KiB
  /// may be split.
  std::optional<std::string_view> read_line();
  /// Skips a UTF-8 byte-order mark and detects the line terminator: LF, or CR if the first 64 KiB contain no LF.
  void prepare_line_reading();

  void throw_if_corrupt() const;

 private:
  [[nodiscard]] std::string_view get_buffered_bytes() const { return std::string_view(buffer_).substr(position_); }

  FillCallback fill_buffer_;
  std::string buffer_;
  std::size_t position_ = 0;
  bool is_at_end_ = false;
  char line_terminator_ = '\n';
  std::optional<CorruptFileError> error_;
};

/// Identifies a plain file, a gzip file or a member of an archive.
struct InputMember {
  std::string name;  ///< The file's path, followed by the member's path within the archive. Used in messages.
  bool is_in_archive;
};

/// Wraps the reading of one file or archive member. If it catches a CorruptFileError, the next member is still read.
using ReadGuard = std::function<void(const std::function<void()>& read)>;

/// Calls `visit` once for a plain or gzip file, or once for each member of a zip or tar archive.
void unpack_file(
    const std::filesystem::path& path, const std::function<void(const InputMember&, ByteStream&)>& visit,
    const ReadGuard& guard = [](const std::function<void()>& read) { read(); });

struct InputFile {
  std::filesystem::path path;
  bool is_explicit;  ///< True if the user listed the file, false if it was found in a directory.
  std::uintmax_t size_bytes;
};

/// Expands `inputs` to files. Directories are searched recursively and sorted by path, without hidden entries. Files in
/// `excluded_paths` are omitted.
std::vector<InputFile> list_input_files(const std::vector<std::string>& inputs,
                                        const std::vector<std::string>& excluded_paths);

}  // namespace tropofit::sources
