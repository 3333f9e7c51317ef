// Implements `write_zwd_table`: reads sounding files in parallel, and counts the kept and dropped soundings.
#include <fmt/format.h>

#include <atomic>
#include <functional>
#include <utility>

#include "atmosphere/sphere.hpp"
#include "base/file_io.hpp"
#include "runtime/device_selection.hpp"
#include "sources/input_files.hpp"
#include "sources/netcdf_file.hpp"
#include "sources/soundings/gpt3_file.hpp"
#include "sources/soundings/level_table.hpp"
#include "sources/soundings/occultations.hpp"
#include "sources/soundings/quality.hpp"
#include "sources/soundings/zwd_rows.hpp"
#include "table/calendar.hpp"
#include "table/period.hpp"
#include "tropofit/observations.hpp"

namespace tropofit {
namespace sources {
namespace {

/// The state that the readers of all files share.
class ZwdTableState {
 public:
  ZwdTableState(const Options& run_options, InputFileSet& input_files)
      : options(run_options),
        context(run_options, std::bind_front(&InputFileSet::log_warning, &input_files)),
        period(run_options),
        stations(run_options.stations.empty() ? StationList() : read_station_list(run_options.stations)),
        gpt3(run_options.gpt3.empty() ? std::nullopt : std::optional(read_gpt3(run_options.gpt3))) {}

  const Options& options;
  ReaderContext context;
  const Period period;
  const StationList stations;
  const std::optional<Gpt3> gpt3;
  std::array<std::atomic<std::size_t>, kDropReasonCount> drop_counts{};
};

void check_zwd_options(const Options& options) {
  constexpr double kMaxGapKm = 9;
  if (!(options.max_gap >= 0 && options.max_gap <= kMaxGapKm)) {
    throw InputError(fmt::format("--max-gap is {}, but must be from 0 to {} km", options.max_gap, kMaxGapKm));
  }
  if (!(options.min_coverage >= 0 && options.min_coverage <= 1)) {
    throw InputError(
        fmt::format("--min-coverage is {}, but must be a fraction from 0 to 1, such as 0.5", options.min_coverage));
  }
}

void warn_about_unused_zwd_options(ReaderContext& context) {
  const Options& options = context.options;
  const Options default_options;
  context.warn_if_unused("--station", !options.station.empty(), "every input names its stations");
  context.warn_if_unused("--stations", !options.stations.empty(), "no input contains a radiosonde");
  context.warn_if_unused("--min-coverage", options.min_coverage != default_options.min_coverage,
                         "no input contains a radiosonde");
  context.warn_if_unused("--max-gap", options.max_gap != default_options.max_gap, "no input contains an occultation");
  context.warn_about_unused_table_options();
}

class SoundingFileReader final : public SoundingSink {
 public:
  SoundingFileReader(ZwdTableState& state, InputFileSet& input_files, const InputFile& file, SpillFile& spill_file)
      : state_(state), input_files_(input_files), file_(file), rows_(spill_file) {}

  SpilledRowList read_rows() && {
    input_files_.read_members(file_, std::bind_front(&SoundingFileReader::read_member, this), [&](const auto& read) {
      const SpilledRowList::Checkpoint checkpoint = rows_.get_checkpoint();
      if (!read()) drop_counts_[kCorruptSounding] += rows_.roll_back(checkpoint);
    });
    rows_.flush();
    for (int reason = 0; reason < kDropReasonCount; ++reason) state_.drop_counts[reason] += drop_counts_[reason];
    return std::move(rows_);
  }

  void add_sounding(Sounding& sounding) override {
    if (state_.period.excludes_time(sounding.time)) {
      ++drop_counts_[kOutsidePeriod];
      return;
    }
    const Gpt3::Terrain gpt3_ground = state_.gpt3 && has_position(sounding)
                                          ? state_.gpt3->compute_terrain(sounding.latitude, sounding.longitude)
                                          : Gpt3::Terrain{};
    try {
      const double ground_height = std::isnan(sounding.ground_height) ? gpt3_ground.height : sounding.ground_height;
      if (const auto reason = prepare_column(sounding, ground_height, 1000 * state_.options.max_gap)) {
        ++drop_counts_[*reason];
        return;
      }
    } catch (const CorruptRecordError& error) {
      add_corrupt_sounding(sounding, error.what());
      return;
    }
    const Level& surface = sounding.levels[0];
    const WetDelay delay = compute_wet_delay(sounding.levels);
    rows_.add_row({{sounding.time, sounding.latitude, to_signed_longitude(sounding.longitude),
                    surface.height + gpt3_ground.undulation, surface.vapour_pressure, surface.temperature, delay.zwd,
                    compute_precipitable_water(sounding.levels), delay.mean_temperature},
                   sounding.station,
                   sounding.source});
  }

