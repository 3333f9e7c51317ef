// Tests row filtering, folds, groups and scores through the public API.
#include "tropofit/sweep.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <set>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"
#include "table/calendar.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

std::size_t get_dropped_count(const Results& results, const std::string& reason) {
  const auto match = std::ranges::find(results.dropped, reason, &Dropped::reason);
  return match == results.dropped.end() ? 0 : match->rows;
}

std::vector<double> gather_rows(const Column& column, const std::vector<std::int64_t>& rows) {
  std::vector<double> values(rows.size());
  std::ranges::transform(rows, values.begin(), [&](std::int64_t row) { return column.values[row]; });
  return values;
}

TEST(Sweep, ScoresThePredictionsThatItReturns) {
  const Table table = simulate("pwv", 2000, 1);
  const Results results = sweep(table, make_fast_options("grnn,bpnn,rf,mlr"));
  const std::vector<double> targets = gather_rows(table.at("gnss_pwv"), results.rows);
  for (const ModelResult& model : results.models) {
    EXPECT_DOUBLE_EQ(get_selected_row(results, model.name, "cv").scores.rms, score(model.predictions, targets).rms);
    const Scores fit = score(model.model.predict(table).values, targets);
    EXPECT_NEAR(get_selected_row(results, model.name, "fit").scores.rms, fit.rms, 1e-5) << model.name;
  }
  EXPECT_EQ(get_selected_row(results, "original", "cv").scores.bias, score(table.at("modis_pwv").values, targets).bias);
}

TEST(Sweep, ReturnsTheSameModelAsTrain) {
  const Table table = simulate("pwv", 1000, 1);
  for (const std::string name : {"bpnn", "rf", "mlr"}) {
    Options options = make_fast_options(name);
    const Results sweep_results = sweep(table, options);
    for (const auto& [setting, value] : get_selected_row(sweep_results, name, "cv").settings) {
      options.grid[setting] = {value};
    }
    EXPECT_EQ(train(table, options).models[0].model.predict(table).values,
              sweep_results.models[0].model.predict(table).values)
        << name;
  }
}

RC_GTEST_PROP(Sweep, AssignsRowsEvenlyToRandomFolds, (std::uint64_t seed)) {
  Options options = make_fast_options("mlr");
  options.seed = seed;
  options.folds = *rc::gen::inRange(2, 20);
  const int row_count = *rc::gen::inRange(*options.folds, 200);
  const Results results = sweep(simulate("pwv", row_count), options);
  for (int fold = 0; fold < *options.folds; ++fold) {
    RC_ASSERT(std::abs(std::ranges::count(results.folds, fold) * *options.folds - row_count) < *options.folds);
  }
}

TEST(Sweep, DerivesFoldsFromTheSeed) {
  const Table table = simulate("pwv", 300);
  Options options = make_fast_options("mlr");
  const Results first_results = sweep(table, options);
  EXPECT_EQ(sweep(table, options).folds, first_results.folds);
  options.seed = 1;
  EXPECT_NE(sweep(table, options).folds, first_results.folds);
}

TEST(Sweep, AssignsRowsWithEqualKeysToOneFold) {
  const Table table = simulate("pwv", 5000);
  const std::vector<double>& time = table.at("time").values;
  const std::map<std::string, std::function<double(std::size_t)>> key_functions{
      {"station", [&](std::size_t row) { return table.at("station").values[row]; }},
      {"day", [&](std::size_t row) { return std::floor(time[row] / 86400); }},
      {"month", [&](std::size_t row) { return to_civil_date(time[row]).month; }}};
  for (const auto& [name, get_key] : key_functions) {
    Options options = make_fast_options("mlr");
    options.fold_by = name;
    const Results results = sweep(table, options);
    std::map<double, std::int64_t> folds;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      ASSERT_EQ(folds.try_emplace(get_key(row), results.folds[row]).first->second, results.folds[row]) << name;
    }
    EXPECT_EQ(std::set(results.folds.begin(), results.folds.end()).size(), 10U) << name;
  }
}

TEST(Sweep, UsesTheFoldColumn) {
  Table table = simulate("pwv", 90);
  add_column(table, "k", [](std::size_t row) { return row == 0 ? NAN : 5.0 * (row % 3) - 1; });
  Options options = make_fast_options("mlr");
  options.fold_column = "k";
  const Results results = sweep(table, options);
  EXPECT_EQ(get_dropped_count(results, "missing k"), 1U);
  EXPECT_THAT(std::span(results.folds).first(3), testing::ElementsAre(4, 9, -1));
  options.fold_column = "lat";
  EXPECT_THAT(capture_input_error([&] { sweep(table, options); }), HasSubstr("--fold-by"));
}

