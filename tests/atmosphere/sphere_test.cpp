// Tests spherical cap harmonics and DiscIndex.
#include <rapidcheck.h>

#include <random>

#include "atmosphere/cap_harmonics.hpp"
#include "atmosphere/disc_index.hpp"
#include "support/granules.hpp"

namespace tropofit::test {
namespace {

TEST(CapHarmonics, MatchPublishedDegrees) {
  const auto path = get_shared_data_path("pwv/modis/spherical_cap_degrees.csv");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "missing reference file " << path;
  const Table table = read_table(path);
  ASSERT_EQ(table.rows(), 308U);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto get_value = [&](const char* column) { return table.at(column).values[row]; };
    const double degree = compute_cap_degrees(static_cast<int>(get_value("m")), static_cast<int>(get_value("k")),
                                              get_value("half_angle_deg") * kRadiansPerDegree)
                              .back();
    EXPECT_NEAR(degree, get_value("published"), 5e-6) << row;
    EXPECT_NEAR(degree, get_value("recomputed"), 1e-9) << row;
  }
}

TEST(CapHarmonics, EqualSphericalHarmonicsOnHemisphere) {
  for (int m = 0; m <= kMaxCapOrder; ++m) {
    int k = m;
    for (const double degree : compute_cap_degrees(m, kMaxCapOrder, M_PI / 2)) {
      EXPECT_NEAR(degree, k, 1e-6);
      const double schmidt_factor = m == 0 ? 1 : std::sqrt(2 * std::tgamma(k - m + 1) / std::tgamma(k + m + 1));
      EXPECT_NEAR(evaluate_legendre_function(degree, m, 1), schmidt_factor * std::assoc_legendre(k, m, std::cos(1)),
                  1e-6);
      ++k;
    }
    EXPECT_EQ(k, kMaxCapOrder + 1);
  }
  EXPECT_NEAR(
      evaluate_legendre_function(compute_cap_degrees(3, 5, 20 * kRadiansPerDegree).back(), 3, 12 * kRadiansPerDegree),
      0.558900918223, 1e-10);
}

/// Returns the point at the central `angle` and `bearing` from `origin`, both in radians.
GeoPoint compute_destination(GeoPoint origin, double angle, double bearing) {
  const double start_latitude = origin.latitude * kRadiansPerDegree;
  const double end_latitude = std::asin(std::sin(start_latitude) * std::cos(angle) +
                                        std::cos(start_latitude) * std::sin(angle) * std::cos(bearing));
  const double longitude_difference = std::atan2(std::sin(bearing) * std::sin(angle) * std::cos(start_latitude),
                                                 std::cos(angle) - std::sin(start_latitude) * std::sin(end_latitude));
  return {end_latitude / kRadiansPerDegree,
          std::remainder(origin.longitude + longitude_difference / kRadiansPerDegree, 360)};
}

Direction to_direction(GeoPoint point) { return Direction::from_degrees(point.latitude, point.longitude); }

TEST(CapHarmonics, RecoverLinearCombinationOfHarmonics) {
  std::mt19937 generator(1);
  std::uniform_real_distribution<double> uniform;
  for (const auto& [pole, half_angle_degrees, order] :
       {std::tuple(GeoPoint{35, 105}, 14.0, 5), {{85, 180}, 30, 5}, {{-10, -179}, 3, 2}, {{0, 0}, 100, 8}}) {
    const double half_angle = half_angle_degrees * kRadiansPerDegree;
    std::vector<std::array<double, 4>> terms;
    for (int m = 0; m <= order; ++m) {
      for (const double degree : compute_cap_degrees(m, order, half_angle)) {
        terms.push_back({degree, 1.0 * m, uniform(generator), 7 * uniform(generator)});
      }
    }
    std::vector<FieldSample> samples(3000);
    for (FieldSample& sample : samples) {
      const double angle = half_angle * std::sqrt(uniform(generator));
      const double bearing = 2 * M_PI * uniform(generator);
      sample = {to_direction(compute_destination(pole, angle, bearing)), 0, 1 + uniform(generator)};
      for (const auto& [degree, m, amplitude, phase] : terms) {
        sample.value +=
            amplitude * evaluate_legendre_function(degree, static_cast<int>(m), angle) * std::cos(m * bearing + phase);
      }
    }
    const CapField field({to_direction(pole), half_angle}, order, std::span(samples).first(2500));
    for (const FieldSample& held_out : std::span(samples).last(500)) {
      ASSERT_NEAR(field(held_out.location), held_out.value, 1e-4) << half_angle_degrees;
    }
  }
}

TEST(DiscIndex, MatchesBruteForceSearch) {
  EXPECT_TRUE(rc::check([](unsigned seed) {
    const GeoPoint centre{*rc::gen::element(-89.99, 0.0, 45.0, 89.9), *rc::gen::element(-180.0, 0.0, 100.0)};
    const double radius_km = *rc::gen::element(0.5, 5.0, 50.0);
    const double max_angle = *rc::gen::element(1.0, 5.0, 300.0) * radius_km / kEarthRadiusKm;
    std::mt19937 generator(seed);
    std::uniform_real_distribution<double> uniform;
    std::vector<Direction> locations;
    std::vector<float> values;
    for (int index = *rc::gen::inRange(0, 300); index > 0; --index) {
      locations.push_back(index % 17 == 0 ? Direction::from_degrees(-999, -999)
                                          : to_direction(compute_destination(centre, max_angle * uniform(generator),
                                                                             7 * uniform(generator))));
      values.push_back(static_cast<float>(uniform(generator)));
    }
    const DiscIndex index(locations, radius_km);
    const Buffer<float> means = index.compute_disc_means(values);
    for (std::size_t centre_index = 0; centre_index < locations.size(); ++centre_index) {
      if (!locations[centre_index].is_valid()) continue;
      std::vector<bool> is_neighbour(locations.size());
      double sum = 0;
      index.for_each_neighbour(locations[centre_index], [&](std::uint32_t neighbour, float) {
        is_neighbour[neighbour] = true;
        sum += values[neighbour];
      });
      for (std::size_t neighbour = 0; neighbour < locations.size(); ++neighbour) {
        const double relative_distance =
            locations[neighbour].is_valid()
                ? kEarthRadiusKm * compute_central_angle(locations[centre_index], locations[neighbour]) / radius_km
                : 2;
        RC_ASSERT(std::abs(relative_distance - 1) < 1e-5 || is_neighbour[neighbour] == (relative_distance < 1));
      }
      RC_ASSERT(std::abs(means[centre_index] -
                         sum / static_cast<double>(std::count(is_neighbour.begin(), is_neighbour.end(), true))) < 1e-5);
    }
  }));
}

}  // namespace
}  // namespace tropofit::test
