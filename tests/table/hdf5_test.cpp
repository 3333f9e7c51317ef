// Tests HDF5 tables and archives against files written and read directly with the C library.
#include <hdf5.h>
#include <tbb/parallel_for.h>

#include <array>
#include <cstdint>
#include <numeric>
#include <thread>

#include "table/archive.hpp"
#include "table/assertions.hpp"
#include "table/hdf5_fixture.hpp"

namespace tropofit::test {
namespace {

using enum ColumnKind;

TEST_F(Hdf5, ReadsAnyNumberTypeAndOrientation) {
  add_dataset("a", {-128, 127}, H5T_STD_I8LE);
  add_dataset("b", {0, 65535}, H5T_STD_U16BE);
  add_dataset("c", {-5, 4e9}, H5T_STD_I64BE);
  add_dataset("d", {0.1, kNaN}, H5T_IEEE_F32BE);
  add_dataset("e", {0.1, 2}, H5T_IEEE_F64LE, {2, 1});
  set_attribute(add_dataset("f", {3, 4}, H5T_IEEE_F64BE, {1, 2}), "units", "mm");
  const Table table = read_table(close_file());
  EXPECT_EQ(format_table(table),
            "a number: -128|127\nb number: 0|65535\nc number: -5|4000000000\nd number: 0.1|\ne number: 0.1|2\n"
            "f number: 3|4\n");
  EXPECT_EQ(table.at("d").values[0], static_cast<double>(0.1F));
  EXPECT_EQ(table.at("f").units, "mm");
}

TEST_F(Hdf5, ConcatenatesBlocksAndChunksInOrder) {
  std::vector<double> values(100'003);
  std::iota(values.begin(), values.end(), -7);
  add_dataset("plain", values, H5T_IEEE_F32LE);
  add_dataset("row", values, H5T_IEEE_F64LE, {1, values.size()});
  add_dataset("gzip", values, H5T_STD_I32LE, {}, create_gzip_properties(1000, false));
  add_dataset("shuffled4", values, H5T_IEEE_F32LE, {}, create_gzip_properties(999, true));
  add_dataset("shuffled8", values, H5T_IEEE_F64LE, {}, create_gzip_properties(70'000, true));
  add_dataset("swapped", values, H5T_IEEE_F32BE, {}, create_gzip_properties(999, true));
  close_file();
  // Concurrent readers contend for the global HDF5 lock.
  tbb::parallel_for(0, 4, [&](int /*reader*/) {
    const Table table = read_table(path);
    EXPECT_EQ(table.columns.size(), 6);
    for (const Column& column : table.columns) EXPECT_TRUE(column.values == values) << column.name;
  });
}

TEST_F(Hdf5, SkipsTheMatlabUserBlock) {
  close_file();
  const hid_t creation_properties = register_id(H5Pcreate(H5P_FILE_CREATE));
  H5Pset_userblock(creation_properties, 512);
  file = register_id(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation_properties, H5P_DEFAULT));
  add_dataset("x", {1.5, 2}, H5T_IEEE_F64LE, {1, 2});
  register_id(H5Dcreate2(file, "zeros", H5T_IEEE_F64LE, create_dataspace({2}), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  EXPECT_EQ(format_table(read_table(close_file())), "x number: 1.5|2\nzeros number: 0|0\n");
}

TEST_F(Hdf5, UnwrittenChunksWithNetcdfFillValueAreMissing) {
  const hid_t creation_properties = create_gzip_properties(2, true);
  const float fill_value = 9.96921e36F;
  H5Pset_fill_value(creation_properties, H5T_NATIVE_FLOAT, &fill_value);
  const hid_t dataset = register_id(
      H5Dcreate2(file, "x", H5T_IEEE_F32LE, create_dataspace({4}), H5P_DEFAULT, creation_properties, H5P_DEFAULT));
  const hid_t written_selection = create_dataspace({4});
  H5Sselect_hyperslab(written_selection, H5S_SELECT_SET, Shape{0}.data(), nullptr, Shape{2}.data(), nullptr);
  H5Dwrite(dataset, H5T_NATIVE_DOUBLE, create_dataspace({2}), written_selection, H5P_DEFAULT,
           std::array{1.0, 2.0}.data());
  EXPECT_EQ(format_table(read_table(close_file())), "x number: 1|2||\n");
}

TEST_F(Hdf5, UnusedColumnsAreNotRead) {
  add_dataset("valid", {1, 2});
  const hid_t corrupt_dataset = register_id(H5Dcreate2(file, "invalid", H5T_IEEE_F64LE, create_dataspace({2}),
                                                       H5P_DEFAULT, create_gzip_properties(2, false), H5P_DEFAULT));
  H5Dwrite_chunk(corrupt_dataset, H5P_DEFAULT, 0, Shape{0}.data(), 4, "junk");
  EXPECT_EQ(format_table(read_table(close_file(), make_column_options("VALID", kNumber))), "valid number: 1|2\n");
  expect_substrings(capture_read_error(path), {"pairs.h5", "corrupt"});
}

TEST_F(Hdf5, FillValuesApplyBeforePacking) {
  const hid_t packed = add_dataset("packed", {4, -999, 0}, H5T_STD_I16LE);
  set_attribute(packed, "scale_factor", 0.25);
  set_attribute(packed, "add_offset", 10);
  set_attribute(packed, "_FillValue", -999);
  set_attribute(add_dataset("single", {1, -9999.9, 3}, H5T_IEEE_F32LE), "missing_value", -9999.9);
  EXPECT_EQ(format_table(read_table(close_file())), "packed number: 11||10\nsingle number: 1||3\n");
}

TEST_F(Hdf5, ReadsCfTimes) {
  set_attribute(add_dataset("days", {0.25, kNaN}), "units", "days since 2019-01-13");
  // NCEP's epoch is in the Julian calendar, and its files for 1948 start at this value.
  set_attribute(add_dataset("hours", {17067072, 17067078}), "units", "hours since 1-1-1 00:00:0.0");
  const std::array<std::int64_t, 2> timestamps{1547359200'500'000'000, INT64_MIN};
  set_attribute(add_raw_dataset("stamps", H5T_NATIVE_INT64, {2}, timestamps.data()), "units",
                "nanoseconds since 1970-01-01");
  set_attribute(add_dataset("zoned", {0, 90}, H5T_STD_I32LE), "units", "minutes since 2019-01-01 08:00:00 +08:00");
  EXPECT_EQ(format_table(read_table(close_file())),
            "days time: 2019-01-13T06:00:00Z|\nhours time: 1948-01-01T00:00:00Z|1948-01-01T06:00:00Z\n"
            "stamps time: 2019-01-13T06:00:00.5Z|\nzoned time: 2019-01-01T00:00:00Z|2019-01-01T01:30:00Z\n");
}

TEST_F(Hdf5, RejectsTimesWithoutUnitsOrInAModelCalendar) {
  add_dataset("unitless", {1, 2});
  const hid_t model = add_dataset("model", {1, 2});
  set_attribute(model, "units", "days since 2000-01-01");
  set_attribute(model, "calendar", "360_day");
  expect_substrings(capture_read_error(close_file(), make_column_options("unitless", kTime)),
                    {"pairs.h5", "column 'unitless'", "days since"});
  expect_substrings(capture_read_error(path, make_column_options("model", kTime)), {"column 'model'", "360_day"});
}

TEST_F(Hdf5, ReadsStrings) {
  add_raw_dataset("characters", create_string_type(1), {2, 3}, "AB\0CDE");
  add_raw_dataset("fixed", create_string_type(4), {2}, "001213\0\0");
  add_raw_dataset("iso", create_string_type(10), {2}, "2019-01-132019-02-01");
  add_raw_dataset("long", H5T_NATIVE_INT64, {2}, std::array<std::int64_t, 2>{9007199254740993, 1}.data());
  add_raw_dataset("variable", create_string_type(H5T_VARIABLE), {2},
                  static_cast<const void*>(std::array{"Zürich", ""}.data()));
  EXPECT_EQ(format_table(read_table(close_file())),
            "characters text: AB|CDE\nfixed text: 0012|13\niso time: 2019-01-13T00:00:00Z|2019-02-01T00:00:00Z\n"
            "long text: 9007199254740993|1\nvariable text: Zürich|\n");
  EXPECT_EQ(format_table(read_table(path, make_column_options("fixed", kNumber))), "fixed number: 12|13\n");
  expect_substrings(capture_read_error(path, make_column_options("characters", kNumber)),
                    {"column 'characters'", "index 0", "'AB'"});
}

TEST_F(Hdf5, ConvertsNumbersToTextOnRequest) {
  add_dataset("station", {7, 3, 7}, H5T_STD_I32LE);
  EXPECT_EQ(format_table(read_table(close_file(), make_column_options("station", kText))), "station text: 7|3|7\n");
}

TEST_F(Hdf5, CompoundFieldsAreColumns) {
  const hid_t type = register_id(H5Tcreate(H5T_COMPOUND, 4));
  H5Tinsert(type, "height", 0, H5T_STD_I16BE);
  H5Tinsert(type, "station", 2, create_string_type(2));
  add_raw_dataset("records", type, {2}, "\x01\x02XY\xff\xffZ");
  EXPECT_EQ(format_table(read_table(close_file())), "height number: 258|-1\nstation text: XY|Z\n");
  EXPECT_EQ(format_table(read_table(path + ":/records", make_column_options("height", kNumber))),
            "height number: 258|-1\n");
}

TEST_F(Hdf5, SelectsGroupsByPath) {
  create_group("obs");
  add_dataset("obs/x", {1, 2});
  EXPECT_EQ(format_table(read_table(close_file() + ":/obs")), "x number: 1|2\n");
  EXPECT_EQ(read_column_names(path + ":/obs"), std::vector<std::string>{"x"});
  expect_substrings(capture_read_error(path), {"no columns", "FILE.h5:/obs"});
  expect_substrings(capture_read_error(path + ":/other"), {"no group /other", "/obs"});
  expect_substrings(capture_read_error(path + ":/obs", make_column_options("y", kNumber)),
                    {"pairs.h5:/obs", "--column NAME=COLUMN"});
}

TEST_F(Hdf5, SelectedColumnsMustHaveEqualLengths) {
  add_dataset("a", {1, 2, 3});
  add_dataset("b", {1, 2});
  add_dataset("grid", {1, 2, 3, 4}, H5T_IEEE_F64LE, {2, 2});
  expect_substrings(capture_read_error(close_file()), {"'a' has 3", "'b' has 2", "equal lengths"});
  expect_substrings(capture_read_error(path, {.columns = {{"a"}, {"b"}}}), {"equal lengths"});
  expect_substrings(capture_read_error(path, make_column_options("grid", kNumber)), {"2 x 2 grid"});
  EXPECT_EQ(format_table(read_table(path, {.columns = {{"b"}}, .other_columns = true})), "b number: 1|2\n");
}

TEST_F(Hdf5, RejectsThePandasLayoutWithARemedy) {
  set_attribute(create_group("frame"), "pandas_type", "frame_table");
  expect_substrings(capture_read_error(close_file()), {"pandas", "to_netcdf"});
  expect_substrings(capture_read_error(path + ":/frame"), {"pandas", "to_csv"});
}

TEST_F(Hdf5, RejectsATruncatedFile) {
  add_dataset("x", std::vector<double>(1000));
  std::filesystem::resize_file(close_file(), 4000);
  expect_substrings(capture_read_error(path), {"pairs.h5", "corrupt"});
  expect_substrings(capture_input_error([&] { read_archive(path); }), {"pairs.h5", "corrupt"});
}

TEST_F(Hdf5, WrittenColumnsAreOrdinaryDatasets) {
  write_table({{{.name = "fold", .values = {1, 2}, .storage = Storage::kInteger},
                {.name = "row", .values = {1, 5e9}, .storage = Storage::kInteger},
                {.name = "pwv", .values = {0.5, 2}, .units = "mm", .storage = Storage::kFloat32},
                {"time", kTime, {0, 1547359200}}}},
              close_file());
  EXPECT_EQ(read_table(path).at("pwv").units, "mm");
  expect_dataset("fold", H5T_NATIVE_INT32, {1, 2});
  expect_dataset("row", H5T_NATIVE_INT64, {1, 5e9});
  expect_dataset("pwv", H5T_NATIVE_FLOAT, {0.5, 2});
  expect_dataset("time", H5T_NATIVE_DOUBLE, {0, 1547359200});
}

Archive make_sample_archive() {
  return {{{"format", std::int64_t{9007199254740993}}, {"rms", 0.1}, {"model", "rf"}, {"note", ""}},
          {{"features", {std::vector<std::string>{"lat", "", "höhe"}}},
           {"groups/0/weights", {std::vector<float>{1, 2, 3, 4, 5, 6}, 3}},
           {"groups/0.5/scale", {std::vector<double>{0.1}}},
           {"groups/1/empty", {std::vector<double>{}}},
           {"groups/1/left", {std::vector<std::int32_t>{-1, 7}}},
           {"groups/10/seeds", {std::vector<std::int64_t>{INT64_MAX}}}}};
}

TEST_F(Hdf5, ArchiveRoundTrips) {
  const Archive archive = make_sample_archive();
  write_archive(archive, close_file());
  const Archive loaded = read_archive(path);
  EXPECT_TRUE(loaded.attributes == archive.attributes);
  EXPECT_EQ(loaded.arrays.size(), archive.arrays.size());
  for (const auto& [name, array] : archive.arrays) {
    EXPECT_TRUE(loaded.arrays.at(name).values == array.values) << name;
    EXPECT_EQ(loaded.arrays.at(name).column_count, array.column_count) << name;
  }
  EXPECT_TRUE(has_archive_attribute(path, "model"));
  EXPECT_FALSE(has_archive_attribute(path, "other"));
  expect_dataset("groups/0/weights", H5T_NATIVE_FLOAT, {1, 2, 3, 4, 5, 6});
}

TEST_F(Hdf5, EqualArchivesProduceIdenticalBytes) {
  write_archive(make_sample_archive(), directory / "first.h5");
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));  // HDF5 timestamps have a resolution of 1 s.
  write_archive(make_sample_archive(), directory / "second.h5");
  EXPECT_TRUE(read_file(directory / "first.h5") == read_file(directory / "second.h5"));
}

TEST_F(Hdf5, OtherFilesAreNotArchives) {
  const std::string csv = directory.write_file("table.csv", "a\n1\n");
  EXPECT_FALSE(has_archive_attribute(csv, "model"));
  EXPECT_FALSE(has_archive_attribute(directory / "absent.h5", "model"));
  expect_substrings(capture_input_error([&] { read_archive(csv); }), {"table.csv", "not an HDF5 file"});
  expect_substrings(capture_input_error([&] { read_archive(directory / "absent.h5"); }), {"absent.h5"});
}

// Arrays have the same layout on disk as in memory, so saving or loading a forest is as fast as a copy.
TEST_F(Hdf5, LargeArraysAreStoredInTheirMemoryLayout) {
  std::vector<std::int32_t> nodes(2'000'000);
  std::iota(nodes.begin(), nodes.end(), 0);
  write_archive({{}, {{"nodes", {nodes}}}}, close_file());
  EXPECT_TRUE(std::get<std::vector<std::int32_t>>(read_archive(path).arrays.at("nodes").values) == nodes);
  const std::string_view bytes(reinterpret_cast<const char*>(nodes.data()), nodes.size() * sizeof nodes[0]);
  EXPECT_TRUE(read_file(path).substr(H5Dget_offset(open_dataset("nodes")), bytes.size()) == bytes);
}

}  // namespace
}  // namespace tropofit::test