TEST(Sweep, CountsDroppedRowsByReason) {
  Table table = simulate("pwv", 400);
  get_column_values(table, "lat")[3] = NAN;
  get_column_values(table, "lat")[4] = INFINITY;
  get_column_values(table, "gnss_pwv")[5] = NAN;
  get_column_values(table, "station")[6] = NAN;
  const Results results = sweep(table, make_fast_options("mlr"));
  EXPECT_EQ(get_dropped_count(results, "missing lat"), 2U);
  EXPECT_EQ(get_dropped_count(results, "missing gnss_pwv"), 1U);
  EXPECT_THAT(std::span(results.rows).first(5), testing::ElementsAre(0, 1, 2, 6, 7));
}

TEST(Sweep, IncludesBothEndsOfThePeriod) {
  Table table = simulate("pwv", 96);
  for (std::size_t row = 0; row < 96; ++row) {
    get_column_values(table, "time")[row] = *parse_iso_time("2019-03-01") + 3600.0 * row;
  }
  Options options = make_fast_options("mlr");
  options.from = "2019-03-02";
  options.to = "2019-03-03";
  EXPECT_EQ(sweep(table, options).rows.size(), 48U);
  options.to = "2019-03-03T00:00";
  EXPECT_EQ(sweep(table, options).rows.size(), 25U);
  options.to = "20190303T000000";
  EXPECT_EQ(sweep(table, options).rows.size(), 25U);
}

TEST(Sweep, DropsOutliersInOnePassAndAlsoScoresWithThem) {
  Table table = simulate("pwv", 1000);
  for (std::size_t row = 0; row < 1000; ++row) {
    get_column_values(table, "modis_pwv")[row] = get_column_values(table, "gnss_pwv")[row] + (row % 2 == 0 ? 1 : -1);
  }
  get_column_values(table, "modis_pwv")[10] += 79;
  get_column_values(table, "modis_pwv")[20] += 4;  // A second pass would drop this row.
  Options options = make_fast_options("mlr");
  options.outliers.reset();
  const Results results = sweep(table, options);
  EXPECT_EQ(get_dropped_count(results, "outliers"), 1U);
  EXPECT_NEAR(get_selected_row(results, "original", "cv").scores.rms, std::sqrt((998 + 25.0) / 999), 1e-9);
  EXPECT_NEAR(results.with_outliers.at("original").rms, std::sqrt((998 + 25 + 6400.0) / 1000), 1e-9);
  const double error = results.models[0].model.predict(table).values[10] - get_column_values(table, "gnss_pwv")[10];
  const double squared_error_sum = 999 * std::pow(get_selected_row(results, "mlr", "cv").scores.rms, 2) + error * error;
  EXPECT_NEAR(results.with_outliers.at("mlr").rms, std::sqrt(squared_error_sum / 1000), 1e-9);
}

TEST(Sweep, FitsEachGroupAsASeparateSweepWould) {
  const Table table = simulate("pwv", 3000);
  Options options = make_fast_options("grnn,rf");
  options.group_by = "month";
  const Results grouped_results = sweep(table, options);
  options.group_by.clear();
  options.from = "2019-10-01";
  options.to = "2019-10-31";
  const Results october_results = sweep(table, options);
  for (const std::size_t index : {0, 1}) {
    const std::string& name = grouped_results.models[index].name;
    EXPECT_EQ(get_selected_row(grouped_results, name, "cv", "10").scores.rms,
              get_selected_row(october_results, name, "cv").scores.rms);
    double squared_error_sum = 0;
    double rms_sum = 0;
    for (int month = 1; month <= 12; ++month) {
      const Scores scores = get_selected_row(grouped_results, name, "cv", std::to_string(month)).scores;
      squared_error_sum += static_cast<double>(scores.n) * scores.rms * scores.rms;
      rms_sum += scores.rms;
    }
    EXPECT_NEAR(get_selected_row(grouped_results, name, "cv").scores.rms, std::sqrt(squared_error_sum / 3000), 1e-12);
    EXPECT_NEAR(get_selected_row(grouped_results, name, "cv", "mean").scores.rms, rms_sum / 12, 1e-12);
    const std::vector<double> grouped_predictions = grouped_results.models[index].model.predict(table).values;
    const std::vector<double> october_predictions = october_results.models[index].model.predict(table).values;
    for (const std::int64_t row : october_results.rows) {
      ASSERT_NEAR(grouped_predictions[row], october_predictions[row], 1e-3);
    }
  }
}

TEST(Sweep, DropsAGroupTooSmallForItsFolds) {
  Table table = simulate("pwv", 100);
  add_column(table, "zone", [](std::size_t row) { return row < 9 ? 1.0 : 2.0; });
  Options options = make_fast_options("grnn,bpnn,rf,mlr");
  options.group_by = "zone";
  std::string messages;
  const Results results = sweep(table, options, {[&](std::string_view line) { messages += line; }});
  EXPECT_THAT(messages, HasSubstr("no model for zone 1"));
  EXPECT_EQ(get_dropped_count(results, "in a group too small for its folds"), 9U);
  const Prediction prediction = results.models[0].model.predict(table);
  EXPECT_EQ(prediction.without_model, 9U);
  EXPECT_TRUE(std::isnan(prediction.values[8]) && std::isfinite(prediction.values[9]));
  options.folds = 95;
  EXPECT_THAT(capture_input_error([&] { sweep(table, options); }), HasSubstr("at least 95 rows"));
}

