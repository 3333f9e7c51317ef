// Matches overpasses with GNSS stations. Granules are read one at a time in two passes; the first pass computes the PWV
// limit.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "atmosphere/disc_index.hpp"
#include "base/file_io.hpp"
#include "base/logging.hpp"
#include "base/parallel.hpp"
#include "model/model_data.hpp"
#include "runtime/device_selection.hpp"
#include "sources/errors.hpp"
#include "sources/gnss/geoid.hpp"
#include "sources/gnss/network.hpp"
#include "sources/modis/swath.hpp"
#include "table/calendar.hpp"
#include "table/value_parsing.hpp"

namespace tropofit {
namespace sources {
namespace {

/// The progress fraction at the end of each stage.
constexpr double kFirstPassProgress = 0.25, kNetworkProgress = 0.35;

/// Accumulates the pixels of one overpass within the radius of one station.
struct StationPixelSums {
  bool has_pixel = false;
  double pwv_sum = 0, pixel_count = 0;  ///< Over the clear pixels only.
  float min_squared_distance = INFINITY;
  double time = NAN;  ///< Scan time of the nearest clear pixel.
};

struct MatchedPair {
  std::size_t station_index;
  std::string satellite;
  double time, modis_pwv, pixel_count;
  Epoch gnss_epoch;
};

class OverpassMatcher {
 public:
  OverpassMatcher(const Options& options, const Observer& observer)
      : options_(options), observer_(observer), settings_(options) {}

  PairCounts run(const std::vector<std::string>& modis_paths, const std::vector<std::string>& gnss_paths,
                 const std::filesystem::path& output) && {
    check_table_ending(output);
    const Period period(options_);
    const Geoid geoid;
    const Observer gnss_observer{
        observer_.note, [&](double fraction) { report_progress(kFirstPassProgress + fraction); }, observer_.warning};
    check_not_input(output, {options_.stations});
    InputFileSet modis_files(modis_paths, {options_.stations}, observer_);
    InputFileSet gnss_files(gnss_paths, {options_.stations}, gnss_observer);
    for (InputFileSet* input_files : {&modis_files, &gnss_files}) {
      input_files->exclude_output(output, std::bind_back(is_table_with_column, kMethodColumn));
    }
    const std::vector<Granule> granules = run_first_pass(list_granules(modis_files, period, counts_.granules));

    const auto is_near_granule_time = [&](double time) {
      const auto next_granule = std::ranges::lower_bound(granules, time - kMaxTimeDifference - 1.1 * kGranuleSeconds,
                                                         {}, &Granule::start_time);
      return next_granule != granules.end() &&
             next_granule->start_time <= time + kMaxTimeDifference + 0.1 * kGranuleSeconds;
    };
    network_ = read_network(gnss_files, options_, is_near_granule_time, kNetworkProgress - kFirstPassProgress);
    counts_.epochs = network_.counts;

    double matched_granule_count = 0;
    for (const Overpass& overpass : split_into_overpasses(granules)) {
      match_overpass(overpass);
      matched_granule_count += static_cast<double>(overpass.size());
      report_progress(kNetworkProgress +
                      (1 - kNetworkProgress) * matched_granule_count / static_cast<double>(granules.size()));
    }
    if (pairs_.empty()) {
      throw InputError(
          fmt::format("no pair matches, so no table is written.\n{}\nMODIS covers {}\nGNSS covers  {}\nCheck the files "
                      "and options against these ranges",
                      counts_.summary(), coverage_.format_ranges(), network_.coverage.format_ranges()));
    }
    check_gnss_units();
    std::ranges::stable_sort(pairs_, {}, &MatchedPair::time);
    write_table(make_table(geoid), output);
    log_message(observer_, fmt::format("MODIS values: {}", settings_.to_string()));
    return counts_;
  }

 private:
  void report_progress(double fraction) const {
    if (observer_.progress) observer_.progress(fraction);
  }

  void drop_corrupt_granule(const Granule& granule, const CorruptRecordError& error) {
    counts_.granules.drop("damaged");
    log_warning(observer_, fmt::format("{} is corrupt: {}. Download it again", granule.path.string(), error.what()));
  }

