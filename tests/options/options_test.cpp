// Tests option parsing and resolution, grid point selection and scores.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "learn/registry.hpp"
#include "options/option_parsing.hpp"
#include "options/resolve_options.hpp"
#include "support/temporary_directory.hpp"
#include "sweep/scoring.hpp"

namespace tropofit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ResolvedOptions resolve_test_options(Options requested_options, bool is_single_point = false) {
  const ColumnOptions options(std::move(requested_options));
  return {options,
          {.fold_count = is_single_point ? std::nullopt : std::optional(kDefaultFoldCount),
           .feature_count = static_cast<int>(options.features.size())}};
}

TEST(Options, ParseValuesListsAndRanges) {
  EXPECT_THAT(parse_values("7"), ElementsAre(7));
  EXPECT_THAT(parse_values("2, 4,8:10"), ElementsAre(2, 4, 8, 9, 10));
  EXPECT_THAT(parse_values("0.05:0.08:0.01"), ElementsAre(0.05, 0.06, 0.07, 0.08));
  EXPECT_THAT(parse_values("5:17:5"), ElementsAre(5, 10, 15));
}

TEST(Options, RejectInvalidRanges) {
  EXPECT_THAT(capture_input_error([] { parse_values("5:1"); }), HasSubstr("empty"));
  EXPECT_THAT(capture_input_error([] { parse_values("1:5:0"); }), HasSubstr("positive step"));
  EXPECT_THAT(capture_input_error([] { parse_values("0.01:0.02:0.2"); }), HasSubstr("FIRST:LAST:STEP"));
  EXPECT_THAT(capture_input_error([] { parse_values("5:5:105"); }), HasSubstr("FIRST:LAST:STEP"));
  EXPECT_THAT(capture_input_error([] { parse_values("0:1:1e-12"); }), HasSubstr("limit is 1000"));
  EXPECT_THAT(capture_input_error([] { parse_values("nan"); }), HasSubstr("not a number"));
}

RC_GTEST_PROP(Options, RangesIncludeBothEndsAndEqualDecimalLiterals, ()) {
  const int first = *rc::gen::inRange(1, 300);
  const int step = *rc::gen::inRange(1, 50);
  const int value_count = *rc::gen::inRange(2, 100);
  const auto format_hundredths = [](int hundredths) { return std::to_string(hundredths / 100.0); };
  const std::vector<double> values =
      parse_values(format_hundredths(first) + ":" + format_hundredths(first + (value_count - 1) * step) + ":" +
                   format_hundredths(step));
  RC_ASSERT(std::ssize(values) == value_count);
  for (int index = 0; index < value_count; ++index) RC_ASSERT(values[index] == (first + index * step) / 100.0);
}

TEST(Options, DefaultToTheRecipeGrids) {
  const Options pwv_options = resolve_test_options({.recipe = "pwv"});
  EXPECT_THAT(pwv_options.models, ElementsAre("grnn", "bpnn", "rf", "mlr"));
  EXPECT_EQ(pwv_options.grid.at("spread"), parse_values("0.01:0.2:0.01"));
  EXPECT_EQ(pwv_options.grid.at("hidden"), parse_values("2,4,8,16,32,64,128,256"));
  EXPECT_EQ(pwv_options.grid.at("trees"), parse_values("5:105:5"));
  EXPECT_THAT(pwv_options.grid.at("mtry"), ElementsAre(2));
  EXPECT_EQ(pwv_options.outliers, 3);
  EXPECT_EQ(resolve_test_options({.features = {"a"}, .target = "y"}).outliers, 0);
  EXPECT_EQ(resolve_test_options({.recipe = "zwd"}).grid.at("hidden"), parse_values("5:60:5"));
  EXPECT_THAT(resolve_test_options({.recipe = "zwd", .models = {"rf"}}, true).grid.at("trees"), ElementsAre(25));
}

