// Spills, filters and writes the rows of a zwd table.
#include "sources/soundings/zwd_rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <unordered_map>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "atmosphere/empirical.hpp"
#include "base/parallel.hpp"
#include "model/model_data.hpp"
#include "preprocess/station_names.hpp"
#include "sources/soundings/sounding.hpp"
#include "table/calendar.hpp"
#include "table/table_blocks.hpp"
#include "table/value_parsing.hpp"

namespace tropofit::sources {
namespace {

constexpr std::string_view kEllipsoidDatum = "ellipsoid", kSeaLevelDatum = "sea level";

/// The fixed-size part of a row in the spill file. The station and source strings follow it.
struct SpilledRowHeader {
  ZwdRow::Values values;
  std::uint32_t station_size, source_size;
};

/// Maps the spellings of a station name to the first one.
class StationSpellings {
 public:
  std::string_view find_first_spelling(std::string_view name) {
    if (first_spelling_ == nullptr || name != last_name_) {
      last_name_ = name;
      first_spelling_ = &spelling_by_key_.try_emplace(normalize_station_name(name), name).first->second;
    }
    return *first_spelling_;
  }

 private:
  std::unordered_map<std::string, std::string> spelling_by_key_;
  std::string last_name_;
  const std::string* first_spelling_ = nullptr;
};

/// Converts a block of rows to the columns of the output table.
class ZwdBlock {
 public:
  void add_row(const ZwdRow& row) {
    rows_.push_back(row.values);
    station_codes_.push_back(stations_.encode_label(row.station));
    source_codes_.push_back(sources_.encode_label(row.source));
  }

  [[nodiscard]] std::size_t size() const { return rows_.size(); }

  Table build_table(const Gpt3* gpt3) && {
    using Values = ZwdRow::Values;
    add_column("time", "", &Values::time).kind = ColumnKind::kTime;
    table_.columns.push_back({"station", ColumnKind::kText, station_codes_, stations_.release_labels()});
    table_.columns.push_back({"source", ColumnKind::kText, source_codes_, sources_.release_labels()});
    add_column("doy", "", [](const Values& row) { return compute_day_of_year(row.time); });
    add_column("lat", "degrees_north", &Values::latitude);
    add_column("lon", "degrees_east", &Values::longitude);
    add_column("height", "m", &Values::height);
    add_column(kDatumColumn, "", [](const Values&) { return 0; }).kind = ColumnKind::kText;
    table_.columns.back().labels = {std::string(gpt3 != nullptr ? kEllipsoidDatum : kSeaLevelDatum)};
    add_column("es", "hPa", &Values::es);
    add_column("ts", "K", &Values::ts);
    add_column("zwd", "mm", &Values::zwd);
    add_column("pwv", "mm", &Values::pwv);
    add_column("tm", "K", &Values::tm);
    std::vector<Gpt3::Weather> gpt3_weather(gpt3 != nullptr ? size() : 0);
    for_each_row(gpt3_weather.size(), [&](std::size_t index) {
      const Values& row = rows_[index];
      gpt3_weather[index] =
          gpt3->compute_weather(row.latitude, row.longitude, row.height, compute_day_of_year(row.time));
    });
    const auto add_askne_nordius_column = [&](const char* name, bool uses_measured_es) {
      if (gpt3 == nullptr) return;
      add_column(name, "mm", [&](const Values& row) {
        const Gpt3::Weather& climatology = gpt3_weather[&row - rows_.data()];
        return compute_askne_nordius_zwd(uses_measured_es ? row.es : climatology.vapour_pressure,
                                         climatology.mean_temperature, climatology.lambda);
      });
    };
    add_askne_nordius_column("zwd_gpt3", false);
    add_column("zwd_saastamoinen", "mm", [](const Values& row) { return compute_saastamoinen_zwd(row.es, row.ts); });
    add_askne_nordius_column("zwd_askne_nordius", true);
    add_column("zwd_rule", "mm", [](const Values& row) { return compute_rule_of_thumb_zwd(row.es); });
    return std::move(table_);
  }

 private:
  template <class Projection>
  Column& add_column(const char* name, const char* units, const Projection& projection) {
    Column& column =
        table_.columns.emplace_back(Column{.name = name, .values = std::vector<double>(size()), .units = units});
    std::ranges::transform(rows_, column.values.begin(), std::identity(), projection);
    return column;
  }

