// Tests the IGRA reader and the quality control of radiosondes on generated files.
#include <rapidcheck.h>

#include <regex>

#include "support/soundings.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Igra = SoundingFixture;

constexpr const char* kStationList =
    "                                                                        1946 2024  69714\n"
    "XXM00000001  45.6000 -100.3000  158.0    SOMEWHERE                      1947 2026  13896\n"
    "ZZV0000SHIP -98.8888 -998.8888 -998.8    A SHIP                         1985 1989    933\n";

std::string replace_first(std::string text, const std::string& old_text, const std::string& new_text) {
  return text.replace(text.find(old_text), old_text.size(), new_text);
}

std::string format_derived_file(const Atmosphere& atmosphere) {
  const SyntheticSounding sounding(atmosphere);
  std::string text = fmt::format("#XXM00000001 2020 03 01 12 1105{:5} ", sounding.levels.size());
  for (int field = 0; field < 20; ++field) text += "-99999";
  for (const SyntheticSounding::IgraLevel& level : sounding.levels) {
    std::vector<long> fields(19, -99999);
    fields[0] = level.pressure, fields[1] = level.height, fields[3] = level.temperature + 2732;
    fields[9] = std::lround(1000 * atmosphere.get_vapour_pressure(level.height - 150));
    text += fmt::format("\n{:7}", fmt::join(fields, " "));
  }
  return text;
}

TEST_F(Igra, MatchesTheReferenceAtmosphere) {
  const Atmosphere atmosphere;
  run_on_text(SyntheticSounding(atmosphere).format_igra());
  EXPECT_THAT(table.names(),
              testing::UnorderedElementsAre("time", "station", "source", "doy", "lat", "lon", "height", "height_datum",
                                            "es", "ts", "zwd", "pwv", "tm", "zwd_saastamoinen", "zwd_rule"));
  EXPECT_EQ(table.at("time").text(0), "2020-03-01T12:00:00Z");
  EXPECT_EQ(table.at("station").text(0), "XXM00000001");
  EXPECT_EQ(table.at("source").text(0), "radiosonde");
  EXPECT_THAT((std::array{get_value("doy"), get_value("lat"), get_value("lon"), get_value("height"), get_value("ts")}),
              ElementsAre(61.5, 45.5, -100.25, 150, 293.15));
  EXPECT_NEAR(get_value("es"), 14, 0.05);
  EXPECT_NEAR(get_value("zwd"), atmosphere.compute_zwd(), 0.004 * atmosphere.compute_zwd());
  EXPECT_NEAR(get_value("pwv"), atmosphere.compute_pwv(), 0.02 * atmosphere.compute_pwv());
  EXPECT_NEAR(get_value("tm"), atmosphere.compute_mean_temperature(), 0.15);
  EXPECT_DOUBLE_EQ(get_value("zwd_rule"), 10 * get_value("es"));
  EXPECT_THAT(messages, AllOf(HasSubstr("zwd_gpt3 and zwd_askne_nordius are omitted"), HasSubstr("from sea level")));
}

TEST_F(Igra, AddsTheGeoidAndTwoModelsWithAGrid) {
  options.gpt3 = directory.write_file("grid", format_gpt3_grid(36));
  run_on_text(SyntheticSounding().format_igra());
  EXPECT_NEAR(get_value("height"), 150 + 34.55, 1e-9);
  // With Tm = 269.82 K and lambda = 3, the delay is 10.362 mm per hPa. The grid's vapour pressure is 12.800 hPa at sea
  // level.
  EXPECT_NEAR(get_value("zwd_askne_nordius"), 10.362 * get_value("es"), 0.02);
  EXPECT_NEAR(get_value("zwd_gpt3"), 10.362 * 12.8 * std::exp(-4 * 150 / 8529.8), 0.02);
  EXPECT_EQ(messages, "");
}

