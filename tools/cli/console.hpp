// Prints log messages and progress to standard error.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "tropofit/options.hpp"

namespace tropofit::cli {

/// Updates a progress bar if standard error is a terminal. Otherwise prints a line for each 10 % of progress.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress_bar(); }

  /// Returns an Observer that prints to this console and must not outlive it.
  Observer make_observer();
  void print_message(std::string_view line);
  /// Erases the progress bar.
  void clear_progress_bar();

 private:
  using Clock = std::chrono::steady_clock;

  void update_progress(double fraction);

  bool is_terminal_;
  bool is_bar_visible_ = false;
  Clock::time_point start_time_ = Clock::now();  ///< Start of the current stage; reset by each log message.
  Clock::time_point last_update_time_ = start_time_;
  int last_decile_ = 0;
};

}  // namespace tropofit::cli
