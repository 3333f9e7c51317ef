// Tests hold-out validation by station and day, permutation importance and prediction intervals.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <ranges>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Returns a table whose target has a random offset per day, with standard deviation `day_offset_std`. The noise grows
/// with the baseline `x` and with `noise_level`, which does not affect the target's mean.
Table make_daily_offset_table(int row_count, int first_day, int day_count, unsigned seed, double day_offset_std = 4) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  Table table{{{.name = "time", .kind = ColumnKind::kTime}, {"station"}, {"batch_id"}, {"x"}, {"noise_level"}, {"y"}}};
  for (int row = 0; row < row_count; ++row) {
    const int day = first_day + row % day_count;
    std::mt19937 day_generator(day);
    const double x = 200 * uniform(generator);
    const double noise_level = uniform(generator);
    const double y = x + day_offset_std * std::normal_distribution<double>()(day_generator) +
                     (0.3 + x / 100) * (noise_level > 0.5 ? 2 : 0.7) * normal(generator);
    for (auto [column, value] : std::views::zip(
             table.columns,
             std::array{86400.0 * day, std::floor(40 * uniform(generator)), 1.0 * day, x, noise_level, y})) {
      column.values.push_back(value);
    }
  }
  return table;
}

Options make_daily_offset_options(const std::string& model) {
  return {.features = {"batch_id", "x", "noise_level"},
          .target = "y",
          .baselines = {{"x"}},
          .models = {model},
          .grid = {{"trees", {20}}, {"mtry", {3}}},
          .residual = true};
}

/// Returns the fraction of targets within the prediction interval, among the rows for which `is_included` is true.
double compute_coverage(const Table& table, const Prediction& prediction,
                        const std::function<bool(std::size_t)>& is_included) {
  double covered_count = 0, included_count = 0;
  for (const auto& [row, target] : std::views::enumerate(table.at("y").values)) {
    included_count += is_included(row) ? 1 : 0;
    covered_count += is_included(row) && target >= prediction.lower[row] && target <= prediction.upper[row] ? 1 : 0;
  }
  return covered_count / included_count;
}

TEST(HoldoutChecks, EqualSweepsByStationAndDayAtTheSelectedPoint) {
  const Table table = simulate("pwv", 900);
  Options options = make_fast_options("grnn,bpnn,rf,mlr");
  options.folds = 4;
  options.patience = 0;  // With early stopping, a sweep by day would also select its validation rows by day.
  const Results results = sweep(table, options);
  for (const ModelResult& model : results.models) {
    for (const std::string key : {"station", "day"}) {
      Options fold_by_options = options;
      fold_by_options.models = {model.name};
      for (const auto& [name, value] : get_selected_row(results, model.name, "cv").settings) {
        fold_by_options.grid[name] = {value};
      }
      fold_by_options.fold_by = key;
      const Results expected = sweep(table, fold_by_options);
      const double rms = get_selected_row(expected, model.name, "cv").scores.rms;
      EXPECT_DOUBLE_EQ(get_selected_row(results, model.name, "new_" + key).scores.rms, rms)
          << model.name << " by " << key;
      EXPECT_EQ(get_selected_row(expected, model.name, "new_" + key).scores.rms, rms);
    }
  }
}

TEST(HoldoutChecks, ReportAModelThatOverfitsTheTrainingDays) {
  Options options = make_daily_offset_options("rf");
  const Table table = make_daily_offset_table(3000, 0, 30, 1);
  const Results results = sweep(table, options);
  const double baseline_rms = get_selected_row(results, "original", "cv").scores.rms;
  EXPECT_LT(get_selected_row(results, "rf", "new_station").scores.rms, 0.7 * baseline_rms);
  EXPECT_GT(get_selected_row(results, "rf", "new_day").scores.rms, baseline_rms);
  EXPECT_THAT(results.summary(), testing::AllOf(HasSubstr("on unseen days: rf"),
                                                Not(HasSubstr("at unseen stations: rf")), HasSubstr("--models best")));

  options.no_checks = true;
  const Results results_without_holdout = sweep(table, options);
  EXPECT_THAT(results_without_holdout.summary(), Not(HasSubstr("new day")));
  EXPECT_EQ(results_without_holdout.models[0].predictions, results.models[0].predictions);
  EXPECT_TRUE(results_without_holdout.models[0].importance.empty());
}

