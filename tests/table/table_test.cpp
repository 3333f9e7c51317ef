// Tests date parsing, table writing, file utilities and synthetic tables.
#include <rapidcheck.h>
#include <sys/resource.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <ctime>
#include <set>

#include "atmosphere/empirical.hpp"
#include "base/file_io.hpp"
#include "table/assertions.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using enum ColumnKind;

const std::vector<std::string> file_names{"out.h5", "out.csv", "out.csv.gz"};

std::ptrdiff_t count_files(const TemporaryDirectory& directory) {
  return std::distance(std::filesystem::directory_iterator(directory.get_path()), {});
}

TEST(Calendar, MatchesReferenceDates) {
  EXPECT_EQ(parse_iso_time("1970-01-02"), 86400);
  EXPECT_EQ(parse_iso_time("1969-12-31T23:59:59.25Z"), -0.75);
  EXPECT_EQ(parse_iso_time("2000-03-01"), (30 * 365 + 7 + 31 + 29) * 86400);
  EXPECT_EQ(parse_iso_time("1970-01-01T05:30+05:30"), 0);
  EXPECT_EQ(parse_iso_time("1970-01-01 24:00"), 86400);
  EXPECT_EQ(parse_time("2 Jan 1970 12:30 pm", DateOrder::kUnknown), 86400 + 45000);
  EXPECT_EQ(format_time(-0.75), "1969-12-31T23:59:59.25Z");
  EXPECT_EQ(compute_day_of_year(*parse_iso_time("2019-01-01")), 1);
  EXPECT_EQ(compute_day_of_year(*parse_iso_time("2020-12-31T18:00")), 366.75);
  EXPECT_TRUE(std::isnan(compute_day_of_year(kNaN)));
}

TEST(Calendar, RejectsInvalidTimes) {
  for (const char* text : {"", "2019", "20190113", "1900-02-29", "2019-13-01", "2019-01-01T25:00", "2019-01-01T10:60",
                           "2019-01-01 10:00 EST", "01/02/2019", "2019-01-01x"}) {
    EXPECT_FALSE(parse_time(text, DateOrder::kUnknown)) << text;
  }
}

TEST(Calendar, AgreesWithTheCLibrary) {
  EXPECT_TRUE(rc::check([] {
    const auto time = *rc::gen::resize(100, rc::gen::inRange<std::time_t>(-4'000'000'000, 8'000'000'000));
    std::tm fields{};
    gmtime_r(&time, &fields);
    const auto format_with_strftime = [&](const char* format) {
      std::string text(40, '\0');
      text.resize(std::strftime(text.data(), text.size(), format, &fields));
      return text;
    };
    const auto seconds = static_cast<double>(time);
    RC_ASSERT(format_time(seconds) == format_with_strftime("%FT%TZ"));
    RC_ASSERT(parse_iso_time(format_with_strftime("%F %T")).value_or(kNaN) == seconds);
    RC_ASSERT(parse_time(format_with_strftime("%d.%m.%Y %T"), DateOrder::kDayFirst).value_or(kNaN) == seconds);
    RC_ASSERT(parse_time(format_with_strftime("%m/%d/%Y %I:%M:%S %p"), DateOrder::kMonthFirst).value_or(kNaN) ==
              seconds);
    RC_ASSERT(parse_time(format_with_strftime("%B %d, %Y %T"), DateOrder::kUnknown).value_or(kNaN) == seconds);
    RC_ASSERT(std::floor(compute_day_of_year(seconds)) == fields.tm_yday + 1);
  }));
}

TEST(FindName, PrefersExactMatchAndRejectsAmbiguousMatches) {
  EXPECT_EQ(find_name({"T", "t"}, "t"), 1);
  EXPECT_EQ(find_name({"lon", "Lat"}, "LAT"), 1);
  EXPECT_FALSE(find_name({"Lat", "LAT"}, "lat"));
}

Table make_edge_case_table() {
  return {{{"station", kText, {0, 1, kNaN, 2}, {"0012", "a,\"b\"\n", "NA"}},
           {"time", kTime, {1547359200.5, 0, kNaN, -86400}},
           {.name = "mm/day", .values = {0.1, 1e300, kNaN, 5e-324}},
           {.name = "single", .values = {0.1F, 1e6F, kNaN, -2}, .storage = Storage::kFloat32},
           {.name = "count", .values = {1, -2, kNaN, 5e9}, .storage = Storage::kInteger}}};
}

