// Tests the work queue, the journal and the resource limits. tests/python/test_cluster.py tests complete jobs.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "cluster/journal.hpp"
#include "runtime/resource_limits.hpp"
#include "runtime/scheduler.hpp"
#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

TEST(WorkQueue, AssignsLongestUnitsFirstAndBalancesWorkers) {
  std::vector<WorkUnit> units;
  for (const double seconds : {1, 9, 1, 8, 5, 1}) units.push_back({seconds});
  WorkQueue queue(units, 2, {});
  queue.skip_completed_unit(4, 0.5);
  EXPECT_EQ(queue.acquire_unit(0), 1U);
  EXPECT_EQ(queue.acquire_unit(0), std::nullopt);
  EXPECT_EQ(queue.acquire_unit(1), 3U);
  EXPECT_EQ(queue.acquire_unit(1), 0U);
  for (const std::size_t unit : {1, 3, 0}) queue.complete_unit(unit, 2);
  EXPECT_EQ(queue.acquire_unit(0), 2U);
  EXPECT_EQ(queue.acquire_unit(1), 5U);
  for (const std::size_t unit : {2, 5}) queue.complete_unit(unit, 3);
  EXPECT_THAT(queue.wait_for_completion(), testing::ElementsAre(2, 2, 3, 2, 0.5, 3));
}

std::vector<std::string> read_journal_records(JournalReader& reader) {
  std::vector<std::string> records;
  while (auto record = reader.read_record()) records.push_back(std::move(*record));
  return records;
}

TEST(Journal, RetainsRecordsBeforeTruncationOrCorruptionAndResumes) {
  constexpr std::size_t kRecordHeaderBytes = 16;
  constexpr std::size_t kFirstRecordEnd = kRecordHeaderBytes + std::string_view("header").size();
  const TemporaryDirectory directory;
  const std::string path = directory / "journal";
  EXPECT_TRUE(rc::check([&](const std::vector<std::string>& records, bool is_truncated) {
    RC_PRE(!records.empty());
    {
      JournalWriter writer(path, 0, "header");
      for (const std::string& record : records) writer.append_record(record);
    }
    std::string bytes = read_file(path);
    const std::size_t corruption_offset = *rc::gen::inRange<std::size_t>(kFirstRecordEnd, bytes.size());
    bytes[corruption_offset] ^= 1;
    static_cast<void>(directory.write_file("journal", is_truncated ? bytes.substr(0, corruption_offset) : bytes));
    std::vector<std::string> expected{"header"};
    for (std::size_t record_end = kFirstRecordEnd;
         (record_end += kRecordHeaderBytes + records[expected.size() - 1].size()) <= corruption_offset;) {
      expected.push_back(records[expected.size() - 1]);
    }
    JournalReader corrupt_reader(path);
    RC_ASSERT(read_journal_records(corrupt_reader) == expected);
    JournalWriter(path, corrupt_reader.get_offset(), "header").append_record(expected.emplace_back("appended"));
    JournalReader repaired_reader(path);
    RC_ASSERT(read_journal_records(repaired_reader) == expected);
  }));
}

void write_files(const TemporaryDirectory& root, const std::map<std::string, std::string>& files) {
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.get_path() / name).parent_path());
    static_cast<void>(root.write_file(name, text));
  }
}

TEST(ResourceLimits, UseTheSmallestLimitOfCgroupV1AndV2) {
  const TemporaryDirectory root;
  write_files(root, {{"proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 50 kB\n"}});
  EXPECT_EQ(std::pair(get_cpu_quota(root.get_path()), get_free_memory_bytes(root.get_path())),
            std::pair(std::optional<int>(), 51200UZ));
  write_files(root, {{"proc/self/cgroup", "0::/job/step\n"},
                     {"sys/fs/cgroup/job/cpu.max", "250000 100000\n"},
                     {"sys/fs/cgroup/job/step/cpu.max", "max 100000\n"},
                     {"sys/fs/cgroup/job/memory.max", "9000\n"},
                     {"sys/fs/cgroup/job/memory.current", "4000\n"},
                     {"sys/fs/cgroup/job/memory.stat", "anon 1000\ninactive_file 2000\nactive_file 500\n"},
                     {"sys/fs/cgroup/job/step/memory.max", "max\n"}});
  EXPECT_EQ(std::pair(get_cpu_quota(root.get_path()), get_free_memory_bytes(root.get_path())),
            std::pair(std::optional(3), 7500UZ));
  write_files(root, {{"proc/self/cgroup", "4:memory:/job\n2:cpu,cpuacct:/job\n"},
                     {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                     {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n"},
                     {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n"},
                     {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n"},
                     {"sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1000\n"},
                     {"sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 20\ntotal_active_file 3\n"}});
  EXPECT_EQ(std::pair(get_cpu_quota(root.get_path()), get_free_memory_bytes(root.get_path())),
            std::pair(std::optional(1), 2023UZ));
}

TEST(ResourceLimits, ParseOnlyPositiveSizesWithAUnit) {
  EXPECT_EQ(parse_bytes("512M"), 512U << 20);
  EXPECT_EQ(parse_bytes("1.5 gb"), 3U << 29);
  EXPECT_EQ(parse_bytes("2KiB"), 2048U);
  for (const char* text : {"8", "G", "-1G", "0M", "1,5G", "8 gallons"}) {
    EXPECT_THAT(capture_input_error([&] { parse_bytes(text); }), HasSubstr("such as 500M")) << text;
  }
}

}  // namespace
}  // namespace tropofit::test
