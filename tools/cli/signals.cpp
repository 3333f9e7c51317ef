// Handles termination signals. Results are written atomically and the journal is always consistent, so the handler does
// not wait for running work.
#include "signals.hpp"

#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/temporary_path.hpp"

namespace tropofit::cli {

void install_signal_handlers() {
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding the file size limit then fails the write, as a full disk does.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&signals, signal_number);
    }
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal_number = 0;
    sigwait(&signals, &signal_number);
    TemporaryPath::remove_registered_paths();
    std::fputs("\ntropofit: stopped. To resume a sweep, rerun the same command\n", stderr);
    std::signal(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(signal_number);
  }).detach();
}

}  // namespace tropofit::cli
