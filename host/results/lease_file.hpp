// Mutual exclusion between jobs on a file system without locks.
#pragma once

#include <filesystem>
#include <optional>
#include <thread>

#include "base/temporary_path.hpp"

namespace tropofit {

/// An exclusively created file that records its holder's process ID and host. The lease of a killed holder expires
/// immediately on the same host, and on other hosts 60 s after its last renewal.
class LeaseFile {
 public:
  /// Throws an InputError if another job holds the lease.
  explicit LeaseFile(const std::filesystem::path& path);

 private:
  std::optional<TemporaryPath> file_;
  std::jthread renewal_thread_;
};

[[noreturn]] void throw_directory_in_use(const std::filesystem::path& directory);

}  // namespace tropofit
