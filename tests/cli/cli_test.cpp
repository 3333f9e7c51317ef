// End-to-end tests of the command-line program.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>
#include <set>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"
#include "table/archive.hpp"
#ifdef TROPOFIT_HAS_SOURCES
#include <proj.h>

#include "support/granules.hpp"
#endif

namespace tropofit::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Cli : public testing::Test {
 protected:
  struct CommandResult {
    int status;
    std::string output;
  };

  void SetUp() override { ASSERT_EQ(run_command("simulate --recipe pwv --rows 400 -o t.h5").status, 0); }

  /// Runs the program in the temporary directory, with all GPUs hidden.
  CommandResult run_command(const std::string& arguments, const std::string& environment = "") {
    const std::string command = "cd '" + working_directory.get_path().string() + "' && " + environment +
                                " CUDA_VISIBLE_DEVICES= '" TROPOFIT_PROGRAM "' " + arguments + " >'" +
                                (log_directory_ / "log") + "' 2>&1";
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): users run it from a shell.
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(log_directory_ / "log")};
  }

  std::string run_successfully(const std::string& arguments) {
    const CommandResult result = run_command(arguments);
    EXPECT_EQ(result.status, 0) << arguments << '\n' << result.output;
    return result.output;
  }

  [[nodiscard]] std::set<std::string> list_files() const {
    std::set<std::string> names;
    for (const auto& entry : fs::recursive_directory_iterator(working_directory.get_path())) {
      names.insert(entry.path().lexically_relative(working_directory.get_path()));
    }
    return names;
  }

  TemporaryDirectory working_directory;
  const std::string sweep_command = "sweep t.h5 --recipe pwv --hidden 2 --epochs 5 --trees 2,4 --spread 0.1 ";

 private:
  TemporaryDirectory log_directory_;
};