TEST(Options, AreReadFromToml) {
  const TemporaryDirectory directory;
  Options options;
  options.read_config(
      directory.write_file("a.toml",
                           "\xEF\xBB\xBF"
                           "features = ['a', 'b']\r\nspread = '0.1:0.3:0.1'\nhidden = [2, 4]\n"
                           "min_leaf = 3\nfold-by = 'day'\nfrom = 2019-02-01\n[column]\nheight = 'h_m'\n"));
  EXPECT_THAT(options.features, ElementsAre("a", "b"));
  EXPECT_THAT(options.grid.at("spread"), ElementsAre(0.1, 0.2, 0.3));
  EXPECT_THAT(options.grid.at("hidden"), ElementsAre(2, 4));
  EXPECT_THAT(options.grid.at("min_leaf"), ElementsAre(3));
  EXPECT_EQ(options.fold_by, "day");
  EXPECT_EQ(options.from, "2019-02-01");
  EXPECT_EQ(options.columns.at("height"), "h_m");
  EXPECT_THAT(capture_input_error([&] { options.read_config(directory.write_file("b.toml", "seed = 1\ntress = 5")); }),
              HasSubstr("line 2: there is no option 'tress'"));
  EXPECT_THAT(capture_input_error([&] { options.read_config(directory.write_file("c.toml", "target = y")); }),
              HasSubstr("line 1"));
  EXPECT_THAT(capture_input_error([&] { options.read_config(directory.write_file("d.toml", "hidden = [[2], [4]]")); }),
              HasSubstr("option 'hidden': nested arrays and tables are not supported"));
}

TEST(PointSelection, ReturnsTheCheapestPointWithinATenthOfAPercent) {
  const std::vector<GridPoint> grid{{5, 1}, {5, 2}, {10, 1}, {10, 2}, {15, 1}};
  EXPECT_EQ(select_grid_point(grid, std::array{3.0, 1.0011, 1.0009, 1.5, 1.0}), 2U);
  EXPECT_EQ(select_grid_point(grid, std::array{3.0, 1.0011, 1.0009, 1.0005, 1.0}), 3U);
  EXPECT_EQ(select_grid_point(grid, std::array{0.0, 0.0, 0.0, 0.0, 0.0}), 0U);
  const ResolvedOptions options = resolve_test_options({.recipe = "pwv"});
  EXPECT_THAT(make_training_options(find_regressor("grnn"), options).grid[0], ElementsAre(0.2));
  EXPECT_THAT(make_training_options(find_regressor("rf"), options).grid[0], ElementsAre(5, 2, 5));
}

TEST(Scores, MatchAnalyticValues) {
  // The errors are 1, 1 and 4.
  const Scores scores = score(std::array<double, 4>{2, 3, NAN, 7}, std::array{1.0, 2.0, 5.0, 3.0});
  EXPECT_EQ(scores.n, 3U);
  EXPECT_DOUBLE_EQ(scores.bias, 2);
  EXPECT_DOUBLE_EQ(scores.std, std::sqrt(2));
  EXPECT_DOUBLE_EQ(scores.rms, std::sqrt(6));
  EXPECT_DOUBLE_EQ(scores.r, 5 / std::sqrt(28));
  EXPECT_TRUE(std::isnan(score(std::array{1.0, 2.0}, std::array{0.1, 0.1}).r));
}

RC_GTEST_PROP(Scores, ArePooledExactlyAndInvariantToAnOffset, (const std::vector<std::pair<short, short>>& pairs)) {
  RC_PRE(pairs.size() > 1U);
  std::vector<double> predictions;
  std::vector<double> targets;
  double squared_error_sum = 0;
  for (const auto& [prediction, target] : pairs) {
    predictions.push_back(1e9 + prediction);
    targets.push_back(1e9 + target);
    squared_error_sum += std::pow(prediction - target, 2);
  }
  const auto split_index = *rc::gen::inRange<std::size_t>(0, pairs.size());
  Moments pooled_moments{std::span(predictions).first(split_index), std::span(targets).first(split_index)};
  pooled_moments += Moments(std::span(predictions).subspan(split_index), std::span(targets).subspan(split_index));
  RC_ASSERT(std::abs(pooled_moments.compute_scores().rms -
                     std::sqrt(squared_error_sum / static_cast<double>(pairs.size()))) < 1e-7);
  RC_ASSERT(!(std::abs(pooled_moments.compute_scores().r - score(predictions, targets).r) > 1e-6));
}

}  // namespace
}  // namespace tropofit::test