  /// Runs the first pass: sets the PWV limit, and returns `listed_granules` without the corrupt and night granules.
  std::vector<Granule> run_first_pass(const std::vector<Granule>& listed_granules) {
    std::vector<Granule> granules;
    PwvLimitEstimator limit_estimator;
    std::size_t night_granule_count = 0;
    std::size_t unmasked_granule_count = 0;
    for (const Granule& granule : listed_granules) {
      try {
        const Pixels pixels = read_pixels(granule, settings_);
        limit_estimator.add_pixels(pixels);
        night_granule_count += pixels.is_night ? 1 : 0;
        unmasked_granule_count += pixels.has_unmasked_sea ? 1 : 0;
        if (!pixels.is_night) granules.push_back(granule);
      } catch (const CorruptRecordError& error) {
        drop_corrupt_granule(granule, error);
      }
      report_progress(kFirstPassProgress * static_cast<double>(&granule - listed_granules.data()) /
                      static_cast<double>(listed_granules.size()));
    }
    counts_.granules.drop("taken at night, so no daylight data (see --field)", night_granule_count);
    if (granules.empty()) {
      throw InputError(fmt::format("no granule is usable.\n{}{}", counts_.granules.summary(),
                                   night_granule_count > 0
                                       ? "The near-infrared field needs daylight. Use daytime granules, or --field ir"
                                       : "Download them again"));
    }
    if (unmasked_granule_count > 0) log_warning(observer_, format_unmasked_sea_warning(unmasked_granule_count));
    settings_.max_pwv_mm = limit_estimator.compute_limit();
    return granules;
  }

  void accumulate_station_pixels(const Swath& swath, std::vector<StationPixelSums>& station_sums) const {
    if (station_sums.empty()) return;
    const DiscIndex disc_index(swath.positions, settings_.radius_km);
    for_each_index(station_sums.size(), [&](std::size_t station) {
      StationPixelSums& sums = station_sums[station];
      disc_index.for_each_neighbour(network_.stations[station].position.get_direction(),
                                    [&](std::uint32_t cell, float squared_distance) {
                                      sums.has_pixel = true;
                                      if (swath.states[cell] != kClear) return;
                                      sums.pwv_sum += swath.pwv[cell];
                                      ++sums.pixel_count;
                                      if (squared_distance < sums.min_squared_distance) {
                                        sums.time = swath.get_scan_time(cell);
                                      }
                                      sums.min_squared_distance = std::min(sums.min_squared_distance, squared_distance);
                                    });
    });
  }

  void match_overpass(const Overpass& overpass) {
    std::vector<StationPixelSums> station_sums(network_.stations.size());
    CapFitter fitter(settings_);
    for (const Granule& granule : overpass) {
      try {
        const Swath swath = read_swath(granule, settings_);
        counts_.granules.keep();
        swath.add_to_counts(counts_.pixels);
        swath.add_to_coverage(coverage_);
        accumulate_station_pixels(swath, station_sums);
        if (settings_.uses_harmonics) fitter.add_swath(swath);
      } catch (const CorruptRecordError& error) {
        drop_corrupt_granule(granule, error);
      }
    }
    const std::optional<CapField> cap_field = fitter.fit_field();
    for (std::size_t station = 0; station < station_sums.size(); ++station) {
      if (const auto reason = add_pair(station, overpass[0].satellite, station_sums[station], cap_field)) {
        counts_.pairs.drop(*reason);
      } else {
        counts_.pairs.keep();
      }
    }
  }

  /// Appends the pair of one station and overpass. Returns std::nullopt on success, or the reason for dropping the
  /// pair.
  std::optional<std::string_view> add_pair(std::size_t station_index, const std::string& satellite,
                                           const StationPixelSums& sums, const std::optional<CapField>& cap_field) {
    const Station& station = network_.stations[station_index];
    if (!sums.has_pixel) return "outside the swath: no pixel within --radius";
    if (sums.pixel_count == 0) return "no clear pixel within --radius";
    const std::optional<Epoch> epoch = station.find_nearest_epoch(sums.time);
    if (!epoch) return "no GNSS epoch within 30 minutes";
    if (settings_.uses_harmonics && !cap_field) return kTooFewPixelsForCapReason;
    const double pwv = cap_field ? (*cap_field)(station.position.get_direction()) : sums.pwv_sum / sums.pixel_count;
    if (pwv < 0) return kNegativeCapReason;
    // A long sequence of granules may have been split into two overpasses within the station's radius.
    const auto [last_time_entry, is_first] = last_pair_times_.try_emplace({station_index, satellite}, sums.time);
    if (!is_first && sums.time - last_time_entry->second < kGranuleSeconds) return "matched already in this overpass";
    last_time_entry->second = sums.time;
    pairs_.push_back({station_index, satellite, sums.time, pwv, sums.pixel_count, *epoch});
    return std::nullopt;
  }