TEST_F(Cli, RejectsLikelyArgumentMistakes) {
  run_successfully("train t.h5 --recipe pwv --model mlr -o m.h5");
  run_successfully("predict m.h5 t.h5 -o out/predictions.h5 --column gnss_pwv=absent");
  const std::string table = read_file(working_directory / "out/predictions.h5");
  for (const auto& [arguments, expected_message] :
       {std::pair("evaluate out/predictions.h5 m.h5 -o out --overwrite", "is an input"),
        {"sweep t.h5 --recipe pwv --column hieght=lat -o new", "no option, recipe or model uses a column 'hieght'"},
        {"predict m.h5 t.h5 --column height=absent -o new.h5", "--column height=absent: the table has no"},
        {"train t.h5 --recipe pwv --model mlr -o m.onnx", "tropofit export"}}) {
    const CommandResult result = run_command(arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_THAT(result.output, HasSubstr(expected_message));
  }
  EXPECT_EQ(read_file(working_directory / "out/predictions.h5"), table);
}

TEST_F(Cli, PredictListsTheDatasetsThatItSkips) {
  write_archive({.arrays = {{"x", {std::vector{1.0, 2.0, 4.0}}},
                            {"y", {std::vector{1.0, 2.0, 3.0}}},
                            {"levels", {std::vector{1.0, 2.0}}},
                            {"grid", {std::vector<double>(6), 2}}}},
                working_directory / "u.h5");
  run_successfully("train u.h5 --features x --target y --model mlr -o m.h5");
  EXPECT_THAT(run_successfully("predict m.h5 u.h5 -o out.h5"),
              HasSubstr("not columns of the table: grid (a 3 x 2 grid), levels"));
}

TEST_F(Cli, SweepWritesTheOutputDirectory) {
  const std::string text = run_successfully(sweep_command + "-o out");
  EXPECT_THAT(text, HasSubstr("device: cpu"));
  EXPECT_THAT(text, HasSubstr("because"));
  EXPECT_THAT(text, testing::ContainsRegex("original +modis_pwv"));
  EXPECT_THAT(list_files(),
              ElementsAre("out", "out/figures.json", "out/models", "out/models/bpnn.h5", "out/models/grnn.h5",
                          "out/models/mlr.h5", "out/models/rf.h5", "out/predictions.h5", "out/report.html",
                          "out/run.json", "out/scores.csv", "t.h5"));
  EXPECT_THAT(read_file(working_directory / "out/scores.csv"),
              testing::StartsWith("group,model,split,n,bias,std,rms,r,selected,spread,hidden,trees,mtry,min_leaf,"
                                  "tries,rounds,depth,learning_rate,random_cuts\nall,original,cv,"));
  const Table predictions = read_table(working_directory / "out/predictions.h5");
  EXPECT_THAT(predictions.names(), testing::UnorderedElementsAre("row", "fold", "grnn", "bpnn", "rf", "mlr"));
  const auto run_record = nlohmann::json::parse(read_file(working_directory / "out/run.json"));
  EXPECT_EQ(run_record["options"]["trees"], nlohmann::json({2, 4}));
  EXPECT_EQ(run_record["options"]["folds"], 10);
  EXPECT_EQ(run_record["rows"]["used"], predictions.rows());
  EXPECT_EQ(run_record["rows"]["dropped"]["outliers"], 400 - predictions.rows());
  EXPECT_EQ(run_record["models"]["bpnn"]["fits"].size(), 11U);
  EXPECT_THAT(run_record["input"]["checksum"].get<std::string>(), testing::StartsWith("xxh3:"));
}

TEST_F(Cli, ReplacesResultsOnlyWithOverwrite) {
  run_successfully(sweep_command + "-o out");
  const std::string scores = read_file(working_directory / "out/scores.csv");
  const std::string user_file = working_directory.write_file("out/notes.txt", "user content");
  const CommandResult rejected_run = run_command("sweep t.h5 --recipe pwv --models mlr -o out");
  EXPECT_EQ(rejected_run.status, 2);
  EXPECT_THAT(rejected_run.output, HasSubstr("--overwrite"));
  EXPECT_EQ(run_command(sweep_command + "--mtry 9 -o out --overwrite").status, 2);
  EXPECT_EQ(read_file(working_directory / "out/scores.csv"), scores);
  run_successfully("sweep t.h5 --recipe pwv --models mlr -o out --overwrite");
  EXPECT_FALSE(fs::exists(working_directory / "out/models/rf.h5"));
  EXPECT_EQ(read_file(user_file), "user content");
}

TEST_F(Cli, OverwriteKeepsFilesNotRecordedInRunJson) {
  const std::string command = "sweep t.h5 --recipe pwv --no-checks --folds 2 --overwrite ";
  run_successfully(command + "--models mlr -o out");
  const std::string model = working_directory.write_file("out/models/rf.h5", "user content");
  run_successfully(command + "--models mlr -o out");
  EXPECT_THAT(run_command(command + "--models rf --trees 2 -o out").output, HasSubstr("no run.json in out lists it"));
  EXPECT_EQ(read_file(model), "user content");
  EXPECT_TRUE(fs::exists(working_directory / "out/models/mlr.h5"));

  fs::create_directory(working_directory / "other");
  const std::string scores = working_directory.write_file("other/scores.csv", "user content");
  EXPECT_EQ(run_command(command + "--models mlr -o other").status, 2);
  EXPECT_EQ(read_file(scores), "user content");
}

TEST_F(Cli, OverwriteReplacesStoredAndInterruptedResults) {
  const std::string command = "sweep t.h5 --recipe pwv --no-checks --folds 2 --models mlr --overwrite -o ";
  const auto list_models = [&](const std::string& directory) {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(working_directory / (directory + "/models"))) {
      names.push_back(entry.path().filename());
    }
    return names;
  };
  for (const std::string format : {"format1", "format2"}) {
    fs::copy(fs::path(TROPOFIT_SOURCE_DIR) / "tests/stored" / format / "sweep", working_directory / format,
             fs::copy_options::recursive);
    run_successfully(command + format);
    EXPECT_THAT(list_models(format), ElementsAre("mlr.h5"));
  }
  // Simulate a run that was interrupted while moving its results into the directory.
  fs::remove(working_directory / "format1/run.json");
  fs::copy_file(working_directory / "format1/models/mlr.h5", working_directory / "format1/models/rf.h5");
  static_cast<void>(working_directory.write_file(
      "format1/.results", "scores.csv\npredictions.h5\nfigures.json\nmodels/rf.h5\nmodels/mlr.h5\n../t.h5\n"));
  run_successfully(command + "format1");
  EXPECT_THAT(list_models("format1"), ElementsAre("mlr.h5"));
  EXPECT_TRUE(fs::exists(working_directory / "t.h5"));
}

