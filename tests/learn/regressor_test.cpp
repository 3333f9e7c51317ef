// Tests of the construction of grid points by hyperparameter name.
#include "learn/regressor.hpp"

#include <gmock/gmock.h>

#include <map>
#include <string>

#include "learn/registry.hpp"
#include "tropofit/error.hpp"

namespace tropofit::test {
namespace {

TEST(MakeGridPoint, UsesNamedValuesAndDefaults) {
  const Regressor& regressor = find_regressor("rf");
  const GridPoint point = make_grid_point(regressor, {{"min_leaf", 7}, {"trees", 30}}, /*feature_count=*/10);
  const std::map<std::string, double> expected{{"trees", 30}, {"mtry", 4}, {"min_leaf", 7}};
  EXPECT_EQ(get_settings(regressor, point), expected);
}

TEST(MakeGridPoint, ReturnsValidDefaultsForEveryRegressor) {
  for (const Regressor& regressor : get_regressors()) {
    SCOPED_TRACE(regressor.name);
    const GridPoint point = make_grid_point(regressor, Settings(), /*feature_count=*/3);
    ASSERT_EQ(point.size(), regressor.hyperparameters.size());
    for (std::size_t index = 0; index < point.size(); ++index) {
      EXPECT_NO_THROW(check_hyperparameter_value(regressor.hyperparameters[index], point[index]));
    }
  }
}

TEST(MakeGridPoint, RejectsAnUnknownName) {
  const Settings settings{{"trees", 30}, {"depth", 4}};
  const auto make_point = [&] { make_grid_point(find_regressor("rf"), settings, /*feature_count=*/3); };
  EXPECT_THAT(make_point, testing::ThrowsMessage<Error>(testing::HasSubstr("'rf' has no hyperparameter 'depth'")));
}

}  // namespace
}  // namespace tropofit::test
