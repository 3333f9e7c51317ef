// Tests the occultation readers and `NetcdfFile` on generated netCDF files.
#include <netcdf.h>

#include <variant>

#include "sources/netcdf_file.hpp"
#include "support/soundings.hpp"

namespace tropofit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Builds a netCDF file from attributes and one-dimensional variables.
struct NetcdfBuilder {
  int format = 0;
  std::map<std::string, std::variant<std::string, double>> attributes;
  std::map<std::string, std::vector<double>> variables;
  /// Keyed by variable and attribute name. Numbers are stored in the variable's type.
  std::map<std::pair<std::string, std::string>, std::variant<std::string, std::vector<double>>> variable_attributes;
  std::map<std::string, nc_type> types;  ///< The default is NC_FLOAT.

  [[nodiscard]] std::string to_bytes() const {
    const TemporaryDirectory directory;
    int file_id = 0;
    EXPECT_EQ(nc_create((directory / "file").c_str(), format, &file_id), NC_NOERR);
    for (const auto& [name, value] : attributes) {
      if (const auto* text = std::get_if<std::string>(&value)) {
        nc_put_att_text(file_id, NC_GLOBAL, name.c_str(), text->size(), text->data());
      } else {
        nc_put_att_double(file_id, NC_GLOBAL, name.c_str(), NC_DOUBLE, 1, &std::get<double>(value));
      }
    }
    for (const auto& [name, values] : variables) {
      int dimension_id = 0;
      int variable_id = 0;
      const std::string units = "seconds since 2020-01-01T00:00:00+00:00";
      nc_def_dim(file_id, ("n_" + name).c_str(), values.size(), &dimension_id);
      const nc_type type = types.contains(name) ? types.at(name) : NC_FLOAT;
      nc_def_var(file_id, name.c_str(), type, 1, &dimension_id, &variable_id);
      for (const auto& [key, value] : variable_attributes) {
        if (key.first != name) continue;
        if (const auto* text = std::get_if<std::string>(&value)) {
          nc_put_att_text(file_id, variable_id, key.second.c_str(), text->size(), text->data());
        } else {
          const auto& numbers = std::get<std::vector<double>>(value);
          nc_put_att_double(file_id, variable_id, key.second.c_str(), type, numbers.size(), numbers.data());
        }
      }
      if (name == "time") nc_put_att_text(file_id, variable_id, "units", units.size(), units.data());
      nc_enddef(file_id);
      EXPECT_EQ(nc_put_var_double(file_id, variable_id, values.data()), NC_NOERR);
      nc_redef(file_id);
    }
    nc_close(file_id);
    return read_file(directory / "file");
  }
};

double compute_profile_pressure(double height) { return 1005 * std::exp(-height / 8000); }

/// Returns a wetPrf profile whose lowest complete level is at `lowest_height` metres.
NetcdfBuilder make_wet_prf(int lowest_height = 400) {
  NetcdfBuilder file{.attributes = {{"fileStamp", "MTPB.2020.061.06.30.G09"},
                                    {"bad", "0"},
                                    {"lat", -20.5},
                                    {"lon", 200.0},
                                    {"year", 2020.0},
                                    {"month", 3.0},
                                    {"day", 1.0},
                                    {"hour", 6.0},
                                    {"minute", 30.0},
                                    {"second", 15.0}}};
  const Atmosphere atmosphere;
  for (int height = 0; height < 25'000; height += 100) {
    file.variables["MSL_alt"].push_back(height / 1000.0);
    file.variables["Pres"].push_back(height < lowest_height - 100 ? -999 : compute_profile_pressure(height));
    file.variables["Temp"].push_back(height < lowest_height - 200 ? -999 : atmosphere.get_temperature(height) - 273.15);
    file.variables["Vp"].push_back(height < lowest_height ? -999 : atmosphere.get_vapour_pressure(height));
  }
  return file;
}

NetcdfBuilder make_wet_pf2() {
  NetcdfBuilder file = make_wet_prf();
  file.attributes = {
      {"date", "2020-03-01_06:30:15.0000"}, {"bad", "0, badness flag"}, {"lat", "-20.5, latitude"}, {"lon", -160.0}};
  for (auto& [name, values] : file.variables) std::ranges::reverse(values);
  return file;
}

using Occultations = SoundingFixture;

