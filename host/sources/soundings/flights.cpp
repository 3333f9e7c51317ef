// Detects flight boundaries from the times and pressures of levels.
#include "sources/soundings/flights.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tropofit::sources {
namespace {

/// A pressure threshold in hPa. Levels with one time that span a larger range form a complete sounding, a larger total
/// decrease identifies an ascent, and a larger increase between consecutive times ends a flight.
constexpr double kMaxPressureStep = 100;
/// A sparse ascent may have long gaps between levels. Pressure increases only in a downdraught or a
/// descent, which are sampled densely; an increase after a longer gap indicates a new launch.
constexpr double kMaxAscentGapSeconds = 3600, kMaxDescentGapSeconds = 300;

/// Maps NaN to negative infinity, so that missing values sort first.
double make_sort_value(double value) { return std::isnan(value) ? -INFINITY : value; }

auto get_station_and_time(const LevelKey& level) {
  return std::pair(make_sort_value(level.station_index), make_sort_value(level.time));
}

/// The levels of one station at one time. The pressures are NaN if all are missing.
struct TimeGroup {
  std::size_t end;
  double min_pressure = NAN, max_pressure = NAN;

  [[nodiscard]] bool is_complete_sounding() const { return max_pressure - min_pressure > kMaxPressureStep; }
};

TimeGroup find_time_group(std::span<const LevelKey> levels, std::size_t begin) {
  TimeGroup group{begin};
  const auto key = get_station_and_time(levels[begin]);
  for (; group.end < levels.size() && get_station_and_time(levels[group.end]) == key; ++group.end) {
    group.min_pressure = std::fmin(group.min_pressure, levels[group.end].pressure);
    group.max_pressure = std::fmax(group.max_pressure, levels[group.end].pressure);
  }
  return group;
}

/// Exclusive end indices of a flight, without and with the descent after the burst.
struct FlightExtent {
  std::size_t ascent_end, end;
};

FlightExtent find_flight(std::span<const LevelKey> levels, std::size_t begin) {
  const TimeGroup first_group = find_time_group(levels, begin);
  if (first_group.is_complete_sounding()) return {first_group.end, first_group.end};
  TimeGroup min_pressure_group = first_group;
  double pressure = first_group.min_pressure;
  double start_pressure = first_group.max_pressure;
  std::size_t end = first_group.end;
  while (end < levels.size() && levels[end].station_index == levels[begin].station_index) {
    const TimeGroup next_group = find_time_group(levels, end);
    const double gap_seconds = levels[end].time - levels[end - 1].time;
    const double pressure_increase = next_group.max_pressure - pressure;
    const bool is_continuation = pressure_increase > 0
                                     ? gap_seconds <= kMaxDescentGapSeconds && pressure_increase <= kMaxPressureStep
                                     : gap_seconds <= kMaxAscentGapSeconds;
    if (next_group.is_complete_sounding() || !is_continuation) break;
    end = next_group.end;
    if (std::isnan(next_group.min_pressure)) continue;
    pressure = next_group.min_pressure;
    if (std::isnan(start_pressure)) start_pressure = next_group.max_pressure;
    if (!(pressure > min_pressure_group.min_pressure)) min_pressure_group = next_group;
  }
  const bool has_descent =
      start_pressure - min_pressure_group.min_pressure > kMaxPressureStep && pressure > min_pressure_group.min_pressure;
  return {has_descent ? min_pressure_group.end : end, end};
}

}  // namespace

void for_each_flight(std::vector<LevelKey> levels, const std::function<void(std::span<const LevelKey>)>& visit) {
  const auto get_sort_key = [](const LevelKey& level) { return -make_sort_value(level.pressure); };
  std::ranges::stable_sort(levels, {}, get_station_and_time);
  for (std::size_t begin = 0; begin < levels.size();) {
    const auto [ascent_end, end] = find_flight(levels, begin);
    const std::span flight = std::span(levels).subspan(begin, ascent_end - begin);
    if (!std::ranges::is_sorted(flight, {}, get_sort_key)) std::ranges::stable_sort(flight, {}, get_sort_key);
    visit(flight);
    begin = end;
  }
}

}  // namespace tropofit::sources
