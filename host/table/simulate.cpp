// Generates synthetic tables. A counter-based generator makes each row depend only on the arguments and the row index.
#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "atmosphere/empirical.hpp"
#include "base/host_device.hpp"
#include "base/huge_pages.hpp"
#include "table/calendar.hpp"
#include "tropofit/error.hpp"
#include "tropofit/table.hpp"

namespace tropofit {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;
constexpr double kRadiansPerDegree = kTwoPi / 360;
constexpr double kStartTime = 1546300800;  // 2019-01-01 00:00 UTC
constexpr double kLapseRate = 0.0062;      // K/m

enum class SimulationStream : std::uint64_t { kStation, kRow, kWave };

/// Returns four independent uniform values in [0, 1).
std::array<double, 4> draw_uniforms(std::uint64_t seed, SimulationStream stream, std::uint64_t index,
                                    std::uint64_t batch_index = 0) {
  const std::uint64_t key =
      draw_random_bits(draw_random_bits(draw_random_bits(0, ~seed), std::to_underlying(stream)), index);
  std::array<double, 4> uniform{};
  for (std::size_t index_in_batch = 0; index_in_batch < uniform.size(); ++index_in_batch) {
    uniform[index_in_batch] =
        0x1p-53 * static_cast<double>(draw_random_bits(key, batch_index * uniform.size() + index_in_batch) >> 11);
  }
  return uniform;
}

/// Returns two standard normal values from two uniform values (Box-Muller transform).
std::array<double, 2> make_normal_pair(double first, double second) {
  const double radius = std::sqrt(-2 * std::log(1 - first));
  return {radius * std::cos(kTwoPi * second), radius * std::sin(kTwoPi * second)};
}

struct Site {
  double lat, lon, height;
};

/// A smooth random field of approximately unit variance: a sum of travelling waves in latitude, longitude and time.
class RandomField {
 public:
  /// `wavelength_degrees` and `period_days` are the means over the waves. `field_id` selects the random stream.
  RandomField(std::uint64_t seed, std::uint64_t field_id, double wavelength_degrees, double period_days) {
    for (std::size_t index = 0; index < waves_.size(); ++index) {
      const auto [heading, wavelength_draw, period_draw, phase] =
          draw_uniforms(seed, SimulationStream::kWave, field_id, index);
      const double cycles = 360 / (wavelength_degrees * (0.6 + 0.8 * wavelength_draw));
      // An integer number of cycles along a parallel keeps the field continuous at the date line.
      waves_[index] = {cycles * std::sin(kTwoPi * heading) / 360, std::round(cycles * std::cos(kTwoPi * heading)) / 360,
                       1 / (period_days * (0.6 + 0.8 * period_draw)), phase};
    }
  }

  [[nodiscard]] double evaluate_at(double lat, double lon, double day = 0) const {
    float sum = 0;
    for (const Wave& wave : waves_) {
      const double cycles =
          wave.cycles_per_lat_degree * lat + wave.cycles_per_lon_degree * lon + wave.cycles_per_day * day + wave.phase;
      sum += std::sin(static_cast<float>(kTwoPi * (cycles - std::floor(cycles))));
    }
    return sum * std::sqrt(2.0 / kWaveCount);
  }

 private:
  static constexpr std::size_t kWaveCount = 4;
  struct Wave {
    double cycles_per_lat_degree, cycles_per_lon_degree, cycles_per_day, phase;
  };
  std::array<Wave, kWaveCount> waves_{};
};

/// The state of the atmosphere above a site.
struct AtmosphereState {
  double temperature, humidity;  ///< Surface values: K, and a fraction of saturation.
  double lambda;                 ///< Vapour pressure is proportional to pressure to the power `lambda` + 1.

  [[nodiscard]] double compute_vapour_pressure() const { return humidity * compute_saturation_pressure(temperature); }
  /// Bevis's regression for the vapour-weighted mean temperature.
  [[nodiscard]] double compute_mean_temperature() const { return 70.2 + 0.72 * temperature; }
  [[nodiscard]] double compute_zwd() const {
    return compute_askne_nordius_zwd(compute_vapour_pressure(), compute_mean_temperature(), lambda);
  }
  [[nodiscard]] double compute_pwv() const { return compute_zwd() / compute_zwd_per_pwv(compute_mean_temperature()); }
};

/// A station's location and climate anomalies.
struct Station {
  Site site;
  double sin_lat;
  double regional_anomaly;  ///< A regional dryness anomaly, which the climatology includes.
  double local_anomaly;     ///< A small-scale anomaly, which the climatology omits.

