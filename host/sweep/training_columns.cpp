// Loads and validates the training columns, and converts the baselines to the target's unit.
#include "sweep/training_columns.hpp"

#include <algorithm>

#include "preprocess/physical_units.hpp"
#include "preprocess/recipes.hpp"

namespace tropofit {
namespace {

/// Loads a column in the unit of `quantity`, or as a user-defined column if `quantity` is null.
QuantityColumn load_training_column(ColumnLoader& columns, const std::string& name, const Quantity* quantity) {
  if (quantity == nullptr) {
    // A column requested as `pwv_mm` is converted to mm, whatever its stored name is.
    const QuantityColumn user_column = columns.load_quantity(name, {});
    const std::string named_unit = find_declared_unit({.name = name});
    return find_unit_conversion(user_column.unit, named_unit)
               ? columns.convert_unit(user_column, named_unit, "its name")
               : user_column;
  }
  QuantityColumn input = columns.load_quantity(name, {std::string(quantity->unit), "the recipe's", quantity});
  if (!columns.should_check_units() && has_excess_impossible_values(input)) input.quantity = nullptr;
  return input;
}

}  // namespace

TrainingColumns load_training_columns(ColumnLoader& columns, const ColumnOptions& options,
                                      const std::vector<Baseline>& baselines) {
  const Recipe recipe = find_recipe(options.recipe);
  const ColumnResolver& resolver = columns.get_resolver();
  const Quantity* target_quantity =
      is_recipe_target(recipe, options.target, options) ? find_column_quantity(recipe.target) : nullptr;
  const auto find_quantity = [&](const std::string& name) {
    const bool is_baseline = std::ranges::any_of(baselines, [&](const Baseline& baseline) {
      return resolver.get_stored_name(baseline.column) == resolver.get_stored_name(name);
    });
    return is_baseline && target_quantity != nullptr ? target_quantity : find_recipe_quantity(recipe, name);
  };

  TrainingColumns loaded_columns{load_training_column(columns, options.target, target_quantity)};
  for (const std::string& name : options.features) {
    loaded_columns.features.push_back(load_training_column(columns, name, find_quantity(name)));
  }
  for (const Baseline& baseline : baselines) {
    loaded_columns.baselines.push_back(load_training_column(columns, baseline.column, find_quantity(baseline.column)));
  }
  std::vector<QuantityColumn> all_columns = loaded_columns.features;
  all_columns.push_back(loaded_columns.target);
  all_columns.append_range(loaded_columns.baselines);
  columns.check_undeclared_units(all_columns);
  std::ranges::for_each(all_columns, check_impossible_values);

  for (QuantityColumn& baseline : loaded_columns.baselines) {
    const QuantityColumn source = baseline;
    baseline = columns.convert_unit(source, loaded_columns.target.unit, "the target");
    if (baseline.column != source.column && &baseline == loaded_columns.baselines.data()) {
      loaded_columns.baseline_source_unit = source.unit;
    }
  }
  return loaded_columns;
}

}  // namespace tropofit
