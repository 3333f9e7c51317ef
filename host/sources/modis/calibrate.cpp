// Applies a model to MODIS granules and writes the map. At most two granules are in memory at a time.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "atmosphere/disc_index.hpp"
#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "base/logging.hpp"
#include "base/parallel.hpp"
#include "base/random.hpp"
#include "model/model_data.hpp"
#include "runtime/device_selection.hpp"
#include "sources/errors.hpp"
#include "sources/modis/dem.hpp"
#include "sources/modis/map_report.hpp"
#include "sources/modis/model_output.hpp"
#include "sources/modis/swath.hpp"

namespace tropofit {
namespace sources {
namespace {

/// The positions and PWV values of the clear pixels in ranges of swath rows.
struct ClearPixelSamples {
  Buffer<Direction> positions;
  Buffer<float> values;

  void add_rows(const Swath& swath, std::size_t first_row, std::size_t end_row) {
    const std::size_t end_cell = std::min(end_row, swath.shape.row_count) * swath.shape.column_count;
    for (std::size_t cell = first_row * swath.shape.column_count; cell < end_cell; ++cell) {
      if (swath.states[cell] != kClear) continue;
      positions.push_back(swath.positions[cell]);
      values.push_back(swath.pwv[cell]);
    }
  }
};

std::vector<std::uint32_t> list_clear_cells(const Swath& swath) {
  std::vector<std::uint32_t> cells;
  cells.reserve(swath.states.size());
  for (std::uint32_t cell = 0; cell < swath.states.size(); ++cell) {
    if (swath.states[cell] == kClear) cells.push_back(cell);
  }
  return cells;
}

/// Returns `read()`. A corrupt granule is an InputError, because a map without it would appear complete.
template <class Reader>
auto read_or_throw_input_error(const Granule& granule, const Reader& read) {
  try {
    return read();
  } catch (const CorruptRecordError& error) {
    throw InputError(
        fmt::format("{} is corrupt: {}. Download it again, or omit it", granule.path.string(), error.what()));
  }
}

ExtractionSettings resolve_extraction_settings(const Schema& schema, const Options& options, const Observer& observer) {
  const ExtractionSettings settings = schema.modis_methods.empty()
                                          ? ExtractionSettings(options)
                                          : ExtractionSettings::from_recorded_texts(schema.modis_methods, options);
  log_message(observer, fmt::format("MODIS values: {}", settings.to_string()));
  if (schema.modis_methods.empty()) {
    log_warning(
        observer,
        "the model does not record its MODIS extraction settings, so pass the options that match its training pairs");
  }
  if (options.clear && settings.is_infrared) log_warning(observer, "--clear is not used: the field is infrared");
  if (options.order && !settings.uses_harmonics) {
    log_warning(observer, "--order is not used: the interpolation is nearest");
  }
  return settings;
}

/// Returns an empty table with the columns that a pixel provides as model inputs.
Table make_pixel_input_table() {
  return {{{"time", ColumnKind::kTime},
           {"lat"},
           {"lon"},
           {.name = "height", .units = "m"},
           {.name = "modis_pwv", .units = "mm"}}};
}

/// Throws an InputError unless pixels provide all inputs of `model`. Returns true if `model` uses the height.
bool check_model_inputs(const ModelData& model, const Options& options) {
  const ColumnResolver resolver(make_pixel_input_table().names(), options);
  const auto uses_column = [&](std::string_view column) {
    return std::ranges::any_of(model.schema.features,
                               [&](const std::string& name) { return resolver.get_stored_name(name) == column; });
  };
  std::vector<std::string> missing_features = model.schema.features;
  std::erase_if(missing_features, [&](const std::string& name) { return resolver.is_available(name); });
  if (!missing_features.empty() || !uses_column("modis_pwv")) {
    throw InputError(fmt::format(
        "the model {}. A granule provides lat, lon, height, doy and modis_pwv. Use a model of the pwv recipe, "
        "or map the names with --column, such as --column height_m=height",
        missing_features.empty() ? "does not use modis_pwv"
                                 : fmt::format("needs {}", fmt::join(missing_features, ", "))));
  }
  if (const std::string& group_key = model.schema.group_by;
      !equals_any_ignore_case(group_key, {"", "day", "month", "year", "source"})) {
    throw InputError(
        fmt::format("the model is grouped by {}, which is undefined for a pixel. Use a model that is ungrouped, or "
                    "grouped by month or source",
                    group_key));
  }
  return uses_column("height");
}

class MapCalibrator {
 public:
  MapCalibrator(const Model& model, const Options& options, const Observer& observer)
      : model_(model),
        options_(options),
        observer_(observer),
        needs_heights_(check_model_inputs(model.data(), options)),
        model_output_(model.data().schema, options),
        settings_(resolve_extraction_settings(model.data().schema, options, observer)) {
    if (!options.dem.empty()) dem_.emplace(options.dem, options.missing);
    // The readers have already replaced the missing-value markers, so a value such as a height of -99 m is valid.
    options_.missing = "none";
  }

