// Implements the coordinator and worker sides of the rank protocol. The last byte of a message is its type.
#include "cluster/rank_protocol.hpp"

#include <fmt/format.h>

#include "base/interruptible_sleep.hpp"

namespace tropofit {
namespace {

using namespace std::chrono_literals;

// Request types.
constexpr char kProgress = 'P', kGetFingerprint = 'I', kGetSelectedPoints = 'C', kAcquireUnit = 'T',
               kAcquireValidationUnit = 'U', kResult = 'R', kFailure = 'F', kInputError = 'B', kDisconnect = 'G';
// Reply types.
constexpr char kOk = 'Y', kNotReady = 'W', kStop = 'S';

constexpr auto kMinPollInterval = 20us, kMaxPollInterval = 2000us;
constexpr auto kHeartbeatInterval = 200ms, kShutdownPollInterval = 20ms, kRetryInterval = 5ms;

/// Polls with exponential back-off, because a blocking MPI receive would busy-wait on a core.
Communicator::Message receive_message(Communicator& communicator) {
  for (auto poll_interval = kMinPollInterval;;
       poll_interval = std::min(poll_interval + poll_interval / 4, kMaxPollInterval)) {
    if (std::optional<Communicator::Message> message = communicator.poll_message()) return std::move(*message);
    std::this_thread::sleep_for(poll_interval);
  }
}

}  // namespace

Coordinator::Coordinator(Communicator& communicator)
    : communicator_(communicator),
      watchdog_(1, communicator.rank_count),
      server_thread_([this] { run_server_loop(); }) {}

Coordinator::~Coordinator() {
  std::unique_lock lock(mutex_);
  is_shutting_down_ = true;
  lock.unlock();
  server_thread_.join();
  communicator_.finalize();
}

void Coordinator::serve_round(const Round& round, const std::function<void()>& run_local_units) {
  const auto set_active_round = [&](const Round* active_round) {
    const std::scoped_lock lock(mutex_);
    round_ = active_round;
    if (failure_) round.queue->set_failure(failure_);
  };
  set_active_round(&round);
  try {
    run_local_units();
  } catch (...) {
    set_active_round(nullptr);
    throw;
  }
  set_active_round(nullptr);
}

void Coordinator::run_server_loop() {
  std::vector<int> finished_ranks;
  while (std::ssize(finished_ranks) < communicator_.rank_count - 1) {
    const Communicator::Message request = receive_message(communicator_);
    if (request.bytes.back() == kDisconnect) finished_ranks.push_back(request.source_rank);
    watchdog_.reset_timeout(request.source_rank);
    for (const int rank : finished_ranks) watchdog_.reset_timeout(rank);
    const std::scoped_lock lock(mutex_);
    std::string reply(1, kStop);
    try {
      if (!is_shutting_down_) reply = handle_request(request);
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      if (round_ != nullptr) round_->queue->set_failure(failure_);
      reply = kNotReady;
    }
    communicator_.send_message(request.source_rank, reply);
  }
}

std::string Coordinator::handle_request(const Communicator::Message& request) {
  const char message_type = request.bytes.back();
  const std::string_view payload(request.bytes.data(), request.bytes.size() - 1);
  if (message_type == kInputError) throw InputError(fmt::format("rank {}: {}", request.source_rank, payload));
  if (message_type == kFailure) throw Error(fmt::format("rank {}: {}", request.source_rank, payload));
  if (round_ == nullptr) return {kNotReady};
  if (message_type == kGetFingerprint) return round_->fingerprint->get_text() + kOk;
  if (message_type == kGetSelectedPoints) {
    return round_->selected_points ? *round_->selected_points + kOk : std::string{kNotReady};
  }
  if (message_type == kProgress) round_->queue->report_progress(std::stod(std::string(payload)));
  if (message_type == kResult) run_with_threads({.threads = 1}, [&] { round_->on_result(payload); });
  const auto unit = message_type == (round_->selected_points ? kAcquireValidationUnit : kAcquireUnit)
                        ? round_->queue->acquire_unit(request.source_rank)
                        : std::nullopt;
  return (unit ? std::to_string(*unit) : "") + kOk;
}

void Worker::run(Communicator& communicator, const std::function<void(Worker&)>& task) {
  Worker worker(communicator);
  const auto send_heartbeat = [&] {
    worker.send_request(kProgress, fmt::format("{:f}", worker.unreported_seconds_.exchange(0)));
  };
  try {
    const std::jthread heartbeat_thread([&](const std::stop_token& stop_token) {
      while (sleep_interruptibly(stop_token, kHeartbeatInterval)) send_heartbeat();
    });
    task(worker);
  } catch (const InputError& error) {
    worker.send_request(kInputError, error.what());
  } catch (const std::exception& error) {
    worker.send_request(kFailure, error.what());
  }
  for (; !worker.is_stopped_; send_heartbeat()) std::this_thread::sleep_for(kShutdownPollInterval);
  worker.send_request(kDisconnect);
  communicator.finalize();
}

std::optional<std::string> Worker::send_request(char message_type, std::string bytes) {
  bytes += message_type;
  const std::scoped_lock lock(mutex_);
  communicator_.send_message(0, bytes);
  std::string reply = receive_message(communicator_).bytes;
  watchdog_.reset_timeout(0);
  if (reply.back() == kStop) is_stopped_ = true;
  if (reply.back() != kOk) return std::nullopt;
  reply.pop_back();
  return reply;
}

void Worker::throw_if_stopped() const {
  if (is_stopped_) throw Error("stopped by rank 0");
}

std::string Worker::send_request_until_ready(char message_type) {
  for (;; std::this_thread::sleep_for(kRetryInterval)) {
    if (std::optional<std::string> text = send_request(message_type)) return std::move(*text);
    throw_if_stopped();
  }
}

RunFingerprint Worker::request_fingerprint() { return RunFingerprint(send_request_until_ready(kGetFingerprint)); }

std::string Worker::request_selected_points() {
  is_validation_round_ = true;
  return send_request_until_ready(kGetSelectedPoints);
}

std::optional<std::size_t> Worker::acquire_unit(int /*worker*/) {
  const std::string unit = send_request(is_validation_round_ ? kAcquireValidationUnit : kAcquireUnit).value_or("");
  return unit.empty() ? std::nullopt : std::optional(std::stoul(unit));
}

void Worker::report_progress(double seconds) {
  throw_if_stopped();
  unreported_seconds_ += seconds;
}

void Worker::complete_unit(std::size_t unit, double seconds) {
  send_request(kResult, serialize_result_(unit, seconds));
}

}  // namespace tropofit
