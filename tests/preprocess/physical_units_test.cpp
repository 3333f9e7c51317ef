// Tests unit conversion, detection of undeclared units, and impossible values in training and evaluation.
#include "preprocess/physical_units.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <tuple>
#include <vector>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

Options make_linear_options(const std::string& recipe) {
  return {.recipe = recipe, .outliers = 0, .models = {"mlr"}, .device = "cpu"};
}

/// Simulates a table as read from a CSV file without units, omitting the derivable baseline `zwd_saastamoinen`.
Table simulate_without_units(const std::string& recipe, std::size_t row_count, std::uint64_t seed = 0) {
  Table table = simulate(recipe, row_count, seed);
  std::erase_if(table.columns, [](const Column& column) { return column.name == "zwd_saastamoinen"; });
  for (Column& column : table.columns) column.units.clear();
  return table;
}

struct AlternativeUnit {
  std::string recipe, column, unit, suffix;
  double scale, offset;  ///< The conversion from the recipe's unit.
};

const std::vector<AlternativeUnit> alternative_units{
    {"zwd", "ts", "degC", "c", 1, -273.15},   {"zwd", "ts", "°F", "degF", 1.8, -459.67},
    {"zwd", "es", "Pa", "pa", 100, 0},        {"zwd", "es", "kPa", "kPa", 0.1, 0},
    {"zwd", "height", "km", "km", 1e-3, 0},   {"zwd", "zwd", "m", "m", 1e-3, 0},
    {"zwd", "zwd", "cm", "cm", 0.1, 0},       {"zwd", "zwd_gpt3", "m", "m", 1e-3, 0},
    {"pwv", "modis_pwv", "cm", "cm", 0.1, 0}, {"pwv", "modis_pwv", "m", "m", 1e-3, 0},
    {"pwv", "gnss_pwv", "cm", "cm", 0.1, 0}};

Column& change_unit(Table& table, const AlternativeUnit& alternative) {
  Column& column = *std::ranges::find(table.columns, alternative.column, &Column::name);
  for (double& value : column.values) value = alternative.scale * value + alternative.offset;
  return column;
}

TEST(UndeclaredUnit, IsRejectedForCoordinatesInRadians) {
  Table table = simulate_without_units("zwd", 200);
  for (const char* name : {"lat", "lon"}) change_unit(table, {"zwd", name, "rad", "rad", std::numbers::pi / 180, 0});
  EXPECT_THAT(capture_input_error([&] { train(table, make_linear_options("zwd")); }),
              HasSubstr("appears to be in rad"));
}

TEST(UnitConversion, MatchesReferenceValues) {
  for (const auto& [from, value, to, expected] :
       std::vector<std::tuple<std::string, double, std::string, double>>{{"°C", 25, "K", 298.15},
                                                                         {"degF", 212, "Celsius", 100},
                                                                         {"K", 233.15, "F", -40},
                                                                         {"Pa", 101325, "mbar", 1013.25},
                                                                         {"inHg", 29.92126, "hPa", 1013.25},
                                                                         {"g cm-2", 2.5, "kg m**-2", 25},
                                                                         {"ft", 1000, "m a.s.l.", 304.8},
                                                                         {"km", 1.5, "m MSL", 1500},
                                                                         {"km", 1.5, "metres above sea level", 1500},
                                                                         {"rad", 1, "degrees_north", 57.29578}}) {
    EXPECT_NEAR(find_unit_conversion(from, to).value()(value), expected, 1e-3) << from << " to " << to;
  }
  for (const char* unit : {"K", "m/s", "mm/h", "0.1 mm", ""}) EXPECT_FALSE(find_unit_conversion(unit, "mm")) << unit;
}

TEST(UnitSuffix, IsNotReadFromOrdinaryNames) {
  for (const auto& [name, unit] : {std::pair("pwv_cm", "cm"),
                                   {"pwv (cm)", "cm"},
                                   {"pwv_kg_m2", "mm"},
                                   {"ts_deg_C", "degC"},
                                   {"height_m", "m"},
                                   {"temp_k", "K"},
                                   {"t_m", ""},
                                   {"coefficient_k", ""},
                                   {"x_bar", ""},
                                   {"lapse_k_km", ""},
                                   {"flux_in", ""},
                                   {"mm", ""}}) {
    EXPECT_EQ(find_declared_unit({.name = name}), unit) << name;
  }
  EXPECT_EQ(find_declared_unit({.name = "ts_m"}, "K"), "");
}

