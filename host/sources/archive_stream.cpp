// Decompresses gzip streams with zlib, reads zip and tar archives with libarchive, and lists input files.
#include "sources/archive_stream.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <utility>

#include "base/ascii.hpp"
#include "base/byte_order_mark.hpp"
#include "base/file_io.hpp"
#include "table/size_limits.hpp"

namespace tropofit::sources {
namespace {

namespace fs = std::filesystem;
using MemberVisitor = std::function<void(const InputMember&, ByteStream&)>;

constexpr std::size_t kBlockBytes = std::size_t{1} << 16;

/// Returns true for a dotfile. macOS adds such metadata files to both directories and archives.
bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

[[noreturn]] void throw_corrupt_file(const std::string& name, bool is_file_truncated, std::string_view detail) {
  throw CorruptFileError(is_file_truncated ? fmt::format("{} is truncated. Download it again", name)
                                           : fmt::format("{} is corrupt ({}). Download it again", name, detail),
                         is_file_truncated);
}

bool is_gzip(ByteStream& stream) { return stream.peek(2) == "\x1f\x8b"; }

bool is_archive(ByteStream& stream) {
  constexpr std::size_t kTarMagicOffset = 257;
  const std::string_view prefix = stream.peek(512);
  return prefix.starts_with("PK\3\4") || prefix.substr(std::min(kTarMagicOffset, prefix.size())).starts_with("ustar");
}

/// Inflates a gzip stream. Uses zlib because libarchive's gzip filter does not verify the checksum.
class GzipReader {
 public:
  GzipReader(std::string name, ByteStream& source) : name_(std::move(name)), source_(source) {
    constexpr int kGzipFormat = 16;
    if (inflateInit2(&state_, MAX_WBITS + kGzipFormat) != Z_OK) throw std::bad_alloc();
  }
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader() { inflateEnd(&state_); }

  std::size_t read(char* bytes, std::size_t size) {
    state_.next_out = reinterpret_cast<Bytef*>(bytes);
    state_.avail_out = size;
    // The stream may contain concatenated gzip members, with padding after the last.
    while (state_.avail_out == size && (status_ != Z_STREAM_END || is_gzip(source_))) {
      if (status_ == Z_STREAM_END) inflateReset(&state_);
      const std::string_view input = source_.peek(kBlockBytes / 4);
      state_.next_in = reinterpret_cast<const Bytef*>(input.data());
      state_.avail_in = input.size();
      status_ = inflate(&state_, Z_NO_FLUSH);
      source_.skip(input.size() - state_.avail_in);
      if (status_ == Z_OK || status_ == Z_STREAM_END) continue;
      source_.throw_if_corrupt();
      throw_corrupt_file(name_, status_ == Z_BUF_ERROR, state_.msg != nullptr ? state_.msg : zError(status_));
    }
    return size - state_.avail_out;
  }

 private:
  std::string name_;
  ByteStream& source_;
  z_stream state_{};
  int status_ = Z_OK;
};

/// Reads the members of a zip or tar stream sequentially.
class ArchiveReader {
 public:
  ArchiveReader(std::string name, ByteStream& source) : name_(std::move(name)), source_(source) {
    archive_read_support_format_zip_streamable(archive_.get());
    archive_read_support_format_tar(archive_.get());
    const auto supply_block = [](archive*, void* stream, const void** bytes) -> la_ssize_t {
      const std::string_view block = static_cast<ByteStream*>(stream)->read_block();
      *bytes = block.data();
      return std::ssize(block);
    };
    if (archive_read_open(archive_.get(), &source, nullptr, supply_block, nullptr) != ARCHIVE_OK) {
      throw_archive_error(name_);
    }
  }

  /// Advances to the next regular file that is not hidden. Returns its name, or std::nullopt at the end of the archive.
  std::optional<std::string> read_next_header() {
    if (has_fatal_error_) throw_archive_error(name_);
    for (archive_entry* entry = nullptr;;) {
      const int status = archive_read_next_header(archive_.get(), &entry);
      if (status == ARCHIVE_EOF) return std::nullopt;
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw_archive_error(name_);
      const char* path = archive_entry_pathname(entry);
      if (path == nullptr) return member_name_ = name_;
      if (archive_entry_filetype(entry) == AE_IFREG && !is_hidden(path)) return member_name_ = name_ + ':' + path;
    }
  }

  std::size_t read(char* bytes, std::size_t size) {
    const la_ssize_t byte_count = archive_read_data(archive_.get(), bytes, size);
    has_fatal_error_ = byte_count == ARCHIVE_FATAL;
    if (byte_count < 0) throw_archive_error(member_name_);
    return byte_count;
  }

  /// Returns true if a read error affects the entire archive, not only one member. `read_next_header` then throws it.
  [[nodiscard]] bool has_fatal_error() const { return has_fatal_error_; }

 private:
  [[noreturn]] void throw_archive_error(const std::string& name) const {
    source_.throw_if_corrupt();
    const char* message = archive_error_string(archive_.get());
    const std::string_view detail = message != nullptr ? trim_whitespace(message) : "unknown libarchive error";
    // -5 is zlib's Z_BUF_ERROR, which indicates truncated input.
    throw_corrupt_file(name, detail.contains("runcated") || detail.ends_with("(-5)"),
                       detail.substr(0, detail.find('\n')));
  }