TEST_F(Cli, OverwriteNeverReplacesAnInput) {
  run_successfully("train t.h5 --recipe pwv --model mlr -o m.h5");
  fs::create_symlink("t.h5", working_directory / "symbolic.h5");
  fs::create_hard_link(working_directory / "m.h5", working_directory / "hard.h5");
  static_cast<void>(working_directory.write_file("config", "recipe = 'pwv'\n"));
  for (const char* arguments : {"predict m.h5 symbolic.h5 -o t.h5", "predict m.h5 t.h5:/ -o symbolic.h5",
                                "predict m.h5 t.h5 -o hard.h5", "train t.h5 --config config --model mlr -o config"}) {
    EXPECT_THAT(run_command(std::string(arguments) + " --overwrite").output, HasSubstr("is an input")) << arguments;
  }
}

TEST_F(Cli, InfoShowsSuspectedMarkersAndAppliesDeclaredOnes) {
  const std::string table = working_directory.write_file("markers.csv", "pwv\n12.5\n-9.9\n30\n");
  EXPECT_THAT(run_successfully("info " + table), HasSubstr("add --missing -9.9"));
  EXPECT_THAT(run_successfully("info " + table + " --missing -9.9"), testing::EndsWith("12.5 to 30, 1 missing\n"));
}

TEST_F(Cli, PredictAppendsToTheTextOfEachRow) {
  run_successfully("train " + working_directory.write_file("train.csv", "x,y\n0,0\n1,2\n2,4\n3,6\n") +
                   " --features x --target y --model mlr -o m.h5");
  run_successfully("predict m.h5 " +
                   working_directory.write_file("new.csv", ",x,site,flag\n7,1.00,1.10,NA\n8,NA,007,ok\n") +
                   " -o p.csv");
  EXPECT_THAT(read_file(working_directory / "p.csv"),
              testing::MatchesRegex(",x,site,flag,prediction,prediction_flag\n7,1.00,1.10,NA,[0-9.]+,\n"
                                    "8,NA,007,ok,,missing_input\n"));
}

TEST_F(Cli, JoinsADateAndATimeOfDay) {
  const std::string table = working_directory.write_file(
      "days.txt", "d c y\n20200101 00:00 1\n20200101 06:00 1.25\n20200101 18:00 1.75\n20200102 12:00 2.5\n");
  run_successfully("train " + table + " --time d,c --features doy --target y --model mlr -o m.h5");
  run_successfully("predict m.h5 " + working_directory.write_file("new.csv", "date,time\n2020-01-01,12:00\n") +
                   " -o p.csv");
  EXPECT_NEAR(read_table(working_directory / "p.csv").at("prediction").values[0], 1.5, 1e-5);
}

TEST_F(Cli, TrainsPredictsAndEvaluates) {
  run_successfully("train t.h5 --recipe pwv --model rf --trees 7 -o rf.h5");
  EXPECT_THAT(run_successfully("info rf.h5"), HasSubstr("trees 7"));
  EXPECT_THAT(run_successfully("info t.h5"), HasSubstr("400 rows"));
  run_successfully("predict rf.h5 t.h5 -o p.csv");
  const Table table = read_table(working_directory / "t.h5");
  const Table predicted = read_table(working_directory / "p.csv");
  EXPECT_EQ(predicted.columns.size(), table.columns.size() + 2);
  EXPECT_EQ(predicted.at("prediction").values, Model::load(working_directory / "rf.h5").predict(table).values);
  run_successfully("predict rf.h5 p.csv -o again.h5");
  EXPECT_EQ(read_table(working_directory / "again.h5").at("prediction_1").values, predicted.at("prediction").values);
  EXPECT_EQ(read_column_names(working_directory / "again.h5").back(), "prediction_flag");
  run_successfully("evaluate t.h5 rf.h5 --by month -o test");
  EXPECT_THAT(read_file(working_directory / "test/scores.csv"), HasSubstr("\nmonth=12,rf,test,"));
}

