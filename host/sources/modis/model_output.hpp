// Checks that a model's predictions are precipitable water, and converts them to the map's mm.
#pragma once

#include <string>

#include "model/model_data.hpp"
#include "preprocess/column_resolver.hpp"
#include "preprocess/physical_units.hpp"

namespace tropofit::sources {

/// The unit conversion of a model's target. The constructor throws an InputError if the target is not precipitable
/// water. `--units ignore` disables all checks.
class ModelOutput {
 public:
  ModelOutput(const Schema& schema, const Options& options);

  [[nodiscard]] double convert_to_millimetres(double prediction) const { return conversion_(prediction); }

  /// Throws an InputError if the target has no declared unit and `prediction_sum` differs from `input_sum` by more than
  /// a factor of 5. Both are sums over the same pixels, in mm.
  void check_magnitude(double input_sum, double prediction_sum) const;

 private:
  std::string target_;
  UnitConversion conversion_;
  bool should_check_magnitude_ = false;
};

/// Throws an InputError if the model's MODIS feature has no declared unit and its training range suggests cm, unless
/// `--units ignore` is set. `mean_input` is the mean of the model's input pixels, in mm.
void check_input_unit(const ModelData& model, const ColumnResolver& resolver, double mean_input,
                      const Options& options);

}  // namespace tropofit::sources
