// Sums of several series of values, in sparse bins that are created on demand.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/page.hpp"

namespace tropofit::report {

class Bins {
 public:
  struct Sums {
    double sum = 0, square_sum = 0;
  };
  struct Bin {
    std::int64_t key;
    double row_count = 0;
    double x_sum = 0, y_sum = 0;  ///< Sums of the rows' coordinates.
    std::vector<Sums> series;
    std::string label;
  };

  /// Adds one value per series to the bin `key`. Returns the bin; the reference is valid until the next call.
  Bin& add_row(std::int64_t key, double x, double y, std::span<const double> values);
  /// Assigns each bin the key `get_key(bin)`, in ascending order of the old keys, and merges bins with equal new keys.
  void merge_by_key(const std::function<std::int64_t(const Bin&)>& get_key);

  [[nodiscard]] std::size_t size() const { return bins_.size(); }
  [[nodiscard]] std::vector<const Bin*> get_sorted_bins() const;
  /// Returns columns in key order: "n", the mean coordinates "x" and "y", "label", and "mean" and "std" for each of
  /// `series_indices`. Returns null if there are no bins.
  [[nodiscard]] Json to_json(std::span<const std::size_t> series_indices) const;

 private:
  Bin& find_or_create_bin(std::int64_t key, std::size_t series_count);

  std::vector<Bin> bins_;
  std::unordered_map<std::int64_t, std::size_t> index_by_key_;
  std::size_t last_index_ = 0;
};

/// Bins on a map, one per station or position. Beyond `max_bin_count` bins, they are merged into grid cells whose size
/// doubles as needed.
class SpatialBins {
 public:
  explicit SpatialBins(std::size_t max_bin_count) : max_bin_count_(max_bin_count) {}

  /// Ignores a row with an invalid position. `station_hash` is 0 for a row without a station.
  void add_row(double lat, double lon, std::span<const double> values, std::uint64_t station_hash = 0,
               std::string_view station = {});
  /// Returns the columns of `Bins::to_json` and "cell", the cell size in degrees or 0. If "cell" is nonzero, "x" and
  /// "y" are the cell centres.
  [[nodiscard]] Json to_json(std::span<const std::size_t> series_indices) const;

 private:
  std::size_t max_bin_count_;
  double cell_degrees_ = 0;
  Bins bins_;
};

}  // namespace tropofit::report