  MapCounts run(const std::vector<std::string>& input_paths, const std::filesystem::path& output) && {
    std::vector<std::string> auxiliary_files = dem_ ? dem_->list_files() : std::vector<std::string>();
    check_not_input(output, auxiliary_files);
    auxiliary_files.push_back(report_of_map(output));
    InputFileSet input_files(input_paths, auxiliary_files, observer_);
    input_files.exclude_output(output, is_map_file);
    const std::vector<Granule> granules = list_granules(input_files, Period(options_), counts_.granules);
    if (counts_.granules.broken_files > 0) throw InputError("an input file is corrupt. Download it again, or omit it");
    const std::vector<Overpass> overpasses = split_into_overpasses(granules);
    const GridShape shape = compute_map_shape(granules);
    write_atomically(output, [&](const std::filesystem::path& temporary_path) {
      MapFile file(temporary_path, shape, make_attributes(overpasses));
      for (const Overpass& overpass : overpasses) add_overpass(overpass, granules.size(), file);
      if (counts_.pixels.kept == 0) {
        throw InputError(
            fmt::format("no pixel can be calibrated, so no map is written.\n{}{}", counts_.summary(),
                        night_granule_count_ == granules.size()
                            ? "The model is for the near-infrared field, which needs daylight, and these are "
                              "night granules. Use daytime granules, or a model of pairs made with --field ir"
                            : "Check the granules and the model against these reasons"));
      }
      check_input_unit(model_.data(), ColumnResolver(make_pixel_input_table().names(), options_),
                       input_sum_ / static_cast<double>(counts_.pixels.kept), options_);
      model_output_.check_magnitude(input_sum_, calibrated_sum_);
      file.close();
      report_.write_report_page(report_of_map(output), counts_, make_attributes(overpasses));
    });
    if (unmasked_granule_count_ > 0) log_warning(observer_, format_unmasked_sea_warning(unmasked_granule_count_));
    if (settings_.uses_harmonics) {
      log_message(
          observer_,
          "cap harmonics are fitted jointly to the input granules of an overpass. Pass granules of the same region as "
          "for the training pairs");
    }
    return counts_;
  }

 private:
  /// Returns the shape of the stacked granules. Throws an InputError if their widths differ or heights are missing.
  [[nodiscard]] GridShape compute_map_shape(const std::vector<Granule>& granules) const {
    GridShape map_shape;
    for (const Granule& granule : granules) {
      if (needs_heights_ && !dem_ && granule.geolocation_path.empty()) {
        throw InputError(fmt::format(
            "there are no heights for the pixels of {}. Specify a raster with --dem, or add its MOD03 or MYD03 file",
            granule.path.string()));
      }
      const GridShape shape = read_or_throw_input_error(granule, [&] { return read_field_shape(granule, settings_); });
      if (map_shape.row_count > 0 && shape.column_count != map_shape.column_count) {
        throw InputError(
            fmt::format("{} is {} pixels wide, but the preceding granules are {} pixels wide. Calibrate it separately",
                        granule.path.string(), shape.column_count, map_shape.column_count));
      }
      map_shape = {map_shape.row_count + shape.row_count, shape.column_count};
    }
    return map_shape;
  }

  [[nodiscard]] std::map<std::string, std::string> make_attributes(const std::vector<Overpass>& overpasses) const {
    std::vector<std::string> names;
    for (const Overpass& overpass : overpasses) {
      for (const Granule& granule : overpass) names.push_back(granule.path.filename());
    }
    return {{"title", "MODIS precipitable water calibrated against GNSS"},
            {"source", fmt::format("{}", fmt::join(names, ", "))},
            {"history", "tropofit " TROPOFIT_VERSION " calibrate"},
            {kMethodColumn, settings_.to_string()},
            {"model", model_.describe()}};
  }

