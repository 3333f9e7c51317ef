// Implements the heuristics that detect an undeclared unit.
#include "preprocess/unit_detection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <vector>

#include "atmosphere/empirical.hpp"
#include "base/host_device.hpp"
#include "preprocess/physical_units.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// The minimum sample sizes for tests on impossible values and on improbable values.
constexpr std::size_t kMinImpossibleCount = 3, kMinImprobableCount = 8;

constexpr double kMaxLowlandHeight = 1500;  ///< In m.

/// Returns the finite values of `get_value(row)`, for at most 2,000 rows drawn by a fixed hash.
std::vector<double> sample_rows(std::size_t row_count, const auto& get_value) {
  constexpr std::size_t kMaxSampleSize = 2000;
  std::vector<double> sample;
  for (std::size_t index = 0; index < std::min(row_count, kMaxSampleSize); ++index) {
    const double value = get_value(row_count > kMaxSampleSize ? draw_random_bits(0, index) % row_count : index);
    if (std::isfinite(value)) sample.push_back(value);
  }
  return sample;
}

double compute_median(std::vector<double> values) {
  if (values.empty()) return NAN;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double compute_fraction_inside(std::span<const double> values, Range range, UnitConversion conversion = {}) {
  const auto is_inside = [&](double value) {
    return conversion(value) >= range.low && conversion(value) <= range.high;
  };
  return static_cast<double>(std::ranges::count_if(values, is_inside)) / static_cast<double>(values.size());
}

class UnitDetector {
 public:
  explicit UnitDetector(std::span<const QuantityColumn> inputs)
      : inputs_(inputs), row_count_(inputs.front().column->values.size()) {}

  void check_columns() const {
    const auto has_assumed_unit = [](const QuantityColumn& input) {
      return !input.is_unit_declared && !input.unit.empty();
    };
    for (const QuantityColumn& input : inputs_ | std::views::filter(has_assumed_unit)) {
      const std::vector<double> sample = sample_column(input);
      if (sample.size() < kMinImpossibleCount) continue;
      if (input.quantity != nullptr) check_possible_range(input, sample);
      if (input.quantity == &quantities::kLatitude) check_radians(input, sample);
      if (input.quantity == &quantities::kSurfaceHeight) check_height(input, sample);
      if (input.quantity == &quantities::kVapourPressure) check_relative_humidity(input, sample);
      if (input.quantity == &quantities::kPrecipitableWater) check_humid_rows(input, sample);
      if (input.quantity == &quantities::kPrecipitableWater) check_metres(input, sample, /*max_metres=*/0.1);
      if (input.quantity == &quantities::kWetDelay) check_metres(input, sample, /*max_metres=*/0.7);
      if (input.training_range && !is_unit_confirmed_by_humidity(input)) check_training_range(input, sample);
    }
    for (const auto& [index, input] : std::views::enumerate(inputs_)) {
      for (const QuantityColumn& other_input : inputs_.subspan(index + 1)) {
        if (has_assumed_unit(input) || has_assumed_unit(other_input)) check_ratio(input, other_input);
      }
    }
  }

 private:
  [[noreturn]] static void throw_wrong_unit(const QuantityColumn& input, std::string_view probable_unit,
                                            std::string_view evidence) {
    throw InputError(fmt::format(
        "column '{0}' declares no unit and must be in {1}, but appears to be in {2}: {3}. Declare its unit in the "
        "header, as in '{0} ({2})', and it is converted. If it is in {1}, declare that, or add --units ignore",
        input.column->name, input.unit, probable_unit, evidence));
  }

  /// Throws an InputError if at least 90 % of `sample` is in `range` after conversion from another unit.
  static void check_alternative_units(const QuantityColumn& input, std::span<const double> sample, Range range,
                                      std::string_view range_name) {
    for (const std::string_view unit : list_alternative_units(input.unit)) {
      if (compute_fraction_inside(sample, range, *find_unit_conversion(unit, input.unit)) < 0.9) continue;
      throw_wrong_unit(input, unit,
                       fmt::format("its median is {:g}, and {} is {:g} to {:g}",
                                   compute_median({sample.begin(), sample.end()}), range_name, range.low, range.high));
    }
  }

  static void check_possible_range(const QuantityColumn& input, std::span<const double> sample) {
    const Range range{input.quantity->minimum, input.quantity->maximum};
    if (compute_fraction_inside(sample, range) > 0.1) return;
    check_alternative_units(input, sample, range, "the possible range");
  }

  // A training range that starts near zero is skipped: any sample fits it after conversion to a larger unit.
  static void check_training_range(const QuantityColumn& input, std::span<const double> sample) {
    const Range range = *input.training_range;
    const bool is_temperature = find_unit_conversion(input.unit, "K").has_value();
    if (sample.size() < kMinImprobableCount || (!is_temperature && range.low < 0.01 * range.high)) return;
    const double margin = is_temperature ? 20 : 0;
    const Range padded_range{range.low - margin, range.high + margin};
    if (compute_fraction_inside(sample, padded_range) > 0.25) return;
    check_alternative_units(input, sample, padded_range, "the range that the model expects");
  }

  // Coordinates in radians, read as degrees, are all in the Gulf of Guinea, where there is no land.
  void check_radians(const QuantityColumn& latitude, std::span<const double> sample) const {
    constexpr double kMaxLatitude = std::numbers::pi / 2, kMaxLongitude = 2 * std::numbers::pi;
    const Column* longitude = find_column(quantities::kLongitude);
    if (longitude == nullptr || compute_fraction_inside(sample, {-kMaxLatitude, kMaxLatitude}) < 1) return;
    // Zeros and other integers are placeholders, not radians.
    if (std::ranges::all_of(sample, [](double value) { return value == std::trunc(value); })) return;
    const std::vector<double> longitudes =
        sample_rows(row_count_, [&](std::size_t row) { return longitude->values[row]; });
    if (compute_fraction_inside(longitudes, {-kMaxLongitude, kMaxLongitude}) == 1) {
      throw_wrong_unit(latitude, "rad",
                       fmt::format("read as degrees, it and '{}' locate every row at sea", longitude->name));
    }
  }

  // No station height exceeds 6 km, and a network whose station heights are all below 6 m is rare.
  static void check_height(const QuantityColumn& input, std::vector<double> sample) {
    constexpr double kMaxKilometres = 6;
    constexpr std::size_t kMinStationCount = 5;
    std::ranges::sort(sample);
    sample.erase(std::ranges::unique(sample).begin(), sample.end());
    if (sample.size() < kMinStationCount || sample.front() < -0.5 || sample.back() > kMaxKilometres) return;
    throw_wrong_unit(input, "km", fmt::format("its values lie between {:g} and {:g}", sample.front(), sample.back()));
  }

  /// `max_metres` is above the global maximum if read as m, and below the Antarctic plateau's values if read as mm.
  static void check_metres(const QuantityColumn& input, std::span<const double> sample, double max_metres) {
    const double maximum = std::ranges::max(sample);
    if (maximum > 0 && compute_fraction_inside(sample, {-max_metres, max_metres}) > 0.9) {
      throw_wrong_unit(input, "m", fmt::format("its median is {:g}", compute_median({sample.begin(), sample.end()})));
    }
  }

  /// Returns the median relative humidity as a fraction, assuming `vapour_pressure` is in hPa. Returns NaN if fewer
  /// than `kMinImprobableCount` rows have a valid temperature.
  [[nodiscard]] double compute_median_humidity(const QuantityColumn& vapour_pressure, bool is_lowland_only) const {
    const Column* temperature = find_column(quantities::kSurfaceTemperature);
    const Column* height = find_column(quantities::kSurfaceHeight);
    if (temperature == nullptr) return NAN;
    const std::vector<double> humidities = sample_rows(row_count_, [&](std::size_t row) {
      const double kelvin = temperature->values[row];
      const bool is_selected = !is_lowland_only || (height != nullptr && height->values[row] < kMaxLowlandHeight);
      return is_selected && quantities::kSurfaceTemperature.is_possible(kelvin)
                 ? vapour_pressure.column->values[row] / compute_saturation_pressure(kelvin)
                 : NAN;
    });
    return humidities.size() < kMinImprobableCount ? NAN : compute_median(humidities);
  }

  /// Returns true if `input` is a vapour pressure whose relative humidity confirms hPa: kPa would exceed saturation.
  [[nodiscard]] bool is_unit_confirmed_by_humidity(const QuantityColumn& input) const {
    constexpr double kMinHumidity = 0.15, kMaxHumidity = 1.5;
    if (input.quantity != &quantities::kVapourPressure) return false;
    const double humidity = compute_median_humidity(input, false);
    return humidity > kMinHumidity && humidity < kMaxHumidity;
  }

  void check_relative_humidity(const QuantityColumn& input, std::span<const double> sample) const {
    constexpr double kMaxKilopascals = 4.5;
    const auto throw_for_humidity = [&](std::string_view unit, double humidity) {
      throw_wrong_unit(input, unit, fmt::format("it implies a median relative humidity of {:.0f} %", 100 * humidity));
    };
    if (const double humidity = compute_median_humidity(input, false); humidity > 20) {
      throw_for_humidity("Pa", humidity);
    }
    if (compute_fraction_inside(sample, {0, kMaxKilopascals}) < 0.99) return;
    // Only lowland rows are tested: mountain stations such as Mauna Kea and Kitt Peak have entire days under 10 %.
    if (const double humidity = compute_median_humidity(input, true); humidity < 0.12) {
      throw_for_humidity("kPa", humidity);
    }
  }

  // Precipitable water under 8 mm occurs in winter, on plateaus and near the poles, but not in tropical lowlands or in
  // mid-latitude lowlands in summer. 8 cm is close to the observed maximum.
  void check_humid_rows(const QuantityColumn& input, std::span<const double> sample) const {
    constexpr double kMaxCentimetres = 8;
    const Column* latitude = find_column(quantities::kLatitude);
    const Column* height = find_column(quantities::kSurfaceHeight);
    const Column* day = find_column(quantities::kDayOfYear);
    if (latitude == nullptr || height == nullptr || day == nullptr) return;
    if (compute_fraction_inside(sample, {-1, kMaxCentimetres}) < 0.99) return;
    const std::vector<double> humid_values = sample_rows(row_count_, [&](std::size_t row) {
      const double degrees = std::abs(latitude->values[row]);
      const double northern_day = std::fmod(day->values[row] + (latitude->values[row] < 0 ? 182.5 : 0), 365);
      const bool is_summer = northern_day > 150 && northern_day < 260;
      const bool is_humid = height->values[row] < kMaxLowlandHeight && (degrees < 15 || (degrees < 60 && is_summer));
      return is_humid ? input.column->values[row] : NAN;
    });
    if (humid_values.size() < kMinImpossibleCount || sample.size() < kMinImprobableCount) return;
    if (compute_median(humid_values) < 0.1) return;  // `check_metres` handles this case.
    throw_wrong_unit(input, "cm",
                     fmt::format("its values are below {} even in tropical or summer lowland rows", kMaxCentimetres));
  }

  /// Two estimates of one quantity differ by far less than the factor of 10 between mm and cm.
  void check_ratio(const QuantityColumn& first_input, const QuantityColumn& second_input) const {
    constexpr double kMaxRatio = 6, kMinMillimetres = 3;
    const auto get_estimated_quantity = [](const QuantityColumn& input) {
      return input.quantity == &quantities::kVapourPressure ? &quantities::kWetDelay : input.quantity;
    };
    const Quantity* quantity = get_estimated_quantity(first_input);
    if (quantity != get_estimated_quantity(second_input) ||
        (quantity != &quantities::kWetDelay && quantity != &quantities::kPrecipitableWater)) {
      return;
    }
    const auto get_millimetres = [](const QuantityColumn& input, std::size_t row) {
      const double value = input.column->values[row];
      return input.quantity == &quantities::kVapourPressure ? compute_rule_of_thumb_zwd(value) : value;
    };
    const std::vector<double> ratios = sample_rows(row_count_, [&](std::size_t row) {
      const double numerator = get_millimetres(first_input, row);
      const double denominator = get_millimetres(second_input, row);
      return std::max(numerator, denominator) > kMinMillimetres ? numerator / denominator : NAN;
    });
    const double ratio = compute_median(ratios);
    if (ratios.size() < kMinImprobableCount || !(ratio > 0) || std::max(ratio, 1 / ratio) < kMaxRatio) return;
    throw InputError(fmt::format(
        "columns '{}' (taken as {}) and '{}' (taken as {}) give values of {} that differ by a factor of {:.3g}, so one "
        "is in another unit. Declare it in the header, as in 'NAME (cm)', and it is converted; or add --units ignore",
        first_input.column->name, first_input.unit, second_input.column->name, second_input.unit, quantity->name,
        std::max(ratio, 1 / ratio)));
  }

  [[nodiscard]] std::vector<double> sample_column(const QuantityColumn& input) const {
    return sample_rows(row_count_, [&](std::size_t row) { return input.column->values[row]; });
  }

  [[nodiscard]] const Column* find_column(const Quantity& quantity) const {
    const auto match = std::ranges::find(inputs_, &quantity, &QuantityColumn::quantity);
    return match == inputs_.end() ? nullptr : match->column;
  }

  std::span<const QuantityColumn> inputs_;
  std::size_t row_count_;
};

}  // namespace

void check_undeclared_units(std::span<const QuantityColumn> inputs) {
  if (!inputs.empty() && inputs.front().column->values.size() >= kMinImpossibleCount) {
    UnitDetector(inputs).check_columns();
  }
}

}  // namespace tropofit
