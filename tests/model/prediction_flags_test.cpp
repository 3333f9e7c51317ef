// Tests per-row flags, withheld predictions and intervals, and clamping.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

std::vector<std::string> format_row_flags(const Prediction& prediction) {
  std::vector<std::string> texts(prediction.flags.size());
  std::ranges::transform(prediction.flags, texts.begin(), format_prediction_flags);
  return texts;
}

/// Returns a table of y = 2 x + noise, with x in [0, 1], a day number, a latitude and a constant.
Table make_linear_table() {
  Table table{{{.name = "x", .values = std::vector<double>(101)}}};
  for (std::size_t row = 0; row < 101; ++row) table.columns[0].values[row] = static_cast<double>(row) / 100;
  add_column(table, "jd", [](std::size_t row) { return 2460000 + row % 3; });
  add_column(table, "Latitude", [](std::size_t row) { return 40 + 0.01 * static_cast<double>(row % 7); });
  add_column(table, "constant", [](std::size_t) { return 1; });
  add_column(table, "zone", [](std::size_t) { return 1; });
  add_column(table, "y", [](std::size_t row) { return 0.02 * static_cast<double>(row) + 0.01 * std::sin(row * row); });
  return table;
}

/// Returns a pwv table with the target max(modis_pwv - 20, 0), for which a linear fit predicts some negative values.
Table make_hinged_table() {
  Table table = simulate("pwv", 120);
  std::ranges::transform(table.at("modis_pwv").values, get_column_values(table, "gnss_pwv").begin(),
                         [](double pwv) { return std::max(pwv - 20, 0.0); });
  return table;
}

TEST(PredictionFlags, IdentifyReasonForEachRow) {
  const TemporaryDirectory directory;
  Table table = make_linear_table();
  const Options options{
      .features = {"x", "jd", "Latitude", "constant"}, .target = "y", .models = {"mlr"}, .group_by = "zone"};
  sweep(table, options).models[0].model.save(directory / "model.h5");
  for (Column& column : table.columns) column.values.assign(12, column.values[50]);
  std::ranges::copy(std::vector{0.5, double{NAN}, 1.5, 11.0, 11.01, -10.01}, get_column_values(table, "x").begin());
  get_column_values(table, "jd")[6] += 5000;
  get_column_values(table, "Latitude")[7] = -60;
  get_column_values(table, "constant")[8] = 500;
  get_column_values(table, "Latitude")[9] = 123;
  get_column_values(table, "zone")[10] = 2;
  get_column_values(table, "zone")[11] = NAN;
  const Prediction actual = Model::load(directory / "model.h5").predict(table, {.interval = 0.8});
  EXPECT_THAT(format_row_flags(actual),
              ElementsAre("", "missing_input", "extrapolated", "extrapolated", "invalid_input+extrapolated",
                          "invalid_input+extrapolated", "extrapolated", "extrapolated", "extrapolated", "invalid_input",
                          "no_model", "missing_input"));
  std::string outputs;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    EXPECT_EQ(std::isnan(actual.lower[row]), std::isnan(actual.upper[row]));
    outputs += std::isnan(actual.values[row]) ? '-' : std::isnan(actual.lower[row]) ? 'p' : 'i';
  }
  EXPECT_EQ(outputs, "i-pp--iii---");  // '-': no prediction; 'p': prediction only; 'i': with an interval.
  EXPECT_NEAR(actual.values[3], 22, 0.2);
  EXPECT_THAT((std::vector{actual.missing, actual.impossible, actual.far_outside_ranges, actual.without_model,
                           actual.outside_ranges, actual.interval_withheld}),
              ElementsAre(2, 1, 2, 1, 5, 2));
}

