// Tests the GNSS readers on generated and real files.
#include <map>
#include <regex>

#include "atmosphere/gnss_water.hpp"
#include "sources/gnss/geoid.hpp"
#include "sources/gnss/network.hpp"
#include "sources/gnss/sinex.hpp"
#include "sources/gnss/suominet.hpp"
#include "support/granules.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using sources::GnssRecord;
using testing::AllOf;
using testing::HasSubstr;

struct GnssRecordCollector final : sources::GnssSink {
  void add_record(const GnssRecord& record) override { records.push_back(record); }
  void add_corrupt_record(const std::string& error_message) override { error_messages += error_message; }

  std::vector<GnssRecord> records;
  std::string error_messages;
};

GnssRecordCollector read_gnss_records(const std::string& path) {
  GnssRecordCollector collector;
  sources::unpack_file(path, [&](const sources::InputMember& member, sources::ByteStream& stream) {
    if (sources::is_sinex_tro(stream.peek(4096))) {
      sources::read_sinex_tro(stream, collector);
    } else {
      EXPECT_TRUE(sources::is_suominet(stream.peek(4096)));
      EXPECT_FALSE(sources::read_suominet(stream, member.name, collector));
    }
  });
  return collector;
}

class Gnss : public ModisPairing {
 protected:
  sources::Network read_gnss_files(const std::vector<std::string>& paths) {
    sources::InputFileSet input_files(paths, {}, observer);
    return sources::read_network(input_files, options, [](double) { return true; }, 1);
  }
};

const std::string sample_sinex_text = R"(%=TRO 2.00 XXX 2020:001:00000 XXX 2019:182:00000 2019:183:00000 P MIX
+TROP/DESCRIPTION
 TIME SYSTEM                   G
 TROPO PARAMETER NAMES         TROTOT STDDEV PRESS TEMDRY
 TROPO PARAMETER UNITS              1      1    10      1
-TROP/DESCRIPTION
+SITE/ID
 TEST00XXX  A 12345M001 P Mast 2, near km 7     350.000000  45.000000   100.000    50.000
-SITE/ID
+TROP/SOLUTION
 TEST00XXX 2019:182:03618 2.4000 0.001 10000.0 290.0
 TEST00XXX 2019:182:07218 2.4500 0.001 10000.0 290.0
-TROP/SOLUTION
%=ENDTRO
)";

/// The PWV for a total delay of 2400 mm at 1000 hPa, 290 K, latitude 45 degrees and height 100 m: a wet delay of
/// 123.136 mm times the conversion factor 0.159064.
constexpr double kExpectedPwv = 19.587;

TEST_F(Gnss, AppliesSinexUnitsAndTimeSystem) {
  for (const auto& [pattern, replacement] : std::map<std::string, std::string>{
           {"^", "\xef\xbb\xbf"}, {"\n", "\r\n"}, {"  +", "\t"}, {"\n$", "\n" + sample_sinex_text}}) {
    const sources::Network network = read_gnss_files(
        {input_directory.write_file("file", std::regex_replace(sample_sinex_text, std::regex(pattern), replacement))});
    ASSERT_EQ(network.stations.size(), 1U) << pattern;
    const sources::Station& station = network.stations[0];
    EXPECT_THAT(station.position, testing::FieldsAre(45, 350, 100));
    ASSERT_EQ(station.epochs.size(), 2U);
    EXPECT_EQ(format_time(station.epochs[0].time), "2019-07-01T01:00:00Z");
    EXPECT_NEAR(station.epochs[0].pwv, kExpectedPwv, 0.002);
  }
}

TEST_F(Gnss, ReportsACorruptEpochAndKeepsValidEpochs) {
  for (const auto& [pattern, replacement, expected_message] : {std::tuple("2.4500", "2.45OO", "line 12: '2.45OO'"),
                                                               {"182:07218", "382:07218", "not an epoch"},
                                                               {"2.4500 0.001", "2.4500", "do not match"},
                                                               {"0.0\n-TROP/SOL[^$]*", "", "truncated"}}) {
    const Tally counts =
        read_gnss_files({input_directory.write_file(
                            "file", std::regex_replace(sample_sinex_text, std::regex(pattern), replacement))})
            .counts;
    EXPECT_EQ(counts.kept, 1U);
    EXPECT_EQ(get_drop_count(counts, "damaged"), 1U);
    EXPECT_THAT(messages, HasSubstr(expected_message));
  }
}