TEST_F(Cli, ArgumentsOverrideTheConfigFile) {
  const std::string config =
      working_directory.write_file("c.toml", "recipe = 'pwv'\nmodels = ['rf']\ntrees = [2, 3]\nfolds = 3\n");
  run_successfully("sweep t.h5 --trees 4 --config " + config + " -o out");
  const auto options = nlohmann::json::parse(read_file(working_directory / "out/run.json"))["options"];
  EXPECT_EQ(options["trees"], nlohmann::json({4}));
  EXPECT_EQ(options["folds"], 3);
}

TEST_F(Cli, BenchTimesOnlyTheCpuWithoutAGpu) {
  EXPECT_THAT(run_successfully("bench --rows 300 --hidden 3 --trees 2 --json b.json"),
              HasSubstr("only the CPU is timed"));
  const auto timings = nlohmann::json::parse(read_file(working_directory / "b.json"))["timings"];
  ASSERT_EQ(timings.size(), 3U);
  EXPECT_EQ(timings[1]["iterations"], 200);
  EXPECT_EQ(timings[2]["fold_rms"].size(), 10U);
}

TEST_F(Cli, RejectsInvalidInputWithoutCreatingFiles) {
  run_successfully("train t.h5 --recipe pwv --model mlr -o m.h5");
  const std::string text_table = working_directory.write_file("text.csv", "a,y\n1,2\nabc,3\n");
  const std::string empty_table = working_directory.write_file("empty.csv", "a,y\n1,\n2,NA\n");
  const std::string huge_value_table = working_directory.write_file("huge.csv", "a,y\n1,2\n9.97e36,3\n");
  const std::string column_options = " --features a --target y -o out";
  const std::string pwv_command = "sweep t.h5 --recipe pwv -o out ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sweep absent.csv" + column_options, "absent.csv"},
      {"sweep t.h5" + column_options, "no column 'a'"},
      {"sweep " + text_table + column_options, "abc"},
      {"sweep " + empty_table + column_options, "no usable rows"},
      {"sweep " + huge_value_table + column_options, "--missing 9.97e+36"},
      {"sweep t.h5 -o out", "--features"},
      {"sweep t.h5 --recipe pwv", "--output"},
      {"sweep t.h5 --recipe pwv -o t.h5", "not a directory"},
      {"sweep t.h5 --recipe tm -o out", "pwv or zwd"},
      {pwv_command + "--frobnicate", "--frobnicate"},
      {pwv_command + "--models svm", "grnn, bpnn, rf, mlr"},
      {pwv_command + "--folds 1", "--folds"},
      {pwv_command + "--folds 401", "at least 401 rows"},
      {pwv_command + "--spread 0", "--spread"},
      {pwv_command + "--hidden 2.5", "integers"},
      {pwv_command + "--hidden 2000", "limit"},
      {pwv_command + "--trees -3", "--trees"},
      {pwv_command + "--mtry 6", "5 features"},
      {pwv_command + "--epochs 0", "--epochs"},
      {pwv_command + "--threads many", "--threads"},
      {pwv_command + "--features lat,gnss_pwv", "both the target and a feature"},
      {pwv_command + "--baseline '' --outliers 3", "--baseline"},
      {pwv_command + "--from 2031-01-01", "outside the period"},
      {pwv_command + "--to yesterday", "not a date"},
      {pwv_command + "--time lat", "lat"},
      {pwv_command + "--fold-by year", "too few"},
      {pwv_command + "--fold-by day --fold-column station", "Remove one of the options"},
      {pwv_command + "--column height", "NAME=COLUMN"},
      {pwv_command + "--device tpu", "auto, cpu, cuda"},
      {pwv_command + "--device cuda", "no usable GPU"},
      {"train t.h5 --recipe pwv -o out.h5", "--model"},
      {"train t.h5 --recipe pwv --model rf --trees 5,10 -o out.h5", "one model"},
      {"train t.h5 --recipe pwv --model mlr -o m.h5", "--overwrite"},
      {"train t.h5 --recipe pwv --model mlr -o out.txt", "out.txt must have the extension .h5"},
      {"bench --json out.csv", "out.csv must have the extension .json"},
      {"predict t.h5 m.h5 -o out.csv", "not a tropofit model"},
      {"predict m.h5 t.h5 -o out.txt", ".csv"},
      {"predict m.h5 t.h5 -o t.h5 --overwrite", "is an input"},
      {"predict m.h5 t.h5 -o out.csv --device cuda", "no usable GPU"},
      {"evaluate " + empty_table + " m.h5 -o out", "--column"},
      {"simulate --recipe pwv --rows -1 -o out.h5", "--rows"}};
  const std::set<std::string> initial_files = list_files();
  for (const auto& [arguments, expected_message] : cases) {
    const CommandResult result = run_command(arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_THAT(result.output, HasSubstr(expected_message)) << arguments;
    ASSERT_EQ(list_files(), initial_files) << arguments;
  }
}