  void add_corrupt_sounding(const Sounding& sounding, const std::string& error_message) override {
    const bool is_in_period = !state_.period.excludes_time(sounding.time);
    ++drop_counts_[is_in_period ? kCorruptSounding : kOutsidePeriod];
    if (!is_in_period) return;
    input_files_.log_warning(fmt::format(
        "{}: corrupt sounding{}{}{}: {}", member_name_, sounding.station.empty() ? "" : " ", sounding.station,
        std::isfinite(sounding.time) ? " at " + format_time(sounding.time) : "", error_message));
  }

 private:
  /// Reads one member. Returns the reason if its format is unrecognised; otherwise std::nullopt.
  std::optional<std::string> read_member(const InputMember& member, ByteStream& stream) {
    member_name_ = member.name;
    constexpr std::size_t kPrefixBytes = std::size_t{1} << 16, kMaxNetcdfBytes = std::size_t{1} << 27;
    const std::string_view prefix = stream.peek(kPrefixBytes);
    if (NetcdfFile::has_signature(prefix)) {
      const std::string_view bytes = stream.peek(kMaxNetcdfBytes + 1);
      if (bytes.size() > kMaxNetcdfBytes) return "is netCDF or HDF5 of over 128 MB, the limit for occultations";
      std::optional<std::string> skip_reason = read_occultations(bytes, member_name_, *this, state_.context.markers);
      if (!skip_reason) state_.context.record_option_use("--max-gap");
      return skip_reason;
    }
    if (is_igra(prefix)) {
      read_igra(stream, state_.stations, *this, state_.options.missing.empty() ? nullptr : &state_.context.markers);
      record_radiosonde_options();
      return std::nullopt;
    }
    if (is_station_list(prefix)) return "is a station list. Specify it with --stations";
    if (prefix.starts_with("%  lat")) return "is a GPT3 grid. Specify it with --gpt3";
    if (member.is_in_archive) {
      return "is not IGRA text or netCDF. If it is a CSV of levels, extract it from the archive";
    }
    std::optional<std::string> skip_reason =
        read_plain_table(file_, [&] { return read_level_table(file_.path, state_.context, state_.stations, *this); });
    if (!skip_reason) record_radiosonde_options();
    return skip_reason;
  }

  void record_radiosonde_options() {
    state_.context.record_option_use("--stations");
    state_.context.record_option_use("--min-coverage");
  }

  ZwdTableState& state_;
  InputFileSet& input_files_;
  const InputFile& file_;
  SpilledRowList rows_;
  std::string member_name_;
  std::array<std::size_t, kDropReasonCount> drop_counts_{};
};

Tally build_zwd_table(const std::vector<std::string>& inputs, const std::filesystem::path& output,
                      const Options& options, const Observer& observer) {
  check_table_ending(output);
  check_zwd_options(options);
  check_not_input(output, {options.stations, options.gpt3});
  InputFileSet input_files(inputs, {options.stations, options.gpt3}, observer);
  input_files.exclude_output(output, std::bind_back(is_table_with_column, "zwd_saastamoinen"));
  ZwdTableState state(options, input_files);
  SpillFile spill_file(output);
  std::vector<SpilledRowList> row_lists(input_files.get_files().size(), SpilledRowList(spill_file));
  input_files.for_each_file(1, [&](std::size_t index) {
    row_lists[index] = SoundingFileReader(state, input_files, input_files.get_files()[index], spill_file).read_rows();
  });
  warn_about_unused_zwd_options(state.context);
  ZwdRows rows(std::move(row_lists));
  state.drop_counts[kDuplicate] = rows.drop_duplicates();
  state.drop_counts[kSparseStation] =
      rows.drop_sparse_stations(options.min_coverage, state.period.first, state.period.last);

  Tally counts{"sounding"};
  counts.keep(rows.size());
  for (int reason = 0; reason < kDropReasonCount; ++reason) {
    counts.drop(kDropReasonTexts[reason], state.drop_counts[reason]);
  }
  input_files.store_file_counts(counts);
  if (counts.kept == 0) {
    throw InputError(fmt::format(
        "no sounding is usable, so no table is written.\n{}Check the files and options against these reasons",
        counts.summary()));
  }
  rows.write(output, state.gpt3 ? &*state.gpt3 : nullptr);
  if (!state.gpt3) {
    input_files.log_message(
        "without --gpt3, the columns zwd_gpt3 and zwd_askne_nordius are omitted, and heights are measured from sea "
        "level, not from the ellipsoid");
  }
  return counts;
}

}  // namespace
}  // namespace sources

Tally write_zwd_table(const std::vector<std::string>& inputs, const std::filesystem::path& output,
                      const Options& options, const Observer& observer) {
  return invoke_with_threads(options, [&] { return sources::build_zwd_table(inputs, output, options, observer); });
}

}  // namespace tropofit
