// Tests the sounding readers on real files, against independently computed values.
#include <algorithm>
#include <numeric>

#include "sources/soundings/gpt3_file.hpp"
#include "sources/soundings/igra.hpp"
#include "sources/soundings/occultations.hpp"
#include "sources/soundings/quality.hpp"
#include "support/soundings.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using sources::Sounding;

std::string get_zwd_data_path(const std::string& name) { return get_shared_data_path("zwd") / name; }

class RealSoundings : public SoundingFixture {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(get_zwd_data_path(""))) GTEST_SKIP() << "the real soundings are not available";
    options.stations = get_zwd_data_path("igra/igra2-station-list.txt.gz");
  }
};

struct SoundingCollector final : sources::SoundingSink {
  void add_sounding(Sounding& sounding) override { soundings.push_back(sounding); }
  void add_corrupt_sounding(const Sounding& sounding, const std::string& /*error_message*/) override {
    soundings.push_back({sounding.station});
  }

  std::vector<Sounding> soundings;
};

std::vector<Sounding> read_igra_soundings(const std::string& name) {
  SoundingCollector collector;
  sources::unpack_file(get_zwd_data_path(name), [&](const sources::InputMember&, sources::ByteStream& stream) {
    sources::read_igra(stream, {}, collector);
  });
  return collector.soundings;
}

/// Returns the zenith wet delay of `levels` in mm, by the trapezoid rule and without compressibility.
double compute_trapezoid_zwd(std::span<const Level> levels) {
  const auto compute_refractivity = [](const Level& level) {
    return (22.974 + 375463 / level.temperature) * level.vapour_pressure / level.temperature;
  };
  double sum = 0;
  for (std::size_t index = 1; index < levels.size(); ++index) {
    sum += (levels[index].height - levels[index - 1].height) *
           (compute_refractivity(levels[index]) + compute_refractivity(levels[index - 1])) / 2;
  }
  return 1e-3 * sum;
}

/// Returns the precipitable water in the headers of the derived file `name`, keyed by time.
std::map<double, double> read_noaa_pwv(const std::string& name) {
  const std::vector<Sounding> soundings = read_igra_soundings(name);
  auto sounding = soundings.begin();
  std::map<double, double> pwv_by_time;
  sources::unpack_file(get_zwd_data_path(name), [&](const sources::InputMember&, sources::ByteStream& stream) {
    while (const auto line = stream.read_line()) {
      if (!line->starts_with('#')) continue;
      const double value = std::stod(std::string(line->substr(37, 6))) / 100;
      if (value >= 0 && !sounding->levels.empty()) pwv_by_time[sounding->time] = value;
      ++sounding;
    }
  });
  return pwv_by_time;
}

TEST_F(RealSoundings, MatchAnIndependentImplementation) {
  run_on_files({get_zwd_data_path("igra/AUM00011035-data.txt.gz"), get_zwd_data_path("igra/BNM00065344-data.txt.zip"),
                get_zwd_data_path("igra/NIM00065201-data.txt.zip"),
                get_zwd_data_path("igra/USM00072403-data-beg2016.txt.zip")});
  EXPECT_EQ(counts.read, 321U + 45'458 + 3244 + 662);
  std::map<std::pair<std::string, double>, double> computed_zwd;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    computed_zwd[{table.at("station").text(row), get_value("time", row)}] = get_value("zwd", row);
  }

  const Table expected = read_table(get_zwd_data_path("igra/expected_zwd.csv.gz"));
  int passed_count = 0;
  int matching_count = 0;
  for (std::size_t row = 0; row < expected.rows(); ++row) {
    const auto actual = computed_zwd.find({expected.at("station").text(row), expected.at("time").values[row]});
    if (actual == computed_zwd.end()) continue;
    const double expected_zwd = expected.at("zwd_exponential_mm").values[row];
    ++passed_count;
    matching_count += std::abs(actual->second - expected_zwd) <= std::max(1.0, 0.01 * expected_zwd) ? 1 : 0;
  }
  fmt::print("{} rows; {} of {} pass, and {} agree\n", table.rows(), passed_count, expected.rows(), matching_count);
  EXPECT_GE(passed_count, 3700);
  EXPECT_GE(matching_count, 0.99 * passed_count);
}