TEST(DeclaredUnit, IsConvertedInTrainingPredictionAndEvaluation) {
  for (const AlternativeUnit& alternative : alternative_units) {
    const Table original = simulate_without_units(alternative.recipe, 60);
    const Results reference = train(original, make_linear_options(alternative.recipe));
    const Model& model = reference.models[0].model;
    const std::vector<double> expected = model.predict(original).values;
    for (const std::string declaration : {"attribute", "header", "suffix", "option"}) {
      SCOPED_TRACE(alternative.column + " in " + alternative.unit + " by " + declaration);
      Table table = original;
      Column& column = change_unit(table, alternative);
      Options options = make_linear_options(alternative.recipe);
      if (declaration == "attribute") column.units = alternative.unit;
      if (declaration == "header") column.name += " (" + alternative.unit + ")";
      if (declaration == "suffix") column.name += "_" + alternative.suffix;
      if (declaration == "option") options.columns[alternative.column] = column.name = "other_" + alternative.suffix;
      EXPECT_THAT(model.predict(table, options).values, Pointwise(DoubleNear(1e-8), expected));
      EXPECT_THAT(train(table, options).models[0].model.predict(original).values,
                  Pointwise(DoubleNear(1e-6), expected));
      const Results evaluation_results = evaluate(table, {{"mlr", model}}, options);
      for (const ScoreRow& row : reference.scores) {
        EXPECT_NEAR(get_selected_row(evaluation_results, row.model, "test").scores.rms, row.scores.rms, 1e-8)
            << row.model;
      }
    }
  }
}

TEST(UndeclaredUnit, IsRejectedInTrainingPredictionAndEvaluation) {
  for (const AlternativeUnit& alternative : alternative_units) {
    SCOPED_TRACE(alternative.column + " in " + alternative.unit);
    Table table = simulate_without_units(alternative.recipe, 200);
    const Options options = make_linear_options(alternative.recipe);
    const Model model = train(table, options).models[0].model;
    change_unit(table, alternative);
    const auto cause_matcher = AllOf(HasSubstr("'" + alternative.column + "'"), HasSubstr("--units ignore"));
    EXPECT_THAT(capture_input_error([&] { train(table, options); }), cause_matcher);
    EXPECT_THAT(capture_input_error([&] { evaluate(table, {{"mlr", model}}, {}); }), cause_matcher);
    if (std::ranges::contains(model.features(), alternative.column)) {
      EXPECT_THAT(capture_input_error([&] { return model.predict(table); }), cause_matcher);
    }
  }
}

TEST(UndeclaredUnit, IsNotReportedForValidTables) {
  for (const std::string recipe : {"pwv", "zwd"}) {
    const Model model = train(simulate_without_units(recipe, 300), make_linear_options(recipe)).models[0].model;
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
      const Table table = simulate_without_units(recipe, 3 * seed, seed);
      EXPECT_EQ(train(table, make_linear_options(recipe)).rows.size(), table.rows());
      EXPECT_EQ(model.predict(table).impossible, 0U);
    }
  }
  Table high_altitude_table = simulate_without_units("zwd", 24);
  std::erase_if(high_altitude_table.columns, [](const Column& column) { return column.name.starts_with("zwd_"); });
  for (const auto& [name, value] : {std::pair("height", 3763.0), {"ts", 280.0}, {"es", 0.7}, {"zwd", 9.0}}) {
    std::ranges::fill(get_column_values(high_altitude_table, name), value);
  }
  EXPECT_EQ(train(high_altitude_table, make_linear_options("zwd")).rows.size(), 24U);
  Table polar_table = simulate_without_units("pwv", 100);
  for (const char* name : {"modis_pwv", "gnss_pwv"}) {
    change_unit(polar_table, {.column = name, .scale = 0.08, .offset = -0.3});
  }
  change_unit(polar_table, {.column = "lat", .scale = -0.2, .offset = -70});
  EXPECT_EQ(train(polar_table, make_linear_options("pwv")).rows.size(), 100U);
}