#ifdef TROPOFIT_HAS_SOURCES
TEST_F(Cli, PairsZwdWritesATableFromSoundings) {
  std::string levels = "station,time,lat,lon,elev_m,p_hpa,t_degc,td_degc\n";
  for (const int pressure : {1000, 925, 850, 700, 500, 400, 300, 250, 200, 150}) {
    levels += "A,2020-03-01,45,10,100," + std::to_string(pressure) + "," + std::to_string(pressure / 10 - 80) + "," +
              std::to_string(pressure / 10 - 90) + "\n";
  }
  const std::string command = "pairs zwd " + working_directory.write_file("levels.csv", levels) + " -o zwd.csv";
  EXPECT_THAT(run_successfully(command), HasSubstr("1 kept"));
  EXPECT_THAT(read_table(working_directory / "zwd.csv").at("ts").values, ElementsAre(293.15));
  EXPECT_THAT(run_command(command).output, HasSubstr("--overwrite"));
  EXPECT_EQ(run_command(command + " --overwrite --from 2021-01-01").status, 2);
  EXPECT_EQ(read_table(working_directory / "zwd.csv").rows(), 1U);
}

TEST_F(Cli, PairsTrainsAndCalibratesGranules) {
  const SyntheticGranule granule;
  const std::string granule_paths = granule.write_granule(working_directory.get_path()) + " " +
                                    granule.write_geolocation(working_directory.get_path());
  std::string epochs = kGnssHeader;
  for (int row = 0; row < 60; row += 5) {
    epochs += format_gnss_row(std::to_string(row), granule.start_time, granule.get_position(row, row), 18);
  }
  const std::string pairs_command = "pairs pwv --modis " + granule_paths + " --gnss " +
                                    working_directory.write_file("gnss.csv", epochs) + " -o pairs.csv";

  fs::create_directory(working_directory / "no_grids");
  fs::create_symlink(proj_context_get_database_path(nullptr), working_directory / "no_grids/proj.db");
  const CommandResult result_without_geoid =
      run_command(pairs_command, "PROJ_DATA=no_grids PROJ_LIB=no_grids PROJ_NETWORK=OFF");
  EXPECT_EQ(result_without_geoid.status, 2);
  EXPECT_THAT(result_without_geoid.output, HasSubstr("geoid grid"));

  EXPECT_THAT(run_successfully(pairs_command + " --radius 2"), HasSubstr("12 rows"));
  run_successfully("train pairs.csv --recipe pwv --model rf -o m.h5");
  EXPECT_THAT(run_successfully("calibrate m.h5 " + granule_paths + " -o map.nc"),
              testing::AllOf(HasSubstr("radius=2"), HasSubstr("3840 kept")));
  EXPECT_THAT(run_command("calibrate m.h5 " + granule_paths + " -o map.nc").output, HasSubstr("--overwrite"));
}
#endif

}  // namespace
}  // namespace tropofit::test
