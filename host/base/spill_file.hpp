// Temporary disk storage for data that is too large to keep in memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace tropofit {

/// An anonymous, append-only temporary file. Thread-safe.
class SpillFile {
 public:
  struct Extent {
    std::size_t offset, size;
  };

  /// Creates the file on the file system of `output_path`, because the system's temporary directory may be a RAM disk.
  explicit SpillFile(const std::filesystem::path& output_path);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  Extent append_bytes(std::string_view bytes);
  [[nodiscard]] std::string read_bytes(Extent extent) const;

 private:
  [[noreturn]] void throw_io_error() const;

  std::filesystem::path directory_;
  int descriptor_;
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace tropofit
