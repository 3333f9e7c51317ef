// Applies the quality control rules to radiosondes and occultations, and computes the heights of their levels.
#include "sources/soundings/quality.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>

#include "atmosphere/sphere.hpp"

namespace tropofit::sources {
namespace {

constexpr double kTopPressure = 300, kMaxLevelSpacing = 200;  // hPa
constexpr int kMinStandardLevelCount = 9;
constexpr std::array kStandardPressures{1000, 925, 850, 700, 500, 400, 300, 250, 200, 150, 100,
                                        70,   50,  30,  20,  10,  7,   5,   3,   2,   1};
/// The maximum difference in m between two values for the height of one station.
constexpr double kHeightTolerance = 50;

using Levels = std::vector<Level>;

bool has_humidity(const Level& level) { return !std::isnan(level.vapour_pressure); }

void check_level_values(const Level& level) {
  const auto throw_impossible_value = [](std::string_view quantity, double value, std::string_view unit) {
    throw CorruptRecordError(fmt::format("a {} of {:.6g} {} is impossible", quantity, value, unit));
  };
  if (level.pressure <= 0 || level.pressure > 1150) throw_impossible_value("pressure", level.pressure, "hPa");
  constexpr double kMinTroposphereTemperature = 175;  // The lowest on record is 184 K; -99 degC is a marker.
  if (level.temperature < (level.pressure > kTopPressure ? kMinTroposphereTemperature : 100) ||
      level.temperature > 350) {
    throw_impossible_value("temperature", level.temperature - kZeroCelsius, "degrees Celsius");
  }
  if (level.height < -2000 || level.height > 2e5) throw_impossible_value("height", level.height, "m");
  if (level.vapour_pressure < 0 || level.vapour_pressure > std::min(level.pressure, 100.0)) {
    throw_impossible_value("vapour pressure", level.vapour_pressure, "hPa");
  }
}

/// Returns true if two adjacent `levels` differ by more than `kMaxLevelSpacing`. Steps that start above the
/// `top_pressure` level are ignored.
bool has_pressure_gap(const Levels& levels, double top_pressure = 0) {
  return std::ranges::adjacent_find(levels, [&](const Level& lower, const Level& upper) {
           return lower.pressure > top_pressure && lower.pressure - upper.pressure > kMaxLevelSpacing;
         }) != levels.end();
}

/// Removes the `levels` without a pressure or a temperature, and sorts the others by descending pressure. Returns the
/// drop reason if they do not span the column.
std::optional<DropReason> check_vertical_extent(Levels& levels) {
  std::erase_if(levels, [](const Level& level) { return std::isnan(level.pressure) || std::isnan(level.temperature); });
  std::ranges::for_each(levels, check_level_values);
  if (std::ranges::none_of(levels, has_humidity)) return kNoHumidity;
  if (!std::ranges::is_sorted(levels, std::greater(), &Level::pressure)) {
    std::ranges::stable_sort(levels, std::greater(), &Level::pressure);
  }
  if (levels.back().pressure > kTopPressure) return kTopTooLow;
  if (has_pressure_gap(levels)) return kPressureGap;
  return std::nullopt;
}

/// Counts the standard pressures within the range of `levels`. A high-resolution sounding has no level at exactly those
/// pressures.
int count_standard_levels(const Levels& levels) {
  return static_cast<int>(std::ranges::count_if(kStandardPressures, [&](double pressure) {
    return pressure <= levels.front().pressure && pressure >= levels.back().pressure;
  }));
}

bool is_standard_pressure(double pressure) { return std::ranges::contains(kStandardPressures, pressure); }

/// Returns the height of `pressure` in m, assuming 1013.25 hPa at sea level, `temperature` at that height and the
/// standard lapse rate below it. Each hPa of error in the sea-level pressure causes an error of about 8 m.
double estimate_height(double pressure, double temperature) {
  constexpr double kLapseRate = 0.0065;  // K/m
  return temperature / kLapseRate * (std::pow(1013.25 / pressure, kLapseRate * kDryGasConstant / kStandardGravity) - 1);
}

/// Returns true if `lowest_level`, the lowest with a temperature, lies above the station. Applies if `sounding` marks
/// no surface and that level reports no height. `incomplete_levels` have no temperature. A standard level among them is
/// not sufficient evidence, because such levels are often listed below the ground.
bool is_above_station(const Sounding& sounding, const Level& lowest_level, const Levels& incomplete_levels) {
  const auto compute_offset = [&](double pressure) {
    return estimate_height(pressure, lowest_level.temperature) - sounding.ground_height;
  };
  const double offset = compute_offset(lowest_level.pressure);
  const bool is_standard = is_standard_pressure(lowest_level.pressure);
  // In m. These correspond to sea-level pressures of about 990, 983, 970 and 940 hPa.
  constexpr double kMaxOffsetWithLevelBelow = 200, kMaxStandardLevelOffset = 250, kMaxOffset = 350,
                   kMaxOffsetAtHighLatitudes = 600;
  const bool has_surface_below = std::ranges::any_of(incomplete_levels, [&](const Level& level) {
    const double level_offset = compute_offset(level.pressure);
    if (!(offset - level_offset > kHeightTolerance)) return false;
    if (!is_standard_pressure(level.pressure) || !std::isnan(level.height)) return true;
    return std::abs(level_offset) < std::abs(offset) && (is_standard || offset > kMaxOffsetWithLevelBelow);
  });
  return has_surface_below || offset > (is_standard                        ? kMaxStandardLevelOffset
                                        : std::abs(sounding.latitude) > 50 ? kMaxOffsetAtHighLatitudes
                                                                           : kMaxOffset);
}

/// Returns true if one of the `incomplete_levels`, which have no temperature, was measured below `surface_height`.
/// Applies to soundings without a station elevation. Levels at multiples of 25 hPa are ignored, because standard levels
/// and weather model levels are also listed below the ground.
bool has_measured_level_below(const Levels& incomplete_levels, double surface_height) {
  constexpr double kFixedLevelSpacing = 25;  // hPa
  return std::ranges::any_of(incomplete_levels, [&](const Level& level) {
    return std::fmod(level.pressure, kFixedLevelSpacing) > 0 && level.height < surface_height - kHeightTolerance;
  });
}

struct SurfaceHeight {
  double selected_height;
  /// The surface level's reported height, or the median implied by three or more levels; otherwise NaN.
  double implied_height;
};

/// Sets the geopotential heights of `levels` relative to the surface by the hypsometric equation, which needs no
/// reported heights. Returns the surface height: the reported one, or else `ground_height`, unless both the surface
/// pressure and the levels above indicate that the station was at another height. The implied height is a median,
/// because a single reported height may be wrong.
SurfaceHeight set_heights(Levels& levels, double ground_height) {
  constexpr std::size_t kMaxEstimateCount = 5;
  const double reported_height = levels[0].height;
  std::vector<double> surface_estimates;
  Level previous_level = levels[0];
  previous_level.height = 0;
  for (Level& level : levels) {
    Level current_level = level;
    if (!has_humidity(current_level)) {
      current_level.vapour_pressure = previous_level.vapour_pressure * current_level.pressure / previous_level.pressure;
    }
    current_level.height = previous_level.height + compute_layer_thickness(previous_level, current_level);
    if (surface_estimates.size() < kMaxEstimateCount && !std::isnan(level.height)) {
      surface_estimates.push_back(level.height - current_level.height);
    }
    level.height = current_level.height;
    previous_level = current_level;
  }
  if (!std::isnan(reported_height)) return {reported_height, reported_height};
  if (surface_estimates.empty()) return {ground_height, NAN};
  std::ranges::sort(surface_estimates);
  const double implied_height = surface_estimates[surface_estimates.size() / 2];
  const double standard_atmosphere_height = compute_standard_height(levels[0].pressure);
  const bool has_station_moved =
      std::abs(ground_height - implied_height) > kHeightTolerance &&
      std::abs(standard_atmosphere_height - implied_height) < std::abs(standard_atmosphere_height - ground_height);
  return {has_station_moved || std::isnan(ground_height) ? implied_height : ground_height,
          surface_estimates.size() >= 3 ? implied_height : NAN};
}

std::optional<DropReason> prepare_radiosonde(Sounding& sounding) {
  Levels& levels = sounding.levels;
  // Standard levels are often extrapolated below the ground.
  std::erase_if(levels, [&](const Level& level) {
    return sounding.surface_pressure ? level.pressure > *sounding.surface_pressure
                                     : level.height < sounding.ground_height - kHeightTolerance;
  });
  Levels incomplete_levels;
  if (!sounding.surface_pressure) {
    std::ranges::copy_if(levels, std::back_inserter(incomplete_levels),
                         [](const Level& level) { return std::isnan(level.temperature); });
  }
  if (const auto reason = check_vertical_extent(levels)) return reason;
  if (count_standard_levels(levels) < kMinStandardLevelCount) return kTooFewStandardLevels;

  const auto first_humid_level = std::ranges::find_if(levels, has_humidity);
  if (first_humid_level->pressure != sounding.surface_pressure.value_or(levels[0].pressure)) return kNoSurface;
  levels.erase(levels.begin(), first_humid_level);
  const auto [surface_height, implied_height] = set_heights(levels, sounding.ground_height);
  if (!is_pressure_plausible(levels[0].pressure, surface_height)) return kNoSurface;
  if (std::isnan(sounding.ground_height) && has_measured_level_below(incomplete_levels, surface_height)) {
    return kNoSurface;
  }
  if (!sounding.surface_pressure &&
      (std::fmax(surface_height, implied_height) > sounding.ground_height + kHeightTolerance ||
       (std::isnan(implied_height) && is_above_station(sounding, levels[0], incomplete_levels)))) {
    return kNoSurface;
  }

  std::erase_if(levels, std::not_fn(has_humidity));
  if (levels.back().pressure > kTopPressure || has_pressure_gap(levels, kTopPressure)) return kPartialHumidity;
  const GeometricHeight convert_to_geometric(has_position(sounding) ? sounding.latitude : 0);
  // The station elevation is already geometric.
  const double shift = surface_height - convert_to_geometric(surface_height);
  for (Level& level : levels) level.height = convert_to_geometric(surface_height + level.height) + shift;
  levels[0].height = surface_height;
  return std::nullopt;
}

std::optional<DropReason> prepare_occultation(Sounding& sounding, double ground_height, double max_gap_metres) {
  Levels& levels = sounding.levels;
  std::erase_if(levels, [&](const Level& level) {
    return !has_humidity(level) || std::isnan(level.height) || is_below_ground(level, sounding);
  });
  // Retrieval noise can make the vapour pressure of very dry air slightly negative.
  for (Level& level : levels) {
    if (level.vapour_pressure > -0.1) level.vapour_pressure = std::max(level.vapour_pressure, 0.0);
  }
  if (const auto reason = check_vertical_extent(levels)) return reason;
  if (!std::ranges::is_sorted(levels, {}, &Level::height)) std::ranges::stable_sort(levels, {}, &Level::height);
  return levels[0].height - ground_height > max_gap_metres ? std::optional(kBottomTooHigh) : std::nullopt;
}

}  // namespace

bool has_position(const Sounding& sounding) { return is_valid_position(sounding.latitude, sounding.longitude); }

std::optional<DropReason> prepare_column(Sounding& sounding, double ground_height, double max_gap_metres) {
  if (!sounding.is_flagged_good) return kNotFlaggedGood;
  const auto reason = sounding.is_radiosonde() ? prepare_radiosonde(sounding)
                                               : prepare_occultation(sounding, ground_height, max_gap_metres);
  if (reason) return reason;
  if (!std::isfinite(sounding.time)) return kNoTime;
  if (!has_position(sounding)) return kNoPosition;
  if (std::isnan(sounding.levels[0].height)) return kNoHeight;
  return std::nullopt;
}

}  // namespace tropofit::sources