TEST_F(Occultations, StartAtTheLowestLevelWithAllValues) {
  const Atmosphere atmosphere;
  const std::string archive = create_archive_file(
      directory / "day.tar.gz", {{"wetPf2_C2E3.2020.061.06.30.R11_0001.0001_nc", make_wet_pf2().to_bytes()},
                                 {"wetPrf_nc", make_wet_prf().to_bytes()}});
  run_on_files({archive});
  EXPECT_THAT(table.at("station").labels, ElementsAre("C2E3.2020.061.06.30.R11", "MTPB.2020.061.06.30.G09"));
  EXPECT_THAT(table.at("source").labels, ElementsAre("COSMIC-2 FM3", "MetOp-B"));
  for (const std::size_t row : {0, 1}) {
    EXPECT_EQ(table.at("time").text(row), "2020-03-01T06:30:15Z");
    EXPECT_EQ(get_value("lat", row), -20.5);
    EXPECT_EQ(get_value("lon", row), -160);
    EXPECT_NEAR(get_value("height", row), 400, 1e-3);
    EXPECT_NEAR(get_value("es", row), atmosphere.get_vapour_pressure(400), 1e-5);
    EXPECT_NEAR(get_value("ts", row), atmosphere.get_temperature(400), 1e-5);
    EXPECT_NEAR(get_value("zwd", row), atmosphere.compute_zwd(400), 1e-3 * atmosphere.compute_zwd(400));
  }
}

TEST_F(Occultations, MustStartWithinMaxGapOfTheGround) {
  const std::string high_profile = make_wet_prf(1500).to_bytes();
  EXPECT_THAT(capture_error_for_text(high_profile), HasSubstr("dropped: starts too far above the ground"));
  options.max_gap = 1.6;
  run_on_text(high_profile);
  options.max_gap = 1;
  options.gpt3 = directory.write_file("grid", format_gpt3_grid(36, 600));
  run_on_text(high_profile);
  EXPECT_NEAR(get_value("height"), 1500 + 27.95, 1e-3);
  options.max_gap = 1000;
  EXPECT_THAT(capture_error_for_text(high_profile), HasSubstr("from 0 to 9 km"));
}

TEST_F(Occultations, UseTerrainHeightAsTheGround) {
  options.gpt3 = directory.write_file("grid", format_gpt3_grid(36, 1500));
  NetcdfBuilder file = make_wet_prf(1700);
  file.attributes["terrain_height"] = "0.0700, Terrain height at the bottom of occulation (km)";
  EXPECT_THAT(capture_error_for_text(file.to_bytes()), HasSubstr("dropped: starts too far above the ground"));
  options.gpt3.clear();
  for (const auto& [terrain, height] : {std::pair("1.6000, km", 1700), {"1.9000, km", 1900}}) {
    file.attributes["terrain_height"] = terrain;
    run_on_text(file.to_bytes());
    EXPECT_NEAR(get_value("height"), height, 1e-3);
  }
}

TEST_F(Occultations, UseTheLowestLevelWithAPosition) {
  for (const auto& [latitude, longitude, first_level] : {std::tuple("lat", "lon", 0), {"Lat", "Lon", 9}}) {
    NetcdfBuilder file = make_wet_prf();
    for (int level = 0; level < 250; ++level) {
      file.variables[latitude].push_back(level < first_level ? -999 : -21 + level / 64.0);
      file.variables[longitude].push_back(level < first_level ? -999 : 201 - level / 64.0);
    }
    run_on_text(file.to_bytes());
    EXPECT_EQ(get_value("lat"), -21 + std::max(4, first_level) / 64.0);
    EXPECT_EQ(get_value("lon"), -159 - std::max(4, first_level) / 64.0);
  }
}

TEST_F(Occultations, RejectWeatherModelProfiles) {
  const std::string flagged_path = directory.write_file("gfsPrf_C2E1.2021.152.12.00.G01_nc", make_wet_prf().to_bytes());
  EXPECT_THAT(capture_input_error([&] { run_on_files({flagged_path}); }), HasSubstr("weather-model profile"));
  NetcdfBuilder unflagged_profile = make_wet_prf();
  unflagged_profile.attributes.erase("bad");
  EXPECT_THAT(capture_error_for_text(unflagged_profile.to_bytes()), HasSubstr("weather-model profile"));
}

TEST_F(Occultations, ConvertDeclaredUnitsAndOmitMarkers) {
  NetcdfBuilder file = make_wet_prf();
  for (const int level : {10, 20, 30, 40}) file.variables["Vp"][level] = -999;
  run_on_text(file.to_bytes());
  const double expected = get_value("zwd");
  file = make_wet_prf();
  for (double& pressure : file.variables["Pres"]) pressure *= pressure > 0 ? 100 : 1;
  file.variable_attributes = {{{"Pres", "units"}, "Pa"}, {{"Vp", "valid_max"}, std::vector{60.0}}};
  file.variables["Temp"][10] = -99.9;
  file.variables["Vp"][20] = 1e20;
  file.variables["Vp"][30] = 70;
  file.variables["Vp"][40] = 44.4;
  options.missing = "44.4";
  run_on_text(file.to_bytes());
  EXPECT_NEAR(get_value("zwd"), expected, 1e-6);
}

