// Tests `write_zwd_table` on files, directories and archives, and the row storage in `ZwdRows`.
#include <rapidcheck.h>

#include <set>

#include "sources/soundings/zwd_rows.hpp"
#include "support/soundings.hpp"
#include "tropofit/sweep.hpp"

namespace tropofit::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using ZwdTable = SoundingFixture;

TEST_F(ZwdTable, ReadsADirectoryInOrderWithAnyNumberOfThreads) {
  fs::create_directories(directory.get_path() / "b");
  create_archive_file(directory / "a.zip",
                      {{"any name", format_daily_soundings(2, "XXM0000000A")}, {"__MACOSX/._any name", "metadata"}});
  create_archive_file(directory / "b/b.gz", {{"b", format_daily_soundings(30, "XXM0000000B")}});
  fs::rename(directory / "b/b.gz", directory / "b/no extension");
  static_cast<void>(directory.write_file(
      "c.txt", format_daily_soundings(5, "XXM0000000C") + format_daily_soundings(3, "XXM0000000A")));
  static_cast<void>(directory.write_file(".DS_Store", "metadata"));
  const std::string readme_path = directory.write_file("readme.txt", "About these files.\n");
  options.gpt3 = directory.write_file("gpt3_5.grd", format_gpt3_grid(36));
  for (const int thread_count : {1, 4}) {
    options.threads = thread_count;
    run_on_files({directory.get_path()});
    EXPECT_THAT(table.at("station").labels, ElementsAre("XXM0000000A", "XXM0000000B", "XXM0000000C"));
    EXPECT_EQ(counts.summary(),
              "       40 soundings read from 4 files\n"
              "       38 kept\n"
              "        2 dropped: the same station and time as an earlier one\n"
              "        1 file(s) skipped: unrecognised format\n");
    EXPECT_THAT(messages, HasSubstr("skipped " + readme_path));
  }
  EXPECT_THAT(capture_input_error([&] { run_on_files({directory / "c.txt", readme_path}); }),
              HasSubstr("readme.txt is not IGRA text"));
  EXPECT_THAT(capture_input_error([&] { run_on_files({directory / "absent"}); }), HasSubstr("absent: No such file"));
}

TEST_F(ZwdTable, KeepsTruncatedDataButDiscardsCorruptArchives) {
  const std::string valid_file = directory.write_file("valid", format_daily_soundings(1));
  std::string text;
  for (int station = 0; station < 400; ++station) {
    SyntheticSounding sounding({1001.0 + station / 20.0, 290 + station / 40.0});
    sounding.station = fmt::format("XXM1{:07}", station);
    text += sounding.format_igra();
  }
  for (const std::string extension : {".gz", ".zip", ".tar.gz"}) {
    std::string bytes = read_file(create_archive_file(directory / ("complete" + extension), {{"member", text}}));
    bytes.erase(extension == ".zip" ? bytes.size() : bytes.find_last_not_of('\0') + 2);
    run_on_files({valid_file, directory.write_file("partial", bytes.substr(0, bytes.size() * 3 / 4))});
    EXPECT_GT(counts.kept, 200U) << extension;
    EXPECT_EQ(counts.broken_files, 1U);
    EXPECT_THAT(messages, HasSubstr("partial is truncated"));

    bytes = read_file(directory / ("complete" + extension));
    bytes[bytes.find_last_not_of('\0') / 2] ^= 4;
    run_on_files({valid_file, directory.write_file("corrupt", bytes)});
    EXPECT_EQ(counts.kept, 1U) << extension;
    EXPECT_THAT(messages, HasSubstr("all of its data is discarded"));
  }
}

TEST_F(ZwdTable, DiscardsOnlyTheCorruptMember) {
  const auto make_gzip_member = [&](const std::string& station) {
    std::string bytes =
        read_file(create_archive_file(directory / "one.gz", {{"one", format_daily_soundings(9, station)}}));
    return bytes.erase(bytes.find_last_not_of('\0') + 3);
  };
  std::string corrupt_member = make_gzip_member("XXM0000000C");
  corrupt_member[corrupt_member.size() - 6] ^= 1;  // Flips a bit of the checksum.
  for (const std::string extension : {".zip", ".tar", ".tar.gz"}) {
    run_on_files({create_archive_file(directory / ("all" + extension),
                                      {{"a.gz", make_gzip_member("XXM0000000A")},
                                       {"b.gz", make_gzip_member("XXM0000000B").substr(0, 40)},
                                       {"c.gz", corrupt_member},
                                       {"d.gz", make_gzip_member("XXM0000000D") + make_gzip_member("XXM0000000E")}})});
    EXPECT_THAT(table.at("station").labels, ElementsAre("XXM0000000A", "XXM0000000D", "XXM0000000E")) << extension;
    EXPECT_EQ(counts.kept, 27U);
    EXPECT_THAT(messages, testing::AllOf(HasSubstr(":b.gz is truncated"), HasSubstr(":c.gz is corrupt")));
  }
}

