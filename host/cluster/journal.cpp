// Reads and writes the journal. A record is its 64-bit size, its 64-bit XXH3 hash and its payload.
#include "cluster/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <span>

#include "base/file_io.hpp"
#include "base/interruptible_sleep.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

using RecordHeader = std::array<std::uint64_t, 2>;

/// Repeats `transfer`, which is pread or pwrite, until all `bytes` are transferred. Returns false on an error or at the
/// end of the file.
template <class Byte>
bool transfer_bytes(const auto& transfer, int descriptor, std::span<Byte> bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t byte_count = transfer(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (byte_count <= 0) return false;
    bytes = bytes.subspan(byte_count);
    offset += byte_count;
  }
  return true;
}

}  // namespace

JournalReader::JournalReader(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ >= 0) {
    size_bytes_ = lseek(descriptor_, 0, SEEK_END);
  } else if (errno != ENOENT && errno != ENOTDIR) {
    check_readable(path);
  }
}

JournalReader::~JournalReader() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<std::string> JournalReader::read_record() {
  RecordHeader record_header{};
  const std::uint64_t payload_offset = offset_ + sizeof record_header;
  if (payload_offset > size_bytes_ ||
      !transfer_bytes<std::byte>(pread, descriptor_, std::as_writable_bytes(std::span(record_header)), offset_) ||
      record_header[0] > size_bytes_ - payload_offset) {
    return std::nullopt;
  }
  std::string record(record_header[0], '\0');
  if (!transfer_bytes<char>(pread, descriptor_, record, payload_offset) || hash_bytes(record) != record_header[1]) {
    return std::nullopt;
  }
  offset_ = payload_offset + record.size();
  return record;
}

JournalWriter::JournalWriter(std::filesystem::path path, std::uint64_t retained_bytes, std::string header)
    : path_(std::move(path)), size_bytes_(retained_bytes), header_(std::move(header)) {}

JournalWriter::~JournalWriter() {
  sync_thread_ = {};
  if (descriptor_ >= 0) close(descriptor_);
}

void JournalWriter::append_record(std::string_view record) {
  const std::scoped_lock lock(mutex_);
  if (size_bytes_ == 0) {
    // The file is created atomically, so a journal always contains its header.
    const RecordHeader record_header{header_.size(), hash_bytes(header_)};
    write_text_atomically(path_,
                          std::string(reinterpret_cast<const char*>(&record_header), sizeof record_header) + header_);
    size_bytes_ = sizeof record_header + header_.size();
  }
  if (descriptor_ < 0) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(size_bytes_)) != 0) throw_write_error(path_);
    sync_thread_ = std::jthread([this](const std::stop_token& stop_token) { run_sync_loop(stop_token); });
  }
  write_record(record);
  is_dirty_ = true;
}

// After a failed write, the next record overwrites the partial record.
void JournalWriter::write_record(std::string_view record) {
  const RecordHeader record_header{record.size(), hash_bytes(record)};
  if (!transfer_bytes<const std::byte>(pwrite, descriptor_, std::as_bytes(std::span(record_header)), size_bytes_) ||
      !transfer_bytes<const char>(pwrite, descriptor_, record, size_bytes_ + sizeof record_header)) {
    throw Error(
        fmt::format("cannot write {}: {}. Completed units remain in the journal. Fix the write error and rerun the "
                    "command to resume",
                    path_.string(), std::generic_category().message(errno)));
  }
  size_bytes_ += sizeof record_header + record.size();
}

// Syncs periodically, because one sync per record would take longer than a small work unit.
void JournalWriter::run_sync_loop(const std::stop_token& stop_token) {
  constexpr std::chrono::seconds kSyncInterval(2);
  while (sleep_interruptibly(stop_token, kSyncInterval)) {
    if (!is_dirty_.exchange(false)) continue;
    fdatasync(descriptor_);
    if (!has_synced_.exchange(true)) sync_to_disk(path_.parent_path());
  }
}

}  // namespace tropofit
