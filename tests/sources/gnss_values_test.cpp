// Tests missing-value markers, units and station names in GNSS files.
#include <cmath>
#include <string>
#include <vector>

#include "sources/gnss/network.hpp"
#include "support/granules.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

/// Matches the PWV for a total delay of 2400 mm at 1000 hPa, 45 degrees, 100 m and `kelvin`, by Saastamoinen's and
/// Bevis's formulas.
auto make_pwv_matcher(double kelvin) {
  return DoubleNear(123.136e5 / (461.5 * (22.13 + 373900 / (70.2 + 0.72 * kelvin))), 0.002);
}

class GnssValues : public ModisPairing {
 protected:
  /// Reads `text` into `network`, and returns the PWV values of the first station.
  std::vector<double> read_pwv(const std::string& text, const std::string& file_name = "input") {
    sources::InputFileSet input_files({input_directory.write_file(file_name, text)}, {}, observer);
    network = sources::read_network(input_files, options, [](double) { return true; }, 1);
    std::vector<double> pwv_values;
    for (const sources::Epoch& epoch : network.stations.at(0).epochs) pwv_values.push_back(epoch.pwv);
    return pwv_values;
  }

  static std::string format_csv(const std::string& columns, const std::vector<std::string>& rows) {
    std::string text = "station,time,lat,lon,height," + columns + "\n";
    for (std::size_t hour = 0; hour < rows.size(); ++hour) {
      text += fmt::format("A,2019-07-01T{:02}:00,45,-99,100,{}\n", hour, rows[hour]);
    }
    return text;
  }

  static std::string format_sinex(const std::string& fields, const std::vector<std::string>& rows) {
    std::string text = "%=TRO 0.01\n+TROP/DESCRIPTION\n SOLUTION_FIELDS_1 " + fields +
                       "\n-TROP/DESCRIPTION\n+SITE/ID\n test  A 12345M001 P Mast 8 0 0.0 45 0 0.0 100.0\n-SITE/ID\n"
                       "+TROP/SOLUTION\n";
    for (std::size_t hour = 0; hour < rows.size(); ++hour) {
      text += fmt::format(" TEST 19:182:{:05} {}\n", 3600 * hour, rows[hour]);
    }
    return text + "-TROP/SOLUTION\n%=ENDTRO\n";
  }

  sources::Network network;
};

TEST_F(GnssValues, ReadsSinexTemperaturesInCelsiusOrKelvin) {
  const std::string fields = "TROTOT PRESS TEMDRY";
  EXPECT_THAT(read_pwv(format_sinex(fields, {"2400 1000 21.5", "2400 1000 -9.9", "2400 1000 0.0", "2400 1000 99.9"})),
              ElementsAre(make_pwv_matcher(294.65), make_pwv_matcher(263.25), make_pwv_matcher(273.15)));
  EXPECT_THAT(read_pwv(format_sinex(fields, {"2400 1000 294.6", "2400 1000 -9.9", "2400 1000 0.0"})),
              ElementsAre(make_pwv_matcher(294.6)));
}

TEST_F(GnssValues, FallsBackToTheDelayIfPwvIsAMarker) {
  options.stations = output_directory.write_file("stations.csv", "station,lat,lon,height\n Test ,45,8,100\n");
  options.missing = "77.7";
  for (const std::string marker : {"-9.9", "-99.9", "99.9", "999.9", "-999.0", "1.0e20", "77.7"}) {
    for (const auto& [text, file_name] :
         {std::pair(format_sinex("PWV TROTOT PRESS TEMDRY", {marker + " 2400 1000 290"}), "a.tro"),
          {format_csv("pwv,ztd,pressure,temperature", {marker + ",2400,1000,290"}), "a.csv"},
          {"1.01042 " + marker + " 0.5 2400.0 1000.0 16.85 50.0\n", "TESTdy_2019.plt"},
          {"TEST 2019-07-01T00:15 " + marker + " 0.5 -99.9 2400.0 -9.900 1000.0 16.85 50.0 -99.9 -99.9 -99.9 -99.9\n",
           "any name"}}) {
      EXPECT_THAT(read_pwv(text, file_name), ElementsAre(make_pwv_matcher(290))) << text;
    }
  }
}