TEST_F(ZwdTable, RejectsMixedHeightDatums) {
  const Options linear_options{.recipe = "zwd", .models = {"mlr"}};
  run_on_text(format_daily_soundings(30));
  const Model sea_level_model = train(table, linear_options).models[0].model;
  sea_level_model.save(directory / "model.h5");
  EXPECT_EQ(sea_level_model.predict(table).values.size(), 30U);
  options.gpt3 = directory.write_file("grid", format_gpt3_grid(36));
  run_on_text(format_daily_soundings(30));
  EXPECT_THAT(capture_input_error([&] { return Model::load(directory / "model.h5").predict(table); }),
              HasSubstr("is 'sea level', but the table's is 'ellipsoid'"));
  Column& datum = *std::ranges::find(table.columns, "height_datum", &Column::name);
  datum.labels.emplace_back("sea level");
  datum.values[0] = 1;
  EXPECT_THAT(capture_input_error([&] { train(table, linear_options); }), HasSubstr("from both"));
}

TEST_F(ZwdTable, FiltersByPeriodAndStationCoverage) {
  const std::string text = format_daily_soundings(10) + format_daily_soundings(4, "XXM00000002");
  options.min_coverage = 0.5;
  run_on_text(text);
  EXPECT_EQ(get_drop_count("its station has too few"), 4U);
  options.from = "2020-03-02", options.to = "2020-03-04";
  run_on_text(text);
  EXPECT_THAT(table.at("doy").values, ElementsAre(62.5, 63.5, 64.5, 62.5, 63.5, 64.5));
  EXPECT_EQ(get_drop_count("outside the period"), 8U);
  options.min_coverage = 50;
  EXPECT_THAT(capture_error_for_text(text), HasSubstr("--min-coverage is 50"));
}

TEST_F(ZwdTable, CreatesNoOutputWithoutAUsableSounding) {
  options.from = "2021-01-01";
  const std::string input = directory.write_file("input", format_daily_soundings(2));
  EXPECT_THAT(capture_input_error([&] { write_zwd_table({input}, directory / "new/table.h5", options); }),
              HasSubstr("2 dropped: outside the period"));
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.get_path()), {}), 1);
}

TEST_F(ZwdTable, IsValidInputForSweepAndEvaluate) {
  options.gpt3 = directory.write_file("grid", format_gpt3_grid(36));
  run_on_text(format_daily_soundings(30));
  const Results sweep_results = sweep(table, {.recipe = "zwd", .to = "2020-03-20", .models = {"mlr"}});
  const Results evaluation_results =
      evaluate(table, {{"mlr", sweep_results.models[0].model}}, {.from = "2020-03-21", .by = {"source"}});
  std::vector<std::string> scored_models;
  for (const ScoreRow& row : evaluation_results.scores) {
    if (row.group == "source=radiosonde" && row.scores.n == 10) scored_models.push_back(row.model);
  }
  EXPECT_THAT(scored_models, ElementsAre("zwd_gpt3", "zwd_saastamoinen", "zwd_askne_nordius", "zwd_rule", "mlr"));
}

TEST(ZwdRows, DropDuplicatesInAnyNumberOfPasses) {
  const TemporaryDirectory directory;
  EXPECT_TRUE(rc::check([&](const std::vector<std::pair<bool, std::uint8_t>>& keys) {
    SpillFile spill_file(directory / "table.csv");
    std::vector lists(1, sources::SpilledRowList(spill_file));
    std::set<std::pair<bool, int>> unique_keys;
    std::vector<double> expected;
    for (std::size_t index = 0; index < keys.size(); ++index) {
      const auto [is_first_station, time] = keys[index];
      lists[0].add_row(
          {{.time = 1.0 * (time % 16), .zwd = static_cast<double>(index)}, is_first_station ? "A" : "B", "radiosonde"});
      if (unique_keys.emplace(is_first_station, time % 16).second) expected.push_back(static_cast<double>(index));
    }
    lists[0].flush();
    sources::ZwdRows rows(std::move(lists));
    RC_ASSERT(rows.drop_duplicates(*rc::gen::inRange(1, 50)) == keys.size() - expected.size());
    rows.write(directory / "table.h5", nullptr);
    RC_ASSERT(read_table(directory / "table.h5").at("zwd").values == expected);
  }));
}

TEST(ZwdRows, AreWrittenInBlocksToEitherFormat) {
  const TemporaryDirectory directory;
  constexpr int kRowCount = 140'000;
  SpillFile spill_file(directory / "table.csv");
  std::vector lists(1, sources::SpilledRowList(spill_file));
  for (int row = 0; row < kRowCount; ++row) {
    lists[0].add_row({{.time = 1.0 * row, .ts = 280}, fmt::format("S{}", row), "radiosonde"});
  }
  const auto checkpoint = lists[0].get_checkpoint();
  for (int row = 0; row < kRowCount; ++row) lists[0].add_row({{}, "discarded", "radiosonde"});
  EXPECT_EQ(lists[0].roll_back(checkpoint), kRowCount);
  lists[0].flush();
  const sources::ZwdRows rows(std::move(lists));
  for (const char* name : {"table.h5", "table.csv.gz"}) {
    rows.write(directory / name, nullptr);
    const Table table = read_table(directory / name);
    ASSERT_EQ(table.rows(), kRowCount);
    for (const int row : {0, 65'535, 65'536, kRowCount - 1}) {
      EXPECT_EQ(table.at("time").values[row], row);
      EXPECT_EQ(table.at("station").text(row), fmt::format("S{}", row));
    }
  }
}

}  // namespace
}  // namespace tropofit::test
