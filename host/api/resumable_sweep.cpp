// Runs sweeps that keep a journal in the output directory, on one rank or several.
#include <fmt/format.h>

#include "base/ascii.hpp"
#include "cluster/journal.hpp"
#include "cluster/launch.hpp"
#include "cluster/rank_protocol.hpp"
#include "results/output_directory.hpp"
#include "results/result_files.hpp"
#include "sweep/session.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit {
namespace {

bool has_gpu() {
  try {
    return count_gpus() > 0;
  } catch (const Error&) {
    return false;
  }
}

/// Resolves the device "auto" to the device type of `reference`, or to the CPU if no GPU is available.
Options match_device_option(Options options, const RunFingerprint& reference) {
  if (equals_ignore_case(options.device, "auto")) options.device = reference.is_on_gpu() && has_gpu() ? "cuda" : "cpu";
  return options;
}

/// Result files may be overwritten if a journal exists: they belong to that sweep, or it was run with --overwrite.
void check_sweep_directory(const Destination& destination) {
  const bool is_unfinished = JournalReader(destination.folder / kJournalFile).read_record().has_value();
  check_results_folder(destination.folder, destination.overwrite || is_unfinished, destination.source);
}

/// Appends each unit's result to the journal before marking the unit as finished.
class JournalingWorkSource final : public WorkSource {
 public:
  JournalingWorkSource(SweepSession& session, WorkQueue& queue, JournalWriter& journal)
      : session_(session), queue_(queue), journal_(journal) {}

  std::optional<std::size_t> acquire_unit(int worker_index) override { return queue_.acquire_unit(worker_index); }
  void report_progress(double seconds) override { queue_.report_progress(seconds); }
  void complete_unit(std::size_t unit_index, double seconds) override {
    journal_.append_record(session_.serialize_unit_result(unit_index, seconds));
    queue_.complete_unit(unit_index, seconds);
  }

  void record_remote_result(std::string_view result) {
    const auto [unit_index, seconds] = session_.restore_unit_result(result);
    journal_.append_record(result);
    queue_.complete_unit(unit_index, seconds);
  }

 private:
  SweepSession& session_;
  WorkQueue& queue_;
  JournalWriter& journal_;
};

/// Replays the journal of a previous run from the output directory.
class JournalReplay {
 public:
  explicit JournalReplay(const Destination& destination)
      : destination_(destination), reader_(destination.folder / kJournalFile) {
    if (auto header = reader_.read_record()) fingerprint.emplace(std::move(*header));
  }

  /// If the journal's fingerprint differs from `current_fingerprint`, discards the journal under --overwrite, and
  /// otherwise throws an InputError.
  void check_fingerprint(const RunFingerprint& current_fingerprint) {
    const auto difference = fingerprint ? current_fingerprint.describe_difference(*fingerprint) : std::nullopt;
    if (!difference) return;
    if (!destination_.overwrite) {
      throw InputError(
          fmt::format("{} holds an unfinished sweep that was run {}. Rerun it with the same inputs and options, choose "
                      "another output directory, or restart with --overwrite",
                      destination_.folder.string(), *difference));
    }
    fingerprint.reset();
  }

  /// Restores the finished units of the current round. Returns the journal length to keep, in bytes, or std::nullopt if
  /// the journal ended in an earlier round.
  std::optional<std::uint64_t> replay_round(SweepSession& session, WorkQueue& queue, const Observer& observer) {
    if (has_ended_) return std::nullopt;
    has_ended_ = !fingerprint;
    if (has_ended_) return 0;
    std::size_t restored_count = 0;
    for (; restored_count < session.get_units().size(); ++restored_count) {
      const std::optional<std::string> record = reader_.read_record();
      has_ended_ = !record;
      if (has_ended_) break;
      const auto [unit_index, seconds] = session.restore_unit_result(*record);
      queue.skip_completed_unit(unit_index, seconds);
    }
    log_message(observer,
                fmt::format("resuming: {} of {} units of {} are done", restored_count, session.get_units().size(),
                            session.is_in_holdout_round() ? "the checks" : "work"));
    return reader_.get_offset();
  }

  std::optional<RunFingerprint> fingerprint;