TEST_F(Igra, AcceptsEitherHumidityFieldAndUnsortedLevels) {
  run_on_text(SyntheticSounding().format_igra());
  const double expected = get_value("zwd");
  for (const auto field :
       {&SyntheticSounding::IgraLevel::humidity, &SyntheticSounding::IgraLevel::dew_point_depression}) {
    SyntheticSounding sounding;
    for (SyntheticSounding::IgraLevel& level : sounding.levels) {
      level.*field = level.pressure > 60000 ? kUnreported : -8888;
    }
    sounding.levels.push_back({30, kUnreported, 900, kUnreported, kUnreported, kUnreported});
    sounding.levels.push_back({20, 65000, kUnreported, kUnreported, kUnreported, kUnreported});
    sounding.levels.push_back({10, 102000, 20, 250, 1000, 0});  // Below the ground.
    std::ranges::reverse(sounding.levels);
    run_on_text(sounding.format_igra());
    EXPECT_NEAR(get_value("zwd"), expected, 0.003 * expected);
    EXPECT_EQ(get_value("height"), 150);
  }
}

TEST_F(Igra, InfersAnUnreportedSurfaceHeight) {
  SyntheticSounding sounding;
  sounding.levels[0].height = -8888;
  run_on_text(sounding.format_igra());
  EXPECT_NEAR(get_value("height"), 150, 1);
  options.stations = directory.write_file("list", kStationList);
  run_on_text(sounding.format_igra());
  EXPECT_EQ(get_value("height"), 158);
  EXPECT_EQ(get_value("lat"), 45.5);
  options.stations = directory.write_file("relocated_list", replace_first(kStationList, "158.0", "400.0"));
  run_on_text(sounding.format_igra());
  EXPECT_NEAR(get_value("height"), 150, 1);
  for (SyntheticSounding::IgraLevel& level : sounding.levels) level.height = kUnreported;
  sounding.station = "ZZV0000SHIP";
  EXPECT_THAT(capture_error_for_text(sounding.format_igra()), HasSubstr("1 dropped: no height"));
}

TEST_F(Igra, ReadsDerivedFilesWithAStationList) {
  const Atmosphere atmosphere;
  EXPECT_THAT(capture_error_for_text(format_derived_file(atmosphere)),
              HasSubstr("1 dropped: no position (see --stations)"));
  options.stations = directory.write_file("list", kStationList);
  run_on_text(format_derived_file(atmosphere));
  EXPECT_NEAR(get_value("zwd"), atmosphere.compute_zwd(), 0.003 * atmosphere.compute_zwd());
  EXPECT_NEAR(get_value("ts"), 293.15, 1e-9);
  EXPECT_EQ(get_value("lon"), -100.3);
  options.stations = directory.write_file("list", replace_first(kStationList, "  45.6000 ", ",45.6,"));
  EXPECT_THAT(capture_error_for_text(format_derived_file(atmosphere)), HasSubstr("line 2"));
}

TEST_F(Igra, DropsIncompleteSoundings) {
  using IgraLevel = SyntheticSounding::IgraLevel;
  const auto capture_drop_error = [&](const auto& modify_sounding) {
    SyntheticSounding sounding;
    modify_sounding(sounding);
    return capture_error_for_text(sounding.format_igra());
  };
  const auto remove_levels = [](int min_pressure, int max_pressure) {
    return [=](SyntheticSounding& sounding) {
      std::erase_if(sounding.levels, [&](IgraLevel level) {
        return level.pressure >= 100 * min_pressure && level.pressure <= 100 * max_pressure;
      });
    };
  };
  const auto remove_humidity = [](int min_pressure, int max_pressure) {
    return [=](SyntheticSounding& sounding) {
      for (IgraLevel& level : sounding.levels) {
        if (level.pressure >= 100 * min_pressure && level.pressure <= 100 * max_pressure) {
          level.humidity = level.dew_point_depression = kUnreported;
        }
      }
    };
  };
  EXPECT_THAT(capture_drop_error(remove_humidity(0, 1100)), HasSubstr("dropped: no level with"));
  EXPECT_THAT(capture_drop_error(remove_levels(0, 300)), HasSubstr("dropped: ends below"));
  EXPECT_THAT(capture_drop_error(remove_levels(500, 600)), HasSubstr("dropped: a step of over 200"));
  EXPECT_THAT(capture_drop_error(remove_levels(100, 200)), HasSubstr("dropped: 8 or fewer"));
  EXPECT_THAT(capture_drop_error(remove_levels(1001, 1100)), HasSubstr("dropped: no surface"));
  EXPECT_THAT(capture_drop_error(remove_humidity(1001, 1100)), HasSubstr("dropped: no surface"));
  EXPECT_THAT(capture_drop_error(remove_humidity(0, 300)), HasSubstr("dropped: humidity ends"));
  EXPECT_THAT(capture_drop_error(remove_humidity(500, 600)), HasSubstr("dropped: humidity ends"));
  EXPECT_THAT(capture_drop_error([](SyntheticSounding& sounding) { sounding.hour = 99, sounding.release_time = 9999; }),
              HasSubstr("dropped: no time"));

  // Each of these modifications is just within its limit.
  SyntheticSounding sounding;
  remove_levels(100, 100)(sounding), remove_levels(600, 600)(sounding), remove_humidity(0, 250)(sounding);
  sounding.hour = 99;
  run_on_text(sounding.format_igra());
  EXPECT_EQ(table.at("time").text(0), "2020-03-01T11:05:00Z");
}