TEST(HoldoutChecks, DoNotLeakHeldOutTargetsIntoAnInnerSearch) {
  Table table = make_daily_offset_table(300, 0, 30, 1);
  Options options = make_daily_offset_options("agrnn");
  options.residual = false;
  options.fold_by = "batch_id";  // "batch_id" equals the day, so these folds equal the folds by day.
  const Results results = sweep(table, options);
  EXPECT_EQ(get_selected_row(results, "agrnn", "new_day").scores.rms,
            get_selected_row(results, "agrnn", "cv").scores.rms);
}

TEST(HoldoutChecks, RetainRowsWithoutAStationAndSkipKeysWithOneValue) {
  Table table = make_daily_offset_table(400, 0, 1, 1);
  std::fill_n(get_column_values(table, "station").begin(), 50, NAN);
  Options options = make_daily_offset_options("mlr");
  const Results results = sweep(table, options);
  EXPECT_EQ(get_selected_row(results, "mlr", "new_station").scores.n, 400U);
  EXPECT_FALSE(std::ranges::contains(results.scores, "new_day", &ScoreRow::split));
  options.group_by = "station";
  options.folds = 2;
  EXPECT_FALSE(std::ranges::contains(sweep(table, options).scores, "new_station", &ScoreRow::split));
}

TEST(HoldoutChecks, IgnoreInvalidOptionalColumnsUnlessRequested) {
  const TemporaryDirectory directory;
  const std::string path =
      directory.write_file("duplicate_column.csv", "station,x,y,station\na,1,2,c\nb,2,4,d\na,3,7,c\nb,4,8,d\n");
  Options options{.features = {"x"}, .target = "y", .models = {"mlr"}, .folds = 2};
  EXPECT_EQ(sweep(read_for_training(path, options), options).rows.size(), 4U);
  options.columns["station"] = "sit";
  EXPECT_THAT(capture_input_error([&] { read_for_training(path, options); }), HasSubstr("no column 'sit'"));
}

// Permuting an input of slope b and variance v adds 2 b² v to the mean squared error.
TEST(Importance, MatchesTheAnalyticValueForALinearModel) {
  Table table = make_daily_offset_table(8000, 0, 30, 1, 0);
  for (auto [y, noise_level] : std::views::zip(get_column_values(table, "y"), table.at("noise_level").values)) {
    y += 30 * noise_level;
  }
  const Results results = sweep(table, make_daily_offset_options("mlr"));
  const double rms = get_selected_row(results, "mlr", "cv").scores.rms;
  for (const auto& [importance, variance] :
       std::views::zip(results.models[0].importance, std::array{0.0, 200.0 * 200 / 12, 30.0 * 30 / 12})) {
    const double expected = std::sqrt(rms * rms + 2 * variance);
    EXPECT_NEAR(importance.rms, expected, 0.03 * expected) << importance.feature;
    EXPECT_NEAR(importance.rise, expected - rms, 0.03 * expected) << importance.feature;
  }
  EXPECT_EQ(results.models[0].importance.size(), 3U);
}

