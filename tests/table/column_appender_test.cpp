// Tests that appending columns to a table file preserves the existing columns.
#include "table/column_appender.hpp"

#include <hdf5.h>
#include <rapidcheck.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "table/assertions.hpp"
#include "table/hdf5_fixture.hpp"

namespace tropofit::test {
namespace {

/// Returns an extension that appends the column `y` = 2 * `x`.
TableExtension make_doubling_extension(std::size_t memory_limit = SIZE_MAX) {
  const auto compute_columns = [](const Table& block, double /*row_fraction*/) {
    Column doubled{.name = "y", .values = block.at("x").values, .units = "mm"};
    for (double& value : doubled.values) value *= 2;
    return std::vector{doubled};
  };
  return {{.columns = {{"x", ColumnKind::kNumber}}, .most_bytes = memory_limit}, compute_columns};
}

std::string extend_csv_text(const std::string& content, const TableExtension& extension = make_doubling_extension()) {
  const TemporaryDirectory directory;
  extend_table(directory.write_file("in.csv", content), extension, directory / "out.csv");
  return read_file(directory / "out.csv");
}

TEST(CsvExtension, PreservesCellText) {
  EXPECT_EQ(extend_csv_text(",x,country,site,local,date,note\n,m,,,,,\n"
                            "72403,1.50,NA,1.10,2019-01-13T06:00:00+08:00,13.01.2019,\"a,\"\"b\"\"\nc\"\r\n\n"
                            "007,NA,\"DE\", 1.1 ,,-,-5,,\n"),
            ",x,country,site,local,date,note,y\n,m,,,,,,mm\n"
            "72403,1.50,NA,1.10,2019-01-13T06:00:00+08:00,13.01.2019,\"a,\"\"b\"\"\nc\",3\n"
            "007,NA,\"DE\", 1.1 ,,-,-5,\n");
  EXPECT_EQ(extend_csv_text("Title\nx;note\n1,25;a,b\n"), "x,note,y\n\"1,25\",\"a,b\",2.5\n");
  EXPECT_EQ(extend_csv_text("x;note\n1,125;a,b\n"), "x;note;y\n1,125;a,b;2,25\n");
  EXPECT_EQ(extend_csv_text("  x  id\n1.0  07\n"), "x,id,y\n1.0,07,2\n");
  EXPECT_EQ(extend_csv_text("x,id\n"), "x,id,y\n");
}

TEST(CsvExtension, EscapesFormulasOnce) {
  EXPECT_EQ(extend_csv_text("x,=h\n1,-dry\n1,\"=A1\"\n1, @a\n1,'=A1\n1,+5\n1,-1+2\n"),
            "x,'=h,y\n1,'-dry,2\n1,\"'=A1\",2\n1,'@a,2\n1,'=A1,2\n1,+5,2\n1,'-1+2,2\n");
}

TEST(CsvExtension, CopiesArbitraryText) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab ,;\"\n#.")));
    std::string cell = "\"";
    for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
    cell += '"';
    RC_ASSERT(extend_csv_text("x,note\n1," + cell + "\n2,b\n") == "x,note,y\n1," + cell + ",2\n2,b,4\n");
  }));
}

