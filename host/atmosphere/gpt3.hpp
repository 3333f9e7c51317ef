// GPT3, the empirical model of global pressure and temperature (Landskron and Boehm 2018).
#pragma once

#include <array>
#include <optional>
#include <vector>

namespace tropofit {

class Gpt3 {
 public:
  /// The mean, then the annual cosine and sine amplitudes, then the semi-annual cosine and sine amplitudes.
  using SeasonalCoefficients = std::array<double, 5>;

  /// One grid cell, in the units of TU Wien's files.
  struct Cell {
    SeasonalCoefficients pressure, temperature, humidity, lapse_rate;  ///< Pa, K, g/kg and K/km.
    double undulation, height;                                         ///< m
    SeasonalCoefficients lambda, mean_temperature;
  };

  struct Weather {
    double pressure, vapour_pressure;      ///< hPa
    double temperature, mean_temperature;  ///< K
    double lapse_rate;                     ///< K/km
    double lambda;                         ///< Vapour pressure is proportional to pressure^(lambda + 1).
  };

  struct Terrain {
    double undulation;  ///< The height of the geoid above the ellipsoid, in m.
    double height;      ///< The mean terrain height above the geoid, in m.
  };

  /// `cells` is a global grid of `row_count` by 2 * `row_count` cells, in row-major order from the north and eastwards
  /// from longitude 0.
  Gpt3(int row_count, std::vector<Cell> cells) : row_count_(row_count), cells_(std::move(cells)) {}

  /// `latitude` and `longitude` are in degrees. Returns the annual mean if `day_of_year` is std::nullopt.
  [[nodiscard]] Weather compute_weather(double latitude, double longitude, double ellipsoidal_height,
                                        std::optional<double> day_of_year) const;
  [[nodiscard]] Terrain compute_terrain(double latitude, double longitude) const;

 private:
  struct WeightedCell {
    const Cell* cell;
    double weight;
  };
  [[nodiscard]] std::array<WeightedCell, 4> find_interpolation_cells(double latitude, double longitude) const;

  int row_count_;
  std::vector<Cell> cells_;
};

}  // namespace tropofit
