// Iterates over input files, and reports those that cannot be used.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sources/archive_stream.hpp"
#include "tropofit/observations.hpp"

namespace tropofit::sources {

/// The input files of one command. Reading and logging are thread-safe.
class InputFileSet {
 public:
  /// Reads one member. If its format is unrecognised, returns the reason without a subject, such as "is empty".
  using MemberReader = std::function<std::optional<std::string>(const InputMember&, ByteStream&)>;

  /// Calls `read`. If `read` returns false, the file or member is corrupt, and the callback must discard its records.
  using TransactionRunner = std::function<void(const std::function<bool()>& read)>;

  /// `inputs` lists files and directories; `excluded_paths` are omitted. Throws an InputError if no file remains.
  InputFileSet(const std::vector<std::string>& inputs, const std::vector<std::string>& excluded_paths,
               const Observer& observer);

  /// Removes `output` from the set if it is in an input directory, and is empty or satisfies `is_earlier_output`.
  /// Throws an InputError if `output` is any other input file, which would be overwritten.
  void exclude_output(const std::filesystem::path& output,
                      const std::function<bool(const std::filesystem::path&)>& is_earlier_output);

  [[nodiscard]] const std::vector<InputFile>& get_files() const { return files_; }

  /// Calls `read` with each file index in parallel, largest file first. Reports progress from 0 to `progress_fraction`.
  void for_each_file(double progress_fraction, const std::function<void(std::size_t index)>& read);

  /// Calls `read` for each member of `file`. `run_transaction` wraps the entire file and, nested in that, each archive
  /// member.
  void read_members(const InputFile& file, const MemberReader& read, const TransactionRunner& run_transaction);

  /// Counts `name` as skipped and logs a warning with `skip_reason`. Throws an InputError instead if `is_explicit`.
  void skip_file(const std::string& name, bool is_explicit, const std::string& skip_reason);
  /// Like `skip_file`, but logs a plain message: `file` contains no observations, so the result is complete without it.
  void skip_unrelated_file(const InputFile& file, const std::string& skip_reason);
  void log_corrupt_file(const std::string& message);
  void log_message(const std::string& message);
  void log_warning(const std::string& message);

  /// Stores the numbers of listed, skipped and corrupt files in `counts`.
  void store_file_counts(Tally& counts) const;

 private:
  void check_has_files() const;

  std::vector<std::string> inputs_;
  std::vector<InputFile> files_;
  const Observer& observer_;
  std::mutex mutex_;
  std::atomic<std::size_t> skipped_file_count_ = 0, corrupt_file_count_ = 0;
};

/// Returns true if `path` is a readable table with a column named `column_name`.
bool is_table_with_column(const std::filesystem::path& path, std::string_view column_name);

/// Returns `read()`, which reads a table directly from `file.path`. Unless `file.is_explicit`, an InputError becomes a
/// CorruptFileError, so that the other files are still read.
template <class Read>
std::optional<std::string> read_plain_table(const InputFile& file, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    if (file.is_explicit) throw;
    throw CorruptFileError(error.what(), false);
  }
}

}  // namespace tropofit::sources