TEST(PredictionFlags, MarkImpossibleInputsInOldAndCurrentFormats) {
  const std::string format1_directory = TROPOFIT_SOURCE_DIR "/tests/stored/format1/";
  Table table = read_table(format1_directory + "table.csv");
  const std::vector models{Model::load(format1_directory + "sweep/models/mlr.h5"),
                           train(table, make_fast_options("mlr")).models[0].model};
  std::ranges::copy(std::vector{200.0, -9.999, -0.4}, get_column_values(table, "modis_pwv").begin());
  for (const Model& model : models) {
    const Prediction actual = model.predict(table);
    EXPECT_EQ(actual.flags[0], kFlagInvalidInput);
    EXPECT_EQ(actual.flags[1], kFlagInvalidInput);
    EXPECT_THAT(actual.values[0], IsNan());
    EXPECT_THAT(actual.values[1], IsNan());
    EXPECT_TRUE(std::isfinite(actual.values[2]));
  }
}

TEST(Clamping, AppliesToPredictionsBoundsAndScores) {
  const TemporaryDirectory directory;
  const Table table = make_hinged_table();
  for (const bool is_residual : {false, true}) {
    Options options = make_fast_options("mlr,grnn");
    options.residual = is_residual;
    options.folds = 3;
    options.units = "ignore";
    const Results results = sweep(table, options);
    for (const ModelResult& result : results.models) {
      result.model.save(directory / "model.h5");
      const Prediction actual = Model::load(directory / "model.h5").predict(table, {.interval = 0.9});
      const std::vector<double>& targets = table.at("gnss_pwv").values;
      EXPECT_EQ(std::ranges::min(actual.lower), 0);
      EXPECT_EQ(std::ranges::min(result.predictions), 0);
      EXPECT_NEAR(get_selected_row(results, result.name, "cv").scores.rms, score(result.predictions, targets).rms,
                  1e-9);
      EXPECT_NEAR(get_selected_row(results, result.name, "fit").scores.rms, score(actual.values, targets).rms, 1e-4);
    }
  }
}

TEST(Clamping, DoesNotApplyWithoutRecipe) {
  const Table table = make_hinged_table();
  const Model clamping_model = train(table, make_fast_options("mlr")).models[0].model;
  const Options custom_target_options{.features = clamping_model.features(), .target = "gnss_pwv", .models = {"mlr"}};
  const std::vector<double> unclamped = train(table, custom_target_options).models[0].model.predict(table).values;
  const Prediction actual = clamping_model.predict(table);
  EXPECT_GT(actual.clamped, 5U);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    EXPECT_EQ(actual.values[row], std::max(unclamped[row], 0.0));
    EXPECT_EQ(actual.flags[row], unclamped[row] < 0 ? kFlagClamped : 0);
  }
}

TEST(Evaluation, ReportsRowsThatAModelRejects) {
  Table table = make_linear_table();
  const Model model = train(table, {.features = {"x"}, .target = "y", .models = {"mlr"}}).models[0].model;
  get_column_values(table, "x")[0] = 50;
  get_column_values(table, "x")[1] = 5;
  const Results results = evaluate(table, {{"mlr", model}}, {});
  EXPECT_THAT(results.summary(), HasSubstr("All scores exclude 1 of 101 rows without a prediction from mlr"));
  // The RMS includes the extrapolated row's error of 10.
  EXPECT_NEAR(get_selected_row(results, "mlr", "test").scores.rms, 1, 0.02);
}

TEST(PredictionFlags, ExemptQualifiedTimesAndHeights) {
  for (const auto& [name, is_exempt] : {std::pair("obs_time", true),
                                        {"gps_seconds", true},
                                        {"dayint", true},
                                        {"gnss_height_m", true},
                                        {"h_ell", true},
                                        {"integration_time", false},
                                        {"cloud_height", false}}) {
    Table table = make_linear_table();
    table.columns[1].name = name;
    const Model model = train(table, {.features = {"x", name}, .target = "y", .models = {"mlr"}}).models[0].model;
    get_column_values(table, name)[50] += 5000;
    EXPECT_EQ(format_prediction_flags(model.predict(table).flags[50]),
              is_exempt ? "extrapolated" : "invalid_input+extrapolated")
        << name;
  }
}

}  // namespace
}  // namespace tropofit::test
