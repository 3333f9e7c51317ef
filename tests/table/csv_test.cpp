// Tests the CSV reader on common dialects and invalid input.
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "table/assertions.hpp"

namespace tropofit::test {
namespace {

using enum ColumnKind;

class Csv : public testing::Test {
 protected:
  [[nodiscard]] Table read_csv_text(const std::string& text, const ReadOptions& options = {}) const {
    return read_table(directory.write_file("pairs.csv", text), options);
  }

  [[nodiscard]] std::string capture_csv_error(const std::string& text, const ReadOptions& options = {}) const {
    return capture_read_error(directory.write_file("pairs.csv", text), options);
  }

  [[nodiscard]] std::string write_gzip(const std::string& name, const std::string& text) const {
    gzFile file = gzopen((directory / name).c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return directory / name;
  }

  TemporaryDirectory directory;
};

const std::string canonical_csv =
    "station,time,height\n0012,2019-01-13T06:00:00Z,1234.5\nALIC,2019-02-01T00:00:00Z,-3\n";
const std::string expected_table =
    "station text: 0012|ALIC\ntime time: 2019-01-13T06:00:00Z|2019-02-01T00:00:00Z\nheight number: 1234.5|-3\n";

/// Enough rows to span several of the reader's blocks. Row i is "i,i.5".
constexpr int kLargeRowCount = 150'000;
std::string make_large_csv() {
  std::string text = "id,x\n";
  for (int row = 0; row < kLargeRowCount; ++row) text += std::to_string(row) + ',' + std::to_string(row) + ".5\n";
  return text;
}

TEST_F(Csv, ReadsValuesAndKinds) {
  const Table table = read_csv_text(canonical_csv);
  EXPECT_EQ(table.at("station").labels, (std::vector<std::string>{"0012", "ALIC"}));
  EXPECT_EQ(table.at("time").values, (std::vector<double>{1547359200, 1548979200}));
  EXPECT_EQ(table.at("height").values, (std::vector<double>{1234.5, -3}));
  EXPECT_EQ(format_table(table), expected_table);
}

TEST_F(Csv, DialectVariantsParseIdentically) {
  const std::vector<std::string> files{
      "\xef\xbb\xbf" + canonical_csv,
      canonical_csv.substr(0, canonical_csv.size() - 1),
      "Matched pairs, 2019\nExported 13 Jan 2020\n\n" + canonical_csv,
      "Matched pairs,,\n,,\n" + canonical_csv + ",,\n\n",
      "# made by hand\n" + canonical_csv + "# end\n",
      "# " + canonical_csv,
      "station,time,height\r\n0012,2019-01-13 06:00,1234.5\r\n\r\nALIC,2019-02-01,-3\r\n",
      "station,time,height\r0012,2019-01-13 06:00,1234.5\rALIC,2019-02-01,-3\r",
      "station,time,height\r\r\n0012,2019-01-13 06:00,1234.5\r\r\nALIC,2019-02-01,-3\r\r\n",
      "station;time;height\n0012;13.01.2019 06:00;1234,5\nALIC;01.02.2019 00:00;-3\n",
      "sep=;\nstation;time;height\n0012;2019/01/13 06:00;1.234,5\nALIC;2019/02/01;\u22123\n",
      "station\ttime\theight\n0012\t1/13/2019 6:00 AM\t1,234.5\nALIC\t2/1/2019 12:00 AM\t-3\n",
      "\"station\",\"time\",\"height\"\n\"0012\",\"Jan 13, 2019 06:00\",\"1,234.5\"\n\"ALIC\",\"1-Feb-19\",\"-3\"\n",
      "station , time , height\n 0012 , 2019-01-13T14:00+08:00 , +1.2345e3 \nALIC, 20190201T000000Z, -3\n",
      ",station,time,height\n0,0012,2019-01-13 06:00:00,1234.5\n1,ALIC,2019-02-01 00:00:00,-3.0\n",
      "station,time,height,,\n0012,2019-01-13T06,1234.5,,\nALIC,2019-02-01T00,-3,,\n",
      "station,time,height\n,UTC,m\n0012,2019-01-13T06:00:00Z,1234.5\nALIC,2019-02-01T00:00:00Z,-3\n"};
  const ReadOptions named_column_options{.columns = {{"STATION", kText}, {"Time", kTime}, {"height", kNumber}}};
  for (const std::string& file : files) {
    EXPECT_EQ(format_table(read_csv_text(file)), expected_table) << file;
    EXPECT_EQ(format_table(read_csv_text(file, named_column_options)), expected_table) << file;
  }
}

TEST_F(Csv, WhitespaceSeparatesColumns) {
  const std::vector<std::string> files{
      "station time height\n0012 2019-01-13T06:00 1234.5\nALIC 2019-02-01 -3\n",
      "  station          time  height \r\n   0012   2019-01-13T06:00  1234.5 \r\n   ALIC \t 2019-02-01 -3\r\n",
      "station time height\n0012 2019-01-13 06:00:00 1234.5\nALIC 2019-02-01 00:00:00 -3\n",
      "# made by hand, in 2019\n# station time height\n0012 2019-01-13T06 1234.5\n# gap\nALIC 2019-02-01 -3\n",
      "Matched daily pairs\nstation time height\n------- ---- ------\n0012 2019-01-13T06 1234.5\nALIC 2019-02-01 -3\n",
      "station time height\n- UTC m\n0012 2019-01-13T06 1234.5\nALIC 2019-02-01 -3\n",
      "station time height\n0012 2019-01-13T06 1234,5\nALIC 2019-02-01 -3\n",
      ("\"station\" \"time\" \"height\"\n\"1\" \"0012\" \"2019-01-13 06:00\" 1234.5\n\"2\" \"ALIC\" \"2019-02-01\" "
       "-3\n")};
  for (const std::string& file : files) EXPECT_EQ(format_table(read_csv_text(file)), expected_table) << file;
  EXPECT_EQ(format_table(read_csv_text("date time x\n2019-01-13 06:00 1\n")),
            "date time: 2019-01-13T00:00:00Z\ntime text: 06:00\nx number: 1\n");
  EXPECT_EQ(format_table(read_csv_text("a b\n1,5 2,5\n3,5 4,5\n")), "a number: 1.5|3.5\nb number: 2.5|4.5\n");
  expect_substrings(capture_csv_error("a b\n1 2\n3 4\n5\n"), {"line 4", "1 cells"});
}

TEST_F(Csv, SpacesWithinCellsAreNotDelimiters) {
  EXPECT_EQ(format_table(read_csv_text("station name\nNew York\n")), "station name text: New York\n");
  EXPECT_EQ(format_table(read_csv_text("start time\n2019-01-13 06:00\n")), "start time time: 2019-01-13T06:00:00Z\n");
  EXPECT_EQ(format_table(read_csv_text("my id,my note\nA,1 2 3\n")), "my id text: A\nmy note text: 1 2 3\n");
}

TEST_F(Csv, RejectsAFileWithoutHeader) {
  for (const char* file : {"ST01,2021-03-01T12:15,5.5\nST01,2021-03-02T12:15,6.5\n", "ALIC,5,18\nDARW,6,19\n",
                           "ALIC;5,5\nDARW;6,5\n", "ALIC 5.5 18\nDARW 6.5 19\n", "1.5 2\n3 4\n",
                           "ALIC,NA\nALIC,2\nALIC,3\n", "ALIC,5,18\nDARW,6.5,19\nPERT,7,20\n"}) {
    expect_substrings(capture_csv_error(file), {"line 1", "no header"});
  }
  for (const char* file :
       {"station,850,700\nA,1,2\n", "country,2019,2020\nA,1,2\n", "city,0,1\nA,1.5,2.5\n", "x,0.5,1.5\n1,2,3\n"}) {
    EXPECT_EQ(read_csv_text(file).rows(), 1U) << file;
  }
}

TEST_F(Csv, HeaderDeclaresUnits) {
  for (const char* file :
       {"pwv (cm),t [°C],z (GNSS),u (10 m)\n1,2,3,4\n", "pwv (cm) t [°C] z(GNSS) u(10m)\n1 2 3 4\n"}) {
    const Table table = read_csv_text(file);
    EXPECT_EQ(table.at("PWV").name, "pwv (cm)");
    EXPECT_EQ(table.at("pwv").units, "cm");
    EXPECT_EQ(table.at("t").units, "°C");
    EXPECT_EQ(table.columns[2].units + table.columns[3].units, "");
    EXPECT_EQ(table.find("z"), nullptr);
  }
  EXPECT_EQ(read_csv_text("pwv (cm),pwv (mm)\n1,10\n").find("pwv"), nullptr);
}

TEST_F(Csv, CompactDatesAreTimesOnRequest) {
  const std::string file = "t\n20200229\n2020022906\n202002290630\n20200229063015\n20200229 06:30\n20200229.0\nNA\n";
  EXPECT_EQ(read_csv_text(file, make_column_options("t", kTime)).at("t").text(3), "2020-02-29T06:30:15Z");
  std::vector<double> seconds = read_csv_text(file, make_column_options("t", kTime)).at("t").values;
  seconds.pop_back();
  for (double& value : seconds) value -= 1582934400;
  EXPECT_EQ(seconds, (std::vector<double>{0, 21600, 23400, 23415, 23400, 0}));
  EXPECT_EQ(format_table(read_csv_text("t\n20200229\n")), "t number: 20200229\n");
  for (const std::string cell : {"20190229", "1801010112", "2020013", "202001012560"}) {
    expect_substrings(capture_csv_error("t\n" + cell + "\n", make_column_options("t", kTime)), {cell, "not a time"});
  }
}

TEST_F(Csv, DetectsGzipByContent) {
  EXPECT_EQ(format_table(read_table(write_gzip("compressed.csv", canonical_csv))), expected_table);
  EXPECT_EQ(format_table(read_table(directory.write_file("plain.csv.gz", canonical_csv))), expected_table);
}

TEST_F(Csv, RejectsTruncatedGzip) {
  const std::string path = write_gzip("partial.csv.gz", make_large_csv());
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 100);
  expect_substrings(capture_read_error(path), {"partial.csv.gz", "is truncated"});
}

TEST_F(Csv, QuotedCellsContainDelimitersQuotesAndLineEnds) {
  EXPECT_EQ(format_table(read_csv_text("name,x\n\"a,b\",1\n\"say \"\"hi\"\"\",2\n\"two\nlines\",3\n6\" dish,4\n")),
            "name text: a,b|say \"hi\"|two\nlines|6\" dish\nx number: 1|2|3|4\n");
}

TEST_F(Csv, MissingValuesKeepTheirRows) {
  for (const std::string missing_label : {"", "NA", "NaN", "nan", "n/a", "NULL", "#N/A"}) {
    std::string file = "s,t,x,n\nA,2019-01-01,1,1\n";
    for (int cell = 0; cell < 3; ++cell) file += missing_label + ',';
    EXPECT_EQ(format_table(read_csv_text(file + "2\n")),
              "s text: A|\nt time: 2019-01-01T00:00:00Z|\nx number: 1|\nn number: 1|2\n");
  }
}

TEST_F(Csv, IdentifiersRemainTextUnlessNumbersAreRequested) {
  const std::string file = "a,b,c\n12,1E03,9007199254740993\n0012,2E01,1\n";
  EXPECT_EQ(format_table(read_csv_text(file)), "a text: 12|0012\nb text: 1E03|2E01\nc text: 9007199254740993|1\n");
  EXPECT_EQ(format_table(read_csv_text(file, make_column_options("a", kNumber))), "a number: 12|12\n");
}

TEST_F(Csv, ThousandsSeparatorsRequireAnUnambiguousCell) {
  EXPECT_EQ(format_table(read_csv_text("h,x\n\"1,611\",2.5\n4,3\n", make_column_options("h", kNumber))),
            "h number: 1611|4\n");
  EXPECT_EQ(format_table(read_csv_text("h;x\n1,611;2,5\n4;3\n", make_column_options("h", kNumber))),
            "h number: 1.611|4\n");
  expect_substrings(capture_csv_error("h,x\n4,3\n\"1,611\",2\n", make_column_options("h", kNumber)),
                    {"line 3", "'1,611'", "thousands"});
}

TEST_F(Csv, AmbiguousDatesRequireDateOrder) {
  const std::string file = "time,x\n01/01/2024,1\n01/02/2024,2\n";
  expect_substrings(capture_csv_error(file, make_column_options("time", kTime)),
                    {"line 3", "'01/02/2024'", "--date-order dmy|mdy"});
  EXPECT_EQ(read_csv_text(file, make_column_options("time", kTime, DateOrder::kDayFirst)).at("time").text(1),
            "2024-02-01T00:00:00Z");
  EXPECT_EQ(read_csv_text(file, make_column_options("time", kTime, DateOrder::kMonthFirst)).at("time").text(1),
            "2024-01-02T00:00:00Z");
  EXPECT_EQ(read_csv_text(file).at("time").kind, kText);
}

TEST_F(Csv, RejectsInvalidAndAmbiguousTimes) {
  expect_substrings(capture_csv_error("t\n13/01/2024\n01/13/2024\n", make_column_options("t", kTime)),
                    {"line 3", "different order"});
  expect_substrings(capture_csv_error("t\n19/01/13\n", make_column_options("t", kTime)),
                    {"'19/01/13'", "four-digit year"});
  expect_substrings(capture_csv_error("t\n2019-02-29\n", make_column_options("t", kTime)),
                    {"'2019-02-29'", "not a time"});
  expect_substrings(capture_csv_error("t\n43831\n", make_column_options("t", kTime)), {"'43831'", "not a time"});
}

TEST_F(Csv, InvalidCellErrorReportsTheLine) {
  expect_substrings(capture_csv_error("Title\nname,pwv\n\"a\nb\",1\n\nc,12 mm\n", make_column_options("pwv", kNumber)),
                    {"pairs.csv, line 6", "column 'pwv'", "'12 mm'", "Correct it"});
  expect_substrings(capture_csv_error(make_large_csv() + "1,invalid\n", make_column_options("x", kNumber)),
                    {"line 150002", "'invalid'"});
}

TEST_F(Csv, InvalidRowErrorReportsTheLine) {
  expect_substrings(capture_csv_error(make_large_csv() + "7\n"), {"line 150002", "1 cells", "has 2"});
  expect_substrings(capture_csv_error("a,b\n1,2\n3,4\n5,6,7\n"), {"line 4", "3 cells"});
  expect_substrings(capture_csv_error("a,b\n1,2\n3,\"4\n5,6\n"), {"line 3", "quotes"});
  expect_substrings(capture_csv_error("a,b\nx,2\ny,4\nTotal,6\n"), {"line 4", "totals"});
}

TEST_F(Csv, SelectsColumnsByName) {
  const std::string file = "a,b,c\n1,unused,3\n";
  EXPECT_EQ(read_column_names(directory.write_file("names.csv", file)), (std::vector<std::string>{"a", "b", "c"}));
  EXPECT_EQ(format_table(read_csv_text(file, {.columns = {{"c"}, {"A"}, {"c", kText}}})),
            "c number: 3\na number: 1\nc text: 3\n");
  EXPECT_EQ(format_table(read_csv_text(file, {.columns = {{"c", kText}}, .other_columns = true})),
            "a number: 1\nb text: unused\nc text: 3\n");
  expect_substrings(capture_csv_error(file, make_column_options("lat", kNumber)),
                    {"pairs.csv", "'lat'", "a, b, c", "--column NAME=COLUMN"});
  expect_substrings(capture_csv_error("a,a\n1,2\n", make_column_options("a", kNumber)), {"both named 'a'"});
}

TEST_F(Csv, ErrorsIdentifyUnsupportedFormats) {
  using std::string_literals::operator""s;
  expect_substrings(capture_csv_error("\xff\xfex\0\n\0"s), {"UTF-16", "UTF-8"});
  expect_substrings(capture_csv_error("CDF\x01\0\0"s), {"netCDF"});
  expect_substrings(capture_csv_error("PK\x03\x04\0"s), {"workbook"});
  expect_substrings(capture_csv_error(""), {"empty"});
  expect_substrings(capture_csv_error("1,2\n3,4\n"), {"line 1", "names the columns"});
  expect_substrings(capture_csv_error("PAR1\x15\0"s), {"Parquet", "read_parquet"});
  expect_substrings(capture_csv_error("PK\x03\x04\0xl/workbook.xml"s), {"Excel workbook (xlsx)", "as CSV"});
  expect_substrings(capture_csv_error("PK\x03\x04\0application/vnd.oasis.opendocument.spreadsheet"s), {"(ods)"});
  expect_substrings(capture_csv_error("\xd0\xcf\x11\xe0\0"s), {"(xls)"});
  expect_substrings(capture_csv_error("MATLAB 5.0 MAT-file\0"s), {"MAT-file", "-v7.3"});
  expect_substrings(capture_csv_error("[{\"a\": 1, \"b\": 2}]"), {"JSON"});
  EXPECT_EQ(format_table(read_csv_text("PAR1,GRIB\n1,2\n")), "PAR1 number: 1\nGRIB number: 2\n");
  expect_substrings(capture_read_error(directory / "absent.csv"), {"absent.csv", "No such file"});
  expect_substrings(capture_read_error(directory.get_path()), {"a directory"});
}

TEST_F(Csv, HeaderOnlyFileHasNoRows) { EXPECT_EQ(format_table(read_csv_text("a,b\n")), "a number: \nb number: \n"); }

TEST_F(Csv, ConcatenatesBlocksInOrder) {
  std::vector<double> expected(kLargeRowCount);
  std::iota(expected.begin(), expected.end(), 0.5);
  EXPECT_TRUE(read_csv_text(make_large_csv()).at("x").values == expected);
}

TEST_F(Csv, TextInTheLastRowMakesTheColumnText) {
  const Column id = read_csv_text(make_large_csv() + "ALIC,1\n").at("id");
  EXPECT_EQ(id.text(77'777), "77777");
  EXPECT_EQ(id.text(kLargeRowCount), "ALIC");
}

TEST_F(Csv, QuotedLineEndsDoNotSplitRecords) {
  std::string file = "note,x\n";
  for (int row = 0; row < kLargeRowCount; ++row) file += "\"a\n\"\"b\"\",\n\",1\n";
  const Column note = read_csv_text(file).at("note");
  EXPECT_EQ(note.values.size(), kLargeRowCount);
  EXPECT_EQ(note.labels, std::vector<std::string>{"a\n\"b\",\n"});
}

// The expected values were computed with pandas.
TEST_F(Csv, ReadsRealTables) {
  const auto pairs = get_shared_data_path("pwv/pairs/gmao_vs_ngl_zwd_western_us_2019.csv.gz");
  const auto levels = get_shared_data_path("zwd/tables/raob_2020_levels.csv.gz");
  if (!exists(pairs) || !exists(levels)) GTEST_SKIP() << "needs " << pairs << " and " << levels;
  const Table table = read_table(pairs);
  EXPECT_EQ(table.rows(), 32429);
  EXPECT_EQ(table.at("station").labels.size(), 1190);
  const std::vector<double>& delays = table.at("gnss_zwd_mm").values;
  EXPECT_NEAR(std::reduce(delays.begin(), delays.end()), 2899139.6, 1e-3);
  const Table soundings = read_table(levels);
  EXPECT_EQ(std::ranges::count(soundings.at("station").labels, "02365"), 1);
  EXPECT_EQ(std::ranges::count_if(soundings.at("t_degc").values, [](double value) { return std::isnan(value); }), 589);
}

}  // namespace
}  // namespace tropofit::test
