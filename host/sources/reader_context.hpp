// The options that all readers of one run share, and the set of options that had an effect.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "table/missing_markers.hpp"
#include "tropofit/options.hpp"

namespace tropofit::sources {

/// All methods are thread-safe.
class ReaderContext {
 public:
  using WarningCallback = std::function<void(const std::string&)>;

  /// `on_warning` must be thread-safe. Throws an InputError if `--missing` is malformed.
  ReaderContext(const Options& run_options, WarningCallback on_warning);

  /// Marks `option` as used. It is in command-line syntax, such as "--station" or
  /// "--column p_hpa=pressure".
  void record_option_use(const std::string& option);
  /// Logs a warning with `reason` if `is_specified` and no use of `option` was recorded.
  void warn_if_unused(const std::string& option, bool is_specified, std::string_view reason);
  /// Calls `warn_if_unused` for `--date-order` and for each mapping of `--column`.
  void warn_about_unused_table_options();

  const Options& options;
  const MissingMarkers markers;
  const WarningCallback log_warning;

 private:
  std::mutex mutex_;
  std::set<std::string> used_options_;
};

std::string format_column_option(std::string_view name, std::string_view column);

}  // namespace tropofit::sources