 private:
  const Destination& destination_;
  JournalReader reader_;
  bool has_ended_ = false;
};

/// Runs the sweep on rank 0. `coordinator` is null if there are no other ranks.
Results run_coordinator(const Destination& destination, const Table& table, const Options& options,
                        const Observer& observer, Coordinator* coordinator, int rank_count, double read_seconds) {
  const OutputDirectory output_directory(destination.folder);
  check_sweep_directory(destination);  // Another process may have finished before the lock was acquired.
  SweepSession session(table, options, RunKind::kSweep, observer);
  check_model_files(destination.folder, session.get_options().models, destination.source);
  RunFingerprint fingerprint(table, session.get_options());
  JournalReplay journal_replay(destination);
  journal_replay.check_fingerprint(fingerprint);

  Workload workload = estimate_workload(session.get_units());
  workload.seconds /= rank_count;
  Device device = select_and_log_device(
      journal_replay.fingerprint ? match_device_option(options, *journal_replay.fingerprint) : options, workload,
      observer);
  const int device_count = session.set_device(device, rank_count == 1 && !has_gpu_index(options));
  fingerprint.set_device(*device.backend);
  journal_replay.check_fingerprint(fingerprint);
  if (rank_count > 1) log_message(observer, fmt::format("using {} ranks", rank_count));

  std::optional<JournalWriter> journal;
  session.run_rounds(
      device_count * rank_count, [&](WorkQueue& queue, const std::optional<std::string>& selected_points) {
        if (const auto retained_bytes = journal_replay.replay_round(session, queue, observer)) {
          journal.emplace(destination.folder / kJournalFile, *retained_bytes, fingerprint.get_text());
        }
        JournalingWorkSource work_source(session, queue, *journal);
        std::vector<double> seconds;
        const auto run_local_units = [&] {
          session.execute_units(work_source);
          seconds = queue.wait_for_completion();
        };
        if (coordinator != nullptr) {
          coordinator->serve_round({&fingerprint, &queue, selected_points,
                                    std::bind_front(&JournalingWorkSource::record_remote_result, &work_source)},
                                   run_local_units);
        } else {
          run_local_units();
        }
        return seconds;
      });

  Results results = std::move(session).take_results();
  results.source = destination.source;
  results.ranks = rank_count;
  results.seconds["read"] = read_seconds;
  output_directory.publish_results(results, journal->has_synced() || journal_replay.fingerprint);
  return results;
}

void run_worker(Worker& worker, const Communicator& communicator, const std::string& source, const Options& options) {
  const Observer silent_observer;
  const Table table = read_for_training(source, options);
  SweepSession session(table, options, RunKind::kSweep, silent_observer);
  RunFingerprint fingerprint(table, session.get_options());
  const RunFingerprint coordinator_fingerprint = worker.request_fingerprint();
  const Device device = select_and_log_device(
      apply_rank_limits(match_device_option(options, coordinator_fingerprint), communicator), {}, silent_observer);
  session.set_device(device, false);
  fingerprint.set_device(*device.backend);
  if (const auto difference = fingerprint.describe_difference(coordinator_fingerprint)) {
    throw InputError(fmt::format("rank 0 runs {}. All ranks must use the same command and node type", *difference));
  }
  worker.set_result_serializer(std::bind_front(&SweepSession::serialize_unit_result, &session));
  session.execute_units(worker);
  if (!session.has_holdout_validation()) return;
  session.start_holdout_validation(worker.request_selected_points());
  session.execute_units(worker);
}

}  // namespace

Results sweep_into(const Destination& destination, const Table& table, const Options& options,
                   const Observer& observer) {
  check_sweep_directory(destination);
  const std::jthread device_startup = start_device(options);
  return invoke_with_threads(options,
                             [&] { return run_coordinator(destination, table, options, observer, nullptr, 1, 0); });
}

std::optional<Results> sweep_file(const Destination& destination, const Options& requested_options,
                                  const Observer& observer) {
  Communicator* communicator = initialize_communicator(observer);
  const Options options =
      communicator != nullptr ? apply_rank_limits(requested_options, *communicator) : requested_options;
  if (communicator != nullptr && communicator->rank > 0) {
    Worker::run(*communicator, [&](Worker& worker) {
      const std::jthread device_startup = start_device(options);
      run_with_threads(options, [&] { run_worker(worker, *communicator, destination.source, options); });
    });
    return std::nullopt;
  }
  std::optional<Coordinator> coordinator;
  if (communicator != nullptr) coordinator.emplace(*communicator);
  check_sweep_directory(destination);
  const std::jthread device_startup = start_device(options);
  Stopwatch stopwatch;
  const Table table = read_for_training(destination.source, options);
  return invoke_with_threads(options, [&] {
    return run_coordinator(destination, table, options, observer, coordinator ? &*coordinator : nullptr,
                           coordinator ? communicator->rank_count : 1, stopwatch.take_lap_seconds());
  });
}

}  // namespace tropofit
