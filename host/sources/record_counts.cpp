// Accumulates and formats the record counts that `pairs` and `calibrate` print.
#include <fmt/format.h>

#include <algorithm>

#include "tropofit/observations.hpp"

namespace tropofit {
namespace {

std::string format_count_line(std::size_t count, std::string_view text) {
  return count > 0 ? fmt::format("{:9} {}\n", count, text) : "";
}

}  // namespace

void Tally::keep(std::size_t count) {
  read += count;
  kept += count;
}

void Tally::drop(std::string_view reason, std::size_t count) {
  if (count == 0) return;
  read += count;
  const auto entry = std::ranges::find(dropped, reason, &Dropped::reason);
  (entry != dropped.end() ? *entry : dropped.emplace_back(Dropped{std::string(reason), 0})).rows += count;
}

std::string Tally::summary() const {
  std::string text = fmt::format("{:9} {}{}", read, noun, read == 1 ? "" : "s");
  if (files > 0) text += fmt::format(" read from {} file{}", files, files == 1 ? "" : "s");
  text += fmt::format("\n{:9} kept\n", kept);
  for (const auto& [reason, count] : dropped) text += format_count_line(count, "dropped: " + reason);
  return text + format_count_line(skipped_files, "file(s) skipped: unrecognised format") +
         format_count_line(broken_files, "file(s) corrupt or truncated");
}

std::string PairCounts::summary() const {
  return fmt::format("{}\n{}\n{}\n{}", granules.summary(), pixels.summary(), epochs.summary(), pairs.summary());
}

std::string MapCounts::summary() const {
  return fmt::format("{}\n{}{}{}", granules.summary(), pixels.summary(),
                     format_count_line(outside_ranges, "kept, but flagged: outside the model's training ranges"),
                     format_count_line(outside_period, "kept, but outside the model's training period"));
}

}  // namespace tropofit