TEST(NetcdfFile, AppliesUnsignedAndValidRangeAttributes) {
  const NetcdfBuilder file{.variables = {{"counts", {10, -25'536, -5536, -1}}, {"ranged", {-5, 0, 100, 253}}},
                           .variable_attributes = {{{"counts", "_Unsigned"}, "true"},
                                                   {{"counts", "scale_factor"}, std::vector{2.0}},
                                                   {{"counts", "valid_range"}, std::vector{0.0, -15'536.0}},
                                                   {{"ranged", "valid_min"}, std::vector{0.0}},
                                                   {{"ranged", "missing_value"}, std::vector{253.0, 254.0}}},
                           .types = {{"counts", NC_SHORT}}};
  const std::string bytes = file.to_bytes();
  using testing::IsNan;
  EXPECT_THAT(sources::NetcdfFile(bytes).read_variable("counts"), ElementsAre(20, 80'000, IsNan(), IsNan()));
  EXPECT_THAT(sources::NetcdfFile(bytes).read_variable("ranged"), ElementsAre(IsNan(), 0, 100, IsNan()));
}

TEST_F(Occultations, CountFailedDryAndCorruptProfilesInAnArchive) {
  NetcdfBuilder failed_profile = make_wet_prf();
  failed_profile.attributes["bad"] = "1";
  NetcdfBuilder undated_profile = make_wet_pf2();
  undated_profile.attributes.erase("date");
  NetcdfBuilder dry_profile = make_wet_prf();
  dry_profile.variables.erase("Vp");
  NetcdfBuilder shallow_profile = make_wet_prf();
  std::fill(shallow_profile.variables["Vp"].begin() + 50, shallow_profile.variables["Vp"].end(), -999);
  const std::string valid_bytes = make_wet_prf().to_bytes();
  const std::vector<double> valid_heights = make_wet_prf().variables["MSL_alt"];
  run_on_files({create_archive_file(
      directory / "day.tar",
      {{"a_failed", failed_profile.to_bytes()},
       {"b_undated", undated_profile.to_bytes()},
       {"c_dry", dry_profile.to_bytes()},
       {"d_low", shallow_profile.to_bytes()},
       {"e_truncated", valid_bytes.substr(0, valid_bytes.size() - 500)},
       {"f_placeholder", NetcdfBuilder{0, {{"bad", "1"}}, {{"MSL_alt", valid_heights}}}.to_bytes()},
       {"g_valid.gz", read_file(create_archive_file(directory / "valid.gz", {{"valid", valid_bytes}}))}})});
  EXPECT_EQ(counts.kept, 1U);
  EXPECT_EQ(get_drop_count("not flagged good"), 3U);
  EXPECT_EQ(get_drop_count("ends below"), 1U);
  EXPECT_EQ(get_drop_count("damaged"), 1U);
  EXPECT_EQ(counts.skipped_files, 1U);
  EXPECT_THAT(messages, HasSubstr("day.tar:e_truncated: corrupt"));
  EXPECT_THAT(messages, HasSubstr("day.tar:c_dry, which contains a dry occultation profile"));
}

TEST_F(Occultations, AreReadFromWegenerCenterDailyFiles) {
  const Atmosphere atmosphere;
  NetcdfBuilder file{NC_NETCDF4,
                     {{"receiver_id", "METOP-A"}},
                     {{"time", {60, 120, 180}},
                      {"latitude", {10, 20, 30}},
                      {"longitude", {1, 2, 3}},
                      {"qc_total", {1, 0, 0}},
                      {"surface_altitude", {700, 700, 0}}}};
  for (int event = 0; event < 3; ++event) {
    for (int height = 0; height < 25'000; height += 100) {
      const double humidity = 0.622 * atmosphere.get_vapour_pressure(height) /
                              (compute_profile_pressure(height) - 0.378 * atmosphere.get_vapour_pressure(height));
      if (event == 0) file.variables["altitude"].push_back(height);
      file.variables["temperature"].push_back(atmosphere.get_temperature(height));
      file.variables["specific_humidity"].push_back(height < 1500 ? NC_FILL_FLOAT : humidity);
      file.variables["density"].push_back(100 * compute_profile_pressure(height) /
                                          (287.05 * atmosphere.get_temperature(height) * (1 + 0.608 * humidity)));
    }
  }
  run_on_text(file.to_bytes());
  EXPECT_EQ(get_drop_count("not flagged good"), 1U);
  EXPECT_EQ(get_drop_count("starts too far"), 1U);
  EXPECT_EQ(table.at("time").text(0), "2020-01-01T00:02:00Z");
  EXPECT_EQ(table.at("source").text(0), "MetOp-A");
  EXPECT_EQ(get_value("height"), 1500);
  EXPECT_NEAR(get_value("es"), atmosphere.get_vapour_pressure(1500), 1e-4);
  EXPECT_NEAR(get_value("zwd"), atmosphere.compute_zwd(1500), 1e-3 * atmosphere.compute_zwd(1500));
}

}  // namespace
}  // namespace tropofit::test