TEST_F(Igra, ReportsACorruptSoundingAndKeepsAdjacentSoundings) {
  const std::string text = format_daily_soundings(3);
  const std::size_t sounding_size = text.size() / 3;
  const std::string second_sounding = text.substr(sounding_size, sounding_size);
  const std::size_t header_size = second_sounding.find('\n') + 1;
  for (const auto& [corrupt_text, expected_message] : std::map<std::string, std::string>{
           {second_sounding.substr(0, sounding_size - 53), "line 17: the header declares 15 levels, and 14 follow"},
           {second_sounding + second_sounding.substr(sounding_size - 53), "and 16 follow"},
           {second_sounding.substr(0, sounding_size - 30), "a level has 22 characters"},
           {replace_first(second_sounding, " 85000B", " 85O00B"), "at 2020-03-02T12:00:00Z: line 22: columns 10 to 15"},
           {replace_first(second_sounding, "  200B", " 2000B"), "impossible"},
           {replace_first(second_sounding, "2020 03 02", "2020 02 30"), "invalid date"},
           {second_sounding.substr(1), "has no header"},
           {second_sounding.substr(header_size), "has no header"}}) {
    run_on_text(text.substr(0, sounding_size) + corrupt_text + text.substr(2 * sounding_size));
    EXPECT_THAT(table.at("doy").values, ElementsAre(61.5, 63.5)) << expected_message;
    EXPECT_EQ(get_drop_count("damaged"), 1U);
    EXPECT_EQ(counts.read, 3U);
    EXPECT_THAT(messages, AllOf(HasSubstr("input: corrupt sounding"), HasSubstr(expected_message)));
  }
}

TEST_F(Igra, IgnoresLineEndingsPaddingAndByteOrderMark) {
  const std::string text = format_daily_soundings(3);
  run_on_text(text);
  const std::vector<double> expected = table.at("zwd").values;
  for (const auto& [pattern, replacement] : std::map<std::string, std::string>{{"\n", "\r\n"},
                                                                               {" ?\n", "\r"},
                                                                               {" \n", "\n"},
                                                                               {"\n#", "\n\n  \n#"},
                                                                               {" \n#", "#"},
                                                                               {" \n$", ""},
                                                                               {"^", "\xef\xbb\xbf"}}) {
    run_on_text(std::regex_replace(text, std::regex(pattern), replacement));
    EXPECT_EQ(table.at("zwd").values, expected) << pattern;
    EXPECT_EQ(counts.read, 3U);
  }
}

TEST_F(Igra, IsolatesRandomCorruptionToOneSounding) {
  const std::string text = format_daily_soundings(3);
  const std::size_t sounding_size = text.size() / 3;
  EXPECT_TRUE(rc::check([&] {
    std::string second_sounding = text.substr(sounding_size, sounding_size - 1);
    second_sounding.replace(*rc::gen::inRange<std::size_t>(72, sounding_size - 1), *rc::gen::inRange(0, 200),
                            *rc::gen::arbitrary<std::string>());
    run_on_text(text.substr(0, sounding_size) + second_sounding + '\n' + text.substr(2 * sounding_size));
    RC_ASSERT(table.at("doy").values.front() == 61.5);
    RC_ASSERT(table.at("doy").values.back() == 63.5);
  }));
}

}  // namespace
}  // namespace tropofit::test