TEST_F(GnssValues, ReadsTheFourteenColumnSuomiNetLayout) {
  options.stations = output_directory.write_file("stations.csv", "station,lat,lon,height\nST01,63.5,-42.1,40\n");
  const std::string line_suffix = "   9.5   0.7  60.8 2360.1  6.400 1009.0   4.0  80.0 2299.3 -99.9 -99.9 -99.9\r\n";
  EXPECT_THAT(read_pwv("ST01 2019-12-02T00:15" + line_suffix + "ST01 2019-12-32T00:45" + line_suffix),
              ElementsAre(9.5));
  EXPECT_EQ(format_time(network.stations[0].epochs[0].time), "2019-12-02T00:15:00Z");
  EXPECT_THAT(messages, HasSubstr("line 2: '2019-12-32T00:45' is not a time"));
}

TEST_F(GnssValues, KeepsSlightlyNegativePwv) {
  EXPECT_THAT(read_pwv(format_csv("pwv", {"1.5", "-0.25", "-20", "2"})), ElementsAre(1.5, -0.25, 2));
}

TEST_F(GnssValues, RejectsAnInRangeMarkerThatIsAnOutlier) {
  const std::string text =
      format_csv("ztd,pressure,temperature", {"2400,1000,290", "2400,1000,-9.9", "2400,1000,0", "2400,1000,291"});
  EXPECT_THAT(capture_input_error([&] { read_pwv(text); }), HasSubstr("--missing -9.9"));
  options.missing = "-9.9";
  EXPECT_THAT(read_pwv(text), ElementsAre(make_pwv_matcher(290), make_pwv_matcher(291)));
}

TEST_F(GnssValues, ConvertsDeclaredUnitsAndRejectsUndeclaredUnits) {
  for (const char* name : {"pwv (cm)", "pwv_cm", "PWV [g/cm2]"}) {
    EXPECT_THAT(read_pwv(format_csv(name, {"2.5"})), ElementsAre(25)) << name;
  }
  EXPECT_THAT(read_pwv("station,time,lat,lon,height,pwv\n,,,,km,cm\nA,2019-07-01,45,8,0.5,2.5\n"), ElementsAre(25));
  EXPECT_EQ(network.stations[0].position.height, 500);
  EXPECT_THAT(read_pwv(format_csv("ztd_cm,pressure (kPa),temperature (degF)", {"240,100,62.33"})),
              ElementsAre(make_pwv_matcher(290)));
  EXPECT_THAT(capture_input_error([&] { read_pwv(format_csv("ztd,pressure,temperature", {"240,1000,290"})); }),
              AllOf(HasSubstr("column 'ztd'"), HasSubstr("'ztd (cm)'")));
}

TEST_F(GnssValues, RejectsTemperaturesInUndeclaredFahrenheit) {
  const std::string columns = "ztd,pressure,temperature";
  EXPECT_THAT(capture_input_error(
                  [&] { read_pwv(format_csv(columns, {"2400,1000,48.2", "2400,1000,55.4", "2400,1000,62.6"})); }),
              HasSubstr("'temperature (degF)'"));
  EXPECT_THAT(read_pwv(format_csv(columns, {"2400,1000,48.2"})), ElementsAre(make_pwv_matcher(321.35)));
}

TEST_F(GnssValues, RejectsPwvInUndeclaredCentimetres) {
  const SyntheticGranule scene;
  const std::string granule = scene.write_granule(input_directory.get_path());
  const std::string row = format_gnss_row("A", scene.start_time, scene.get_position(30, 30), 2.1);
  EXPECT_THAT(capture_input_error([&] { write_pairs({granule}, {write_gnss_file(row)}); }), HasSubstr("'pwv (cm)'"));
  write_pairs({granule}, {output_directory.write_file("dry.csv", "station,time,lat,lon,height,pwv_mm\n" + row)});
  EXPECT_NEAR(get_column_values("gnss_pwv").at(0), 2.1, 1e-6);
}

TEST_F(GnssValues, ReadsADateAndATimeInTwoColumns) {
  read_pwv("station,date,time,lat,lon,height,pwv\nA,2019-07-01,06:30,45,8,100,20\n");
  EXPECT_EQ(format_time(network.stations[0].epochs.at(0).time), "2019-07-01T06:30:00Z");
}

TEST_F(GnssValues, TreatsSpellingsOfOneNameAsOneStation) {
  options.stations =
      output_directory.write_file("stations.csv", "station,lat,lon,height\nS\u00c3O PAULO,-23.5,-46.7,730\n");
  EXPECT_THAT(read_pwv("station,time,pwv\nSa\u0303o Paulo,2019-07-01,20\ns\u00e3o paulo\u00a0,2019-07-02,21\n"),
              ElementsAre(20, 21));
}

}  // namespace
}  // namespace tropofit::test
