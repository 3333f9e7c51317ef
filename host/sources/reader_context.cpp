// Records which options the readers use, and warns about the unused ones.
#include "sources/reader_context.hpp"

#include <fmt/format.h>

#include <utility>

namespace tropofit::sources {

ReaderContext::ReaderContext(const Options& run_options, WarningCallback on_warning)
    : options(run_options), markers(run_options.missing), log_warning(std::move(on_warning)) {}

void ReaderContext::record_option_use(const std::string& option) {
  const std::scoped_lock lock(mutex_);
  used_options_.insert(option);
}

void ReaderContext::warn_if_unused(const std::string& option, bool is_specified, std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  if (is_specified && !used_options_.contains(option)) log_warning(fmt::format("{} is not used: {}", option, reason));
}

void ReaderContext::warn_about_unused_table_options() {
  warn_if_unused("--date-order", options.date_order != DateOrder::kUnknown, "no input is a CSV table with times");
  for (const auto& [name, column] : options.columns) {
    warn_if_unused(
        format_column_option(name, column), true,
        fmt::format("'{}' is not a column that this command reads, or no input table has '{}'", name, column));
  }
}

std::string format_column_option(std::string_view name, std::string_view column) {
  return fmt::format("--column {}={}", name, column);
}

}  // namespace tropofit::sources
