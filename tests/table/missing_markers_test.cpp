// Tests the declaration and detection of missing-value markers.
#include "table/missing_markers.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>
#include <vector>

#include "table/assertions.hpp"

namespace tropofit::test {
namespace {

/// Returns a column of uniform values with two decimals, followed by `extra_values`.
Column make_uniform_column(const std::string& name, double minimum, double maximum,
                           const std::vector<double>& extra_values) {
  Column column{.name = name};
  std::mt19937 generator(1);
  for (int row = 0; row < 60; ++row) {
    column.values.push_back(
        std::round(100 * (minimum + (maximum - minimum) * static_cast<double>(generator()) / 0x1p32)) / 100);
  }
  column.values.append_range(extra_values);
  return column;
}

TEST(MissingMarkers, DetectsEachMarkerAndSuggestsAnOptionThatRemovesIt) {
  for (const double marker : {-9.9, -9.99, -9.999, -9., -99., -99.9, 99.9, 99.99, 999., 999.9, 9999.99, -8888., 65535.,
                              1e15, 1e20, -1e30, 9.97e36, 2147483647., -2147483648.}) {
    for (const double stored : {marker, static_cast<double>(static_cast<float>(marker))}) {
      Column column = make_uniform_column("pwv", 0.5, 60, {-0.8, -1.2, stored});
      EXPECT_EQ(MissingMarkers().detect_markers(column), std::vector{stored});
      const std::string message = capture_input_error([&] { MissingMarkers().check_no_markers(column); });
      const std::size_t start = message.find("--missing ") + 10;
      MissingMarkers(message.substr(start, message.find(". If it", start) - start)).replace_declared(column);
      EXPECT_TRUE(std::isnan(column.values.back())) << message;
      EXPECT_EQ(std::ranges::count_if(column.values, [](double value) { return std::isnan(value); }), 1);
    }
  }
}

TEST(MissingMarkers, ListsAllMarkersOfAColumn) {
  const Column column = make_uniform_column("y", 3, 40, {-9.9, 999.9, -9999, 1e20});
  expect_substrings(capture_input_error([&] { MissingMarkers().check_no_markers(column, "a.csv"); }),
                    {"a.csv: column 'y'", "--missing -9999,-9.9,999.9,1e+20"});
  EXPECT_EQ(MissingMarkers("-9999, 1e20").detect_markers(column), (std::vector{-9.9, 999.9}));
  EXPECT_TRUE(MissingMarkers("none").detect_markers(column).empty());
  expect_substrings(capture_input_error([] { return MissingMarkers("-9999,x"); }), {"--missing", "'x'"});
}

TEST(MissingMarkers, AcceptsRealValues) {
  const std::vector<std::tuple<std::string, double, double, double>> cases{
      {"Longitude", 10, 20, -99}, {"sta_lon", 10, 20, -99.9}, {"siteLng", 10, 20, 99.9},
      {"x", -85, -75, -99},       {"LAT", 30, 50, -9.9},      {"pressure", 850, 900, 999.9},
      {"x", 1005, 1025, 999.9},   {"temp", 2, 30, -9.9},      {"x", -8, 30, -9.9},
      {"height", 0, 200, 999},    {"station", 1, 50, 999},    {"RH", 20, 70, 99.9},
      {"pwv", -2, 40, -3},        {"doy", 1, 31, 99},         {"x", 1e19, 1e20, 1e20},
      {"x", 15, 60, 9.9}};
  for (const auto& [name, minimum, maximum, value] : cases) {
    EXPECT_TRUE(
        MissingMarkers().detect_markers(make_uniform_column(name, minimum, maximum, {value, value, value})).empty())
        << name << ' ' << value;
  }
  for (const double value : {999.9, 99.9, -9.9, 999.}) {
    EXPECT_TRUE(MissingMarkers().detect_markers(std::vector{value}).empty());
  }
}

TEST(MissingMarkers, DetectsImpossibleValuesOfKnownQuantities) {
  const std::vector<std::tuple<std::string, double, double, double>> cases{
      {"lon", -120, -70, -999}, {"lat", -80, 80, -99.9},    {"height", 0, 2000, -999.9},
      {"temp", -20, 30, 99.9},  {"ts", 220, 320, -9.9},     {"vapour_pressure", 1, 40, 999.9},
      {"rh", 20, 100, 999},     {"ztd", 2300, 2600, 999.9}, {"pressure", 978, 981, 999.9}};
  for (const auto& [name, minimum, maximum, value] : cases) {
    EXPECT_EQ(MissingMarkers().detect_markers(make_uniform_column(name, minimum, maximum, {value})), std::vector{value})
        << name;
  }
  EXPECT_EQ(MissingMarkers().detect_markers(std::vector{-9.9}, {.lower_bound = -5}), std::vector{-9.9});
}

TEST(MissingMarkers, RandomMeasurementsAreRarelyDetected) {
  std::mt19937 generator(2);
  std::normal_distribution<double> normal;
  // Small samples with one decimal, at the scales where an extreme value is most likely to equal a marker.
  int false_positive_count = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const double scale = std::pow(10.0, trial % 4);
    std::vector<double> values(40);
    for (double& value : values) value = std::round(10 * scale * (3 * normal(generator) + trial % 7)) / 10;
    false_positive_count += MissingMarkers().detect_markers(values).empty() ? 0 : 1;
  }
  EXPECT_LE(false_positive_count, 2);
}

TEST(MissingMarkers, DeclaredMarkerDoesNotMatchNearbyIntegers) {
  EXPECT_TRUE(MissingMarkers("99999999").is_declared(99999999));
  EXPECT_FALSE(MissingMarkers("99999999").is_declared(99999998));
  EXPECT_TRUE(MissingMarkers("9.97e36").is_declared(9.969209968386869e36));
}

}  // namespace
}  // namespace tropofit::test
