// Missing-value markers such as -9999: both the markers declared with --missing and the detection of undeclared ones.
#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit {

/// Metadata of a sequence of values. Every field is optional.
struct MarkerContext {
  /// Used to identify quantities for which a marker is also an ordinary value, such as -99 for a longitude.
  std::string_view name, units;
  /// Physical bounds. A conventional marker outside them is detected even if it is close to the other values.
  double lower_bound = -std::numeric_limits<double>::infinity();
  double upper_bound = std::numeric_limits<double>::infinity();
  double scale = 1, offset = 0;  ///< The CF packing in the file, as in `Column`.
  bool is_identifier = false;    ///< True if the values are keys, such as station numbers, so 99 and 999 are ordinary.
};

/// Returns the name, units and packing of `column`, which must outlive the result.
MarkerContext make_marker_context(const Column& column);

/// Returns true if `value` is a common marker, such as -9.9, 999.9, -8888, 65535 or 1e20. It may still be real data.
bool is_conventional_marker(double value);

/// The parsed value of `--missing`.
class MissingMarkers {
 public:
  MissingMarkers() = default;
  /// `option` is a comma-separated list of numbers, which may include `none`. Throws an InputError for any other item.
  explicit MissingMarkers(std::string_view option);

  /// Returns true if `value` or its packed form is a declared marker.
  [[nodiscard]] bool is_declared(double value, const MarkerContext& context = {}) const;
  [[nodiscard]] bool has_declared(const Column& column) const;
  /// Replaces declared markers with NaN. A text column is unchanged.
  void replace_declared(Column& column) const;
  void replace_declared(std::span<double> values, const MarkerContext& context = {}) const;

  /// Returns the distinct undeclared markers that are isolated from the other values, unpacked and in ascending order.
  /// The result is empty for a text column or if `none` was declared.
  [[nodiscard]] std::vector<double> detect_markers(const Column& column) const;
  [[nodiscard]] std::vector<double> detect_markers(std::span<const double> values,
                                                   const MarkerContext& context = {}) const;

  /// Throws an InputError with the remedy if `detect_markers` finds a marker. `source` is the file name to report.
  void check_no_markers(const Column& column, std::string_view source = {}) const;
  void check_no_markers(std::span<const double> values, const MarkerContext& context,
                        std::string_view source = {}) const;

  /// Returns the message that `check_no_markers` throws for the markers in `detected`.
  [[nodiscard]] std::string format_marker_error(std::span<const double> detected, const MarkerContext& context) const;

 private:
  std::vector<double> declared_;
  bool is_detection_enabled_ = true;
};

}  // namespace tropofit