  [[nodiscard]] Swath read_granule(const Granule& granule) const {
    return read_or_throw_input_error(granule, [&] { return read_swath(granule, settings_); });
  }

  void add_overpass(const Overpass& overpass, std::size_t total_granule_count, MapFile& file) {
    CapFitter fitter(settings_);
    std::optional<Swath> next_swath = read_granule(overpass[0]);
    for (std::size_t index = 0; settings_.uses_harmonics && index < overpass.size(); ++index) {
      if (index == 0) {
        fitter.add_swath(*next_swath);
      } else {
        fitter.add_swath(read_granule(overpass[index]));
      }
    }
    const std::optional<CapField> cap_field = fitter.fit_field();

    // A disc at a granule's edge includes pixels of the adjacent granule, as a station's disc does. The margin covers
    // the rows by which scans overlap.
    constexpr std::size_t kScanOverlapMarginRows = 20;
    const std::size_t halo_row_count = static_cast<std::size_t>(settings_.radius_km) + kScanOverlapMarginRows;
    ClearPixelSamples previous_halo;
    for (const Granule& granule : overpass) {
      Swath swath = *std::exchange(next_swath, std::nullopt);
      if (&granule != &overpass.back()) next_swath = read_granule((&granule)[1]);
      const std::vector<std::uint32_t> cells = list_clear_cells(swath);
      Buffer<float> inputs(cells.size(), NAN);
      if (cap_field) {
        for_each_row(cells.size(), [&](std::size_t index) {
          const double value = (*cap_field)(swath.positions[cells[index]]);
          if (value < 0) swath.states[cells[index]] = kNegativeCap;
          inputs[index] = value < 0 ? NAN : static_cast<float>(value);
        });
      } else if (settings_.uses_harmonics) {
        std::ranges::replace(swath.states, kClear, kTooFewPixelsForCap);
      } else {
        ClearPixelSamples samples = std::exchange(previous_halo, {});
        const auto first_sample_index = std::ssize(samples.values);
        samples.add_rows(swath, 0, swath.shape.row_count);
        if (next_swath) samples.add_rows(*next_swath, 0, halo_row_count);
        previous_halo.add_rows(swath, swath.shape.row_count - std::min(halo_row_count, swath.shape.row_count),
                               swath.shape.row_count);
        std::copy_n(DiscIndex(samples.positions, settings_.radius_km).compute_disc_means(samples.values).begin() +
                        first_sample_index,
                    cells.size(), inputs.begin());
      }
      MapRows rows = calibrate_granule(granule, swath, cells, inputs);
      report_.add_rows(rows);
      file.append_rows(std::move(rows));
      night_granule_count_ += swath.is_night ? 1 : 0;
      unmasked_granule_count_ += swath.has_unmasked_sea ? 1 : 0;
      counts_.granules.keep();
      swath.add_to_counts(counts_.pixels);
      if (observer_.progress) {
        observer_.progress(static_cast<double>(counts_.granules.kept) / static_cast<double>(total_granule_count));
      }
    }
  }

  /// Returns the map rows of `granule`, with the model's input and prediction still NaN.
  [[nodiscard]] MapRows make_map_rows(const Granule& granule, const Swath& swath) const {
    const std::size_t cell_count = swath.shape.get_cell_count();
    MapRows rows{swath.times,
                 Buffer<float>(cell_count),
                 Buffer<float>(cell_count),
                 {},
                 Buffer<float>(cell_count),
                 Buffer<float>(cell_count, NAN),
                 Buffer<float>(cell_count, NAN),
                 Buffer<std::int8_t>(cell_count),
                 Buffer<std::uint8_t>(cell_count)};
    for_each_row(cell_count, [&](std::size_t cell) {
      const PixelState state = swath.states[cell];
      rows.latitudes[cell] = swath.positions[cell].get_latitude();
      rows.longitudes[cell] = swath.positions[cell].get_longitude();
      rows.original_pwv[cell] = state == kClear || state >= kAboveLimit ? swath.pwv[cell] : NAN;
      rows.is_outside[cell] = state == kAboveLimit ? 1 : MapRows::kOutsideRangeFillValue;
      rows.flags[cell] = state == kAboveLimit ? std::uint8_t{kFlagAboveLimit} : MapRows::kFlagFillValue;
    });
    rows.heights =
        dem_ ? dem_->sample_heights(rows.latitudes, rows.longitudes)
        : granule.geolocation_path.empty()
            ? Buffer<float>(cell_count, NAN)
            : read_or_throw_input_error(granule, [&] { return read_heights(granule, settings_, swath.shape); });
    return rows;
  }