TEST_F(Gnss, ConvertsDelayToPwvOnlyWithPressureAndTemperature) {
  const sources::Network network =
      read_gnss_files({input_directory.write_file("epochs.csv", R"(station,time,lat,lon,height,ztd,pressure,temperature
A,2019-07-01T00:00,45,0,100,2400,1000,290
A,2019-07-01T01:00,45,0,100,2.4,100000,16.85
A,2019-07-01T02:00,45,0,100,2400,,290
A,2019-07-01T03:00,45,0,100,2400,1000,-99.9
A,2019-07-01T04:00,45,0,100,2200,1000,290
A,2019-07-01T05:00,45,0,100,oops,1000,290
B,2019-07-01T00:00,45,0,2000,2400,1013,290
)")});
  ASSERT_EQ(network.counts.kept, 2U);
  for (const sources::Epoch& epoch : network.stations[0].epochs) EXPECT_NEAR(epoch.pwv, kExpectedPwv, 0.002);
  EXPECT_EQ(get_drop_count(network.counts, "a delay without the pressure"), 2U);
  EXPECT_EQ(get_drop_count(network.counts, "a PWV under -5"), 1U);
  EXPECT_EQ(get_drop_count(network.counts, "a pressure that does not fit"), 1U);
  EXPECT_THAT(messages, HasSubstr("data row 6: column 'ztd'"));
  EXPECT_THAT(capture_input_error([&] {
                read_gnss_files({input_directory.write_file("other.csv", "station,time,wet\nA,2019-07-01,2\n")});
              }),
              HasSubstr("lacks pwv or ztd"));
}

TEST_F(Gnss, ReadsMissingPositionsFromTheStationList) {
  const std::string lines =
      "  1.05208   7.7   0.7 1821.7  777.0  -9.9 100.0\n365.96875  -9.9   0.6 1816.8  -99.9 -99.9 -99.9\n";
  const std::string file = input_directory.write_file("KITThr_2010.plt", lines);
  EXPECT_EQ(get_drop_count(read_gnss_files({file}).counts, "no position"), 2U);
  EXPECT_THAT(messages, HasSubstr("no position for KITT"));

  options.stations =
      output_directory.write_file("list.csv", "Station;Lat;Lon;Height\nkitt00USA;31,96;-111,6;2070\nNEW;;;\n");
  const sources::Network network = read_gnss_files({file});
  ASSERT_EQ(network.counts.kept, 1U);
  EXPECT_EQ(network.stations[0].position.height, 2070);
  EXPECT_EQ(format_time(network.stations[0].epochs[0].time), "2010-01-01T01:15:00Z");
  EXPECT_NEAR(read_gnss_records(file).records[0].temperature, 263.25, 1e-9);
  EXPECT_EQ(format_time(read_gnss_records(file).records[1].time), "2010-12-31T23:15:00Z");
  EXPECT_THAT(capture_input_error([&] { read_gnss_files({input_directory.write_file("data.plt", lines)}); }),
              HasSubstr("SA46dy_2016.plt"));
  options.stations =
      output_directory.write_file("list.csv", "station,lat,lon,height\nKITT,31,-111,2070\nKITT,32,-111,2070\n");
  EXPECT_THAT(capture_input_error([&] { read_gnss_files({file}); }),
              AllOf(HasSubstr("data row 2"), HasSubstr("a different position")));
}

TEST_F(Gnss, IdentifiesAStationByNameAndLocation) {
  const sources::Network network = read_gnss_files({write_gnss_file(
      format_gnss_row("WTZR00DEU", 3600, {49, 12}, 10) + format_gnss_row("wtzr", 3600, {49.0001, 12}, 11) +
      format_gnss_row("WTZR", 7200, {49, 12}, 12) + format_gnss_row("WTZR", 3600, {-20, 12}, 13))});
  ASSERT_EQ(network.stations.size(), 2U);
  EXPECT_EQ(get_drop_count(network.counts, "the same station and time"), 1U);
  const sources::Station& station = network.stations[0];
  EXPECT_FALSE(station.find_nearest_epoch(1799));
  EXPECT_EQ(station.find_nearest_epoch(1800)->pwv, 10);
  EXPECT_EQ(station.find_nearest_epoch(5400)->pwv, 10);
  EXPECT_EQ(station.find_nearest_epoch(5401)->pwv, 12);
  EXPECT_FALSE(station.find_nearest_epoch(9001));
}

TEST(GnssPwv, MatchesPublishedValues) {
  EXPECT_NEAR(compute_hydrostatic_delay(951.92, 49.913706, 592.716), 2166.7, 0.05);
  EXPECT_NEAR(compute_hydrostatic_delay(913.97, 46.877099, 956.324), 2081.1, 0.05);
  EXPECT_NEAR(convert_zwd_to_pwv(167.4, 285.7), 27.256, 0.001);
  EXPECT_NEAR(convert_zwd_to_pwv(193.5, 282.6), 31.169, 0.001);
  EXPECT_NEAR(convert_zwd_to_pwv(366.7, 286.7), 59.910, 0.001);
}

TEST(Geoid, MatchesEurefOrthometricHeights) {
  const sources::Geoid geoid;
  EXPECT_NEAR(geoid.compute_orthometric_height({49.144199, 12.878914, 666.022}), 619.189, 0.3);
  EXPECT_NEAR(geoid.compute_orthometric_height({57.395302, 11.925521, 45.608}), 9.068, 0.3);
  EXPECT_NEAR(geoid.compute_orthometric_height({10, 180, 0}), geoid.compute_orthometric_height({10, -179.999, 0}),
              0.01);
  EXPECT_EQ(geoid.compute_orthometric_height({-90, 300, 0}), geoid.compute_orthometric_height({-90, -60, 0}));
}

TEST_F(Gnss, PrefersFinalToPreliminarySuomiNetSolutions) {
  options.stations = input_directory.write_file("stations.csv", "station,lat,lon,height\nSA46,32,-111,750\n");
  const sources::Network network =
      read_gnss_files({input_directory.write_file("SA46nrt_2016.plt", "1.01042 11.0 0.5 2200.0 930.0 10.0 50.0\n"),
                       input_directory.write_file("SA46pp_2016.plt", "1.01042 12.0 0.5 2200.0 930.0 10.0 50.0\n")});
  ASSERT_EQ(network.stations.at(0).epochs.size(), 1U);
  EXPECT_EQ(network.stations[0].epochs[0].pwv, 12);
}

class RealGnss : public Gnss {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(get_shared_data_path("pwv/gnss"))) {
      GTEST_SKIP() << "the real GNSS files are not available";
    }
  }

  static std::vector<GnssRecord> read_real_records(const std::string& name) {
    const GnssRecordCollector collector = read_gnss_records(get_shared_data_path("pwv/gnss") / name);
    EXPECT_EQ(collector.error_messages, "") << name;
    return collector.records;
  }
};