TEST_F(RealSoundings, HaveLowerThinningErrorWithExponentialLayers) {
  std::vector<double> dense_zwd;
  std::vector<double> exponential_zwd;
  std::vector<double> trapezoid_zwd;
  for (Sounding& sounding : read_igra_soundings("igra/USM00072403-data-beg2016.txt.zip")) {
    Sounding thinned_sounding = sounding;
    std::erase_if(thinned_sounding.levels, [&](const Level& level) {
      return level.pressure != sounding.surface_pressure &&
             std::ranges::count(std::array{1000, 925, 850, 700, 500, 400, 300, 250, 200, 150, 100, 70, 50, 30, 20, 10},
                                level.pressure) == 0;
    });
    if (sources::prepare_column(sounding, 0, 0) || sources::prepare_column(thinned_sounding, 0, 0)) continue;
    dense_zwd.push_back(compute_wet_delay(sounding.levels).zwd);
    exponential_zwd.push_back(compute_wet_delay(thinned_sounding.levels).zwd);
    trapezoid_zwd.push_back(compute_trapezoid_zwd(thinned_sounding.levels));
  }
  const Scores exponential_scores = score(exponential_zwd, dense_zwd);
  const Scores trapezoid_scores = score(trapezoid_zwd, dense_zwd);
  fmt::print("{} soundings; bias and RMS: exponential {:.1f} {:.1f}, trapezoid {:.1f} {:.1f}\n", exponential_scores.n,
             exponential_scores.bias, exponential_scores.rms, trapezoid_scores.bias, trapezoid_scores.rms);
  EXPECT_GT(exponential_scores.n, 500U);
  EXPECT_LT(exponential_scores.rms, trapezoid_scores.rms);
  EXPECT_LT(std::abs(exponential_scores.bias), std::abs(trapezoid_scores.bias));
}

TEST_F(RealSoundings, MatchNoaaPrecipitableWater) {
  int compared_count = 0;
  double max_error = 0;
  const auto compare_files = [&](const std::string& name, const std::string& derived_name) {
    const std::map<double, double> expected = read_noaa_pwv(derived_name);
    for (Sounding& sounding : read_igra_soundings(name)) {
      if (!expected.contains(sounding.time)) continue;
      std::erase_if(sounding.levels,
                    [](const Level& level) { return !(level.pressure >= 500 && level.vapour_pressure >= 0); });
      max_error =
          std::max(max_error, std::abs(compute_precipitable_water(sounding.levels) - expected.at(sounding.time)));
      ++compared_count;
    }
  };
  for (const char* name :
       {"igra/AGM00060490-drvd.txt.gz", "igra/small/SWM00002527-drvd.txt", "igra/small/USM00070026-drvd.txt.zip",
        "igra/small/USM00072501-drvd.txt", "igra/small/USM00074794-drvd.txt"}) {
    compare_files(name, name);
  }
  compare_files("igra/small/USM00074794-data.txt", "igra/small/USM00074794-drvd.txt");
  fmt::print("{} soundings, maximum error {:.4f} mm\n", compared_count, max_error);
  EXPECT_GE(compared_count, 250);
  EXPECT_LT(max_error, 0.05);
}

TEST_F(RealSoundings, AreKeptOrHaveADropReason) {
  std::map<std::string, std::size_t> kept_counts;
  for (const auto& entry : std::filesystem::directory_iterator(get_zwd_data_path("igra/small"))) {
    try {
      run_on_files({entry.path()});
      kept_counts[entry.path().filename()] = counts.kept;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(" dropped: ")) << entry;
    }
  }
  EXPECT_EQ(kept_counts.at("OAX_ytd.txt"), 2U);
  for (const char* name : {"KRME_24070400.txt", "KABI_99header.txt", "CWPL_21041212.txt", "ASM00094703-data.txt.zip"}) {
    EXPECT_FALSE(kept_counts.contains(name)) << name;
  }
}

TEST_F(RealSoundings, MatchTheReferenceOccultation) {
  const std::string name = get_zwd_data_path("ro/wetPrf_C003.2007.240.15.04.G09_0001.0002_nc");
  SoundingCollector collector;
  sources::read_occultations(read_file(name), name, collector);
  EXPECT_NEAR(compute_trapezoid_zwd(collector.soundings.at(0).levels), 103.17, 0.005);
  run_on_files({name});
  EXPECT_NEAR(get_value("height"), 400, 1e-3);
  EXPECT_NEAR(get_value("ts"), 278.52, 0.005);
  EXPECT_NEAR(get_value("es"), 8.961, 0.0005);
  EXPECT_NEAR(get_value("zwd"), 103.17, 0.1);

  run_on_files({get_zwd_data_path("ro/METOP-A_GPS_2020-01-01_OPSv5.6.2_UCAR-2016.0120_L2.nc")});
  EXPECT_EQ(counts.read, 435U);
  EXPECT_EQ(get_drop_count("not flagged good"), 19U);
  EXPECT_GE(counts.kept, 237U);
}

