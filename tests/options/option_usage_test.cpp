// Tests the rejection of options that would have no effect.
#include "options/option_usage.hpp"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

struct OptionUsageCase {
  Command command;
  std::string models, name, value;
};

void check_usage_case(const OptionUsageCase& usage, const std::string& recipe = {}) {
  Options options{.recipe = recipe};
  options.set("models", usage.models);
  options.set(usage.name, usage.value);
  check_option_usage(options, std::vector{usage.name}, usage.command);
}

TEST(OptionUsage, RejectsAnOptionThatNoSelectedModelUses) {
  for (const OptionUsageCase& usage : std::vector<OptionUsageCase>{{kSweep, "rf", "depth", "2,4"},
                                                                   {kSweep, "", "rounds", "10"},
                                                                   {kSweep, "rf,mlr", "epochs", "2000"},
                                                                   {kSweep, "best", "trees", "10"},
                                                                   {kSweep, "best", "circular", "true"},
                                                                   {kBench, "grnn", "patience", "0"},
                                                                   {kTrain, "et", "mtry", "2"},
                                                                   {kTrain, "mlr", "fold-by", "station"},
                                                                   {kTrain, "rf", "folds", "3"},
                                                                   {kPredict, "", "outliers", "3"}}) {
    EXPECT_THAT(capture_input_error([&] { check_usage_case(usage); }), testing::HasSubstr(usage.name));
  }
  EXPECT_THAT(capture_input_error([] { check_usage_case({kSweep, "", "spread", "0.1"}, "zwd"); }),
              testing::HasSubstr("selected models bpnn, rf, mlr; it applies to grnn"));
}

TEST(OptionUsage, AcceptsAnOptionThatOneModelUses) {
  for (const OptionUsageCase& usage : std::vector<OptionUsageCase>{{kSweep, "rf,gbt", "depth", "2,4"},
                                                                   {kSweep, "", "hidden", "4"},
                                                                   {kSweep, "best", "epochs", "10"},
                                                                   {kSweep, "best", "circular", "false"},
                                                                   {kSweep, "mlr", "fold-by", "station"},
                                                                   {kTrain, "bpnn", "fold-by", "station"},
                                                                   {kTrain, "RF", "min_leaf", "2"}}) {
    EXPECT_NO_THROW(check_usage_case(usage)) << usage.name;
  }
  EXPECT_NO_THROW(check_option_usage({.models = {"rf"}, .grid = {{"depth", {2}}}}, {}, kSweep));
}

}  // namespace
}  // namespace tropofit::test