TEST(UserDefinedColumn, KeepsItsUnitAndValues) {
  Table table = simulate_without_units("zwd", 60);
  change_unit(table, {.column = "ts", .scale = 1, .offset = -273.15});
  change_unit(table, {.column = "pwv", .scale = 0.1, .offset = 0}).name = "pwv_cm";
  const Results results = train(table, {.features = {"ts"}, .target = "pwv_cm", .models = {"mlr"}, .device = "cpu"});
  EXPECT_EQ(results.rows.size(), 60U);
  EXPECT_EQ(results.models[0].model.target_units(), "cm");
  EXPECT_LT(std::ranges::max(results.models[0].model.predict(table).values), 8);
}

TEST(UserDefinedColumn, IsRejectedInAnotherUnitThanTheModelRecords) {
  Table table = simulate("zwd", 60);
  const Model model = train(table, {.features = {"tm"}, .target = "pwv", .models = {"mlr"}}).models[0].model;
  change_unit(table, {.column = "tm", .scale = 1, .offset = -273.15}).units.clear();
  EXPECT_THAT(capture_input_error([&] { return model.predict(table); }), HasSubstr("appears to be in degC"));
}

TEST(ImpossibleValue, IsDroppedFromTrainingWithAWarning) {
  Table table = simulate_without_units("zwd", 100);
  get_column_values(table, "zwd")[0] = -1.5;
  Table reference = table;
  for (const auto& [name, row, value] :
       {std::tuple("ts", 3, 21.5), {"es", 5, 1520}, {"zwd", 7, -250}, {"lat", 9, 123}}) {
    get_column_values(table, name)[row] = value;
    get_column_values(reference, name)[row] = NAN;
  }
  std::string warnings;
  const Options options = make_linear_options("zwd");
  const Results results = train(table, options, {.warning = [&](std::string_view line) { warnings += line; }});
  EXPECT_EQ(results.rows.size(), 96U);
  EXPECT_EQ(results.rows[0], 0);
  EXPECT_THAT(warnings, HasSubstr("1 with an impossible ts (not 170 to 345 K)"));
  EXPECT_EQ(get_selected_row(results, "mlr", "fit").scores.rms,
            get_selected_row(train(reference, options), "mlr", "fit").scores.rms);
  std::ranges::fill_n(get_column_values(table, "ts").begin(), 40, 21.5);
  EXPECT_THAT(capture_input_error([&] { train(table, options); }), HasSubstr("'ts' has 40 of 100 values outside"));
}

TEST(RecipeBaselines, DoNotApplyToAnotherTarget) {
  const Table zwd_table = simulate("zwd", 60);
  const Results results = train(zwd_table, {.recipe = "zwd", .target = "pwv", .models = {"mlr"}});
  EXPECT_EQ(results.scores.size(), 1U);
  EXPECT_EQ(evaluate(zwd_table, {{"mlr", results.models[0].model}}, {.recipe = "zwd"}).scores.size(), 1U);

  Table pwv_table = simulate("pwv", 100);
  add_column(pwv_table, "other", [](std::size_t row) { return row == 0 ? 500.0 : 30.0; });
  EXPECT_EQ(train(pwv_table, {.recipe = "pwv", .target = "other", .models = {"mlr"}}).rows.size(), 100U);
}

TEST(RecipeBaselines, AreConvertedToTheUnitOfAUserDefinedTarget) {
  Table table = simulate("pwv", 60);
  const double expected = score(table.at("modis_pwv").values, table.at("gnss_pwv").values).rms / 10;
  Column& target = change_unit(table, {.column = "gnss_pwv", .scale = 0.1, .offset = 0});
  target.name = "observed";
  target.units = "cm";
  Options options{.recipe = "pwv", .target = "observed", .baselines = {{"modis_pwv"}}, .models = {"mlr"}};
  EXPECT_NEAR(get_selected_row(train(table, options), "original", "fit").scores.rms, expected, 1e-12);
  options.residual = true;
  EXPECT_THAT(capture_input_error([&] { train(table, options); }), HasSubstr("is in 'mm', and the target in 'cm'"));
}