  /// Throws an InputError if a GNSS file without a declared unit appears to be in cm or m. Such values are also
  /// plausible in mm, so only the ratio to MODIS reveals the unit. In equal units the two differ by tens of per cent,
  /// except in very dry air.
  void check_gnss_units() const {
    constexpr double kMinModisPwvMm = 5, kRatioTolerance = 1.6;
    std::map<std::string, std::ptrdiff_t> unit_mismatch_votes;
    for (const MatchedPair& pair : pairs_) {
      const std::string& file = network_.stations[pair.station_index].undeclared_unit_file;
      if (file.empty() || pair.modis_pwv < kMinModisPwvMm) continue;
      const double ratio = pair.modis_pwv / pair.gnss_epoch.pwv;
      const auto is_ratio_near = [&](double factor) {
        return ratio > factor / kRatioTolerance && ratio < factor * kRatioTolerance;
      };
      unit_mismatch_votes[file] += is_ratio_near(10) || is_ratio_near(1000) ? 1 : -1;
    }
    for (const auto& [file, net_votes] : unit_mismatch_votes) {
      if (net_votes <= 0) continue;
      throw InputError(
          fmt::format("{}: its PWV has no declared unit and is about 10 or 1000 times smaller than that of MODIS, as "
                      "if in cm or m. Declare the unit in the header, as in 'pwv (cm)' or 'pwv (mm)'",
                      file));
    }
  }

  Table make_table(const Geoid& geoid) const {
    Table table;
    const auto add_column = [&](const char* name, const char* units, const auto& get_value) -> Column& {
      Column& column = table.columns.emplace_back(
          Column{.name = name, .values = std::vector<double>(pairs_.size()), .units = units});
      std::ranges::transform(pairs_, column.values.begin(), std::identity(), get_value);
      return column;
    };
    const auto add_text_column = [&](const char* name, const auto& get_text) {
      LabelEncoder encoder;
      add_column(name, "", [&](const MatchedPair& pair) {
        return encoder.encode_label(std::invoke(get_text, pair));
      }).kind = ColumnKind::kText;
      table.columns.back().labels = encoder.release_labels();
    };
    const auto get_position = [&](const MatchedPair& pair) { return network_.stations[pair.station_index].position; };
    std::vector<double> heights(network_.stations.size());
    std::ranges::transform(network_.stations, heights.begin(),
                           [&](const Station& station) { return geoid.compute_orthometric_height(station.position); });
    const std::string settings_text = settings_.to_string();

    add_column("time", "", &MatchedPair::time).kind = ColumnKind::kTime;
    add_text_column("station", [&](const MatchedPair& pair) { return network_.stations[pair.station_index].name; });
    add_text_column("source", &MatchedPair::satellite);
    add_column("doy", "", [](const MatchedPair& pair) { return compute_day_of_year(pair.time); });
    add_column("lat", "degrees_north", [&](const MatchedPair& pair) { return get_position(pair).latitude; });
    add_column("lon", "degrees_east",
               [&](const MatchedPair& pair) { return std::remainder(get_position(pair).longitude, 360); });
    add_column("height", "m", [&](const MatchedPair& pair) { return heights[pair.station_index]; });
    add_column("modis_pwv", "mm", &MatchedPair::modis_pwv).storage = Storage::kFloat32;
    add_column("gnss_pwv", "mm", [](const MatchedPair& pair) { return pair.gnss_epoch.pwv; }).storage =
        Storage::kFloat32;
    add_column("gnss_time", "", [](const MatchedPair& pair) { return pair.gnss_epoch.time; }).kind = ColumnKind::kTime;
    add_column("pixels", "", &MatchedPair::pixel_count).storage = Storage::kInteger;
    add_text_column(kMethodColumn, [&](const MatchedPair&) { return std::string_view(settings_text); });
    return table;
  }

  const Options& options_;
  const Observer& observer_;
  ExtractionSettings settings_;
  Network network_;
  Coverage coverage_;
  PairCounts counts_{{"granule"}, {"pixel"}, {}, {"possible pair"}};
  std::vector<MatchedPair> pairs_;
  std::map<std::pair<std::size_t, std::string>, double> last_pair_times_;  ///< Keyed by station index and satellite.
};

}  // namespace
}  // namespace sources

PairCounts write_pwv_table(const std::vector<std::string>& modis_paths, const std::vector<std::string>& gnss_paths,
                           const std::filesystem::path& output, const Options& options, const Observer& observer) {
  return invoke_with_threads(
      options, [&] { return sources::OverpassMatcher(options, observer).run(modis_paths, gnss_paths, output); });
}

}  // namespace tropofit
