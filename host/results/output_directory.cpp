// Validates, locks and writes the output directory of a sweep or an evaluation. docs/files.md specifies its files.
#include "results/output_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "base/file_io.hpp"
#include "report/figure_data.hpp"
#include "report/results_page.hpp"
#include "results/result_files.hpp"
#include "results/result_tables.hpp"
#include "results/run_record.hpp"
#include "results/spilled_table.hpp"
#include "runtime/scheduler.hpp"

namespace tropofit {
namespace {

namespace fs = std::filesystem;

/// Throws an InputError, which names `requested_path`, unless `directory` is writable or can be created.
void check_writable(const fs::path& directory, const fs::path& requested_path) {
  std::error_code ignored_error;
  const fs::path existing_ancestor = find_existing_ancestor(directory);
  if (!fs::is_directory(existing_ancestor, ignored_error)) {
    throw InputError(fmt::format("cannot write {}: {} is a file, not a directory. Choose another -o",
                                 requested_path.string(), existing_ancestor.string()));
  }
  if (access(existing_ancestor.c_str(), W_OK | X_OK) != 0) {
    throw InputError(fmt::format("cannot write {}: no permission for {}. Choose another -o", requested_path.string(),
                                 existing_ancestor.string()));
  }
}

/// Returns the locked file's descriptor, or -1 on a file system without locks, such as Lustre with noflock.
int acquire_lock(const fs::path& path) {
  for (;;) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) throw_write_error(path);
    struct flock file_lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    const int error_number = fcntl(descriptor, F_OFD_SETLK, &file_lock) == 0 ? 0 : errno;
    // The previous holder may have removed the file between open() and fcntl().
    struct stat descriptor_status{}, path_status{};
    if (error_number == 0 && fstat(descriptor, &descriptor_status) == 0 && stat(path.c_str(), &path_status) == 0 &&
        descriptor_status.st_ino == path_status.st_ino) {
      return descriptor;
    }
    close(descriptor);
    if (error_number == ENOLCK || error_number == ENOSYS || error_number == EOPNOTSUPP || error_number == EINVAL) {
      return -1;
    }
    if (error_number == EAGAIN || error_number == EACCES) throw_directory_in_use(path.parent_path());
    if (error_number != 0) {
      throw Error(fmt::format("cannot lock {}: {}", path.parent_path().string(),
                              std::generic_category().message(error_number)));
    }
  }
}

/// Writes the files of `kResultFiles` to `directory`. `stopwatch` measures the write stage for run.json.
void write_result_files(const Results& results, const fs::path& directory, Stopwatch& stopwatch) {
  write_table(results.score_table(), directory / kScoresFile);
  if (results.spooled) {
    results.spooled->write_file(directory / kPredictionsFile);
  } else {
    write_table(make_prediction_table(results), directory / kPredictionsFile);
  }
  const std::string record = format_run_record(results, stopwatch.take_lap_seconds());
  const Json run = Json::parse(record);
  const Json figures = results.figures ? results.figures->to_json(report::select_series(results.scores, run)) : Json();
  write_text_atomically(directory / kFiguresFile, serialize_json(figures));
  write_text_atomically(directory / kReportFile, report::render_results_page(results.scores, run, figures));
  write_text_atomically(directory / kRunFile, record);
}

}  // namespace

OutputDirectory::OutputDirectory(fs::path directory) : path_(std::move(directory)) {
  if (!fs::exists(path_)) {
    created_directory_.emplace(path_, TemporaryPath::kNonRecursive, [&] { fs::create_directories(path_); });
  }
  lock_file_.emplace(path_ / ".lock", TemporaryPath::kRecursive,
                     [&] { lock_descriptor_ = acquire_lock(path_ / ".lock"); });
  if (lock_descriptor_ < 0) lease_.emplace(path_ / ".lease");
}

OutputDirectory::~OutputDirectory() {
  lock_file_.reset();
  if (lock_descriptor_ >= 0) close(lock_descriptor_);
}

// Files are written to a hidden staging directory first, so that a failure leaves no partial results.
void OutputDirectory::publish_results(const Results& results, bool should_sync) const {
  Stopwatch stopwatch;
  const fs::path staging_directory = path_ / ".partial";
  const TemporaryPath staging_guard(staging_directory, TemporaryPath::kRecursive, [&] {
    fs::remove_all(staging_directory);
    fs::create_directories(staging_directory);
  });
  const bool has_models = results.kind != RunKind::kEvaluate;
  std::vector<fs::path> names;
  std::vector<std::string> model_names;
  for (const ModelResult& model : results.models) {
    if (!has_models) break;
    model.model.save(staging_directory / names.emplace_back(get_model_path(model.name)));
    model_names.push_back(model.name);
  }
  write_result_files(results, staging_directory, stopwatch);
  names.append_range(kResultFiles);

  check_model_files(path_, model_names, results.source);
  const std::vector<fs::path> previous_names = list_recorded_files(path_);
  std::string manifest;
  for (const fs::path& name : previous_names) manifest += name.string() + '\n';
  for (const fs::path& name : names) manifest += name.string() + '\n';
  write_text_atomically(path_ / kManifestFile, manifest);
  if (should_sync) sync_to_disk(path_ / kManifestFile);
  fs::remove(path_ / kRunFile);
  // An evaluation keeps the models, which may be its inputs.
  if (has_models) {
    for (const fs::path& name : previous_names) {
      if (!std::ranges::contains(names, name)) fs::remove(path_ / name);
    }
    fs::create_directories(path_ / "models");
  }
  for (const fs::path& name : names) {
    if (should_sync) sync_to_disk(staging_directory / name);
    fs::rename(staging_directory / name, path_ / name);
    if (should_sync) sync_to_disk((path_ / name).parent_path());
  }
  fs::remove(path_ / kManifestFile);
  fs::remove(path_ / kJournalFile);
}

void check_results_folder(const fs::path& directory, bool overwrite, const std::string& source) {
  if (directory.empty()) throw InputError("the output directory is an empty path. Specify one with -o");
  check_writable(directory, directory);
  // The report and the journal may be replaced even if no run record lists them.
  std::vector<fs::path> recorded = list_recorded_files(directory);
  recorded.insert(recorded.end(), {kReportFile, kJournalFile});
  std::vector<fs::path> names(kResultFiles.begin(), kResultFiles.end());
  names.append_range(recorded);
  for (const fs::path& name : names) {
    check_not_input(directory / name, {source});
    check_absent_or_recorded(directory, name, recorded);
    if (!overwrite && has_directory_entry(directory / name)) {
      throw InputError(
          fmt::format("{} already contains results ({}). Choose another directory, or replace them with --overwrite",
                      directory.string(), name.string()));
    }
    check_output_file(directory / name, true);
  }
}

void check_output_file(const fs::path& path, bool overwrite) {
  check_writable(path.parent_path(), path);
  if (!path.has_filename() || fs::is_directory(path)) {
    throw InputError(fmt::format("'{}' is a directory, but a file path is required. Choose another -o", path.string()));
  }
  if (!overwrite && has_directory_entry(path)) {
    throw InputError(
        fmt::format("{} already exists. Choose another name, or replace it with --overwrite", path.string()));
  }
}

void Results::write(const fs::path& directory, bool overwrite) const {
  check_results_folder(directory, overwrite, source);
  const OutputDirectory output_directory(directory);
  check_results_folder(directory, overwrite, source);  // Another job may have finished before the lock was acquired.
  output_directory.publish_results(*this, false);
}

}  // namespace tropofit
