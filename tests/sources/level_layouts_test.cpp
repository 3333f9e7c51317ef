// Tests vertical resolution, times, surface detection and invalid cells in CSV files of levels.
#include <rapidcheck.h>

#include <algorithm>
#include <random>
#include <regex>

#include "sources/soundings/flights.hpp"
#include "support/level_tables.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using LevelLayouts = SoundingFixture;

TEST_F(LevelLayouts, CountsTheStandardLevelsThatAHighResolutionSoundingSpans) {
  std::vector<double> pressures{1005};
  while (pressures.back() > 90) pressures.push_back(pressures.back() * 0.963);
  run_on_text(LevelCsv(pressures).format_file());
  EXPECT_NEAR(get_value("zwd"), Atmosphere().compute_zwd(), 0.005 * Atmosphere().compute_zwd());
  std::erase_if(pressures, [](double pressure) { return pressure < 210; });
  EXPECT_THAT(capture_error_for_text(LevelCsv(pressures).format_file()),
              HasSubstr("dropped: 8 or fewer standard levels"));
}

TEST_F(LevelLayouts, ReadsWyomingColumnsWithATimeAndPositionPerLevel) {
  LevelCsv csv;
  run_on_text(csv.format_file());
  const double expected = get_value("zwd");
  for (std::size_t level = 0; level < csv.times.size(); ++level) {
    csv.times[level] += csv["gph_m"][level] > 151 ? std::round(csv["gph_m"][level] / 5) : 0;
    csv["lat"][level] += 0.01 * static_cast<double>(level);
  }
  csv.station.clear();
  csv.remove_column("elev_m")
      .convert_column("lat", "latitude")
      .convert_column("p_hpa", "pressure_hPa")
      .convert_column("gph_m", "geopotential height_m")
      .convert_column("t_degc", "temperature_C")
      .convert_column("td_degc", "dew point temperature_C")
      .convert_column("rh_pct", "relative humidity_%");
  EXPECT_THAT(capture_error_for_text(csv.format_file()), HasSubstr("--station NAME"));
  options.station = "03808";
  run_on_text(csv.format_file());
  EXPECT_EQ(counts.read, 1U);
  EXPECT_EQ(table.at("station").text(0), "03808");
  EXPECT_EQ(table.at("time").text(0), "2020-03-01T00:00:00Z");
  EXPECT_EQ(get_value("lat"), 45.125);
  EXPECT_NEAR(get_value("zwd"), expected, 1e-6);
}

TEST_F(LevelLayouts, KeepsSoundingsThatAreMinutesApartSeparate) {
  LevelCsv later_sounding;
  for (double& time : later_sounding.times) time += 60;
  run_on_text(LevelCsv().format_file() + later_sounding.format_rows());
  EXPECT_EQ(counts.kept, 2U);
}

TEST(Flights, AreRecoveredFromShuffledLevels) {
  EXPECT_TRUE(rc::check([](unsigned seed) {
    std::vector<sources::LevelKey> levels;
    std::vector<std::vector<std::size_t>> expected, actual;
    double time = 0;
    for (int flight = *rc::gen::inRange(1, 5); flight > 0; --flight) {
      const int interval = *rc::gen::element(0, 2, 120), top_pressure = *rc::gen::element(10, 400, 850);
      const bool is_dropsonde = *rc::gen::arbitrary<bool>();
      std::vector<std::size_t>& rows = expected.emplace_back();
      for (int pressure = 1000; pressure >= top_pressure; pressure -= 30) {
        rows.push_back(levels.size());
        levels.push_back(
            {0, time += interval, is_dropsonde ? 1000.0 + top_pressure - pressure : pressure, levels.size()});
      }
      if (is_dropsonde) std::ranges::reverse(rows);
      for (int step = 1; !is_dropsonde && interval > 0 && step < 4; ++step) {  // The descent after the burst.
        levels.push_back({0, time += interval, top_pressure + 40.0 * step, levels.size()});
      }
      time += 4000;
    }
    std::ranges::shuffle(levels, std::mt19937(seed));
    sources::for_each_flight(levels, [&](std::span<const sources::LevelKey> flight) {
      actual.emplace_back();
      for (const sources::LevelKey& level : flight) actual.back().push_back(level.row);
    });
    RC_ASSERT(actual == expected);
  }));
}

TEST(Flights, EndAtARelaunch) {
  std::vector<std::size_t> level_counts;
  sources::for_each_flight({{0, 0, 1000, 0}, {0, 60, 960, 1}, {0, 1200, 1000, 2}, {0, 1260, 960, 3}, {0, 1320, 920, 4}},
                           [&](std::span<const sources::LevelKey> flight) { level_counts.push_back(flight.size()); });
  EXPECT_THAT(level_counts, ElementsAre(2, 3));
}

