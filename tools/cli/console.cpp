// Formats log messages and progress updates for standard error.
#include "console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace tropofit::cli {
namespace {

std::string format_duration(double seconds) {
  const long total_seconds = std::lround(seconds);
  if (total_seconds < 3600) return fmt::format("{}:{:02}", total_seconds / 60, total_seconds % 60);
  return fmt::format("{}:{:02}:{:02}", total_seconds / 3600, total_seconds / 60 % 60, total_seconds % 60);
}

/// Ignores write errors, so that an unwritable log does not abort the run.
void write_to_stderr(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

Console::Console() {
  const char* terminal_type = std::getenv("TERM");
  is_terminal_ = isatty(STDERR_FILENO) != 0 && (terminal_type == nullptr || std::string_view(terminal_type) != "dumb");
}

Observer Console::make_observer() {
  return {[this](std::string_view line) { print_message(line); },
          [this](double fraction) { update_progress(fraction); },
          [this](std::string_view line) { print_message(fmt::format("warning: {}", line)); }};
}

void Console::print_message(std::string_view line) {
  clear_progress_bar();
  write_to_stderr(fmt::format("{}\n", line));
  start_time_ = last_update_time_ = Clock::now();
}

void Console::clear_progress_bar() {
  if (is_bar_visible_) write_to_stderr("\r\033[K");
  is_bar_visible_ = false;
}

void Console::update_progress(double fraction) {
  using namespace std::chrono_literals;
  constexpr int kBarWidth = 30;
  const Clock::time_point now = Clock::now();
  const int decile = static_cast<int>(10 * fraction);
  const auto min_update_interval = is_terminal_ ? 100ms : decile > last_decile_ ? 1000ms : 300'000ms;
  if (now - last_update_time_ < min_update_interval) return;
  last_update_time_ = now;
  last_decile_ = decile;
  const double elapsed_seconds = std::chrono::duration<double>(now - start_time_).count();
  const std::string status = fmt::format(
      "{:3.0f} % done, {} elapsed{}", std::floor(100 * fraction), format_duration(elapsed_seconds),
      fraction > 1e-3 ? fmt::format(", about {} left", format_duration(elapsed_seconds * (1 - fraction) / fraction))
                      : "");
  is_bar_visible_ = is_terminal_;
  write_to_stderr(is_terminal_
                      ? fmt::format("\r[{:{}}] {}\033[K",
                                    std::string(static_cast<std::size_t>(kBarWidth * fraction), '#'), kBarWidth, status)
                      : status + '\n');
}

}  // namespace tropofit::cli
