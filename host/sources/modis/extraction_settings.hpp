// The settings for extracting MODIS water vapour values: the field, the masks and the interpolation.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "table/missing_markers.hpp"
#include "tropofit/options.hpp"

namespace tropofit::sources {

struct ExtractionSettings {
  bool is_infrared = false;
  bool is_land_only = true;
  int min_clear_percent = 99;    ///< Minimum probability of clear sky.
  int min_confidence = 1;        ///< Minimum confidence in the quality flags.
  double max_pwv_mm = INFINITY;  ///< Rounded to two decimals. Larger values are dropped.
  bool uses_harmonics = false;
  double radius_km = 5;
  int harmonic_order = 5;
  /// Set if `--missing` is specified. Markers apply to the files of one run, so `to_string` omits them.
  std::optional<MissingMarkers> markers;

  /// Throws an InputError if an option is invalid.
  explicit ExtractionSettings(const Options& options);
  /// Parses `texts`, the `to_string` values recorded in a model's training table. Throws an InputError if they conflict
  /// with each other or with `options`.
  static ExtractionSettings from_recorded_texts(const std::vector<std::string>& texts, const Options& options);

  /// Returns the settings by option name, such as "field=nir surface=land ...".
  [[nodiscard]] std::string to_string() const;
};

}  // namespace tropofit::sources
