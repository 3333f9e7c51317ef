// Reads GNSS files in parallel, and merges their records into stations.
#include "sources/gnss/network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "sources/gnss/sinex.hpp"
#include "sources/gnss/suominet.hpp"
#include "sources/gnss/tables.hpp"

namespace tropofit::sources {
namespace {

/// A station retains the name and the position of its first record. Networks reuse short names, so the same name at
/// another location is a separate station.
class StationSet {
 public:
  Station& find_or_add_station(const std::string& name, const Position& position) {
    constexpr double kMaxSiteSeparation = 0.5 / kEarthRadiusKm;  // 0.5 km, in radians.
    const auto [cache_entry, is_new] = key_by_name_.try_emplace(name);
    if (is_new) cache_entry->second = make_station_key(name);
    std::vector<std::size_t>& candidate_indices = indices_by_key_[cache_entry->second];
    for (auto index = candidate_indices.rbegin(); index != candidate_indices.rend(); ++index) {
      if (compute_central_angle(stations[*index].position.get_direction(), position.get_direction()) <
          kMaxSiteSeparation) {
        return stations[*index];
      }
    }
    candidate_indices.push_back(stations.size());
    return stations.emplace_back(Station{name, position});
  }

  std::vector<Station> stations;

 private:
  std::unordered_map<std::string, std::string> key_by_name_;
  std::unordered_map<std::string, std::vector<std::size_t>> indices_by_key_;
};

/// The stations, counts and coverage of one or more files.
struct ReadResult {
  StationSet station_set;
  Tally counts;
  Coverage coverage;
  std::set<std::string> stations_without_position;

  void merge(ReadResult other) {
    counts.keep(other.counts.kept);
    for (const auto& [reason, count] : other.counts.dropped) counts.drop(reason, count);
    coverage.merge(other.coverage);
    stations_without_position.merge(other.stations_without_position);
    for (const Station& station : other.station_set.stations) {
      Station& merged_station = station_set.find_or_add_station(station.name, station.position);
      merged_station.epochs.append_range(station.epochs);
      if (merged_station.undeclared_unit_file.empty()) {
        merged_station.undeclared_unit_file = station.undeclared_unit_file;
      }
    }
  }
};

class GnssFileReader final : public GnssSink {
 public:
  GnssFileReader(InputFileSet& input_files, ReaderContext& context, const PositionList& position_list,
                 const std::function<bool(double)>& is_time_required)
      : input_files_(input_files),
        context_(context),
        position_list_(position_list),
        is_time_required_(is_time_required) {}

  ReadResult read_file(const InputFile& file) && {
    input_files_.read_members(file, std::bind_front(&GnssFileReader::read_member, this, std::cref(file)),
                              [&](const auto& read) {
                                ReadResult earlier_result = std::exchange(result_, {});
                                if (read()) {
                                  earlier_result.merge(std::move(result_));
                                } else {
                                  earlier_result.counts.drop("damaged", result_.counts.read);
                                }
                                result_ = std::move(earlier_result);
                              });
    return std::move(result_);
  }

  void add_record(const GnssRecord& record) override {
    const Position position = record.position.is_known() ? record.position : find_listed_position(record.station);
    result_.coverage.add_time(record.time);
    if (!position.is_known()) {
      result_.counts.drop("no position (see --stations)");
      result_.stations_without_position.insert(record.station);
      return;
    }
    result_.coverage.add_location(position.latitude, position.longitude);
    const auto pwv_or_reason = compute_pwv(record, position);
    if (const auto* reason = std::get_if<std::string_view>(&pwv_or_reason)) {
      result_.counts.drop(*reason);
    } else if (!is_time_required_(record.time)) {
      result_.counts.drop("not within 30 minutes of a granule");
    } else {
      result_.counts.keep();
      Station& station = result_.station_set.find_or_add_station(record.station, position);
      if (record.may_be_centimetres) station.undeclared_unit_file = member_name_;
      station.epochs.push_back({static_cast<std::uint32_t>(std::llround(record.time)),
                                static_cast<float>(std::get<double>(pwv_or_reason)), record.is_preliminary});
    }
  }

  void add_corrupt_record(const std::string& error_message) override {
    constexpr int kMaxLoggedEpochs = 5;
    result_.counts.drop("damaged");
    if (++corrupt_epoch_count_ <= kMaxLoggedEpochs) {
      input_files_.log_warning(fmt::format("{}: corrupt epoch: {}", member_name_, error_message));
    }
    if (corrupt_epoch_count_ == kMaxLoggedEpochs + 1) {
      input_files_.log_warning(fmt::format("{}: further corrupt epochs are counted but not logged", member_name_));
    }
  }

