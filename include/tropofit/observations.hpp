// Builds the recipes' tables and calibrated maps from observation files. Link the target tropofit::sources.
// Inputs are files or directories. Each corrupt or skipped file is reported to the observer. An output is written
// atomically and replaces an existing output, but never an input. An empty output is an InputError whose message
// includes the record counts. Loading the library sets HDF5_USE_FILE_LOCKING=FALSE unless that variable is set.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/results.hpp"

namespace tropofit {

/// Counts of the records that were read, kept and dropped. A record is a sounding, granule, pixel, epoch or pair.
struct Tally {
  std::string noun;  ///< The record name, in the singular.
  std::size_t read = 0, kept = 0;
  std::vector<Dropped> dropped;
  std::size_t files = 0;
  std::size_t skipped_files = 0;  ///< Files of unknown format in directories and archives.
  std::size_t broken_files = 0;   ///< Corrupt files, which could not be read completely.

  /// Both methods also add `count` to `read`.
  void keep(std::size_t count = 1);
  void drop(std::string_view reason, std::size_t count = 1);

  [[nodiscard]] std::string summary() const;
};

/// Writes a row for each sounding that passes quality control.
Tally write_zwd_table(const std::vector<std::string>& inputs, const std::filesystem::path& output,
                      const Options& options, const Observer& observer = {});

struct PairCounts {
  Tally granules, pixels, epochs;
  Tally pairs;  ///< One record per station and overpass.

  [[nodiscard]] std::string summary() const;
};

/// Writes a row for each GNSS station and MODIS overpass with a clear pixel within `Options::radius`.
PairCounts write_pwv_table(const std::vector<std::string>& modis_paths, const std::vector<std::string>& gnss_paths,
                           const std::filesystem::path& output, const Options& options, const Observer& observer = {});

struct MapCounts {
  Tally granules, pixels;
  std::size_t outside_ranges = 0;  ///< Kept pixels with a feature outside its training range.
  std::size_t outside_period = 0;  ///< Kept pixels with a time outside the training period.

  [[nodiscard]] std::string summary() const;
};

/// Returns the path of a map's report, such as "map.report.html" for "map.nc".
std::filesystem::path report_of_map(std::filesystem::path map_path);

/// Applies a model of the pwv recipe to each clear pixel, and writes CF netCDF and its report.
MapCounts calibrate(const Model& model, const std::vector<std::string>& granules, const std::filesystem::path& output,
                    const Options& options, const Observer& observer = {});

}  // namespace tropofit