TEST(CsvExtension, StreamsInBlocks) {
  std::string content = "x,y\n", expected = "x,y_1,y\n";
  for (int row = 0; row < 20'000; ++row) {
    const std::string record = std::to_string(row) + ",\"a text that spans two lines\nand fills several blocks\"";
    content += record + (row % 999 == 0 ? "\n\n# comment\n" : "\n");
    expected += record + ',' + std::to_string(2 * row) + '\n';
  }
  TableExtension extension = make_doubling_extension(50'000);
  extension.renames = {{"y", "y_1"}};
  EXPECT_TRUE(extend_csv_text(content, extension) == expected);
}

TEST(CsvExtension, PreservesCellsWhenConvertingToHdf5) {
  const TemporaryDirectory directory;
  const std::string source =
      directory.write_file("in.csv", ",x,country,site,z\n72403,1,NA,1.10,NA\n72404,2,DE,1.1,3\n");
  extend_table(source, make_doubling_extension(), directory / "out.h5");
  EXPECT_EQ(format_table(read_table(directory / "out.h5")),
            "column_1 number: 72403|72404\nx number: 1|2\ncountry text: NA|DE\nsite text: 1.10|1.1\nz number: |3\n"
            "y number: 2|4\n");
}

TEST(CsvExtension, OneLongTextDoesNotPadAllRows) {
  const TemporaryDirectory directory;
  const std::string long_text(10'000, 'a');
  std::string content = "x,note\n";
  for (int row = 0; row < 2000; ++row) content += "1," + (row == 1000 ? long_text : "ok") + '\n';
  extend_table(directory.write_file("in.csv", content), make_doubling_extension(), directory / "out.h5");
  EXPECT_LT(std::filesystem::file_size(directory / "out.h5"), 200'000U);
  EXPECT_EQ(read_table(directory / "out.h5").at("note").labels, (std::vector<std::string>{"ok", long_text}));
}

class Hdf5Extension : public Hdf5 {};

TEST_F(Hdf5Extension, PreservesTypesValuesAndAttributes) {
  set_attribute(file, "title", "pairs");
  set_attribute(add_dataset("x", {2, 4}, H5T_STD_I16BE, {}, create_gzip_properties(2, true)), "scale_factor", 0.5);
  const std::array<std::int64_t, 2> identifiers{9007199254740993, -1};
  set_attribute(add_raw_dataset("id", H5T_NATIVE_INT64, {2}, identifiers.data()), "_FillValue", -1);
  const hid_t enumeration = register_id(H5Tenum_create(H5T_NATIVE_INT8));
  const std::array<std::int8_t, 2> classes{0, 1};
  H5Tenum_insert(enumeration, "land", &classes[0]);
  H5Tenum_insert(enumeration, "sea", &classes[1]);
  add_raw_dataset("surface", enumeration, {2}, classes.data());
  const std::array<const char*, 2> names{"NA", "2019-01-13"};
  const hid_t text_type = create_string_type(H5T_VARIABLE);
  add_raw_dataset("name", text_type, {2}, static_cast<const void*>(names.data()));
  const hid_t days = add_dataset("days", {1, 2}, H5T_IEEE_F32LE);
  set_attribute(days, "units", "days since 2000-01-01");
  set_attribute(days, "calendar", "360_day");
  add_dataset("levels", {1, 2, 3});
  const hid_t expected_enumeration = H5Tcopy(enumeration);
  const std::string source = close_file();

  extend_table(source, make_doubling_extension(), directory / "out.csv");
  EXPECT_EQ(read_file(directory / "out.csv"),
            "days,id,name,surface,x,y\n1,9007199254740993,\"NA\",0,1,2\n2,,2019-01-13,1,2,4\n");
  path = directory / "out.h5";
  EXPECT_EQ(extend_table(source, make_doubling_extension(16), path).omitted, std::vector<std::string>{"levels"});
  EXPECT_EQ(format_table(read_table(path, {.columns = {{"x"}, {"id"}, {"name", ColumnKind::kText}, {"y"}}})),
            "x number: 1|2\nid text: 9007199254740993|\nname text: NA|2019-01-13\ny number: 2|4\n");
  expect_dataset("x", H5T_STD_I16BE, {2, 4});
  expect_dataset("days", H5T_IEEE_F32LE, {1, 2});
  expect_dataset("surface", register_id(expected_enumeration), {0, 1});
  EXPECT_GT(H5Tis_variable_str(register_id(H5Dget_type(open_dataset("name")))), 0);
  EXPECT_GT(H5Aexists(open_dataset("days"), "calendar"), 0);
  EXPECT_GT(H5Aexists_by_name(open_dataset("x"), "/", "title", H5P_DEFAULT), 0);
}

}  // namespace
}  // namespace tropofit::test
