// Tests the reader for CSV files of levels against equivalent IGRA text.
#include <regex>

#include "support/soundings.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using LevelTable = SoundingFixture;

/// Returns a CSV with the interleaved levels of two stations, from the top down to index `first_level`.
std::string format_level_table(int first_level = 0, const std::string& elevation = "150") {
  const SyntheticSounding sounding;
  std::string text = "station,time_utc,lat_deg,lon_deg,elev_m,p_hpa,gph_m,t_degc,td_degc\n";
  for (auto level = sounding.levels.rbegin(); level != sounding.levels.rend() - first_level; ++level) {
    for (const char* station : {"01001", "01002"}) {
      text += fmt::format("{},2020-03-01T12:00,45.5,259.75,{},{},{},{},{}\n", station, elevation,
                          level->pressure / 100.0, level->height, level->temperature / 10.0,
                          (level->temperature - level->dew_point_depression) / 10.0);
    }
  }
  return text;
}

std::string replace_pattern(const std::string& text, const std::string& pattern, const std::string& replacement) {
  return std::regex_replace(text, std::regex(pattern), replacement);
}

TEST_F(LevelTable, MatchesIgraInEveryCsvDialect) {
  run_on_text(SyntheticSounding().format_igra());
  const double expected = get_value("zwd");
  const std::string text = format_level_table();
  options.columns["p_hpa"] = "Pressure";
  for (const std::string& variant :
       {text, "Soundings\n\n" + replace_pattern(replace_pattern(text, ",", ";"), "\\.", ","),
        replace_pattern(text, "p_hpa", "Pressure"), replace_pattern(text, "_deg,|_utc,", ","),
        text +
            "01001,2020-03-01T12:00,45.5,259.75,150,1020,22,25,25\n01002,2020-03-01T12:00,,,,650,-9999,-999,-999\n"}) {
    run_on_text(variant);
    EXPECT_THAT(table.at("station").labels, ElementsAre("01001", "01002"));
    EXPECT_THAT(table.at("zwd").values, testing::Each(testing::DoubleNear(expected, 1e-9)));
    EXPECT_THAT(table.at("lon").values, testing::Each(-100.25));
  }
}

TEST_F(LevelTable, DropsASoundingThatStartsAboveItsStation) {
  EXPECT_THAT(capture_error_for_text(format_level_table(1)), HasSubstr("2 dropped: no surface level"));
  const std::string csv_without_heights = replace_pattern(format_level_table(1), ",gph_m,", ",other,");
  EXPECT_THAT(capture_error_for_text(replace_pattern(csv_without_heights, ",150,([789])", ",150,0.$1")),
              HasSubstr("no sounding is usable"));
  run_on_text(format_level_table(1, ""));
  EXPECT_EQ(get_value("height"), SyntheticSounding().levels[1].height);
}

TEST_F(LevelTable, DropsOnlyTheSoundingWithAnInvalidCell) {
  for (const auto& [cell, expected_message] :
       std::map<std::string, std::string>{{"85O", "column 'p_hpa'"}, {"85000", "a pressure of 85000 hPa"}}) {
    run_on_text(replace_pattern(format_level_table(), "(01001.*,150,)850,", "$01" + cell + ","));
    EXPECT_THAT(table.at("station").labels, ElementsAre("01002"));
    EXPECT_THAT(messages,
                AllOf(HasSubstr("corrupt sounding 01001 at 2020-03-01T12:00:00Z"), HasSubstr(expected_message)));
  }
}

TEST_F(LevelTable, DropsOnlyTheRowWithAnInvalidTimeOrTooFewCells) {
  for (const auto& [row, expected_message] :
       std::map<std::string, std::string>{{"01003,2020-03-41T12:00,45.5,259.75,150,650,3600,1,0\n", "is not a time"},
                                          {"01003,2020-0", "fewer cells"}}) {
    run_on_text(format_level_table() + row);
    EXPECT_THAT(table.at("station").labels, ElementsAre("01001", "01002"));
    EXPECT_EQ(get_drop_count("damaged"), 1U);
    EXPECT_THAT(messages, AllOf(HasSubstr("data row 31"), HasSubstr(expected_message)));
  }
}

TEST_F(LevelTable, KeepsTheStationHeightDespiteOneOutlierLevel) {
  const std::string csv_without_surface_height =
      replace_pattern(format_level_table(), ",150,(1[0-9.]{3,}),150,", ",150,$1,,");
  ASSERT_NE(csv_without_surface_height, format_level_table());
  run_on_text(replace_pattern(csv_without_surface_height, ",150,970,[0-9]+,", ",150,970,250,"));
  EXPECT_THAT(table.at("height").values, ElementsAre(150, 150));
}

TEST_F(LevelTable, ReportsMissingColumnsAndAmbiguousDates) {
  EXPECT_THAT(capture_error_for_text(replace_pattern(format_level_table(), "_degc", "_x")),
              HasSubstr("it lacks t_degc, td_degc or rh_pct"));
  EXPECT_THAT(capture_error_for_text(replace_pattern(format_level_table(), "2020-03-01T", "01/03/2020 ")),
              HasSubstr("--date-order"));
}

}  // namespace
}  // namespace tropofit::test
