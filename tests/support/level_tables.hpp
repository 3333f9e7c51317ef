// Generates CSV files of levels.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "support/soundings.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {

/// A sounding of the reference atmosphere, at a station 150 m above sea level. NaN is written as an empty cell.
struct LevelCsv {
  struct NumberColumn {
    std::string name;
    std::vector<double> values;
  };

  std::string station = "S1";  ///< If empty, there is no station column.
  std::vector<double> times;
  std::vector<NumberColumn> columns;

  explicit LevelCsv(const std::vector<double>& pressures = {1005, 970, 925, 890, 850, 780, 700, 600, 500, 400, 300, 250,
                                                            200, 150, 100})
      : times(pressures.size(), get_midnight_seconds(2020, 3, 1)) {
    for (const char* name : {"lat", "lon", "elev_m", "p_hpa", "gph_m", "t_degc", "td_degc", "rh_pct"}) {
      columns.push_back({name});
    }
    const Atmosphere atmosphere;
    for (const double pressure : pressures) {
      const double height = atmosphere.compute_height(pressure);
      const double celsius = atmosphere.get_temperature(height) - 273.15;
      const std::vector row{
          45.125,
          7.375,
          150.0,
          pressure,
          150 + height,
          celsius,
          atmosphere.compute_dew_point(height, pressure),
          100 * atmosphere.get_vapour_pressure(height) / Atmosphere::compute_saturation_pressure(celsius, pressure)};
      for (std::size_t index = 0; index < row.size(); ++index) columns[index].values.push_back(row[index]);
    }
  }

  std::vector<double>& operator[](const std::string& name) {
    return std::ranges::find(columns, name, &NumberColumn::name)->values;
  }

  LevelCsv& remove_column(const std::string& name) {
    columns.erase(std::ranges::find(columns, name, &NumberColumn::name));
    return *this;
  }

  LevelCsv& convert_column(const std::string& name, const std::string& new_name, double scale = 1, double offset = 0) {
    NumberColumn& column = *std::ranges::find(columns, name, &NumberColumn::name);
    column.name = new_name;
    for (double& value : column.values) value = value * scale + offset;
    return *this;
  }

  [[nodiscard]] std::string format_rows() const {
    std::string text;
    for (std::size_t row = 0; row < times.size(); ++row) {
      text += (station.empty() ? "" : station + ",") + format_time(times[row]);
      for (const NumberColumn& column : columns) {
        text += std::isnan(column.values[row]) ? "," : fmt::format(",{:.9g}", column.values[row]);
      }
      text += '\n';
    }
    return text;
  }

  [[nodiscard]] std::string format_file() const {
    std::string header = station.empty() ? "time" : "station,time";
    for (const NumberColumn& column : columns) header += "," + column.name;
    return header + '\n' + format_rows();
  }
};

}  // namespace tropofit::test