TEST(PredictionIntervals, HaveNominalCoverageAcrossTargetAndNoiseLevels) {
  const TemporaryDirectory directory;
  sweep(make_daily_offset_table(12'000, 0, 30, 1, 0), make_daily_offset_options("mlr"))
      .models[0]
      .model.save(directory / "model.h5");
  const Table test_table = make_daily_offset_table(30'000, 0, 30, 2, 0);
  const std::vector<double>& y = test_table.at("y").values;
  for (const double level : {0.5, 0.9}) {
    const Prediction prediction = Model::load(directory / "model.h5").predict(test_table, {.interval = level});
    EXPECT_NEAR(compute_coverage(test_table, prediction, [&](std::size_t row) { return y[row] < 67; }), level, 0.02);
    EXPECT_NEAR(compute_coverage(test_table, prediction, [&](std::size_t row) { return y[row] > 133; }), level, 0.02);
    EXPECT_NEAR(compute_coverage(test_table, prediction,
                                 [&](std::size_t row) { return test_table.at("noise_level").values[row] > 0.5; }),
                level, 0.05);
  }
}

TEST(PredictionIntervals, UseDayHoldoutErrorsOnAnUnseenDay) {
  const auto make_alternate_day_table = [](int row_count, int parity, unsigned seed) {
    Table table = make_daily_offset_table(2 * row_count, 0, 600, seed);
    for (Column& column : table.columns) {
      column.values = {std::from_range, column.values | std::views::drop(parity) | std::views::stride(2)};
    }
    return table;
  };
  Options options = make_daily_offset_options("rf");
  const Table training_table = make_alternate_day_table(9000, 0, 1);
  const Model model = sweep(training_table, options).models[0].model;
  const auto include_every_row = [](std::size_t) { return true; };
  const Table training_days_table = make_alternate_day_table(6000, 0, 2),
              unseen_days_table = make_alternate_day_table(6000, 1, 3);
  EXPECT_NEAR(
      compute_coverage(training_days_table, model.predict(training_days_table, {.interval = 0.9}), include_every_row),
      0.9, 0.025);
  EXPECT_NEAR(
      compute_coverage(unseen_days_table, model.predict(unseen_days_table, {.interval = 0.9}), include_every_row), 0.9,
      0.04);

  Options by_day_options = options;
  by_day_options.fold_by = "day";
  Table unseen_stations_table = unseen_days_table;
  for (double& station : get_column_values(unseen_stations_table, "station")) station += 100;
  EXPECT_NEAR(
      compute_coverage(
          unseen_stations_table,
          sweep(training_table, by_day_options).models[0].model.predict(unseen_stations_table, {.interval = 0.9}),
          include_every_row),
      0.9, 0.04);

  options.no_checks = true;
  const Prediction without_holdout =
      sweep(training_table, options).models[0].model.predict(unseen_days_table, {.interval = 0.9});
  EXPECT_LT(compute_coverage(unseen_days_table, without_holdout, include_every_row), 0.8);
  EXPECT_EQ(without_holdout.unchecked + without_holdout.interval_withheld, unseen_days_table.rows());
  by_day_options.no_checks = true;
  EXPECT_EQ(
      sweep(training_table, by_day_options).models[0].model.predict(unseen_stations_table, {.interval = 0.9}).unchecked,
      without_holdout.unchecked);
}

TEST(PredictionIntervals, AreRejectedOrEmptyWithTooFewCalibrationErrors) {
  const Table table = make_daily_offset_table(30, 0, 30, 1);
  const Options options = make_daily_offset_options("mlr");
  const Model model = sweep(table, options).models[0].model;
  EXPECT_EQ(model.predict(table, {.interval = 0.9}).without_interval, 0U);
  EXPECT_EQ(model.predict(table, {.interval = 0.99}).without_interval, 30U);
  const auto capture_interval_error = [&](const Model& tested_model, double level) {
    return capture_input_error([&] { static_cast<void>(tested_model.predict(table, {.interval = level})); });
  };
  EXPECT_THAT(capture_interval_error(model, 90), HasSubstr("such as 0.9"));
  EXPECT_THAT(capture_interval_error(train(table, options).models[0].model, 0.9),
              HasSubstr("Create the model with sweep"));
}

}  // namespace
}  // namespace tropofit::test
