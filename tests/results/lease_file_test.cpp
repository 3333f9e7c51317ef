// Tests mutual exclusion between jobs on a file system without locks.
#include "results/lease_file.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <string>

#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

TEST(LeaseFile, ExcludesOtherJobsUntilReleased) {
  const TemporaryDirectory directory;
  {
    const LeaseFile lease(directory / "lease");
    EXPECT_THAT(capture_input_error([&] { const LeaseFile second(directory / "lease"); }),
                testing::HasSubstr("another job"));
    EXPECT_TRUE(std::filesystem::exists(directory / "lease"));
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory.get_path()));
}

TEST(LeaseFile, ExpiresOnProcessExitOrTimeout) {
  const TemporaryDirectory directory;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  // Linux process IDs are at most 2^22, so this process cannot exist.
  EXPECT_NO_THROW(LeaseFile(directory.write_file("lease", std::string("99999999 ") + host.data())));

  const std::string path = directory.write_file("lease", "99999999 another-host");
  EXPECT_THROW(LeaseFile{path}, InputError);
  std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - std::chrono::minutes(2));
  EXPECT_NO_THROW(LeaseFile{path});
}

}  // namespace
}  // namespace tropofit::test
