// Implements the horizontal interpolation, height correction and seasonal terms of GPT3.
#include "atmosphere/gpt3.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "atmosphere/column.hpp"
#include "atmosphere/empirical.hpp"

namespace tropofit {

// Interpolates bilinearly between cell centres. Poleward of the outermost centres, uses only the containing cell.
std::array<Gpt3::WeightedCell, 4> Gpt3::find_interpolation_cells(double latitude, double longitude) const {
  const int column_count = 2 * row_count_;
  const double cell_degrees = 180.0 / row_count_;
  const double row_coordinate = (90 - latitude) / cell_degrees - 0.5;
  const double column_coordinate = (longitude - 360 * std::floor(longitude / 360)) / cell_degrees - 0.5;
  const auto get_cell = [&](int row, int column) {
    return &cells_[row * column_count + (column + column_count) % column_count];
  };
  if (row_coordinate <= 0 || row_coordinate >= row_count_ - 1) {
    const Cell* polar_cell =
        get_cell(row_coordinate <= 0 ? 0 : row_count_ - 1, static_cast<int>(std::floor(column_coordinate + 0.5)));
    return {{{polar_cell, 1}, {polar_cell, 0}, {polar_cell, 0}, {polar_cell, 0}}};
  }
  const int row = static_cast<int>(row_coordinate);
  const int column = static_cast<int>(std::floor(column_coordinate));
  const double row_fraction = row_coordinate - row;
  const double column_fraction = column_coordinate - column;
  return {{{get_cell(row, column), (1 - row_fraction) * (1 - column_fraction)},
           {get_cell(row, column + 1), (1 - row_fraction) * column_fraction},
           {get_cell(row + 1, column), row_fraction * (1 - column_fraction)},
           {get_cell(row + 1, column + 1), row_fraction * column_fraction}}};
}

Gpt3::Weather Gpt3::compute_weather(double latitude, double longitude, double ellipsoidal_height,
                                    std::optional<double> day_of_year) const {
  SeasonalCoefficients seasonal_basis{1};
  if (day_of_year) {
    const double angle = 2 * std::numbers::pi * *day_of_year / 365.25;
    seasonal_basis = {1, std::cos(angle), std::sin(angle), std::cos(2 * angle), std::sin(2 * angle)};
  }
  const auto evaluate_seasonal_series = [&](const SeasonalCoefficients& coefficients) {
    return std::inner_product(coefficients.begin(), coefficients.end(), seasonal_basis.begin(), 0.0);
  };

  // Extrapolate each cell's values to the site's height before interpolating horizontally.
  Weather sum{};
  for (const auto& [cell, weight] : find_interpolation_cells(latitude, longitude)) {
    const double height_difference = ellipsoidal_height - cell->undulation - cell->height;
    const double pressure = evaluate_seasonal_series(cell->pressure) / 100;
    const double temperature = evaluate_seasonal_series(cell->temperature);
    const double humidity = evaluate_seasonal_series(cell->humidity) / 1000;
    const double lapse_rate = evaluate_seasonal_series(cell->lapse_rate);
    const double lambda = evaluate_seasonal_series(cell->lambda);
    const double exponent =
        -kStandardGravity * height_difference / (kViennaGasConstant * temperature * (1 + 0.6077 * humidity));
    sum.pressure += weight * pressure * std::exp(exponent);
    sum.vapour_pressure += weight * compute_vapour_pressure(humidity, pressure) * std::exp(exponent * (lambda + 1));
    sum.temperature += weight * (temperature + lapse_rate * height_difference / 1000);
    sum.mean_temperature += weight * evaluate_seasonal_series(cell->mean_temperature);
    sum.lapse_rate += weight * lapse_rate;
    sum.lambda += weight * lambda;
  }
  return sum;
}

Gpt3::Terrain Gpt3::compute_terrain(double latitude, double longitude) const {
  Terrain sum{};
  for (const auto& [cell, weight] : find_interpolation_cells(latitude, longitude)) {
    sum.undulation += weight * cell->undulation;
    sum.height += weight * cell->height;
  }
  return sum;
}

}  // namespace tropofit