  /// `season` is 1 in northern midsummer and -1 in northern midwinter.
  [[nodiscard]] AtmosphereState compute_climatology(double season) const {
    const double local_season = season * sin_lat;
    return {301 - 40 * sin_lat * sin_lat + 19 * local_season - kLapseRate * site.height,
            0.66 - 0.12 * std::tanh(regional_anomaly) + 0.06 * local_season,
            2.9 + 0.3 * std::tanh(regional_anomaly) - 0.5 * local_season};
  }
};

/// The region, the station count and the period that a recipe's table covers.
struct SimulationDomain {
  double south, north, west, east;
  std::size_t max_station_count;
  int day_count;
  std::array<double, 2> hours;  ///< The two UTC hours of a day's observations.
};

constexpr SimulationDomain kChina{20, 48, 80, 128, 1300, 365, {3, 6}};
constexpr SimulationDomain kGlobe{-70, 78, -180, 180, 600, 731, {0, 12}};

struct Observation {
  std::size_t station_index;
  double time, day, doy, season;
  std::array<double, 2> noise;  ///< Standard normal values, independent for each row.
  AtmosphereState climatology, atmosphere;
};

class Simulation {
 public:
  Simulation(const SimulationDomain& domain, std::size_t row_count, std::uint64_t seed)
      : domain_(domain),
        row_count_(row_count),
        seed_(seed),
        temperature_anomaly_(seed, 0, 40, 7),
        moisture_anomaly_(seed, 1, 25, 5) {
    const RandomField terrain(seed, 2, 45, 1);
    const RandomField regional_field(seed, 3, 60, 1);
    const RandomField local_field(seed, 4, 15, 1);
    constexpr std::size_t kRowsPerStation = 150;
    stations_.resize(
        std::clamp(row_count / kRowsPerStation, std::min<std::size_t>(row_count, 20), domain.max_station_count));
    for (std::size_t index = 0; index < stations_.size(); ++index) {
      const auto uniform = draw_uniforms(seed, SimulationStream::kStation, index);
      const double sin_lat =
          std::lerp(std::sin(domain.south * kRadiansPerDegree), std::sin(domain.north * kRadiansPerDegree), uniform[0]);
      const double lat = std::asin(sin_lat) / kRadiansPerDegree;
      const double lon = std::lerp(domain.west, domain.east, uniform[1]);
      const double height = std::min(5000.0, 400 * std::exp(terrain.evaluate_at(lat, lon)) * (0.1 + 1.4 * uniform[2]));
      stations_[index] = {
          {lat, lon, height}, sin_lat, regional_field.evaluate_at(lat, lon), local_field.evaluate_at(lat, lon)};
    }
  }

  [[nodiscard]] const Station& get_station(const Observation& observation) const {
    return stations_[observation.station_index];
  }

  /// Rows are in time order and cycle through the stations.
  [[nodiscard]] Observation simulate_observation(std::size_t row) const {
    const auto uniform = draw_uniforms(seed_, SimulationStream::kRow, row);
    const double time_fraction = (static_cast<double>(row) + uniform[0]) / static_cast<double>(row_count_);
    const int time_index = std::min(static_cast<int>(time_fraction * 2 * domain_.day_count), 2 * domain_.day_count - 1);
    Observation observation{.station_index = row % stations_.size(), .noise = make_normal_pair(uniform[1], uniform[2])};
    observation.time =
        kStartTime + kSecondsPerDay * std::floor(time_index / 2.0) + 3600 * domain_.hours[time_index % 2];
    observation.day = (observation.time - kStartTime) / kSecondsPerDay;
    observation.doy = compute_day_of_year(observation.time);
    observation.season = std::cos(kTwoPi * (observation.doy - 200) / 365.25);

    const Station& station = get_station(observation);
    const double moisture = moisture_anomaly_.evaluate_at(station.site.lat, station.site.lon, observation.day);
    observation.atmosphere = observation.climatology = station.compute_climatology(observation.season);
    observation.atmosphere.temperature +=
        (1 + 4 * std::abs(station.sin_lat)) *
        temperature_anomaly_.evaluate_at(station.site.lat, station.site.lon, observation.day);
    observation.atmosphere.humidity =
        std::clamp(observation.atmosphere.humidity + 0.11 * moisture + 0.1 * (uniform[3] - 0.5), 0.05, 1.0);
    // A moist anomaly also deepens the vapour profile, which lowers `lambda`.
    observation.atmosphere.lambda *=
        std::exp(0.12 * station.local_anomaly * (1 + 0.5 * observation.season) - 0.1 * moisture);
    return observation;
  }

  /// Builds a table of `number_columns` (name and units), `time` and `station`. `compute_values` returns the numbers
  /// for one observation.
  template <std::size_t kNumberColumnCount, class ComputeValues>
  Table build_table(const std::array<std::array<const char*, 2>, kNumberColumnCount>& number_columns,
                    const ComputeValues& compute_values) const {
    Table table;
    for (const auto& [name, units] : number_columns) {
      table.columns.push_back({.name = name, .units = units, .storage = Storage::kFloat32});
    }
    table.columns.push_back({"time", ColumnKind::kTime});
    table.columns.push_back({"station", ColumnKind::kText});
    for (std::size_t index = 0; index < stations_.size(); ++index) {
      table.columns.back().labels.push_back(fmt::format("S{:04}", index + 1));
    }
    tbb::parallel_for(std::size_t{0}, table.columns.size(), [&](std::size_t index) {
      reserve_and_prefault(table.columns[index].values, row_count_);
      table.columns[index].values.resize(row_count_);
    });
    tbb::parallel_for(std::size_t{0}, row_count_, [&](std::size_t row) {
      const Observation observation = simulate_observation(row);
      const std::array<double, kNumberColumnCount> values = compute_values(observation);
      for (std::size_t index = 0; index < kNumberColumnCount; ++index) {
        table.columns[index].values[row] = static_cast<float>(values[index]);
      }
      table.columns[kNumberColumnCount].values[row] = observation.time;
      table.columns[kNumberColumnCount + 1].values[row] = static_cast<double>(observation.station_index);
    });
    return table;
  }

