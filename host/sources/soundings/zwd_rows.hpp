// The rows of a zwd table, spilled to disk until all files are read so that memory does not grow with the input.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "atmosphere/gpt3.hpp"
#include "base/spill_file.hpp"

namespace tropofit::sources {

struct ZwdRow {
  struct Values {
    double time, latitude, longitude, height, es, ts, zwd, pwv, tm;
  } values;
  std::string_view station, source;
};

/// The rows of one input file.
class SpilledRowList {
 public:
  struct Checkpoint {
    std::size_t extent_count, pending_byte_count, row_count;
  };

  explicit SpilledRowList(SpillFile& spill_file) : spill_file_(&spill_file) {}

  void add_row(const ZwdRow& row);
  [[nodiscard]] Checkpoint get_checkpoint() const { return {extents_.size(), pending_bytes_.size(), row_count_}; }
  /// Discards the rows that were added after `checkpoint`, and returns their count.
  std::size_t roll_back(Checkpoint checkpoint);
  /// Writes the buffered rows to the spill file. Must be called after the last `add_row`.
  void flush();
  void for_each_stored_row(const std::function<void(const ZwdRow&)>& visit) const;
  [[nodiscard]] std::size_t size() const { return row_count_; }

 private:
  SpillFile* spill_file_;
  std::vector<SpillFile::Extent> extents_;
  std::string pending_bytes_;
  std::size_t row_count_ = 0;
};

/// The rows of all files in input order, excluding dropped rows. A radiosonde station with several spellings has its
/// first spelling in all rows.
class ZwdRows {
 public:
  explicit ZwdRows(std::vector<SpilledRowList> lists);

  [[nodiscard]] std::size_t size() const { return row_count_; }

  /// Keeps the first of the rows with the same station and time, and returns the number of rows dropped. Holds about
  /// `max_key_count` keys in memory at a time.
  std::size_t drop_duplicates(std::size_t max_key_count = std::size_t{1} << 22);
  /// Drops the radiosonde stations with less than the fraction `min_coverage` of two soundings a day from `first_time`
  /// to `last_time`, and returns the number of rows dropped. An infinite bound defaults to the earliest or latest
  /// radiosonde time.
  std::size_t drop_sparse_stations(double min_coverage, double first_time, double last_time);

  /// Writes the rows and the empirical models' predictions to `path`. If `gpt3` is null, the models that need it are
  /// omitted.
  void write(const std::filesystem::path& path, const Gpt3* gpt3) const;

 private:
  void for_each_stored_row(const std::function<void(std::size_t index, const ZwdRow&)>& visit) const;
  void drop_row(std::size_t index);

  std::vector<SpilledRowList> row_lists_;
  std::vector<bool> is_dropped_;
  std::size_t row_count_ = 0;
};

}  // namespace tropofit::sources