TEST_F(RealSoundings, LocateAWetPf2ProfileAtItsLowestLevel) {
  options.max_gap = 2;
  run_on_files({get_shared_data_path("more/wetPf2_C2E1.2026.200.00.00.E34_0001.0001_nc")});
  EXPECT_NEAR(get_value("zwd"), 102.0, 0.1);
  EXPECT_NEAR(get_value("lat"), 15.124613, 1e-5);
  EXPECT_NEAR(get_value("lon"), -51.23441, 1e-5);
}

TEST_F(RealSoundings, MatchPwvFromWyomingMixingRatios) {
  const std::string path = get_shared_data_path("more/wyoming-03808.csv");
  options.station = "03808";
  run_on_files({path});
  const Table levels = read_table(path);
  const std::vector<double>& pressures = levels.at("pressure_hPa").values;
  const std::vector<double>& ratios = levels.at("mixing ratio_g/kg").values;
  double expected = 0;
  for (std::size_t row = 1; row < levels.rows(); ++row) {
    const double ratio = (ratios[row] + ratios[row - 1]) / 2000;
    expected += 100 * (pressures[row - 1] - pressures[row]) * ratio / (1 + ratio) / 9.80665;
  }
  EXPECT_EQ(counts.read, 1U);
  EXPECT_EQ(table.at("time").text(0), "2026-07-21T11:17:10Z");
  EXPECT_EQ(get_value("height"), 87);
  EXPECT_NEAR(get_value("pwv"), expected, 0.01 * expected);
}

TEST_F(RealSoundings, MatchTuWienTestVectors) {
  const Gpt3 model = sources::read_gpt3(get_zwd_data_path("gpt3/gpt3_5.grd.gz"));
  Table vectors = read_table(get_zwd_data_path("gpt3/gpt3_5_vectors.csv"));
  ASSERT_EQ(vectors.rows(), 220U);
  for (std::size_t row = 0; row < vectors.rows(); ++row) {
    SCOPED_TRACE(row);
    const auto get_cell = [&](const char* column) { return vectors.at(column).values[row]; };
    const auto day = get_cell("static") == 1
                         ? std::nullopt
                         : std::optional(compute_day_of_year((get_cell("mjd") - 40'587) * kSecondsPerDay));
    const Gpt3::Weather weather =
        model.compute_weather(get_cell("lat_deg"), get_cell("lon_deg"), get_cell("h_ell_m"), day);
    EXPECT_NEAR(weather.pressure, get_cell("p_hpa"), 1e-9);
    EXPECT_NEAR(weather.temperature - 273.15, get_cell("t_degc"), 1e-9);
    EXPECT_NEAR(weather.lapse_rate, get_cell("lapse_k_per_km"), 1e-9);
    EXPECT_NEAR(weather.mean_temperature, get_cell("tm_k"), 1e-9);
    EXPECT_NEAR(weather.vapour_pressure, get_cell("e_hpa"), 1e-9);
    EXPECT_NEAR(weather.lambda, get_cell("lambda"), 1e-9);
    EXPECT_NEAR(model.compute_terrain(get_cell("lat_deg"), get_cell("lon_deg")).undulation, get_cell("undulation_m"),
                1e-9);
    EXPECT_NEAR(compute_askne_nordius_zwd(weather.vapour_pressure, weather.mean_temperature, weather.lambda) / 1000,
                get_cell("zwd_m"), 1e-12);
  }
  vectors = read_table(get_zwd_data_path("gpt3/askne_nordius_vectors.csv"));
  ASSERT_EQ(vectors.rows(), 45U);
  for (std::size_t row = 0; row < vectors.rows(); ++row) {
    const auto get_cell = [&](const char* column) { return vectors.at(column).values[row]; };
    EXPECT_NEAR(compute_askne_nordius_zwd(get_cell("e_hpa"), get_cell("tm_k"), get_cell("lambda")) / 1000,
                get_cell("zwd_m"), 1e-12);
  }
}

}  // namespace
}  // namespace tropofit::test