TEST(Sweep, ReadsLongitudeInEitherConvention) {
  Table table = simulate("pwv", 500);
  for (double& lon : get_column_values(table, "lon")) lon = std::round(8 * lon) / 8 - 110;
  Table shifted_table = table;
  for (double& lon : get_column_values(shifted_table, "lon")) lon += lon < 0 ? 360 : 0;
  const Results results = sweep(table, make_fast_options("grnn"));
  EXPECT_EQ(sweep(shifted_table, make_fast_options("grnn")).models[0].predictions, results.models[0].predictions);
  EXPECT_EQ(results.models[0].model.predict(shifted_table).values, results.models[0].model.predict(table).values);
}

TEST(Sweep, KeepsLongitudesContiguousAcrossTheDateLine) {
  const Table table = simulate("pwv", 500);
  Table pacific_table = table;
  for (double& lon : get_column_values(pacific_table, "lon")) lon = std::remainder(lon + 70, 360);
  ASSERT_LT(std::ranges::min(pacific_table.at("lon").values), -170);
  const Results results = sweep(pacific_table, make_fast_options("mlr"));
  EXPECT_NEAR(get_selected_row(results, "mlr", "cv").scores.rms,
              get_selected_row(sweep(table, make_fast_options("mlr")), "mlr", "cv").scores.rms, 1e-9);
  EXPECT_EQ(results.models[0].model.predict(pacific_table).outside_ranges, 0U);
}

TEST(Sweep, SelectsTheCheapestPointForAConstantTarget) {
  Table table = simulate("pwv", 300);
  std::ranges::fill(get_column_values(table, "gnss_pwv"), 0.1);
  Options options = make_fast_options("grnn");
  options.set("spread", "0.01,0.2");
  EXPECT_EQ(get_selected_row(sweep(table, options), "grnn", "cv").settings.at("spread"), 0.2);
}

TEST(Sweep, DerivesTheDayOfYearUnlessItIsStored) {
  Table table = simulate("pwv", 200);
  std::erase_if(table.columns, [](const Column& column) { return column.name == "doy"; });
  add_column(table, "y", [&](std::size_t row) { return (table.at("time").values[row] - 1546300800) / 86400 + 1; });
  const Options options{.features = {"doy"}, .target = "y", .models = {"mlr"}};
  EXPECT_LT(get_selected_row(sweep(table, options), "mlr", "cv").scores.rms, 1e-9);
  EXPECT_THAT(train(table, options).models[0].model.describe(), HasSubstr("period: 2019-01"));
  add_column(table, "doy", [](std::size_t row) { return row % 2; });
  EXPECT_GT(get_selected_row(sweep(table, options), "mlr", "cv").scores.rms, 50);
}

TEST(Sweep, ScoresTheEmpiricalModelsOfTheZwdRecipe) {
  Table table = simulate("zwd", 500);
  std::erase_if(table.columns, [](const Column& column) { return column.name.starts_with("zwd_"); });
  const Results results = sweep(table, {.recipe = "zwd", .models = {"mlr"}});
  std::vector<double> rule_estimates = table.at("es").values;
  for (double& value : rule_estimates) value *= 10;
  EXPECT_DOUBLE_EQ(get_selected_row(results, "zwd_rule", "cv").scores.rms,
                   score(rule_estimates, table.at("zwd").values).rms);
  EXPECT_GT(get_selected_row(results, "zwd_saastamoinen", "cv").scores.r, 0.8);
}

TEST(Sweep, StopsWhenItsObserverThrows) {
  struct Cancellation {};
  const Observer observer{.progress = [](double fraction) {
    if (fraction > 0.1) throw Cancellation();
  }};
  EXPECT_THROW(sweep(simulate("pwv", 2000), make_fast_options("grnn,bpnn,rf"), observer), Cancellation);
}

TEST(Sweep, OutperformsTheBaselineOnRealData) {
  const auto path = get_shared_data_path("pwv/pairs/gmao_vs_ngl_zwd_western_us_2019.csv.gz");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "the shared data directory does not contain the real data set";
  const Options options{.features = {"lat", "lon", "height_m", "doy", "model_zwd_mm"},
                        .target = "gnss_zwd_mm",
                        .baselines = {{"model_zwd_mm"}},
                        .outliers = 3,
                        .grid = {{"hidden", {16}}, {"trees", {20}}, {"spread", {0.05}}}};
  const Results results = sweep(read_for_training(path, options), options);
  EXPECT_EQ(get_dropped_count(results, "outliers"), 210U);
  const double baseline_rms = get_selected_row(results, "original", "cv").scores.rms;
  EXPECT_LT(baseline_rms, 15);
  for (const char* name : {"grnn", "bpnn", "rf"}) {
    EXPECT_LT(get_selected_row(results, name, "cv").scores.rms, 0.9 * baseline_rms) << name;
  }
}

}  // namespace
}  // namespace tropofit::test
