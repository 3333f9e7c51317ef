// An append-only file of checksummed records. All complete records remain readable if the writer is interrupted.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace tropofit {

/// Reads the records sequentially.
class JournalReader {
 public:
  /// A missing file is treated as an empty journal.
  explicit JournalReader(const std::filesystem::path& path);
  JournalReader(const JournalReader&) = delete;
  JournalReader& operator=(const JournalReader&) = delete;
  ~JournalReader();

  /// Returns the next record, or std::nullopt at the end of the file or at a truncated or corrupt record.
  std::optional<std::string> read_record();
  /// Returns the byte offset of the end of the last record that was read.
  [[nodiscard]] std::uint64_t get_offset() const { return offset_; }

 private:
  int descriptor_;
  std::uint64_t size_bytes_ = 0, offset_ = 0;
};

/// A record survives a process crash once `append_record` returns, and a system crash two seconds later.
class JournalWriter {
 public:
  /// Retains the first `retained_bytes` of the file. If that is 0, `header` becomes the first record. The file is not
  /// modified before the first `append_record`.
  JournalWriter(std::filesystem::path path, std::uint64_t retained_bytes, std::string header);
  JournalWriter(const JournalWriter&) = delete;
  JournalWriter& operator=(const JournalWriter&) = delete;
  ~JournalWriter();

  /// Thread-safe. Throws an Error if the write fails.
  void append_record(std::string_view record);
  /// Returns true if any record has been synced to disk.
  [[nodiscard]] bool has_synced() const { return has_synced_; }

 private:
  void write_record(std::string_view record);
  void run_sync_loop(const std::stop_token& stop_token);

  std::filesystem::path path_;
  std::uint64_t size_bytes_;
  std::string header_;
  int descriptor_ = -1;
  std::mutex mutex_;
  std::atomic<bool> is_dirty_ = false, has_synced_ = false;
  std::jthread sync_thread_;
};

}  // namespace tropofit