TEST_F(RealGnss, ParsesEachSinexFile) {
  std::vector<GnssRecord> records = read_real_records("sinex_tro/COD0OPSFIN_20233440000_01D_01H_TRO.TRO.gz");
  ASSERT_EQ(records.size(), 8045U);
  std::map<std::string, bool> has_position;
  double sum = 0;
  for (const GnssRecord& record : records) {
    has_position[record.station] = record.position.is_known();
    sum += record.total_delay;
  }
  EXPECT_THAT(has_position, AllOf(testing::SizeIs(322), testing::Each(testing::Pair(testing::_, true))));
  EXPECT_NEAR(sum / 8045, 2315.71, 0.005);
  EXPECT_EQ(records[0].station, "ABMF00GLP");
  EXPECT_EQ(records[0].total_delay, 2464.2);
  EXPECT_NEAR(records[0].position.height, -25.556, 0.002);

  records = read_real_records("sinex_tro/ABMF.2008.246.trop");
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(format_time(records[0].time), "2008-09-02T00:00:00Z");
  EXPECT_THAT((std::array{records[0].total_delay, records[0].wet_delay, records[0].pwv, records[0].mean_temperature}),
              testing::ElementsAre(2662.8, 366.7, 59.91, 286.7));
  EXPECT_NEAR(records[0].position.longitude, -61.5275278, 2e-5);
  EXPECT_NEAR(records[0].position.height, -25.3, 0.3);

  records = read_real_records("sinex_tro/EUR0OPSFIN_2024014_excerpt.tro");
  ASSERT_EQ(records.size(), 12U);
  EXPECT_EQ(records[6].station + format_time(records[6].time), "WTZR00DEU2024-01-14T00:30:00Z");
  EXPECT_THAT((std::array{records[6].total_delay, records[6].pwv, records[6].mean_temperature}),
              testing::ElementsAre(2174.6, 5.101, 263.4));

  records = read_real_records("sinex_tro/GOP_2013168_format_example.tro");
  ASSERT_EQ(records.size(), 5U);
  for (GnssRecord& record : records) {
    const double published_pwv = std::exchange(record.pwv, NAN);
    EXPECT_NEAR(std::get<double>(compute_pwv(record, record.position)), published_pwv, 0.08);
  }

  records = read_real_records("sinex_tro/ALIC_2024196_bernese_excerpt.tro");
  ASSERT_EQ(records.size(), 10U);
  EXPECT_EQ(records[9].total_delay, 2268.1);
  EXPECT_FALSE(records[0].position.is_known());
  records = read_real_records("sinex_tro/GAA_2024185_ginan_excerpt.tro");
  ASSERT_EQ(records.size(), 10U);
  EXPECT_EQ(records[4].total_delay, 2239.85);
  EXPECT_EQ(records[4].wet_delay, -2.77);
}

