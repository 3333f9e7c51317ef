// Acquires, renews and expires lease files.
#include "results/lease_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <string>

#include "base/file_io.hpp"
#include "base/interruptible_sleep.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

constexpr std::chrono::seconds kRenewalInterval(5), kLeaseTimeout(60);

std::string get_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool has_lease_expired(const std::filesystem::path& path) {
  pid_t process_id = 0;
  std::string host;
  std::ifstream(path) >> process_id >> host;
  if (process_id > 0 && host == get_host_name() && kill(process_id, 0) != 0 && errno == ESRCH) return true;
  std::error_code error;
  const auto renewal_time = std::filesystem::last_write_time(path, error);
  return !error && std::filesystem::file_time_type::clock::now() - renewal_time > kLeaseTimeout;
}

void acquire_lease(const std::filesystem::path& path) {
  if (has_lease_expired(path)) unlink(path.c_str());
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0 && errno == EEXIST) throw_directory_in_use(path.parent_path());
  if (descriptor < 0) throw_write_error(path);
  close(descriptor);
  // If this write fails, the lease still expires after `kLeaseTimeout`.
  std::ofstream(path) << getpid() << ' ' << get_host_name() << '\n';
}

}  // namespace

LeaseFile::LeaseFile(const std::filesystem::path& path) {
  file_.emplace(path, TemporaryPath::kRecursive, [&] { acquire_lease(path); });
  renewal_thread_ = std::jthread([path](const std::stop_token& stop_token) {
    while (sleep_interruptibly(stop_token, kRenewalInterval)) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  });
}

void throw_directory_in_use(const std::filesystem::path& directory) {
  throw InputError(fmt::format("another job is writing {}. Wait for it, or choose another -o", directory.string()));
}

}  // namespace tropofit
