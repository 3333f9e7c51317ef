// The GNSS stations of a run, each with its PWV at the required times.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sources/coverage.hpp"
#include "sources/gnss/record.hpp"
#include "sources/input_files.hpp"

namespace tropofit::sources {

/// The maximum time difference between a MODIS and a GNSS observation, in seconds.
inline constexpr double kMaxTimeDifference = 1800;

struct Epoch {
  std::uint32_t time;
  float pwv;
  bool is_preliminary;
};

struct Station {
  std::string name;
  Position position;
  std::vector<Epoch> epochs;  ///< Sorted by time.
  /// The name of a file that has a record with `GnssRecord::may_be_centimetres`; empty if there is none.
  std::string undeclared_unit_file;

  /// Returns the epoch nearest to `time` (the earlier in a tie), or std::nullopt if none is within
  /// `kMaxTimeDifference`.
  [[nodiscard]] std::optional<Epoch> find_nearest_epoch(double time) const;
};

struct Network {
  std::vector<Station> stations;
  Tally counts{"GNSS epoch"};
  Coverage coverage;  ///< Covers all records, including dropped ones.
};

/// Reads the epochs whose time satisfies `is_time_required`, which must be thread-safe. Reports progress from 0 to
/// `progress_fraction`.
Network read_network(InputFileSet& input_files, const Options& options,
                     const std::function<bool(double)>& is_time_required, double progress_fraction);

}  // namespace tropofit::sources