  std::string name_, member_name_;
  ByteStream& source_;
  bool has_fatal_error_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

/// Receives the byte count of each read at every nesting level, and returns it unchanged.
using ByteCounter = std::function<std::size_t(std::size_t)>;

struct UnpackCallbacks {
  const MemberVisitor& visit;
  const ReadGuard& guard;
  const ByteCounter& count_bytes;

  ByteStream make_stream(auto& reader) const {
    return ByteStream([this, &reader](char* bytes, std::size_t size) { return count_bytes(reader.read(bytes, size)); });
  }
};

void visit_members(const InputMember& member, ByteStream& stream, int depth, const UnpackCallbacks& callbacks) {
  constexpr int kMaxDepth = 5;
  if (depth < kMaxDepth && is_gzip(stream)) {
    GzipReader reader(member.name, stream);
    ByteStream inner_stream = callbacks.make_stream(reader);
    visit_members(member, inner_stream, depth + 1, callbacks);
  } else if (depth < kMaxDepth && is_archive(stream)) {
    ArchiveReader reader(member.name, stream);
    while (const std::optional<std::string> name = reader.read_next_header()) {
      callbacks.guard([&] {
        ByteStream inner_stream = callbacks.make_stream(reader);
        try {
          visit_members({*name, true}, inner_stream, depth + 1, callbacks);
        } catch (const CorruptFileError&) {
          if (!reader.has_fatal_error()) throw;
        }
      });
    }
    // Read to the end of the stream: a gzip checksum follows the archive that it contains.
    while (!stream.read_block().empty()) {
    }
  } else {
    callbacks.visit(member, stream);
  }
  stream.throw_if_corrupt();
}

void list_directory(const fs::path& directory, std::vector<fs::path>& files) {
  std::error_code error;
  fs::recursive_directory_iterator entry(directory, fs::directory_options::follow_directory_symlink, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (is_hidden(*entry)) {
      entry.disable_recursion_pending();
    } else if (std::error_code ignored_error; !entry->is_directory(ignored_error)) {
      files.push_back(*entry);
    }
  }
  if (error) throw InputError(fmt::format("cannot list directory {}: {}", directory.string(), error.message()));
  std::ranges::sort(files);
}

}  // namespace

std::string_view ByteStream::peek(std::size_t size) {
  while (get_buffered_bytes().size() < size && !is_at_end_) {
    buffer_.erase(0, std::exchange(position_, 0));
    const std::size_t old_size = buffer_.size();
    std::size_t byte_count = 0;
    buffer_.resize(old_size + kBlockBytes);
    try {
      byte_count = fill_buffer_(&buffer_[old_size], kBlockBytes);
    } catch (const CorruptFileError& error) {
      error_ = error;
    }
    buffer_.resize(old_size + byte_count);
    is_at_end_ = byte_count == 0;
  }
  return get_buffered_bytes().substr(0, size);
}

std::string_view ByteStream::read_block() {
  peek(1);
  const std::string_view bytes = get_buffered_bytes();
  position_ += bytes.size();
  return bytes;
}

std::optional<std::string_view> ByteStream::read_line() {
  std::size_t end = get_buffered_bytes().find(line_terminator_);
  if (end == std::string_view::npos) end = peek(kBlockBytes).find(line_terminator_);
  if (get_buffered_bytes().empty()) return std::nullopt;
  std::string_view line = get_buffered_bytes().substr(0, end);
  position_ += line.size() + (end != std::string_view::npos ? 1 : 0);
  while (!line.empty() && is_space(line.back())) line.remove_suffix(1);
  return line;
}

void ByteStream::prepare_line_reading() {
  position_ += get_byte_order_mark_size(peek(kUtf8ByteOrderMark.size()));
  line_terminator_ = peek(kBlockBytes).find('\n') != std::string_view::npos ? '\n' : '\r';
}

void ByteStream::throw_if_corrupt() const {
  if (error_) throw CorruptFileError(*error_);
}

void unpack_file(const fs::path& path, const MemberVisitor& visit, const ReadGuard& guard) {
  check_readable(path);
  std::ifstream file(path, std::ios::binary);
  ByteStream stream([&](char* bytes, std::size_t size) -> std::size_t {
    if (!file.is_open() || file.read(bytes, static_cast<std::streamsize>(size)).bad()) {
      throw Error(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
    }
    return file.gcount();
  });
  double unpacked_bytes = 0;
  const auto file_bytes = static_cast<double>(fs::file_size(path));
  const ByteCounter count_bytes = [&](std::size_t bytes) {
    check_compression_ratio(unpacked_bytes += static_cast<double>(bytes), file_bytes, path.native());
    return bytes;
  };
  guard([&] { visit_members({path, false}, stream, 0, {visit, guard, count_bytes}); });
}

std::vector<InputFile> list_input_files(const std::vector<std::string>& inputs,
                                        const std::vector<std::string>& excluded_paths) {
  std::vector<InputFile> files;
  for (const std::string& input : inputs) {
    std::error_code ignored_error;
    const bool is_directory = fs::is_directory(input, ignored_error);
    std::vector<fs::path> paths(is_directory ? 0 : 1, input);
    if (is_directory) list_directory(input, paths);
    for (const fs::path& path : paths) {
      if (std::ranges::any_of(excluded_paths, [&](const std::string& excluded_path) {
            return fs::equivalent(path, excluded_path, ignored_error);
          })) {
        continue;
      }
      check_readable(path);
      files.push_back({path, !is_directory, fs::file_size(path)});
    }
  }
  return files;
}

}  // namespace tropofit::sources
