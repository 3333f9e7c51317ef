// Schedules the reading of input files, and logs and counts those that are skipped or corrupt.
#include "sources/input_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "base/logging.hpp"

namespace tropofit::sources {

InputFileSet::InputFileSet(const std::vector<std::string>& inputs, const std::vector<std::string>& excluded_paths,
                           const Observer& observer)
    : inputs_(inputs), files_(list_input_files(inputs, excluded_paths)), observer_(observer) {
  check_has_files();
}

void InputFileSet::check_has_files() const {
  if (!files_.empty()) return;
  throw InputError(
      fmt::format("no input file found in {}. Specify the files or their directory", fmt::join(inputs_, ", ")));
}

void InputFileSet::exclude_output(const std::filesystem::path& output,
                                  const std::function<bool(const std::filesystem::path&)>& is_earlier_output) {
  std::error_code ignored_error;
  if (!std::filesystem::exists(output, ignored_error)) return;
  const auto is_output = [&](const InputFile& file) {
    return std::filesystem::equivalent(file.path, output, ignored_error);
  };
  for (const InputFile& file : files_) {
    if (!is_output(file) || (!file.is_explicit && (file.size_bytes == 0 || is_earlier_output(file.path)))) continue;
    throw InputError(fmt::format("{} is an input of this command{}. Choose another -o", output.string(),
                                 file.is_explicit ? "" : ": it is in an input directory and is not an earlier output"));
  }
  std::erase_if(files_, is_output);
  check_has_files();
}

void InputFileSet::for_each_file(double progress_fraction, const std::function<void(std::size_t)>& read) {
  std::vector<const InputFile*> queue;
  queue.reserve(files_.size());
  double total_bytes = 1;
  for (const InputFile& file : files_) total_bytes += static_cast<double>(queue.emplace_back(&file)->size_bytes);
  std::ranges::stable_sort(queue, std::greater(), &InputFile::size_bytes);
  std::atomic<std::size_t> next_index = 0;
  double completed_bytes = 0;
  tbb::parallel_for(std::size_t{0}, files_.size(), [&](std::size_t) {
    const InputFile* file = queue[next_index++];
    tbb::this_task_arena::isolate([&] { read(file - files_.data()); });
    const std::scoped_lock lock(mutex_);
    completed_bytes += static_cast<double>(file->size_bytes);
    if (observer_.progress) observer_.progress(progress_fraction * completed_bytes / total_bytes);
  });
}

void InputFileSet::read_members(const InputFile& file, const MemberReader& read,
                                const TransactionRunner& run_transaction) {
  const auto visit_member = [&](const InputMember& member, ByteStream& stream) {
    const std::optional<std::string> skip_reason = stream.peek(1).empty() ? "is empty" : read(member, stream);
    if (!skip_reason) return;
    stream.throw_if_corrupt();
    skip_file(member.name, file.is_explicit && !member.is_in_archive, *skip_reason);
  };
  const auto try_read = [&](const std::function<void()>& read_content) {
    try {
      read_content();
      return true;
    } catch (const CorruptFileError& error) {
      log_corrupt_file(
          fmt::format("{}; {}", error.what(),
                      error.is_truncated ? "the data before the truncation is used" : "all of its data is discarded"));
      return error.is_truncated;
    }
  };
  unpack_file(file.path, visit_member,
              [&](const auto& read_content) { run_transaction([&] { return try_read(read_content); }); });
}

void InputFileSet::skip_file(const std::string& name, bool is_explicit, const std::string& skip_reason) {
  if (is_explicit) throw InputError(fmt::format("{} {}", name, skip_reason));
  ++skipped_file_count_;
  log_warning(fmt::format("skipped {}, which {}", name, skip_reason));
}

void InputFileSet::skip_unrelated_file(const InputFile& file, const std::string& skip_reason) {
  if (file.is_explicit) throw InputError(fmt::format("{} {}", file.path.string(), skip_reason));
  ++skipped_file_count_;
  log_message(fmt::format("skipped {}, which {}", file.path.string(), skip_reason));
}

void InputFileSet::log_corrupt_file(const std::string& message) {
  ++corrupt_file_count_;
  log_warning(message);
}

void InputFileSet::log_message(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  tropofit::log_message(observer_, message);
}

void InputFileSet::log_warning(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  tropofit::log_warning(observer_, message);
}

void InputFileSet::store_file_counts(Tally& counts) const {
  counts.files = files_.size();
  counts.skipped_files = skipped_file_count_;
  counts.broken_files = corrupt_file_count_;
}

bool is_table_with_column(const std::filesystem::path& path, std::string_view column_name) {
  try {
    return find_name(read_column_names(path), column_name).has_value();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace tropofit::sources