TEST_F(LevelLayouts, DropsASoundingWithoutHeightsWhoseSurfaceIsMissing) {
  const std::vector<double> upper_pressures{850, 700, 600, 500, 400, 300, 250, 200, 150, 100};
  const auto format_csv = [&](std::vector<double> pressures, int missing_temperature_count, double elevation = 150) {
    pressures.append_range(upper_pressures);
    LevelCsv csv(pressures);
    std::fill_n(csv["t_degc"].begin(), missing_temperature_count, NAN);
    std::ranges::fill(csv["elev_m"], elevation);
    return csv.remove_column("gph_m").format_file();
  };
  for (const std::string& text : {format_csv({1000, 925}, 1), format_csv({1005, 990, 925}, 1),
                                  format_csv({1000, 960, 925}, 1), format_csv({925}, 0), format_csv({940}, 0)}) {
    EXPECT_THAT(capture_error_for_text(text), HasSubstr("1 dropped: no surface level")) << text;
  }
  // In these cases the 1000 hPa level without a temperature lies below the ground.
  for (const auto& [surface_pressure, elevation] : {std::pair(985.0, 150), {925.0, 760}}) {
    run_on_text(format_csv({1000, surface_pressure}, 1, elevation));
    EXPECT_EQ(get_value("height"), elevation);
  }
}

TEST_F(LevelLayouts, DropsASoundingWithoutAnElevationWhoseSurfaceIsMissing) {
  const auto format_csv = [](double incomplete_level_pressure) {
    LevelCsv csv({incomplete_level_pressure, 925, 850, 700, 600, 500, 400, 300, 250, 200, 150, 100});
    csv["t_degc"][0] = NAN;
    return csv.remove_column("elev_m").format_file();
  };
  EXPECT_THAT(capture_error_for_text(format_csv(1005)), HasSubstr("1 dropped: no surface level"));
  // A standard level may lie below the ground.
  run_on_text(format_csv(1000));
  EXPECT_NEAR(get_value("height"), 150 + Atmosphere().compute_height(925), 0.01);
}

TEST_F(LevelLayouts, DropsASoundingWhoseElevationIsAMarker) {
  LevelCsv csv;
  std::ranges::fill(csv["elev_m"], 999.9);
  EXPECT_THAT(capture_error_for_text(csv.format_file()), HasSubstr("damaged"));
}

TEST_F(LevelLayouts, DropsOnlySoundingsWithInvalidCellsForEitherDecimalMark) {
  LevelCsv csv;
  std::string text = csv.format_file();
  csv["t_degc"][3] = 12345;
  for (int station = 0; station < 25; ++station) {
    csv.station = fmt::format("B{}", station);
    text += std::regex_replace(csv.format_rows(), std::regex(",12345,"), fmt::format(",***{},", station));
  }
  std::string decimal_comma_text = text;
  std::ranges::replace(decimal_comma_text, ',', ';');
  std::ranges::replace(decimal_comma_text, '.', ',');
  for (const std::string& variant : {text, decimal_comma_text}) {
    run_on_text(variant);
    EXPECT_THAT(table.at("station").labels, ElementsAre("S1"));
    EXPECT_EQ(get_value("lat"), 45.125);
    EXPECT_THAT(messages, AllOf(HasSubstr("corrupt sounding B24"), HasSubstr("'***24'")));
  }
}

TEST_F(LevelLayouts, TreatsSpellingsOfOneNameAsOneStation) {
  LevelCsv composed_csv, decomposed_csv;
  composed_csv.station = "Z\u00fcrich";
  decomposed_csv.station = "ZU\u0308RICH";
  run_on_files({directory.write_file("a.csv", composed_csv.format_file()),
                directory.write_file("b.csv", decomposed_csv.format_file())});
  EXPECT_EQ(get_drop_count("the same station and time"), 1U);
  for (double& time : decomposed_csv.times) time += 86400;
  run_on_files({directory / "a.csv", directory.write_file("b.csv", decomposed_csv.format_file())});
  EXPECT_THAT(table.at("station").labels, ElementsAre(composed_csv.station));
  run_on_text(
      std::regex_replace(LevelCsv().format_file(), std::regex("S1(,[^,]*,[^,]*,[^,]*,150,[789])"), "\" s1\"$1"));
  EXPECT_EQ(counts.read, 1U);
}

TEST_F(LevelLayouts, WarnsAboutUnusedOptions) {
  options = {.columns = {{"p_hpa", "absent"}, {"presure", "p_hpa"}}, .max_gap = 2, .station = "S2"};
  std::string warnings;
  write_zwd_table({directory.write_file("a.csv", LevelCsv().format_file())}, directory / "zwd.csv", options,
                  {.warning = [&](std::string_view line) { warnings += line; }});
  EXPECT_THAT(warnings, AllOf(HasSubstr("--station is not used"), HasSubstr("--max-gap is not used"),
                              HasSubstr("--column p_hpa=absent is not"), HasSubstr("--column presure=p_hpa is not")));
}

TEST_F(LevelLayouts, NeverOverwritesAnInput) {
  const std::string text = LevelCsv().format_file();
  const std::string input = directory.write_file("a.csv", text);
  static_cast<void>(directory.write_file("b.csv", text));
  for (const std::string& argument : {directory.get_path().string(), input}) {
    EXPECT_THAT(capture_input_error([&] { write_zwd_table({argument, directory / "b.csv"}, input, {}); }),
                HasSubstr("is an input"));
  }
  EXPECT_EQ(read_file(input), text);
  for (int repetition = 0; repetition < 2; ++repetition) {
    EXPECT_EQ(write_zwd_table({directory.get_path()}, directory / "zwd.csv", {}).files, 2U);
  }
}

}  // namespace
}  // namespace tropofit::test