TEST(WriteTable, CsvMatchesExpectedText) {
  const TemporaryDirectory directory;
  write_table(make_edge_case_table(), directory / "out.csv");
  EXPECT_EQ(read_file(directory / "out.csv"),
            "station,time,mm/day,single,count\n0012,2019-01-13T06:00:00.5Z,0.1,0.1,1\n"
            "\"a,\"\"b\"\"\n\",1970-01-01T00:00:00Z,1e+300,1000000,-2\n\"\",,,,\n"
            "\"NA\",1969-12-31T00:00:00Z,5e-324,-2,5000000000\n");
}

TEST(WriteTable, TablesRoundTrip) {
  const TemporaryDirectory directory;
  for (const Table& table : {make_edge_case_table(), simulate("zwd", 20'000), simulate("pwv", 1)}) {
    for (const std::string& name : file_names) {
      write_table(table, directory / name);
      EXPECT_TRUE(format_table(read_table(directory / name)) == format_table(table))
          << name << ", " << table.rows() << " rows";
    }
  }
  EXPECT_TRUE(read_file(directory / "out.csv.gz").starts_with("\x1f\x8b"));
  EXPECT_EQ(count_files(directory), 3);
}

TEST(WriteTable, EmptyTableKeepsColumnNames) {
  const TemporaryDirectory directory;
  const Table table = simulate("pwv", 0);
  for (const std::string& name : file_names) {
    write_table(table, directory / name);
    EXPECT_EQ(read_table(directory / name).names(), table.names());
  }
}

TEST(WriteTable, ArbitraryTextAndNumbersRoundTrip) {
  const TemporaryDirectory directory;
  EXPECT_TRUE(rc::check([&] {
    const auto character = rc::gen::elementOf(std::string("aNA01 ,;|\t\r\n\"'=+-@#."));
    const auto labels = *rc::gen::container<std::set<std::string>>(
        rc::gen::scale(0.1, rc::gen::nonEmpty(rc::gen::container<std::string>(character))));
    Table table{{{"label", kText, {}, {labels.begin(), labels.end()}}, {"x"}}};
    for (std::size_t row = 0; row < labels.size(); ++row) {
      table.columns[0].values.push_back(static_cast<double>(row));
      table.columns[1].values.push_back(std::ldexp(*rc::gen::arbitrary<double>(), *rc::gen::inRange(-300, 300)));
    }
    for (const std::string& name : file_names) {
      write_table(table, directory / name);
      const Table loaded = read_table(directory / name, {.columns = {{"label", kText}, {"x", kNumber}}});
      RC_ASSERT(format_table(loaded) == format_table(table));
      RC_ASSERT(loaded.columns[1].values == table.columns[1].values);
    }
  }));
}

TEST(WriteTable, EscapesFormulas) {
  const TemporaryDirectory directory;
  const Table table{
      {{"=name", kText, {0, 1, 2, 3}, {"=1+1", "+A1", "-B2", "@SUM(A1)"}}, {"x", kNumber, {-1, 2, 3, 4}}}};
  write_table(table, directory / "out.csv");
  EXPECT_EQ(read_file(directory / "out.csv"), "'=name,x\n'=1+1,-1\n'+A1,2\n'-B2,3\n'@SUM(A1),4\n");
  EXPECT_EQ(format_table(read_table(directory / "out.csv")), format_table(table));
}

TEST(WriteTable, RejectsInvalidPaths) {
  const TemporaryDirectory directory;
  expect_substrings(capture_input_error([] { check_table_ending("out.xlsx"); }), {"out.xlsx", ".h5", ".csv"});
  std::filesystem::create_directory(directory / "directory.csv");
  expect_substrings(capture_input_error([&] { write_table(make_edge_case_table(), directory / "directory.csv"); }),
                    {"directory.csv", "a directory"});
}

/// Writes under a file size limit, which simulates a full disk. Exits with 0 if every write fails and leaves the
/// existing file unchanged.
[[noreturn]] void write_to_full_disk() {
  bool is_success = true;
  {
    const TemporaryDirectory directory;
    const Table table = simulate("pwv", 20'000);
    const rlimit limit{50'000, 50'000};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    for (const std::string& name : file_names) {
      try {
        write_table(table, directory.write_file(name, "existing"));
      } catch (const Error& error) {
        is_success &= std::string_view(error.what()).ends_with(name + ": File too large");
      }
      is_success &= read_file(directory / name) == "existing";
    }
    is_success &= count_files(directory) == 3;
  }
  std::_Exit(is_success ? 0 : 1);
}

TEST(WriteTable, FullDiskPreservesTheExistingFile) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(write_to_full_disk(), testing::ExitedWithCode(0), "");
}

TEST(Files, CreatesDirectoriesAndComputesXxh3Checksums) {
  const TemporaryDirectory directory;
  write_text_atomically(directory / "new/empty", "");
  EXPECT_EQ(compute_file_checksum(directory / "new/empty"), "xxh3:2d06800538d394c2");
  const std::string long_text(300'000, 'x');
  EXPECT_NE(compute_file_checksum(directory.write_file("a", long_text + 'a')),
            compute_file_checksum(directory.write_file("b", long_text + 'b')));
  EXPECT_EQ(get_source_file("pairs.h5:/obs/2019"), "pairs.h5");
}

TEST(Describe, ReportsKindRangeUnitsAndMissing) {
  EXPECT_EQ(describe({{{.name = "pwv", .values = {3, kNaN, 1.5}, .units = "mm"}, {"site", kText, {0, 0, 0}, {"A"}}}}),
            "pwv   number  1.5 to 3 mm, 1 missing\nsite  text    1 distinct, such as 'A'\n");
}

TEST(Empirical, MatchesReferenceValues) {
  EXPECT_NEAR(compute_saturation_pressure(293.15), 23.39, 0.02);  // The steam table's value at 20 C.
  EXPECT_NEAR(compute_saastamoinen_zwd(10, 251), 2.277 * 5.05 * 10, 1e-9);
  EXPECT_NEAR(compute_askne_nordius_zwd(10, 270, 3), 103.55, 0.01);
  EXPECT_NEAR(compute_zwd_per_pwv(270), 6.524, 0.001);
}

double compute_rms_difference(const Table& table, const char* first_name, const char* second_name) {
  double sum = 0;
  const std::vector<double>& second_values = table.at(second_name).values;
  for (std::size_t row = 0; const double value : table.at(first_name).values) {
    sum += std::pow(value - second_values[row++], 2);
  }
  return std::sqrt(sum / static_cast<double>(table.rows()));
}

TEST(Simulate, HasTheRecipesColumnsAndPlausibleErrors) {
  using Names = std::vector<std::string>;
  const Table pwv = simulate("pwv", 5000);
  const Table zwd = simulate("zwd", 5000);
  EXPECT_EQ(pwv.names(), (Names{"lat", "lon", "height", "doy", "modis_pwv", "gnss_pwv", "time", "station"}));
  EXPECT_EQ(zwd.names(), (Names{"doy", "lat", "lon", "height", "es", "ts", "zwd", "time", "station", "source", "pwv",
                                "tm", "zwd_saastamoinen", "zwd_askne_nordius", "zwd_rule", "zwd_gpt3"}));
  for (const Table* table : {&pwv, &zwd}) {
    EXPECT_EQ(table->rows(), 5000);
    EXPECT_EQ(describe(*table).find("missing"), std::string::npos);
    EXPECT_NEAR(table->at("doy").values[4000], compute_day_of_year(table->at("time").values[4000]), 1e-4);
  }
  EXPECT_NEAR(compute_rms_difference(pwv, "modis_pwv", "gnss_pwv"), 6, 4);
  EXPECT_NEAR(compute_rms_difference(zwd, "zwd_saastamoinen", "zwd"), 35, 25);
  expect_substrings(capture_input_error([] { simulate("ztd", 1); }), {"'ztd'", "pwv or zwd"});
}

TEST(Simulate, DependsOnTheSeedButNotOnThreads) {
  const tbb::global_control parallelism_limit(tbb::global_control::max_allowed_parallelism, 5);
  for (const char* recipe : {"pwv", "zwd"}) {
    const auto simulate_with_threads = [&](int thread_count, int seed) {
      return format_table(tbb::task_arena(thread_count).execute([&] { return simulate(recipe, 10'000, seed); }));
    };
    EXPECT_TRUE(simulate_with_threads(1, 7) == simulate_with_threads(5, 7));
    EXPECT_FALSE(simulate_with_threads(1, 7) == simulate_with_threads(1, 8));
  }
}

}  // namespace
}  // namespace tropofit::test
