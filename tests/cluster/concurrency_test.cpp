// Seeded stress tests of the journal and the rank protocol. They also run under ThreadSanitizer, so they use no layer
// above cluster.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "cluster/journal.hpp"
#include "cluster/rank_protocol.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

constexpr int kJournalThreadCount = 4;

/// Returns a record of pseudo-random length whose first character is the digit `thread_index`.
std::string make_journal_record(int thread_index, int record_index) {
  std::minstd_rand generator(1 + record_index * kJournalThreadCount + thread_index);
  return fmt::format("{}:{}:{}", thread_index, record_index, std::string(generator() % 500, 'x'));
}

/// Checks that each thread's records are intact and in order, and returns the number of records per thread.
std::vector<int> verify_journal_records(const std::string& path) {
  JournalReader reader(path);
  EXPECT_EQ(reader.read_record().value_or(""), "header");
  std::vector<int> record_counts(kJournalThreadCount);
  while (const std::optional<std::string> record = reader.read_record()) {
    const int thread_index = record->at(0) - '0';
    EXPECT_EQ(*record, make_journal_record(thread_index, record_counts.at(thread_index)++));
  }
  return record_counts;
}

TEST(Journal, RetainsConcurrentAppendsDuringReadsAndSyncs) {
  const TemporaryDirectory directory;
  const std::string path = directory / "journal";
  JournalWriter writer(path, 0, "header");
  std::vector<int> appended_counts(kJournalThreadCount);
  std::vector<std::jthread> threads;
  threads.reserve(kJournalThreadCount);
  for (int thread_index = 0; thread_index < kJournalThreadCount; ++thread_index) {
    threads.emplace_back([&, thread_index](const std::stop_token& stop_token) {
      while (!stop_token.stop_requested()) {
        writer.append_record(make_journal_record(thread_index, appended_counts[thread_index]++));
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!writer.has_synced() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (std::filesystem::exists(path)) verify_journal_records(path);
  }
  threads.clear();
  EXPECT_TRUE(writer.has_synced());
  EXPECT_EQ(verify_journal_records(path), appended_counts);
}

/// A communicator whose ranks are threads of this process.
class InProcessCommunicator final : public Communicator {
 public:
  /// `peers` contains all ranks in order, including this one.
  InProcessCommunicator(std::deque<InProcessCommunicator>& peers, int rank_index, int total_rank_count)
      : peers_(peers) {
    rank = rank_index;
    rank_count = total_rank_count;
  }

  void send_message(int destination_rank, std::string_view bytes) override {
    InProcessCommunicator& peer = peers_[destination_rank];
    const std::scoped_lock lock(peer.mutex_);
    peer.inbox_.push_back({rank, std::string(bytes)});
  }

  std::optional<Message> poll_message() override {
    const std::scoped_lock lock(mutex_);
    if (inbox_.empty()) return std::nullopt;
    Message message = std::move(inbox_.front());
    inbox_.pop_front();
    return message;
  }

  void finalize() override { ++finalize_count; }

  int finalize_count = 0;

 private:
  std::deque<InProcessCommunicator>& peers_;
  std::mutex mutex_;
  std::deque<Message> inbox_;
};

/// Runs `coordinator_task` on rank 0 and `worker_task` on `worker_count` other ranks. Checks that every rank finalises
/// its communicator once, with no unread message.
void run_in_process_ranks(int worker_count, const std::function<void(Coordinator&)>& coordinator_task,
                          const std::function<void(Worker&)>& worker_task) {
  std::deque<InProcessCommunicator> communicators;
  for (int rank = 0; rank <= worker_count; ++rank) communicators.emplace_back(communicators, rank, worker_count + 1);
  {
    std::vector<std::jthread> worker_threads;
    worker_threads.reserve(worker_count);
    for (int rank = 1; rank <= worker_count; ++rank) {
      worker_threads.emplace_back([&, rank] { Worker::run(communicators[rank], worker_task); });
    }
    Coordinator coordinator(communicators[0]);
    coordinator_task(coordinator);
  }
  for (InProcessCommunicator& communicator : communicators) {
    EXPECT_EQ(communicator.finalize_count, 1);
    EXPECT_FALSE(communicator.poll_message().has_value());
  }
}

constexpr std::size_t kUnitsPerRound = 60;
constexpr std::string_view kMockFingerprint = "fingerprint";
using MockUnitFunction = std::function<void(std::size_t unit_index, const ProgressCallback& on_progress)>;

/// Returns the units of one round. `seed` determines their time estimates.
std::vector<WorkUnit> make_round_units(unsigned seed, const MockUnitFunction& unit_function) {
  std::mt19937 generator(seed);
  std::vector<WorkUnit> units;
  units.reserve(kUnitsPerRound);
  for (std::size_t unit_index = 0; unit_index < kUnitsPerRound; ++unit_index) {
    units.push_back({static_cast<double>(1 + generator() % 100), std::bind_front(unit_function, unit_index)});
  }
  return units;
}

/// Runs the units that `work_source` assigns on two threads.
void run_assigned_units(WorkSource& work_source, std::vector<WorkUnit> units) {
  const Backend backend{};
  std::vector<DevicePlan> plans;
  plans.emplace_back(&backend, std::move(units));
  run_with_threads({.threads = 2}, [&] { run_plans(std::move(plans), work_source, SIZE_MAX); });
}

/// Joins the first round. A unit's result is its index as text.
void join_first_round(Worker& worker, std::vector<WorkUnit> units) {
  const RunFingerprint fingerprint = worker.request_fingerprint();
  EXPECT_EQ(fingerprint.get_text(), kMockFingerprint);
  worker.set_result_serializer([](std::size_t unit_index, double /*seconds*/) { return std::to_string(unit_index); });
  run_assigned_units(worker, std::move(units));
}

/// Serves the units of `queue` until `run_local_units` returns. `selected_points` is set for the second round.
void serve_mock_round(Coordinator& coordinator, WorkQueue& queue, const std::optional<std::string>& selected_points,
                      const std::function<void()>& run_local_units) {
  const RunFingerprint fingerprint{std::string(kMockFingerprint)};
  const auto complete_remote_unit = [&](std::string_view result) {
    queue.complete_unit(std::stoul(std::string(result)), 1);
  };
  coordinator.serve_round({&fingerprint, &queue, selected_points, complete_remote_unit}, run_local_units);
}

TEST(RankProtocol, RunsEachUnitOfBothRoundsOnce) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const int worker_count = 1 + static_cast<int>(seed % 3);
    const bool should_coordinator_run_units = seed % 2 == 1;
    std::vector<int> run_counts(2 * kUnitsPerRound);
    const auto make_counting_units = [&](unsigned round_index) {
      return make_round_units(2 * seed + round_index,
                              [&, round_index](std::size_t unit_index, const ProgressCallback&) {
                                std::this_thread::sleep_for(std::chrono::microseconds(500));
                                ++run_counts[round_index * kUnitsPerRound + unit_index];
                              });
    };
    const auto run_coordinator_rounds = [&](Coordinator& coordinator) {
      std::optional<std::string> selected_points;
      for (const unsigned round_index : {0U, 1U}) {
        WorkQueue queue(make_counting_units(round_index), worker_count + 1, {});
        serve_mock_round(coordinator, queue, selected_points, [&] {
          if (should_coordinator_run_units) run_assigned_units(queue, make_counting_units(round_index));
          EXPECT_EQ(queue.wait_for_completion().size(), kUnitsPerRound);
        });
        selected_points = "selected points";
      }
    };
    run_in_process_ranks(worker_count, run_coordinator_rounds, [&](Worker& worker) {
      join_first_round(worker, make_counting_units(0));
      const std::string selected_points = worker.request_selected_points();
      EXPECT_EQ(selected_points, "selected points");
      run_assigned_units(worker, make_counting_units(1));
    });
    EXPECT_THAT(run_counts, testing::Each(1));
  }
}

TEST(RankProtocol, RethrowsAWorkerFailureOnTheCoordinator) {
  constexpr int kWorkerCount = 3;
  for (unsigned seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    const std::vector<WorkUnit> units = make_round_units(seed, [seed](std::size_t unit_index, const ProgressCallback&) {
      if (unit_index == seed) throw InputError("injected unit failure");
    });
    const auto expect_failure = [&](Coordinator& coordinator) {
      WorkQueue queue(units, kWorkerCount + 1, {});
      const auto run_round = [&] {
        serve_mock_round(coordinator, queue, std::nullopt, [&] { queue.wait_for_completion(); });
      };
      EXPECT_THAT(run_round, testing::ThrowsMessage<InputError>(testing::ContainsRegex("rank [1-3]: injected")));
    };
    run_in_process_ranks(kWorkerCount, expect_failure, [&](Worker& worker) { join_first_round(worker, units); });
  }
}

TEST(RankProtocol, CancelsRunningUnitsWhenTheCoordinatorFails) {
  constexpr int kWorkerCount = 2;
  std::atomic<int> started_count = 0;
  std::atomic<int> timed_out_count = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const std::vector<WorkUnit> units =
      make_round_units(0, [&](std::size_t /*unit_index*/, const ProgressCallback& on_progress) {
        ++started_count;
        while (std::chrono::steady_clock::now() < deadline) {
          on_progress(0);
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        ++timed_out_count;
      });
  const auto fail_after_first_unit_starts = [&] {
    while (started_count == 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    throw InputError("injected coordinator failure");
  };
  const auto expect_failure = [&](Coordinator& coordinator) {
    WorkQueue queue(units, kWorkerCount + 1, {});
    EXPECT_THROW(serve_mock_round(coordinator, queue, std::nullopt, fail_after_first_unit_starts), InputError);
  };
  run_in_process_ranks(kWorkerCount, expect_failure, [&](Worker& worker) { join_first_round(worker, units); });
  EXPECT_GT(started_count.load(), 0);
  EXPECT_EQ(timed_out_count.load(), 0);
}

}  // namespace
}  // namespace tropofit::test
