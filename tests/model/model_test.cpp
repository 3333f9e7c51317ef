// Tests prediction, evaluation and model files.
#include <gmock/gmock.h>

#include <cmath>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"
#include "table/archive.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

Model train_small_model(const std::string& name, const Table& table) {
  Options options = make_fast_options(name);
  for (auto& [setting, values] : options.grid) values.resize(1);
  return train(table, options).models[0].model;
}

TEST(Model, PreservesRowOrderAndCountsFlaggedRows) {
  Table table = simulate("pwv", 200);
  const Model model = train_small_model("rf", table);
  const Prediction reference = model.predict(table);
  EXPECT_EQ(reference.missing + reference.outside_ranges + reference.outside_period, 0U);
  get_column_values(table, "height")[1] = NAN;
  get_column_values(table, "lat")[2] = -80;
  get_column_values(table, "time")[3] += 86400 * 730;
  const Prediction actual = model.predict(table);
  EXPECT_EQ(std::tuple(actual.missing, actual.outside_ranges, actual.outside_period), std::tuple(1U, 1U, 1U));
  EXPECT_TRUE(std::isnan(actual.values[1]));
  EXPECT_EQ(actual.values[199], reference.values[199]);
}

TEST(Model, ResolvesRenamedColumn) {
  Table table = simulate("pwv", 50);
  const Model model = train_small_model("mlr", table);
  const std::vector<double> expected = model.predict(table).values;
  std::ranges::find(table.columns, "height", &Column::name)->name = "elevation";
  EXPECT_THAT(capture_input_error([&] { return model.predict(table); }), HasSubstr("--column height=COLUMN"));
  EXPECT_EQ(model.predict(table, {.columns = {{"height", "elevation"}}}).values, expected);
}

TEST(Model, CombinesDateAndTimeOfDayColumns) {
  const Table reference{{{.name = "doy", .values = {32.25, 61.5}}}};
  const Table split_time_table{
      {{.name = "date", .values = {20190201, 20190302}}, {.name = "hhmm", .values = {600, 1200}}}};
  const Model model =
      train(simulate("pwv", 50), {.features = {"doy"}, .target = "gnss_pwv", .models = {"mlr"}}).models[0].model;
  EXPECT_EQ(model.predict(split_time_table).values, model.predict(reference).values);
}

TEST(Model, RejectsCorruptFile) {
  const TemporaryDirectory directory;
  const std::string path = directory / "model.h5";
  for (const std::string name : {"grnn", "bpnn", "rf", "mlr"}) {
    train_small_model(name, simulate("pwv", 100)).save(path);
    const Archive original = read_archive(path);
    for (const auto& [key, array] : original.arrays) {
      if (key == "hyperparameters") continue;  // Only external readers use this dataset.
      Archive corrupted = original;
      corrupted.arrays.erase(key);
      write_archive(corrupted, path);
      EXPECT_THAT(capture_input_error([&] { Model::load(path); }), HasSubstr(key));
    }
  }
  train_small_model("rf", simulate("pwv", 100)).save(path);
  Archive archive = read_archive(path);
  for (const int link : {1 << 20, 1, -1, 64 + 5}) {
    std::get<std::vector<std::int32_t>>(archive.arrays["parts/0/links"].values)[0] = link;
    write_archive(archive, path);
    EXPECT_THAT(capture_input_error([&] { Model::load(path); }), HasSubstr("do not form trees"));
  }
  archive.attributes["tropofit_model_format"] = std::int64_t{4};
  write_archive(archive, path);
  EXPECT_THAT(capture_input_error([&] { Model::load(path); }), HasSubstr("Upgrade"));
}

TEST(Model, PacksArraysOfManyGroupModels) {
  const TemporaryDirectory directory;
  const std::string path = directory / "model.h5";
  Table table = simulate("pwv", 1500);
  add_column(table, "zone", [](std::size_t row) { return row % 300; });
  Options options = make_fast_options("rf");
  options.group_by = "zone";
  options.residual = true;
  options.grid = {{"trees", {2}}, {"min_leaf", {1}}};
  const Model model = train(table, options).models[0].model;
  model.save(path);
  EXPECT_EQ(Model::load(path).predict(table).values, model.predict(table).values);
  const Archive original = read_archive(path);
  EXPECT_LT(original.arrays.size(), 30U);
  for (const std::size_t column : {1, 2, 3}) {
    for (const int value : {-1, 1 << 30}) {
      Archive corrupted = original;
      std::get<std::vector<std::int32_t>>(corrupted.arrays["packed/index"].values)[column] = value;
      write_archive(corrupted, path);
      EXPECT_THAT(capture_input_error([&] { Model::load(path); }), HasSubstr("packed/index"));
    }
  }
}

TEST(Evaluation, ScoresModelsAndBaselinesOnSameRows) {
  const Table training = simulate("pwv", 500, 1);
  Table table = simulate("pwv", 300, 2);
  get_column_values(table, "lat")[0] = NAN;
  get_column_values(table, "gnss_pwv")[1] = NAN;
  const std::vector<NamedModel> models{{"rf", train_small_model("rf", training)},
                                       {"mlr", train_small_model("mlr", training)}};
  const Results results = evaluate(table, models, {.by = {"month", "station"}});
  for (const char* name : {"original", "rf", "mlr"}) EXPECT_EQ(get_selected_row(results, name, "test").scores.n, 298U);
  const Scores expected = score(models[0].model.predict(table).values, table.at("gnss_pwv").values);
  EXPECT_NEAR(get_selected_row(results, "rf", "test").scores.rms, expected.rms, 1e-12);
  const Results july_results = evaluate(table, models, {.from = "2019-07-01", .to = "2019-07-31"});
  EXPECT_EQ(get_selected_row(results, "rf", "test", "month=7").scores.rms,
            get_selected_row(july_results, "rf", "test").scores.rms);
}

}  // namespace
}  // namespace tropofit::test
