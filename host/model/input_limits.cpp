// Infers the limits, quantities and units of a model's inputs.
#include "model/input_limits.hpp"

#include <algorithm>
#include <cmath>

#include "base/ascii.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/recipes.hpp"
#include "table/column_names.hpp"

namespace tropofit {
namespace {

/// Returns true if `unit` is equivalent to the unit of `quantity`, or if either is unknown.
bool is_unit_compatible(std::string_view unit, const Quantity& quantity) {
  if (unit.empty() || quantity.unit.empty() || unit == quantity.unit) return true;
  const std::optional<UnitConversion> conversion = find_unit_conversion(unit, quantity.unit);
  return conversion && conversion->is_identity();
}

const Quantity* find_quantity_in_any_unit(std::string_view name) {
  const Quantity* quantity = find_column_quantity(name);
  return quantity != nullptr ? quantity : find_column_quantity(strip_unit(name));
}

/// Returns true if `name` is a qualified time or height, such as "obs_time". Names such as "integration_time" and
/// "cloud_height" denote measurements, not coordinates.
bool is_qualified_coordinate(std::string_view name) {
  const bool is_time =
      has_name_word(name, {"time", "day", "days", "seconds", "sec", "year", "years"}) &&
      has_name_word(name, {"obs", "observation", "valid", "launch", "gps", "unix", "posix", "utc", "since"});
  const bool is_height =
      has_name_word(name, {"height", "h", "hgt", "alt", "altitude", "elev", "elevation"}) &&
      has_name_word(name, {"station", "stn", "site", "gnss", "gps", "antenna", "ell", "ellipsoid", "ellipsoidal",
                           "ortho", "orthometric", "surface", "terrain", "ground", "dem"});
  return is_time || is_height;
}

std::string get_recorded_unit(const std::string& name, const std::string& unit) {
  return unit.empty() ? find_declared_unit({.name = name}) : unit;
}

}  // namespace

bool is_coordinate_column(std::string_view name, std::string_view unit) {
  const std::string_view stem = strip_unit(name);
  return unit.contains(" since ") || is_qualified_coordinate(stem) ||
         equals_any_ignore_case(unit, {"degrees_north", "degree_north", "degrees_east", "degree_east"}) ||
         has_name_word(stem, {"lat", "latitude", "lon", "longitude", "lng", "easting", "northing", "date", "datetime",
                              "timestamp", "epoch", "jd", "mjd", "julian", "doy", "dayofyear"}) ||
         equals_any_ignore_case(stem, {"long",
                                       "height",
                                       "hgt",
                                       "altitude",
                                       "alt",
                                       "elevation",
                                       "elev",
                                       "station_height",
                                       "station_elevation",
                                       "ellipsoidal_height",
                                       "orthometric_height",
                                       "time",
                                       "unix",
                                       "unixtime",
                                       "unix_time",
                                       "utc",
                                       "time_utc",
                                       "utc_time",
                                       "gps_time",
                                       "year",
                                       "decimal_year",
                                       "month",
                                       "week",
                                       "gps_week",
                                       "day",
                                       "days",
                                       "day_of_year",
                                       "day_number",
                                       "hour",
                                       "yyyymmdd",
                                       "yyyyddd",
                                       "dayint",
                                       "time_s",
                                       "time_sec",
                                       "time_days",
                                       "t_days",
                                       "orography",
                                       "dem"});
}

Range get_possible_range(const Quantity* quantity) {
  return quantity != nullptr ? Range{quantity->minimum, quantity->maximum} : Range{-INFINITY, INFINITY};
}

void infer_input_limits(ModelData& model) {
  Schema& schema = model.schema;
  const bool has_recipe_target = is_any_recipe_target(strip_unit(schema.target));
  for (std::size_t input_index = 0; input_index < schema.features.size(); ++input_index) {
    const Quantity* quantity = find_quantity_in_any_unit(schema.features[input_index]);
    if (quantity == nullptr || std::isfinite(schema.limits[input_index].low)) continue;
    // Names such as "ts" and "height" are ambiguous unless the target is that of a recipe.
    const bool is_angle = quantity == &quantities::kLatitude || quantity == &quantities::kLongitude;
    const Range range = get_training_range(model, input_index);
    if ((has_recipe_target || is_angle) && quantity->is_possible(range.low) && quantity->is_possible(range.high) &&
        is_unit_compatible(get_recorded_unit(schema.features[input_index], schema.units[input_index]), *quantity)) {
      schema.limits[input_index] = get_possible_range(quantity);
    }
  }
}

Range get_training_range(const ModelData& model, std::size_t input_index) {
  Range range = model.group_models[0].ranges[input_index];
  for (const GroupModel& group_model : model.group_models) {
    range = {std::min(range.low, group_model.ranges[input_index].low),
             std::max(range.high, group_model.ranges[input_index].high)};
  }
  return range;
}

bool is_exempt_from_extrapolation(const Schema& schema, const GroupModel& group_model, std::size_t input_index) {
  return schema.is_coordinate[input_index] != 0 ||
         !(group_model.ranges[input_index].high > group_model.ranges[input_index].low);
}

Range get_accepted_range(const Schema& schema, const GroupModel& group_model, std::size_t input_index) {
  constexpr double kMaxRangeWidthsOutside = 10;
  const Range limits = schema.limits[input_index];
  if (is_exempt_from_extrapolation(schema, group_model, input_index)) return limits;
  const Range range = group_model.ranges[input_index];
  const double margin = kMaxRangeWidthsOutside * (range.high - range.low);
  return {std::max(limits.low, range.low - margin), std::min(limits.high, range.high + margin)};
}

QuantityRequirement get_input_requirement(const ModelData& model, std::size_t input_index) {
  // Training values of a recipe's quantity in cm, m, km, kPa or radians are all below this bound.
  constexpr double kMaxAmbiguousValue = 8;
  const Schema& schema = model.schema;
  QuantityRequirement requirement{get_recorded_unit(schema.features[input_index], schema.units[input_index]),
                                  "the model's"};
  if (!std::isfinite(schema.limits[input_index].low)) return requirement;
  const Quantity* quantity = find_quantity_in_any_unit(schema.features[input_index]);
  if (quantity == nullptr) return requirement;
  if (requirement.unit.empty() && !quantity->unit.empty()) {
    if (get_training_range(model, input_index).high <= kMaxAmbiguousValue) return requirement;
    requirement.unit = quantity->unit;
  }
  if (is_unit_compatible(requirement.unit, *quantity)) requirement.quantity = quantity;
  return requirement;
}

QuantityRequirement get_target_requirement(const ModelData& model) {
  const Schema& schema = model.schema;
  QuantityRequirement requirement{get_recorded_unit(schema.target, schema.target_units), "the model's target"};
  // A name with a unit suffix, such as "zwd_mm", is a recipe's target only if the model was trained with the recipe.
  const std::string_view name =
      schema.target_minimum == 0 ? strip_unit(schema.target) : std::string_view(schema.target);
  if (!is_any_recipe_target(name)) return requirement;
  const Quantity* quantity = find_column_quantity(name);
  // If the model records no target unit but a non-coordinate input is in the recipe's unit, use the recipe's unit.
  for (std::size_t input_index = 0; input_index < schema.features.size() && requirement.unit.empty(); ++input_index) {
    if (schema.is_coordinate[input_index] == 0 && get_input_requirement(model, input_index).quantity != nullptr) {
      requirement.unit = quantity->unit;
    }
  }
  if (!requirement.unit.empty() && is_unit_compatible(requirement.unit, *quantity)) requirement.quantity = quantity;
  return requirement;
}

}  // namespace tropofit
