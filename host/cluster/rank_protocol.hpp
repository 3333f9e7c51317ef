// The request-reply protocol that distributes a sweep. Rank 0 is the coordinator: it assigns the units, collects their
// results and is the only writer. Each worker rank receives one reply per request, and sends a heartbeat request five
// times a second, so each side detects a failure of the other.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "cluster/communicator.hpp"
#include "cluster/run_fingerprint.hpp"
#include "cluster/watchdog.hpp"
#include "runtime/scheduler.hpp"

namespace tropofit {

/// Handles requests on a dedicated thread. The destructor stops the workers and finalises the communicator.
class Coordinator {
 public:
  struct Round {
    const RunFingerprint* fingerprint;
    WorkQueue* queue;
    /// The first round's selected grid points; set only in the second round, which runs the validation units.
    std::optional<std::string> selected_points;
    std::function<void(std::string_view result)> on_result;
  };

  explicit Coordinator(Communicator& communicator);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator();

  /// Serves the units of `round` to the workers while `run_local_units` runs.
  void serve_round(const Round& round, const std::function<void()>& run_local_units);

 private:
  void run_server_loop();
  std::string handle_request(const Communicator::Message& request);

  Communicator& communicator_;
  Watchdog watchdog_;
  std::mutex mutex_;
  const Round* round_ = nullptr;
  bool is_shutting_down_ = false;
  std::exception_ptr failure_;
  std::thread server_thread_;
};

class Worker final : public WorkSource {
 public:
  using ResultSerializer = std::function<std::string(std::size_t unit, double seconds)>;

  /// Calls `task`, reports any exception to the coordinator, waits for the stop reply and finalises `communicator`.
  static void run(Communicator& communicator, const std::function<void(Worker&)>& task);

  /// Blocks until the coordinator serves a round, and returns its fingerprint.
  RunFingerprint request_fingerprint();
  /// Blocks until the second round, and returns the first round's selected grid points. Later calls of `acquire_unit`
  /// return units of the second round.
  std::string request_selected_points();
  void set_result_serializer(ResultSerializer serializer) { serialize_result_ = std::move(serializer); }

  std::optional<std::size_t> acquire_unit(int worker) override;
  void report_progress(double seconds) override;
  void complete_unit(std::size_t unit, double seconds) override;

 private:
  explicit Worker(Communicator& communicator) : communicator_(communicator) {}

  /// Returns the reply's payload, or std::nullopt if the coordinator is not ready or has stopped.
  std::optional<std::string> send_request(char message_type, std::string bytes = {});
  std::string send_request_until_ready(char message_type);
  void throw_if_stopped() const;

  Communicator& communicator_;
  Watchdog watchdog_{0, 1};
  ResultSerializer serialize_result_;
  bool is_validation_round_ = false;
  std::mutex mutex_;
  std::atomic<double> unreported_seconds_ = 0;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace tropofit