TEST_F(RealGnss, ParsesEachSuomiNetFile) {
  for (const auto& [name, row_count, missing_count, expected_mean] : {std::tuple("AZAMdy_2016", 11302, 226, 18.300),
                                                                      {"AZAMhr_2016", 11505, 60, 18.433},
                                                                      {"CTIOgl_2016", 15113, 182, 6.058},
                                                                      {"KITTdy_2016", 12129, 10928, 9.517},
                                                                      {"KITThr_2016", 15232, 1189, 9.895},
                                                                      {"P014dy_2016", 10992, 341, 17.774},
                                                                      {"P014hr_2012", 14984, 24, 13.615},
                                                                      {"P014hr_2016", 11066, 0, 17.647},
                                                                      {"SA46dy_2016", 9060, 217, 14.344},
                                                                      {"SA46dy_2019", 15022, 77, 16.448},
                                                                      {"SA46hr_2016", 16893, 4, 16.593}}) {
    std::vector<GnssRecord> records = read_real_records(fmt::format("suominet/{}.plt.gz", name));
    EXPECT_EQ(std::ssize(records), row_count) << name;
    EXPECT_EQ(std::erase_if(records, [](const GnssRecord& record) { return std::isnan(record.pwv); }),
              static_cast<std::size_t>(missing_count))
        << name;
    double sum = 0;
    for (const GnssRecord& record : records) sum += record.pwv;
    EXPECT_NEAR(sum / (row_count - missing_count), expected_mean, 0.0005) << name;
  }
}

// The expected counts and mean were computed in Python.
TEST_F(RealGnss, ReadsTheFourteenColumnSuomiNetLayout) {
  std::vector<GnssRecord> records = read_real_records("../../more/AZAMnrt_2012.plot.gz");
  ASSERT_EQ(records.size(), 6176U);
  const GnssRecord record = records[4999];
  EXPECT_EQ(record.station + format_time(record.time), "AZAM2012-12-07T04:45:00Z");
  EXPECT_THAT((std::array{record.pwv, record.total_delay, record.pressure, record.temperature}),
              testing::ElementsAre(11.5, 2123.9, 899.6, 8.5 + 273.15));
  EXPECT_EQ(std::erase_if(records, [](const GnssRecord& entry) { return std::isnan(entry.pwv); }), 146U);
  double sum = 0;
  for (const GnssRecord& entry : records) sum += entry.pwv;
  EXPECT_NEAR(sum / static_cast<double>(records.size()), 19.2373, 0.0005);
}

TEST_F(RealGnss, ReadsATableOfEpochs) {
  const sources::Network network = read_gnss_files({get_shared_data_path("pwv/gnss/sirgas_pwv_hourly_2012.csv.gz")});
  EXPECT_EQ(network.counts.read, 282'665U);
  EXPECT_EQ(network.stations.size(), 60U);
  EXPECT_LT(get_drop_count(network.counts, "a PWV under -5"), 48U);  // The file has 48 negative values.
}

}  // namespace
}  // namespace tropofit::test
