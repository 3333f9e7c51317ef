// Defines the `pwv` and `zwd` recipes, and the quantities of their columns.
#include "preprocess/recipes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "learn/regressor.hpp"
#include "preprocess/physical_units.hpp"

namespace tropofit {

Recipe find_recipe(std::string_view name) {
  if (name.empty()) return {};
  if (equals_ignore_case(name, "pwv")) {
    return {.name = "pwv",
            .features = {"lat", "lon", "height", "doy", "modis_pwv"},
            .target = "gnss_pwv",
            .baselines = {"modis_pwv"},
            .outlier_limit = 3,
            .train_defaults = {{"spread", 0.05}, {"hidden", 256}, {"trees", 70}}};
  }
  if (equals_ignore_case(name, "zwd")) {
    return {.name = "zwd",
            .features = {"doy", "lat", "lon", "height", "es", "ts"},
            .target = "zwd",
            .empirical_models = {"zwd_gpt3", "zwd_saastamoinen", "zwd_askne_nordius", "zwd_rule"},
            .models = {"bpnn", "rf", "mlr"},
            .grid = {{"hidden", make_arithmetic_sequence(5, 5, 12)}, {"trees", make_arithmetic_sequence(5, 5, 12)}},
            .train_defaults = {{"hidden", 40}, {"trees", 25}}};
  }
  throw InputError(fmt::format("there is no recipe '{}'. Choose pwv or zwd", name));
}

bool is_recipe_column(const std::string& name) {
  return equals_any_ignore_case(name, {"time", "station", "source"}) ||
         std::ranges::any_of(std::array{"pwv", "zwd"}, [&](const char* recipe_name) {
           const Recipe recipe = find_recipe(recipe_name);
           return name == recipe.target || std::ranges::contains(recipe.features, name) ||
                  std::ranges::contains(recipe.empirical_models, name);
         });
}

const Quantity* find_column_quantity(std::string_view name) {
  if (equals_any_ignore_case(name, {"lat", "latitude"})) return &quantities::kLatitude;
  if (equals_any_ignore_case(name, {"lon", "longitude"})) return &quantities::kLongitude;
  if (equals_any_ignore_case(name, {"height"})) return &quantities::kSurfaceHeight;
  if (equals_any_ignore_case(name, {"doy"})) return &quantities::kDayOfYear;
  if (equals_any_ignore_case(name, {"es"})) return &quantities::kVapourPressure;
  if (equals_any_ignore_case(name, {"ts"})) return &quantities::kSurfaceTemperature;
  if (equals_any_ignore_case(name, {"modis_pwv", "gnss_pwv"})) return &quantities::kPrecipitableWater;
  const bool is_delay =
      equals_any_ignore_case(name, {"zwd", "zwd_gpt3", "zwd_saastamoinen", "zwd_askne_nordius", "zwd_rule"});
  return is_delay ? &quantities::kWetDelay : nullptr;
}

const Quantity* find_recipe_quantity(const Recipe& recipe, std::string_view name) {
  const auto has_name = [&](const std::string& column) { return equals_ignore_case(column, name); };
  const bool is_input =
      std::ranges::any_of(recipe.features, has_name) || std::ranges::any_of(recipe.empirical_models, has_name);
  return is_input ? find_column_quantity(name) : nullptr;
}

bool is_recipe_target(const Recipe& recipe, const std::string& target, const Options& options) {
  if (recipe.name.empty()) return false;
  const auto rename_entry = options.columns.find(recipe.target);
  // `zwd_mm` is the recipe's target. `zwd_cm` is a user-defined column, and keeps its unit.
  const bool has_recipe_unit =
      normalize_unit(find_declared_unit({.name = target})) == find_column_quantity(recipe.target)->unit;
  return equals_ignore_case(has_recipe_unit ? strip_unit(target) : std::string_view(target), recipe.target) ||
         (rename_entry != options.columns.end() && equals_ignore_case(target, rename_entry->second));
}

bool is_any_recipe_target(std::string_view name) { return equals_any_ignore_case(name, {"gnss_pwv", "zwd"}); }

}  // namespace tropofit
