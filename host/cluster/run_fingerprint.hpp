// Identifies the build, options, table and device type of a run. Unit results may be combined only if these all match.
#pragma once

#include <optional>
#include <string>

#include "backend/backend.hpp"
#include "tropofit/options.hpp"

namespace tropofit {

class RunFingerprint {
 public:
  /// `options` must be resolved.
  RunFingerprint(const Table& table, const Options& options);
  /// Wraps the result of `get_text`. Malformed text differs from every valid fingerprint.
  explicit RunFingerprint(std::string text) : text_(std::move(text)) {}

  void set_device(const Backend& backend);
  [[nodiscard]] bool is_on_gpu() const;
  [[nodiscard]] const std::string& get_text() const { return text_; }

  /// Returns the first difference of `other`, such as "with --seed 1, not 2", or std::nullopt if there is none. Devices
  /// are compared only if `set_device` was called on this fingerprint.
  [[nodiscard]] std::optional<std::string> describe_difference(const RunFingerprint& other) const;

 private:
  std::string text_;
};

}  // namespace tropofit