 private:
  Position find_listed_position(const std::string& station) {
    const auto [cache_entry, is_new] = position_cache_.try_emplace(station);
    if (is_new) {
      cache_entry->second = position_list_.find_position(station);
      context_.record_option_use("--stations");
    }
    return cache_entry->second;
  }

  std::optional<std::string> read_member(const InputFile& file, const InputMember& member, ByteStream& stream) {
    member_name_ = member.name;
    corrupt_epoch_count_ = 0;
    const std::string_view prefix = stream.peek(4096);
    if (is_sinex_tro(prefix)) {
      read_sinex_tro(stream, *this, context_.markers);
      return std::nullopt;
    }
    if (prefix.starts_with("\x1f\x9d")) return "is compressed with compress (.Z). Decompress it with gunzip";
    if (is_suominet(prefix)) return read_suominet(stream, member.name, *this, context_.markers);
    if (member.is_in_archive) {
      return "is not SINEX_TRO or SuomiNet. If it is a CSV of epochs, extract it from the archive";
    }
    return read_plain_table(file, [&] { return read_gnss_table(file.path, context_, *this); });
  }

  InputFileSet& input_files_;
  ReaderContext& context_;
  const PositionList& position_list_;
  std::unordered_map<std::string, Position> position_cache_;
  const std::function<bool(double)>& is_time_required_;
  ReadResult result_;
  std::string member_name_;
  int corrupt_epoch_count_ = 0;
};

}  // namespace

std::optional<Epoch> Station::find_nearest_epoch(double time) const {
  auto nearest = std::ranges::partition_point(epochs, [&](const Epoch& epoch) { return epoch.time < time; });
  if (nearest != epochs.begin() && (nearest == epochs.end() || time - nearest[-1].time <= nearest->time - time)) {
    --nearest;
  }
  return nearest != epochs.end() && std::abs(nearest->time - time) <= kMaxTimeDifference ? std::optional(*nearest)
                                                                                         : std::nullopt;
}

Network read_network(InputFileSet& input_files, const Options& options,
                     const std::function<bool(double)>& is_time_required, double progress_fraction) {
  ReaderContext context(options, std::bind_front(&InputFileSet::log_warning, &input_files));
  const PositionList position_list(context);
  std::vector<ReadResult> file_results(input_files.get_files().size());
  input_files.for_each_file(progress_fraction, [&](std::size_t index) {
    file_results[index] =
        GnssFileReader(input_files, context, position_list, is_time_required).read_file(input_files.get_files()[index]);
  });
  context.warn_if_unused("--stations", !options.stations.empty(), "every GNSS file has its stations' positions");
  context.warn_about_unused_table_options();

  Network network;
  ReadResult merged_result;
  for (ReadResult& file_result : file_results) merged_result.merge(std::move(file_result));
  const std::set<std::string>& stations_without_position = merged_result.stations_without_position;
  for (const auto& [reason, count] : merged_result.counts.dropped) network.counts.drop(reason, count);
  network.coverage = merged_result.coverage;
  network.stations = std::move(merged_result.station_set.stations);
  for (Station& station : network.stations) {
    std::ranges::stable_sort(station.epochs, {},
                             [](const Epoch& epoch) { return std::pair(epoch.time, epoch.is_preliminary); });
    const auto duplicates = std::ranges::unique(station.epochs, {}, &Epoch::time);
    network.counts.drop("the same station and time as another", duplicates.size());
    station.epochs.erase(duplicates.begin(), duplicates.end());
    network.counts.keep(station.epochs.size());
  }
  input_files.store_file_counts(network.counts);
  if (!stations_without_position.empty()) {
    constexpr std::size_t kMaxListedStations = 10;
    const std::size_t listed_count = std::min(stations_without_position.size(), kMaxListedStations);
    input_files.log_warning(fmt::format(
        "no position for {}{}. List them in a CSV of station,lat,lon,height and specify it with --stations",
        fmt::join(stations_without_position.begin(), std::next(stations_without_position.begin(), listed_count), ", "),
        listed_count < stations_without_position.size()
            ? fmt::format(" and {} more", stations_without_position.size() - listed_count)
            : ""));
  }
  return network;
}

}  // namespace tropofit::sources
