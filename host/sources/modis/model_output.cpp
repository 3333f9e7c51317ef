// Checks the units of a model's target and MODIS feature before its predictions are written to a map.
#include "sources/modis/model_output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "base/ascii.hpp"
#include "table/column_names.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {

ModelOutput::ModelOutput(const Schema& schema, const Options& options) : target_(schema.target) {
  const std::string unit = find_declared_unit({.name = schema.target, .units = schema.target_units}, "mm");
  const std::optional<UnitConversion> conversion = unit.empty() ? UnitConversion() : find_unit_conversion(unit, "mm");
  conversion_ = conversion.value_or(UnitConversion());
  if (equals_ignore_case(options.units, "ignore")) return;
  should_check_magnitude_ = unit.empty();
  if (!conversion || has_name_word(target_, {"zwd", "ztd", "zhd", "delay"})) {
    throw InputError(
        fmt::format("the model predicts '{}'{}, but a map contains precipitable water in mm. Use a model of "
                    "precipitable water or, if this model is one, add --units ignore",
                    target_, unit.empty() ? "" : fmt::format(" in '{}'", unit)));
  }
}

void ModelOutput::check_magnitude(double input_sum, double prediction_sum) const {
  constexpr double kMaxRatio = 5;
  const double ratio = prediction_sum / input_sum;
  if (!should_check_magnitude_ || !(ratio < 1 / kMaxRatio || ratio > kMaxRatio)) return;
  throw InputError(
      fmt::format("the model's target '{0}' has no declared unit, and its predictions are {1:.3g} times MODIS's values "
                  "in mm. Declare the unit in the training table, as in '{0} (cm)', and train again. If it is mm, add "
                  "--units ignore",
                  target_, ratio));
}

void check_input_unit(const ModelData& model, const ColumnResolver& resolver, double mean_input,
                      const Options& options) {
  constexpr double kMaxCentimetres = 10, kMaxExtrapolationRatio = 2;
  if (equals_ignore_case(options.units, "ignore")) return;
  const Schema& schema = model.schema;
  for (std::size_t feature = 0; feature < schema.features.size(); ++feature) {
    if (resolver.get_stored_name(schema.features[feature]) != "modis_pwv" || !schema.units[feature].empty()) continue;
    double training_maximum = 0;
    for (const GroupModel& group_model : model.group_models) {
      training_maximum = std::max(training_maximum, group_model.ranges[feature].high);
    }
    if (training_maximum > kMaxCentimetres || mean_input <= kMaxExtrapolationRatio * training_maximum) continue;
    throw InputError(fmt::format(
        "the model's feature '{0}' has no declared unit and appears to be in cm: its training maximum is {1:.3g}, and "
        "MODIS's mean is {2:.3g} mm. Declare the unit in the training table, as in '{0} (cm)', and train again. If it "
        "is mm, add --units ignore",
        schema.features[feature], training_maximum, mean_input));
  }
}

}  // namespace tropofit::sources
