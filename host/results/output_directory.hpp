// The output directory, locked by one job.
#pragma once

#include <filesystem>
#include <optional>

#include "base/temporary_path.hpp"
#include "results/lease_file.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

/// The journal exists from a sweep's first completed work unit until its results are published.
inline constexpr const char* kJournalFile = "unfinished.journal";

inline constexpr const char *kScoresFile = "scores.csv", *kPredictionsFile = "predictions.h5",
                            *kFiguresFile = "figures.json", *kReportFile = "report.html", *kRunFile = "run.json";

/// Holds an exclusive lock, which the kernel releases if the process is killed. On a file system without locks, a
/// `LeaseFile` is used instead.
class OutputDirectory {
 public:
  /// Creates `directory` if needed; the destructor then removes it if it is empty. Throws an InputError if another job
  /// holds the lock.
  explicit OutputDirectory(std::filesystem::path directory);
  OutputDirectory(const OutputDirectory&) = delete;
  OutputDirectory& operator=(const OutputDirectory&) = delete;
  ~OutputDirectory();

  /// Replaces the files that `list_recorded_files` returns, and removes any journal. If `should_sync` is true, the
  /// results are synced to disk before the journal is removed.
  void publish_results(const Results& results, bool should_sync) const;

 private:
  std::filesystem::path path_;
  std::optional<TemporaryPath> created_directory_, lock_file_;
  std::optional<LeaseFile> lease_;
  int lock_descriptor_ = -1;
};

}  // namespace tropofit
