// Aggregates errors by time, location, height and target for the report's figures.
#include "report/figure_data.hpp"

#include <ranges>

#include "base/file_io.hpp"
#include "base/parallel.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/station_names.hpp"
#include "table/calendar.hpp"

namespace tropofit {
namespace {

constexpr double kMinHeightMetres = -900;

/// Returns NaN if `column` is null.
double get_value_or_nan(const Column* column, std::uint32_t row) {
  return column != nullptr ? column->values[row] : NAN;
}

}  // namespace

void FigureData::add_column_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements) {
  requirements.optional_columns.push_back(resolver.get_stored_name("station"));
  for (const char* name : {"lat", "lon", "height"}) {
    requirements.optional_columns.push_back(resolver.get_coordinate_name(name));
  }
}

void FigureData::add_to_day_bins(double seconds, std::span<const double> errors) {
  constexpr std::size_t kMaxDayBinCount = 400;
  const auto day = static_cast<std::int64_t>(std::floor(seconds / kSecondsPerDay));
  days_.add_row(day >> log2_days_per_bin_, static_cast<double>(day), 0, errors);
  for (; days_.size() > kMaxDayBinCount; ++log2_days_per_bin_) {
    days_.merge_by_key([](const report::Bins::Bin& bin) { return bin.key >> 1; });
  }
}

void FigureData::add_rows(const ColumnLoader& columns, const Column& target, std::span<const std::uint32_t> rows,
                          std::span<const std::span<const double>> estimates) {
  if (rows.empty()) return;
  const Column *time = columns.find_time(), *lat = columns.find_coordinate("lat"),
               *lon = columns.find_coordinate("lon"), *height = columns.find_coordinate("height");
  target_column_ = target.name;
  target_units_ = find_declared_unit(target);
  height_units_ = height != nullptr ? find_declared_unit(*height) : "";
  const std::vector<double> targets = select_values(target.values, rows);
  // Each task processes the rows in order, so the sums do not depend on the thread count.
  const auto for_each_error = [&](const auto& add_row) {
    std::vector<double> errors(estimates.size());
    for (const auto& [index, row] : std::views::enumerate(rows)) {
      std::ranges::transform(estimates, errors.begin(),
                             [&](std::span<const double> values) { return values[index] - targets[index]; });
      add_row(row, errors);
    }
  };
  const std::array<std::function<void()>, 4> tasks{
      [&] {
        for (const std::span<const double> values : {std::span(targets), estimates[0]}) {
          density_histogram_.extend_range(values, estimates.size());
        }
        for (const auto& [series_index, values] : std::views::enumerate(estimates)) {
          for (const auto& [observed, value] : std::views::zip(targets, values)) {
            density_histogram_.add_row(series_index, observed, value);
          }
        }
      },
      [&] {
        errors_by_target_.extend_range(targets);
        if (height != nullptr) errors_by_height_.extend_range(select_values(height->values, rows));
        for_each_error([&](std::uint32_t row, std::span<const double> errors) {
          errors_by_target_.add_row(target.values[row], errors);
          // A height at or below `kMinHeightMetres` is a missing-value marker, such as -999.
          if (get_value_or_nan(height, row) > kMinHeightMetres) errors_by_height_.add_row(height->values[row], errors);
        });
      },
      [&] {
        for_each_error([&](std::uint32_t row, std::span<const double> errors) {
          if (!std::isfinite(get_value_or_nan(time, row))) return;
          add_to_day_bins(time->values[row], errors);
          const int month = to_civil_date(time->values[row]).month;
          months_.add_row(month, month, 0, errors);
        });
      },
      [&] {
        if (lat == nullptr) return;
        const GroupKeys stations = columns.load_optional_keys("station");
        const std::vector station_hashes(std::from_range,
                                         stations.labels | std::views::transform([](const std::string& label) {
                                           return hash_bytes(normalize_station_name(label)) | 1;
                                         }));
        for_each_error([&](std::uint32_t row, std::span<const double> errors) {
          const double latitude = lat->values[row];
          if (std::abs(latitude) <= 90) hemispheres_.add_row(latitude < 0 ? 1 : 0, latitude, 0, errors);
          const std::int32_t station_index = station_hashes.empty() ? -1 : stations.row_keys[row];
          locations_.add_row(latitude, get_value_or_nan(lon, row), errors,
                             station_index < 0 ? 0 : station_hashes[station_index],
                             station_index < 0 ? "" : std::string_view(stations.labels[station_index]));
        });
      }};
  for_each_index(tasks.size(), [&](std::size_t task_index) { tasks[task_index](); });
}

Json FigureData::to_json(std::span<const std::string> names) const {
  std::vector<std::size_t> series_indices;
  for (const std::string& name : names) series_indices.push_back(std::ranges::find(names_, name) - names_.begin());
  const auto to_json_if_multiple = [&](const report::Bins& bins) {
    return bins.size() > 1 ? bins.to_json(series_indices) : Json();
  };
  return {{"format", kFormat},
          {"series", names},
          {"target_column", target_column_},
          {"target_units", target_units_},
          {"height_units", height_units_},
          {"density", density_histogram_.to_json(series_indices)},
          {"days_per_bin", 1 << log2_days_per_bin_},
          {"days", to_json_if_multiple(days_)},
          {"months", to_json_if_multiple(months_)},
          {"hemispheres", to_json_if_multiple(hemispheres_)},
          {"places", locations_.to_json(series_indices)},
          {"heights", errors_by_height_.to_json(series_indices)},
          {"targets", errors_by_target_.to_json(series_indices)}};
}

}  // namespace tropofit
