// The accepted ranges, physical quantities and units of a model's inputs.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "model/model_data.hpp"

namespace tropofit {

/// Returns true if a column's `name` or `unit` indicates a time or a position.
bool is_coordinate_column(std::string_view name, std::string_view unit);

/// Returns the physically possible range of `quantity`, or an infinite range if `quantity` is null.
Range get_possible_range(const Quantity* quantity);

/// Sets physical limits for each input that has none, if its name, unit and training range identify a recipe's
/// quantity. Used for models trained without a recipe, and for files of formats 1 and 2.
void infer_input_limits(ModelData& model);

/// Returns the smallest range that contains the input's training range in every group model.
Range get_training_range(const ModelData& model, std::size_t input_index);

/// Returns true for a time, a position or a constant: inputs that routinely leave their training range.
bool is_exempt_from_extrapolation(const Schema& schema, const GroupModel& group_model, std::size_t input_index);

/// Returns the input values for which `group_model` predicts: physically possible and, unless the input is exempt, at
/// most ten range widths outside the training range. The bounds are inclusive, may be infinite, and apply before a
/// longitude is wrapped.
Range get_accepted_range(const Schema& schema, const GroupModel& group_model, std::size_t input_index);

/// Returns the unit and the quantity that a table's column must have, where the model determines them.
QuantityRequirement get_input_requirement(const ModelData& model, std::size_t input_index);
QuantityRequirement get_target_requirement(const ModelData& model);

}  // namespace tropofit