TEST(RecipeBaselines, KeepTheirFeatureUnitInEvaluation) {
  Table table = simulate_without_units("pwv", 60);
  const double expected = score(table.at("modis_pwv").values, table.at("gnss_pwv").values).rms / 10;
  change_unit(table, {.column = "gnss_pwv", .scale = 0.1, .offset = 0}).name = "observed_cm";
  const Options options{.recipe = "pwv", .target = "observed_cm", .baselines = {{"modis_pwv"}}, .models = {"mlr"}};
  const Model model = train(table, options).models[0].model;
  EXPECT_NEAR(get_selected_row(evaluate(table, {{"mlr", model}}, {}), "original", "test").scores.rms, expected, 1e-12);
}

TEST(RecipeTarget, MayBeNamedWithTheRecipeUnit) {
  Table table = simulate_without_units("zwd", 60);
  get_column_values(table, "zwd")[0] = -250;
  Options options = make_linear_options("zwd");
  const Results reference = train(table, options);
  Column& target = *std::ranges::find(table.columns, "zwd", &Column::name);
  for (const char* name : {"zwd_mm", "zwd (mm)"}) {
    SCOPED_TRACE(name);
    options.target = target.name = name;
    const Results results = train(table, options);
    EXPECT_EQ(results.rows.size(), 59U);
    EXPECT_EQ(get_selected_row(results, "zwd_rule", "fit").scores.rms,
              get_selected_row(reference, "zwd_rule", "fit").scores.rms);
    EXPECT_EQ(evaluate(table, {{"mlr", results.models[0].model}}, {}).rows.size(), 59U);
  }
}

TEST(UnitSuffix, IsRadiansWhereAnAngleIsExpected) {
  EXPECT_EQ(find_declared_unit({.name = "solar_rad"}), "");
  EXPECT_EQ(find_declared_unit({.name = "solar_rad"}, "mm"), "");
  Table table = simulate_without_units("zwd", 60);
  const Model model = train(table, make_linear_options("zwd")).models[0].model;
  const std::vector<double> expected = model.predict(table).values;
  change_unit(table, {.column = "lat", .scale = std::numbers::pi / 180, .offset = 0}).name = "lat_rad";
  Options options;
  options.columns["lat"] = "lat_rad";
  EXPECT_THAT(model.predict(table, options).values, Pointwise(DoubleNear(1e-8), expected));
}

TEST(UndeclaredUnit, IsNotReportedForColdAirBelowTheTrainingRange) {
  Table table = simulate_without_units("zwd", 60);
  std::erase_if(table.columns, [](const Column& column) { return column.name.starts_with("zwd_"); });
  for (double& vapour_pressure : get_column_values(table, "es")) vapour_pressure = std::max(vapour_pressure, 3.0);
  const Model model = train(table, make_linear_options("zwd")).models[0].model;
  // These values give a relative humidity of about 75 %.
  std::ranges::fill(get_column_values(table, "ts"), 248.0);
  std::ranges::fill(get_column_values(table, "es"), 0.6);
  for (const auto flags : model.predict(table).flags) {
    EXPECT_EQ(flags & (kFlagExtrapolated | kFlagInvalidInput), kFlagExtrapolated);
  }
}

TEST(UserDefinedColumn, IsRejectedInADeclaredUnitThatContradictsTheTrainingRange) {
  Table table{{{.name = "water", .values = {1, 12, 25, 38, 60}}, {.name = "y", .values = {2, 25, 49, 77, 121}}}};
  const Model model = train(table, {.features = {"water"}, .target = "y", .models = {"mlr"}}).models[0].model;
  const std::vector<double> expected = model.predict(table).values;
  table.columns[0].name = "water_mm";
  EXPECT_EQ(model.predict(table).values, expected);
  table.columns[0] = {.name = "water_cm", .values = {0.2, 1.2, 2.5, 3.8, 5.5}};
  EXPECT_THAT(capture_input_error([&] { return model.predict(table); }), HasSubstr("suggests mm"));
  Options options;
  options.units = "ignore";
  EXPECT_TRUE(std::isfinite(model.predict(table, options).values[1]));
}

}  // namespace
}  // namespace tropofit::test
