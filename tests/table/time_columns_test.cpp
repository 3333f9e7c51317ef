// Tests separate date and time-of-day columns, and the conversion of compact dates in memory.
#include "table/time_columns.hpp"

#include <optional>
#include <string>
#include <utility>

#include "table/assertions.hpp"

namespace tropofit::test {
namespace {

/// Returns the first row's time, read through the same calls that the commands use.
std::string read_first_time(const std::string& content, const std::string& time_name) {
  const TemporaryDirectory directory;
  const std::string path = directory.write_file("table.csv", content);
  const Table table = read_table(path, {.columns = make_time_requests(read_column_names(path), time_name, true)});
  const std::optional<Column> assembled = assemble_time_column(table, time_name, DateOrder::kUnknown);
  return (assembled ? *assembled : table.at(time_name)).text(0);
}

TEST(TimeColumns, PairsDateAndTimeOfDayByConventionalNames) {
  for (const char* content :
       {"date,time\n2019-01-13,06:30\n", "Time,Date\n6:30 AM,13.01.2019\n", "date,time\n20190113,0630\n",
        "date,time\n20190113,630\n", "date,time (UTC)\n2019-01-13,06:30:00\n", "date,hour\n2019-01-13,6.5\n",
        "date,hour,minute\n2019-01-13,06,30\n", "yyyymmdd,hhmmss\n20190113,63000\n",
        "date,time\n2019-01-13,14:30+08:00\n"}) {
    EXPECT_EQ(read_first_time(content, "time"), "2019-01-13T06:30:00Z") << content;
  }
  EXPECT_EQ(read_first_time("date,time\n2019-01-13,06:30\n", "date"), "2019-01-13T06:30:00Z");
  EXPECT_EQ(read_first_time("d,c\n2019-01-13,06:30\n", "d,c"), "2019-01-13T06:30:00Z");
}

TEST(TimeColumns, CompleteTimesAreNotExtended) {
  EXPECT_EQ(read_first_time("date,time\n2000-01-01,2019-01-13T06:30\n", "time"), "2019-01-13T06:30:00Z");
  EXPECT_EQ(read_first_time("date,hour\n2019-01-13T06:30,6\n", "date"), "2019-01-13T06:30:00Z");
  EXPECT_EQ(read_first_time("date,time\n2019-01-13,morning\n", "date"), "2019-01-13T00:00:00Z");
  EXPECT_EQ(read_first_time("date,time\n2019-01-13,\n2019-01-13,06:00\n", "time"), "");
}

TEST(TimeColumns, RejectsInvalidAndAmbiguousTimesOfDay) {
  expect_substrings(
      capture_input_error([] { read_first_time("date,time\n2019-01-13,06:30\n2019-01-13,25:00\n", "time"); }),
      {"column 'time', data row 2", "'25:00'"});
  // Ambiguous: 00:15 or 06:00.
  expect_substrings(capture_input_error([] { read_first_time("d,c\n2019-01-13,0.25\n", "d,c"); }),
                    {"column 'c'", "times of day"});
  // Ambiguous: 02:16:00 or 06:00.
  expect_substrings(capture_input_error([] { read_first_time("d,c\n2019-01-13,21600\n", "d,c"); }),
                    {"column 'c'", "times of day"});
}

TEST(TimeColumns, CompactDatesInMemoryAreConverted) {
  const Table table{{{.name = "t", .values = {20200101, 202001011200, kNaN}}}};
  EXPECT_EQ(format_table({{*assemble_time_column(table, "t", DateOrder::kUnknown)}}),
            "t time: 2020-01-01T00:00:00Z|2020-01-01T12:00:00Z|\n");
}

}  // namespace
}  // namespace tropofit::test
