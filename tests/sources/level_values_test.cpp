// Tests missing-value markers and units in CSV files of levels.
#include "support/level_tables.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class LevelValues : public SoundingFixture {
 protected:
  double compute_zwd(const LevelCsv& csv) {
    run_on_text(csv.format_file());
    return get_value("zwd");
  }

  LevelCsv dew_point_csv = LevelCsv().remove_column("rh_pct");
  LevelCsv humidity_csv = LevelCsv().remove_column("td_degc");
};

TEST_F(LevelValues, TreatsAnImpossibleMarkerAsAnEmptyCell) {
  for (const char* column : {"td_degc", "t_degc", "rh_pct"}) {
    LevelCsv csv = column == std::string("rh_pct") ? humidity_csv : dew_point_csv;
    csv[column][3] = NAN;
    const double expected = compute_zwd(csv);
    for (const double marker : {-99.9, -99.0, -999.0, 999.0, 999.9, 9999.0, -32768.0, 1e20}) {
      csv[column][3] = marker;
      EXPECT_EQ(compute_zwd(csv), expected) << column << ' ' << marker;
    }
  }
}

TEST_F(LevelValues, KeepsRealValuesThatResembleMarkers) {
  dew_point_csv["td_degc"][6] = -9.9001;
  const double expected = compute_zwd(dew_point_csv);
  dew_point_csv["td_degc"][6] = -9.9;
  dew_point_csv["p_hpa"][0] = 999.9;
  std::ranges::fill(dew_point_csv["lon"], -99);
  EXPECT_NEAR(compute_zwd(dew_point_csv), expected, 4);
  EXPECT_EQ(get_value("lon"), -99);
  EXPECT_EQ(get_value("height"), 150);
}

TEST_F(LevelValues, AppliesMarkersFromTheMissingOption) {
  dew_point_csv["td_degc"][3] = NAN;
  const double expected = compute_zwd(dew_point_csv);
  dew_point_csv["td_degc"][3] = -77.7;
  options.missing = "-77.7";
  EXPECT_EQ(compute_zwd(dew_point_csv), expected);
}

TEST_F(LevelValues, ConvertsDeclaredUnits) {
  const double expected = compute_zwd(dew_point_csv);
  LevelCsv csv = dew_point_csv;
  csv.convert_column("p_hpa", "pressure (Pa)", 100)
      .convert_column("t_degc", "t_k", 1, 273.15)
      .convert_column("td_degc", "dewpoint [degF]", 1.8, 32)
      .convert_column("gph_m", "gph_km", 0.001)
      .convert_column("elev_m", "elev_ft", 1 / 0.3048);
  EXPECT_NEAR(compute_zwd(csv), expected, 1e-4);
  EXPECT_NEAR(get_value("height"), 150, 1e-4);
  EXPECT_NEAR(compute_zwd(humidity_csv.convert_column("rh_pct", "rh (fraction)", 0.01)), expected, 1e-4);
  options.columns["t_degc"] = "air_k";
  EXPECT_NEAR(compute_zwd(dew_point_csv.convert_column("t_degc", "air_k", 1, 273.15)), expected, 1e-4);
}

TEST_F(LevelValues, RejectsAnUndeclaredUnit) {
  for (const auto& [column, scale, offset] : {std::tuple("rh_pct", 0.01, 0.0),
                                              {"p_hpa", 100, 0},
                                              {"p_hpa", 0.1, 0},
                                              {"t_degc", 1, 273.15},
                                              {"gph_m", 1 / 0.3048, 0},
                                              {"gph_m", 0.001, 0}}) {
    EXPECT_THAT(
        capture_error_for_text(LevelCsv(humidity_csv).convert_column(column, column, scale, offset).format_file()),
        AllOf(HasSubstr(fmt::format("column '{}'", column)), HasSubstr("unit")))
        << scale;
  }
  EXPECT_THAT(capture_error_for_text(humidity_csv.convert_column("p_hpa", "pressure (K)").format_file()),
              HasSubstr("'K'"));
}

TEST_F(LevelValues, DropsOnlyTheSoundingWhoseHumidityIsAFraction) {
  LevelCsv fraction_csv = humidity_csv;
  fraction_csv.station = "S2";
  run_on_text(humidity_csv.format_file() + fraction_csv.convert_column("rh_pct", "rh_pct", 0.01).format_rows());
  EXPECT_EQ(counts.kept, 1U);
  EXPECT_THAT(messages, AllOf(HasSubstr("corrupt sounding S2"), HasSubstr("fraction")));
  // The relative humidity is ignored if there is a dew point.
  EXPECT_EQ(compute_zwd(LevelCsv().convert_column("rh_pct", "rh_pct", 0.01)), compute_zwd(dew_point_csv));
}

}  // namespace
}  // namespace tropofit::test
