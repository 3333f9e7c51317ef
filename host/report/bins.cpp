// Accumulates, merges and serialises sparse bins.
#include "report/bins.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "atmosphere/sphere.hpp"

namespace tropofit::report {
namespace {

/// Doubling this size up to 45 degrees always gives a divisor of 180 degrees.
constexpr double kMinCellDegrees = 45.0 / (1 << 16);

std::int64_t make_cell_key(double lat, double lon, double cell_degrees) {
  return static_cast<std::int64_t>((std::min(lat, 90 - 1e-9) + 90) / cell_degrees) << 32 |
         static_cast<std::int64_t>((lon + 180) / cell_degrees);
}

}  // namespace

Bins::Bin& Bins::find_or_create_bin(std::int64_t key, std::size_t series_count) {
  if (bins_.empty() || bins_[last_index_].key != key) {
    last_index_ = index_by_key_.try_emplace(key, bins_.size()).first->second;
    if (last_index_ == bins_.size()) bins_.push_back({.key = key, .series = std::vector<Sums>(series_count)});
  }
  return bins_[last_index_];
}

Bins::Bin& Bins::add_row(std::int64_t key, double x, double y, std::span<const double> values) {
  Bin& bin = find_or_create_bin(key, values.size());
  bin.row_count += 1;
  bin.x_sum += x;
  bin.y_sum += y;
  for (auto [sums, value] : std::views::zip(bin.series, values)) {
    sums = {sums.sum + value, sums.square_sum + value * value};
  }
  return bin;
}

void Bins::merge_by_key(const std::function<std::int64_t(const Bin&)>& get_key) {
  Bins merged;
  for (const Bin* source_bin : get_sorted_bins()) {
    Bin& bin = merged.find_or_create_bin(get_key(*source_bin), source_bin->series.size());
    bin.row_count += source_bin->row_count;
    bin.x_sum += source_bin->x_sum;
    bin.y_sum += source_bin->y_sum;
    for (auto [sums, addend] : std::views::zip(bin.series, source_bin->series)) {
      sums = {sums.sum + addend.sum, sums.square_sum + addend.square_sum};
    }
  }
  *this = std::move(merged);
}

std::vector<const Bins::Bin*> Bins::get_sorted_bins() const {
  std::vector<const Bin*> sorted_bins(std::from_range,
                                      bins_ | std::views::transform([](const Bin& bin) { return &bin; }));
  std::ranges::sort(sorted_bins, {}, &Bin::key);
  return sorted_bins;
}

Json Bins::to_json(std::span<const std::size_t> series_indices) const {
  if (bins_.empty()) return {};
  const std::vector<const Bin*> sorted_bins = get_sorted_bins();
  const auto make_column = [&](const auto& get_value) {
    Json values = Json::array();
    for (const Bin* bin : sorted_bins) values.push_back(get_value(*bin));
    return values;
  };
  Json columns{{"n", make_column([](const Bin& bin) { return std::llround(bin.row_count); })},
               {"x", make_column([](const Bin& bin) { return round_for_display(bin.x_sum / bin.row_count); })},
               {"y", make_column([](const Bin& bin) { return round_for_display(bin.y_sum / bin.row_count); })},
               {"label", make_column([](const Bin& bin) { return bin.label; })}};
  for (const std::size_t series_index : series_indices) {
    const auto compute_mean = [&](const Bin& bin) { return bin.series[series_index].sum / bin.row_count; };
    columns["mean"].push_back(make_column([&](const Bin& bin) { return round_for_display(compute_mean(bin)); }));
    columns["std"].push_back(make_column([&](const Bin& bin) {
      return round_for_display(std::sqrt(
          std::max(0.0, bin.series[series_index].square_sum / bin.row_count - compute_mean(bin) * compute_mean(bin))));
    }));
  }
  return columns;
}

// A station whose position changes, such as a satellite, gets a separate bin in each cell of `kStationCellDegrees`.
void SpatialBins::add_row(double lat, double lon, std::span<const double> values, std::uint64_t station_hash,
                          std::string_view station) {
  constexpr std::size_t kMaxLabelLength = 60;
  constexpr double kStationCellDegrees = 1024 * kMinCellDegrees;  // About 0.7.
  if (!is_valid_position(lat, lon)) return;
  lon = to_signed_longitude(lon);
  const bool is_station = cell_degrees_ == 0 && station_hash != 0;
  const std::int64_t key =
      make_cell_key(lat, lon, is_station ? kStationCellDegrees : std::max(cell_degrees_, kMinCellDegrees));
  Bins::Bin& bin = bins_.add_row(is_station ? key ^ static_cast<std::int64_t>(station_hash) : key, lon, lat, values);
  if (is_station && bin.row_count == 1) bin.label = station.substr(0, kMaxLabelLength);
  while (bins_.size() > max_bin_count_) {
    cell_degrees_ = 2 * std::max(cell_degrees_, kMinCellDegrees);
    bins_.merge_by_key([&](const Bins::Bin& source_bin) {
      return make_cell_key(source_bin.y_sum / source_bin.row_count, source_bin.x_sum / source_bin.row_count,
                           cell_degrees_);
    });
  }
}

Json SpatialBins::to_json(std::span<const std::size_t> series_indices) const {
  Json columns = bins_.to_json(series_indices);
  if (columns.is_null()) return columns;
  columns["cell"] = cell_degrees_;
  for (const auto& [index, bin] :
       std::views::enumerate(cell_degrees_ > 0 ? bins_.get_sorted_bins() : std::vector<const Bins::Bin*>())) {
    columns["x"][index] = (static_cast<double>(bin->key & UINT32_MAX) + 0.5) * cell_degrees_ - 180;
    columns["y"][index] = (static_cast<double>(bin->key >> 32) + 0.5) * cell_degrees_ - 90;
  }
  return columns;
}

}  // namespace tropofit::report