  std::vector<ZwdRow::Values> rows_;
  LabelEncoder stations_, sources_;
  std::vector<double> station_codes_, source_codes_;
  Table table_;
};

}  // namespace

void SpilledRowList::add_row(const ZwdRow& row) {
  constexpr std::size_t kExtentBytes = std::size_t{1} << 20;
  const SpilledRowHeader header{row.values, static_cast<std::uint32_t>(row.station.size()),
                                static_cast<std::uint32_t>(row.source.size())};
  pending_bytes_.append(reinterpret_cast<const char*>(&header), sizeof header).append(row.station).append(row.source);
  ++row_count_;
  if (pending_bytes_.size() >= kExtentBytes) flush();
}

std::size_t SpilledRowList::roll_back(Checkpoint checkpoint) {
  if (extents_.size() > checkpoint.extent_count) {
    pending_bytes_ = spill_file_->read_bytes(extents_[checkpoint.extent_count]);
  }
  extents_.resize(checkpoint.extent_count);
  pending_bytes_.resize(checkpoint.pending_byte_count);
  return std::exchange(row_count_, checkpoint.row_count) - checkpoint.row_count;
}

void SpilledRowList::flush() {
  if (!pending_bytes_.empty()) extents_.push_back(spill_file_->append_bytes(pending_bytes_));
  std::string().swap(pending_bytes_);
}

void SpilledRowList::for_each_stored_row(const std::function<void(const ZwdRow&)>& visit) const {
  for (const SpillFile::Extent extent : extents_) {
    const std::string bytes = spill_file_->read_bytes(extent);
    for (std::string_view remaining_bytes = bytes; !remaining_bytes.empty();) {
      SpilledRowHeader header{};
      std::memcpy(&header, remaining_bytes.data(), sizeof header);
      remaining_bytes.remove_prefix(sizeof header);
      visit({header.values, remaining_bytes.substr(0, header.station_size),
             remaining_bytes.substr(header.station_size, header.source_size)});
      remaining_bytes.remove_prefix(header.station_size + header.source_size);
    }
  }
}

ZwdRows::ZwdRows(std::vector<SpilledRowList> lists) : row_lists_(std::move(lists)) {
  for (const SpilledRowList& list : row_lists_) row_count_ += list.size();
  is_dropped_.resize(row_count_);
}

void ZwdRows::for_each_stored_row(const std::function<void(std::size_t, const ZwdRow&)>& visit) const {
  std::size_t index = 0;
  StationSpellings spellings;
  for (const SpilledRowList& list : row_lists_) {
    list.for_each_stored_row([&](ZwdRow row) {
      // Each occultation has a unique name, so a map of occultation names would grow with the input.
      if (row.source == kRadiosondeSource) row.station = spellings.find_first_spelling(row.station);
      if (!is_dropped_[index]) visit(index, row);
      ++index;
    });
  }
}

void ZwdRows::drop_row(std::size_t index) {
  is_dropped_[index] = true;
  --row_count_;
}

// Each pass handles the rows whose hash modulo `pass_count` equals `pass`. A collision of the 128-bit hash is
// improbable even among 2^32 rows.
std::size_t ZwdRows::drop_duplicates(std::size_t max_key_count) {
  const std::size_t initial_row_count = row_count_;
  const std::size_t pass_count = initial_row_count / max_key_count + 1;
  std::vector<std::array<std::uint64_t, 3>> keys;
  keys.reserve(initial_row_count / pass_count + initial_row_count / pass_count / 16);
  for (std::size_t pass = 0; pass < pass_count; ++pass) {
    keys.clear();
    for_each_stored_row([&](std::size_t index, const ZwdRow& row) {
      const XXH128_hash_t hash =
          XXH3_128bits_withSeed(row.station.data(), row.station.size(), std::bit_cast<std::uint64_t>(row.values.time));
      if (hash.high64 % pass_count == pass) keys.push_back({hash.low64, hash.high64, index});
    });
    std::ranges::sort(keys);
    for (std::size_t key_index = 1; key_index < keys.size(); ++key_index) {
      if (keys[key_index][0] == keys[key_index - 1][0] && keys[key_index][1] == keys[key_index - 1][1]) {
        drop_row(keys[key_index][2]);
      }
    }
  }
  return initial_row_count - row_count_;
}

std::size_t ZwdRows::drop_sparse_stations(double min_coverage, double first_time, double last_time) {
  constexpr double kSoundingsPerDay = 2;
  if (min_coverage == 0) return 0;
  std::map<std::string, double, std::less<>> sounding_counts;
  double earliest_time = INFINITY;
  double latest_time = -INFINITY;
  for_each_stored_row([&](std::size_t, const ZwdRow& row) {
    if (row.source != kRadiosondeSource) return;
    ++sounding_counts[std::string(row.station)];
    earliest_time = std::min(earliest_time, row.values.time);
    latest_time = std::max(latest_time, row.values.time);
  });
  const double day_count = std::floor((std::isinf(last_time) ? latest_time : last_time) / kSecondsPerDay) -
                           std::floor((std::isinf(first_time) ? earliest_time : first_time) / kSecondsPerDay) + 1;
  const std::size_t initial_row_count = row_count_;
  for_each_stored_row([&](std::size_t index, const ZwdRow& row) {
    if (row.source == kRadiosondeSource &&
        sounding_counts.find(row.station)->second < min_coverage * kSoundingsPerDay * day_count) {
      drop_row(index);
    }
  });
  return initial_row_count - row_count_;
}

void ZwdRows::write(const std::filesystem::path& path, const Gpt3* gpt3) const {
  constexpr std::size_t kBlockRows = std::size_t{1} << 16;
  TableBlocks blocks{.row_count = row_count_,
                     .max_text_bytes = std::max(kEllipsoidDatum.size(), kSeaLevelDatum.size())};
  for_each_stored_row([&](std::size_t, const ZwdRow& row) {
    blocks.max_text_bytes = std::max({blocks.max_text_bytes, row.station.size(), row.source.size()});
  });
  blocks.for_each_block = [&](const TableBlocks::BlockCallback& consume_block) {
    ZwdBlock block;
    for_each_stored_row([&](std::size_t, const ZwdRow& row) {
      if (block.size() == kBlockRows) consume_block(std::exchange(block, {}).build_table(gpt3));
      block.add_row(row);
    });
    consume_block(std::move(block).build_table(gpt3));
  };
  write_table(blocks, path);
}

}  // namespace tropofit::sources