  /// Predicts the pixels `cells` from `inputs`, one value per cell. Sets the state in `swath` of each pixel that gets
  /// no prediction.
  MapRows calibrate_granule(const Granule& granule, Swath& swath, const std::vector<std::uint32_t>& cells,
                            const Buffer<float>& inputs) {
    MapRows rows = make_map_rows(granule, swath);
    Table table = make_pixel_input_table();
    for_each_index(table.columns.size(),
                   [&](std::size_t column) { table.columns[column].values.resize(cells.size()); });
    for_each_row(cells.size(), [&](std::size_t index) {
      const std::uint32_t cell = cells[index];
      const std::array<double, 5> values{swath.get_scan_time(cell), rows.latitudes[cell], rows.longitudes[cell],
                                         rows.heights[cell], inputs[index]};
      for (std::size_t column = 0; column < values.size(); ++column) {
        table.columns[column].values[index] = values[column];
      }
    });
    if (equals_ignore_case(model_.data().schema.group_by, "source")) {
      table.columns.push_back({"source", ColumnKind::kText, std::vector<double>(cells.size()), {granule.satellite}});
    }
    ColumnLoader column_loader(table, options_);
    const GroupedPredictor predictor(model_.data(), column_loader, make_indices(cells.size()));
    if (backend_ == nullptr && !cells.empty()) {
      backend_ = select_and_log_device(options_, {predictor.estimate_seconds(), 1}, observer_).backend;
    }
    if (cells.empty()) return rows;
    const Prediction prediction = predictor.predict(*backend_);
    counts_.outside_ranges += prediction.outside_ranges;
    counts_.outside_period += prediction.outside_period;
    for_each_row(cells.size(), [&](std::size_t index) {
      const std::uint32_t cell = cells[index];
      rows.input_pwv[cell] = inputs[index];
      rows.calibrated_pwv[cell] = static_cast<float>(model_output_.convert_to_millimetres(prediction.values[index]));
      const std::uint8_t flags = rows.flags[cell] = prediction.flags[index];
      if (!std::isnan(prediction.values[index])) {
        rows.is_outside[cell] = static_cast<std::int8_t>(prediction.is_outside[index]);
      } else if ((flags & kFlagInvalidInput) != 0) {
        rows.is_outside[cell] = 1;
        swath.states[cell] = kInvalidModelInput;
      } else if (swath.states[cell] == kClear) {
        swath.states[cell] = needs_heights_ && std::isnan(rows.heights[cell]) ? kNoGroundHeight : kNoModel;
      }
    });
    for (const std::uint32_t cell : cells) {
      if (std::isnan(rows.calibrated_pwv[cell])) continue;
      input_sum_ += rows.input_pwv[cell];
      calibrated_sum_ += rows.calibrated_pwv[cell];
    }
    return rows;
  }

  const Model& model_;
  Options options_;
  const Observer& observer_;
  bool needs_heights_;
  ModelOutput model_output_;
  ExtractionSettings settings_;
  std::optional<Dem> dem_;
  MapReport report_;
  const Backend* backend_ = nullptr;
  MapCounts counts_{{"granule"}, {"pixel"}};
  std::size_t night_granule_count_ = 0, unmasked_granule_count_ = 0;
  double input_sum_ = 0, calibrated_sum_ = 0;  ///< Sums over the calibrated pixels, in mm.
};

}  // namespace
}  // namespace sources

MapCounts calibrate(const Model& model, const std::vector<std::string>& granules, const std::filesystem::path& output,
                    const Options& options, const Observer& observer) {
  sources::check_map_extension(output);
  return invoke_with_threads(options,
                             [&] { return sources::MapCalibrator(model, options, observer).run(granules, output); });
}

}  // namespace tropofit
