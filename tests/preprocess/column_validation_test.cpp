// Tests missing-value sentinels and unit validation.
#include <gmock/gmock.h>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

Column& get_mutable_column(Table& table, const std::string& name) {
  return *std::ranges::find(table.columns, name, &Column::name);
}

TEST(Sentinels, AreRejectedUnlessDeclared) {
  const Table original = simulate("pwv", 200);
  const Model model = train(original, make_fast_options("mlr")).models[0].model;
  for (const auto& [name, text] :
       {std::pair("gnss_pwv", "-9999"), {"height", "-999.9"}, {"modis_pwv", "9999"}, {"modis_pwv", "-99.9"}}) {
    Table table = original;
    get_column_values(table, name)[3] = get_column_values(table, name)[7] = std::stof(text);
    Options options = make_fast_options("mlr");
    EXPECT_THAT(capture_input_error([&] { sweep(table, options); }), HasSubstr(std::string("--missing ") + text));
    EXPECT_THAT(capture_input_error([&] { evaluate(table, {{"mlr", model}}, {}); }), HasSubstr(name));
    options.missing = text;
    EXPECT_EQ(sweep(table, options).rows.size(), 198U);
    options.missing = "none";
    options.features = model.features();
    options.target = model.target();
    options.recipe.clear();  // The recipe would drop the values as impossible.
    EXPECT_EQ(sweep(table, options).rows.size(), 200U);
  }
  Table table = original;
  std::ranges::fill(get_column_values(table, "height"), -9999);
  EXPECT_THAT(capture_input_error([&] { return model.predict(table); }), HasSubstr("column 'height' holds -9999"));
  EXPECT_EQ(model.predict(table, {.missing = "-9999"}).missing, 200U);
}

TEST(Sentinels, AreDetectedInPackedNumbersAndGroupKeys) {
  Table table = simulate("pwv", 200);
  Column& packed_column = get_mutable_column(table, "modis_pwv");
  packed_column.scale = 0.01F;
  packed_column.offset = 20;
  packed_column.values[0] = -9999 * packed_column.scale + packed_column.offset;
  Options options = make_fast_options("mlr");
  EXPECT_THAT(capture_input_error([&] { sweep(table, options); }), HasSubstr("'modis_pwv' holds -9999"));
  add_column(table, "zone", [](std::size_t row) { return row >= 150 ? -9999 : 1; });
  options.group_by = "zone";
  options.missing = "-9999";
  EXPECT_EQ(sweep(table, options).rows.size(), 149U);
}

TEST(Sentinels, AreNotDetectedCloseToOtherValues) {
  Table table = simulate("pwv", 200);
  get_column_values(table, "height")[0] = 9999;
  get_column_values(table, "height")[1] = 9500;
  get_column_values(table, "lon")[0] = -99;
  EXPECT_EQ(sweep(table, make_fast_options("mlr")).rows.size(), 200U);
}

TEST(Sentinels, AreNotDetectedInALongitudeUnderAnyName) {
  for (const std::string name : {"Longitude", "LON", "east"}) {
    const Table table{{{.name = name, .values = {-99, 10, 15.5, 20}}, {.name = "y", .values = {0, 1, 2, 3}}}};
    Options options{.features = {name == "east" ? "lon" : name}, .target = "y", .models = {"mlr"}};
    if (name == "east") options.columns["lon"] = name;
    EXPECT_EQ(train(table, options).rows.size(), 4U);
  }
}

TEST(Sentinels, AreRejectedInBaselinesPositionsAndKeys) {
  for (const auto& [option, value, column] :
       {std::tuple("baseline", "estimate", "estimate"), {"fold-by", "5deg", "lat"}, {"group-by", "zone", "zone"}}) {
    Table table = simulate("pwv", 100);
    add_column(table, "estimate", [](std::size_t row) { return 20 + row % 9; });
    add_column(table, "zone", [](std::size_t row) { return row % 2; });
    get_column_values(table, column)[5] = -999.9;
    Options options{.features = {"modis_pwv"}, .target = "gnss_pwv", .models = {"mlr"}};
    options.set(option, value);
    EXPECT_THAT(capture_input_error([&] { train(table, options); }), HasSubstr(std::string(column) + "' holds -999.9"));
  }
}

TEST(Units, MustMatchTheModelUnitsInAnySpelling) {
  Table table = simulate("pwv", 100);
  const Model model = train(table, make_fast_options("mlr")).models[0].model;
  const std::vector<double> expected = model.predict(table).values;
  get_mutable_column(table, "height").units = "Meters";
  get_mutable_column(table, "lat").units = "deg N";
  get_mutable_column(table, "modis_pwv").units = "kg m**-2";
  get_mutable_column(table, "lon").units = "";
  EXPECT_EQ(model.predict(table).values, expected);
  get_mutable_column(table, "gnss_pwv").units = "K";
  EXPECT_THAT(capture_input_error([&] { sweep(table, make_fast_options("mlr")); }),
              HasSubstr("is in 'K', and the recipe's in 'mm'"));
  EXPECT_THAT(
      capture_input_error([&] { evaluate(table, {{"mlr", model}}, {.baselines = std::vector<std::string>()}); }),
      HasSubstr("is in 'K', and the model's target in 'mm'"));
  get_mutable_column(table, "height").units = "hPa";
  EXPECT_THAT(capture_input_error([&] { return model.predict(table); }),
              HasSubstr("'height' is in 'hPa', and the model's in 'm'"));
  EXPECT_EQ(model.predict(table, {.units = "ignore"}).values, expected);
}

}  // namespace
}  // namespace tropofit::test