 private:
  SimulationDomain domain_;
  std::size_t row_count_;
  std::uint64_t seed_;
  RandomField temperature_anomaly_, moisture_anomaly_;
  std::vector<Station> stations_;
};

Table simulate_pwv(std::size_t row_count, std::uint64_t seed) {
  const Simulation simulation(kChina, row_count, seed);
  const RandomField reflectance(seed, 5, 35, 400);  // Surface reflectance, which varies with vegetation.
  const RandomField aerosol(seed, 6, 20, 45);
  constexpr std::array<std::array<const char*, 2>, 6> kNumberColumns{{{"lat", "degrees_north"},
                                                                      {"lon", "degrees_east"},
                                                                      {"height", "m"},
                                                                      {"doy", ""},
                                                                      {"modis_pwv", "mm"},
                                                                      {"gnss_pwv", "mm"}}};
  return simulation.build_table(kNumberColumns, [&](const Observation& observation) {
    const auto [lat, lon, height] = simulation.get_station(observation).site;
    const double pwv = observation.atmosphere.compute_pwv();
    const double reflectance_error = reflectance.evaluate_at(lat, lon, observation.day);
    const double gain = 1.08 + 0.05 * observation.season + 0.14 * std::tanh(reflectance_error) +
                        0.05 * aerosol.evaluate_at(lat, lon, observation.day);
    const double modis = gain * pwv + 1.5 * reflectance_error + 0.8 + (0.6 + 0.05 * pwv) * observation.noise[0];
    const double gnss = pwv + 0.7 * observation.noise[1];
    return std::array{lat, lon, height, observation.doy, std::max(modis, 0.1), std::max(gnss, 0.1)};
  });
}

Table simulate_zwd(std::size_t row_count, std::uint64_t seed) {
  const Simulation simulation(kGlobe, row_count, seed);
  constexpr std::array<std::array<const char*, 2>, 13> kNumberColumns{{{"doy", ""},
                                                                       {"lat", "degrees_north"},
                                                                       {"lon", "degrees_east"},
                                                                       {"height", "m"},
                                                                       {"es", "hPa"},
                                                                       {"ts", "K"},
                                                                       {"zwd", "mm"},
                                                                       {"pwv", "mm"},
                                                                       {"tm", "K"},
                                                                       {"zwd_saastamoinen", "mm"},
                                                                       {"zwd_askne_nordius", "mm"},
                                                                       {"zwd_rule", "mm"},
                                                                       {"zwd_gpt3", "mm"}}};
  Table table = simulation.build_table(kNumberColumns, [&](const Observation& observation) {
    const auto [lat, lon, height] = simulation.get_station(observation).site;
    const double es = observation.atmosphere.compute_vapour_pressure();
    const double ts = observation.atmosphere.temperature;
    // Noise models the deviation of the vertical profile from the surface-based estimate.
    const double tm = observation.atmosphere.compute_mean_temperature() + 2.5 * observation.noise[0];
    const double zwd =
        compute_askne_nordius_zwd(es, tm, observation.atmosphere.lambda * std::exp(0.13 * observation.noise[1]));
    return std::array{observation.doy,
                      lat,
                      lon,
                      height,
                      es,
                      ts,
                      zwd,
                      zwd / compute_zwd_per_pwv(tm),
                      tm,
                      compute_saastamoinen_zwd(es, ts),
                      compute_askne_nordius_zwd(es, observation.climatology.compute_mean_temperature(),
                                                observation.climatology.lambda),
                      compute_rule_of_thumb_zwd(es),
                      observation.climatology.compute_zwd()};
  });
  table.columns.push_back({"source", ColumnKind::kText, std::vector<double>(row_count), {"radiosonde"}});
  // The recipe lists time, station and source directly after the target.
  std::rotate(table.columns.begin() + 7, table.columns.end() - 3, table.columns.end());
  return table;
}

}  // namespace

Table simulate(std::string_view recipe, std::size_t row_count, std::uint64_t seed) {
  if (recipe == "pwv") return simulate_pwv(row_count, seed);
  if (recipe == "zwd") return simulate_zwd(row_count, seed);
  throw InputError(fmt::format("cannot simulate the unknown recipe '{}'. Choose pwv or zwd", recipe));
}

}  // namespace tropofit
