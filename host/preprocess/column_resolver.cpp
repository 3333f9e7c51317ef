// Implements column name resolution, derived columns, missing-value marker checks and unit conversion.
#include "preprocess/column_resolver.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "atmosphere/empirical.hpp"
#include "base/ascii.hpp"
#include "base/parallel.hpp"
#include "preprocess/column_validation.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/recipes.hpp"
#include "preprocess/station_names.hpp"
#include "preprocess/unit_detection.hpp"
#include "table/calendar.hpp"
#include "table/time_columns.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// A numeric column that is computed if the table does not contain it.
struct Derivation {
  std::string name, units;
  std::vector<std::string> inputs;  ///< Empty if the column is computed from the time.
  double (*compute_value)(double, double);
};

const Derivation* find_derivation(const std::string& name) {
  static const std::vector<Derivation> derivations{
      {"doy", "", {}, [](double time, double) { return compute_day_of_year(time); }},
      {"zwd_saastamoinen", "mm", {"es", "ts"}, compute_saastamoinen_zwd},
      {"zwd_rule", "mm", {"es"}, [](double es, double) { return compute_rule_of_thumb_zwd(es); }}};
  const auto match = std::ranges::find_if(
      derivations, [&](const Derivation& derivation) { return equals_ignore_case(derivation.name, name); });
  return match == derivations.end() ? nullptr : &*match;
}

double wrap_longitude(double degrees, double start) {
  return degrees >= start && degrees < start + 360 ? degrees : degrees - 360 * std::floor((degrees - start) / 360);
}

bool is_longitude(const std::string& name, const Column& column) {
  return equals_any_ignore_case(strip_unit(name), {"lon", "longitude"}) ||
         equals_any_ignore_case(column.units, {"degrees_east", "degree_east"});
}

/// Returns the result of `find_name`, or else the index of the column that differs from `name` only by a compatible
/// unit. If several columns match, selects the one that needs no conversion.
std::optional<std::size_t> find_name_in_any_unit(const std::vector<std::string>& names, const std::string& name) {
  if (const auto index = find_name(names, name)) return index;
  std::vector<std::size_t> matches, identity_matches;
  for (const auto& [index, candidate] : std::views::enumerate(names)) {
    const std::size_t separator_index = candidate.find_first_of("_ .([");
    if (separator_index == std::string::npos ||
        !equals_ignore_case(candidate.substr(0, separator_index), name.substr(0, separator_index)) ||
        !equals_ignore_case(strip_unit(candidate), strip_unit(name))) {
      continue;
    }
    const Quantity* quantity = find_column_quantity(name);
    const std::string expected_unit =
        quantity != nullptr ? std::string(quantity->unit) : find_declared_unit({.name = name});
    const std::string declared_unit = find_declared_unit({.name = candidate}, expected_unit);
    const std::optional<UnitConversion> conversion = find_unit_conversion(declared_unit, expected_unit);
    if (declared_unit.empty() || (strip_unit(name) != name && !conversion)) continue;
    matches.push_back(index);
    if (conversion && conversion->is_identity()) identity_matches.push_back(index);
  }
  if (identity_matches.size() == 1) return identity_matches[0];
  return matches.size() == 1 ? std::optional(matches[0]) : std::nullopt;
}

/// `name` is the column's name in the options or the model. It identifies a coordinate whatever the stored name is.
MarkerContext make_numeric_context(const Column& column, std::string_view name) {
  MarkerContext context = make_marker_context(column);
  if (context.units.empty() && equals_any_ignore_case(name, {"lat", "lon"})) {
    context.units = equals_ignore_case(name, "lat") ? "degrees_north" : "degrees_east";
  }
  return context;
}

/// Returns false if the first value is too small to be a date such as 20200101, so that a plain feature array skips the
/// search for a time column.
bool may_contain_dates(const Column& column) {
  constexpr double kMinCompactDate = 1e7;
  return column.kind != ColumnKind::kNumber || column.values.empty() || !(column.values[0] < kMinCompactDate);
}

MarkerContext make_key_context(const Column& column) {
  MarkerContext context = make_marker_context(column);
  context.is_identifier = true;
  return context;
}

/// Returns the possible range of `quantity` in the unit of `column`. Returns std::nullopt unless over 75 % of the
/// values are in that range: the column then has another unit, in which a marker such as 9.9 may be a valid value.
std::optional<Range> find_marker_bounds(const Column& column, const Quantity& quantity) {
  const std::string unit = find_declared_unit(column, quantity.unit);
  const UnitConversion conversion = find_unit_conversion(quantity.unit, unit).value_or(UnitConversion());
  const Range bounds{conversion(quantity.minimum), conversion(quantity.maximum)};
  std::ptrdiff_t in_range_score = 0;
  for (const double value : column.values) {
    if (!std::isnan(value)) in_range_score += value >= bounds.low && value <= bounds.high ? 1 : -3;
  }
  return in_range_score > 0 ? std::optional(bounds) : std::nullopt;
}

[[noreturn]] void throw_missing_time_column(const std::string& name, const std::vector<std::string>& names) {
  throw InputError(
      fmt::format("a time column is required for doy, --from, --to or days, months and years, and the table "
                  "has no column named '{}'. Its columns are: {}. Specify it with --time COLUMN",
                  name, fmt::join(names, ", ")));
}

}  // namespace

ColumnResolver::ColumnResolver(std::vector<std::string> names, const Options& options, const std::string& default_time)
    : names_(std::move(names)),
      renames_(options.columns),
      time_name_(options.time.empty() ? default_time : options.time),
      is_time_explicit_(!options.time.empty()),
      date_order_(options.date_order) {
  if (!is_time_explicit_ && time_name_ != "time" && (renames_.contains("time") || !is_stored(time_name_)) &&
      is_stored("time")) {
    time_name_ = "time";
  }
  is_time_explicit_ |= renames_.contains(time_name_);
  if (renames_.empty()) return;
  option_column_names_ = {time_name_, options.target, options.group_by, options.fold_by, options.fold_column};
  for (const auto& names : {options.features, options.by, options.baselines.value_or(std::vector<std::string>())}) {
    option_column_names_.append_range(names);
  }
}

// The same --column option may be passed to several commands, so it may name columns that this command does not read.
void ColumnResolver::check_renames(const ColumnRequirements& requirements) const {
  for (const auto& [name, stored_name] : renames_) {
    const auto has_name = [&](const std::vector<std::string>& names) { return std::ranges::contains(names, name); };
    const bool is_read = has_name(requirements.numeric_columns) || has_name(requirements.key_columns);
    if (!is_read && !has_name(requirements.unread_columns) && !has_name(option_column_names_) &&
        !is_recipe_column(name)) {
      throw InputError(
          fmt::format("--column {0}={1}: no option, recipe or model uses a column '{0}'. The columns in use are: {2}",
                      name, stored_name, fmt::join(requirements.numeric_columns, ", ")));
    }
    if ((is_read || std::ranges::contains(requirements.optional_columns, stored_name)) &&
        !find_name(names_, stored_name)) {
      throw InputError(fmt::format("--column {0}={1}: the table has no column '{1}'. Its columns are: {2}", name,
                                   stored_name, fmt::join(names_, ", ")));
    }
  }
}

std::string ColumnResolver::get_stored_name(const std::string& name) const {
  const std::string& mapped_name = renames_.contains(name) ? renames_.at(name) : name;
  const auto index = find_name_in_any_unit(names_, mapped_name);
  return index ? names_[*index] : mapped_name;
}

bool ColumnResolver::is_stored(const std::string& name) const {
  return renames_.contains(name) || find_name_in_any_unit(names_, name) ||
         (name == time_name_ && !find_time_columns(names_, name).empty());
}

bool ColumnResolver::is_station_column(const std::string& name) const {
  const std::string stored_name = get_stored_name(name);
  return is_station_column_name(name) || is_station_column_name(stored_name) ||
         stored_name == get_stored_name("station");
}

bool ColumnResolver::is_available(const std::string& name) const {
  const Derivation* derivation = find_derivation(name);
  if (is_stored(name) || derivation == nullptr) return is_stored(name);
  if (derivation->inputs.empty()) return is_stored(time_name_);
  return std::ranges::all_of(derivation->inputs, [&](const std::string& input) { return is_stored(input); });
}

std::string ColumnResolver::get_coordinate_name(const std::string& name) const {
  static const std::map<std::string, std::vector<std::string>> aliases{{"lat", {"lat", "latitude", "lat_deg"}},
                                                                       {"lon", {"lon", "longitude", "lon_deg"}},
                                                                       {"height", {"height", "height_m", "altitude"}}};
  for (const std::string& alias : aliases.at(name)) {
    if (is_stored(alias)) return get_stored_name(alias);
  }
  return name;
}

ReadOptions ColumnResolver::make_read_options(const ColumnRequirements& requirements) const {
  check_renames(requirements);
  ReadOptions options{.date_order = date_order_};
  const auto request_stored_column = [&](const std::string& stored_name, std::optional<ColumnKind> kind) {
    const auto existing_request = std::ranges::find(options.columns, stored_name, &ColumnRequest::name);
    if (existing_request == options.columns.end()) {
      options.columns.push_back({stored_name, kind});
    } else if (!existing_request->kind) {
      existing_request->kind = kind;
    }
  };
  const auto request_column = [&](const std::string& name, std::optional<ColumnKind> kind) {
    request_stored_column(get_stored_name(name), kind);
  };
  bool needs_time = requirements.needs_time || is_time_explicit_;
  for (const std::string& name : requirements.numeric_columns) {
    const Derivation* derivation = is_stored(name) ? nullptr : find_derivation(name);
    if (derivation == nullptr) {
      request_column(name, get_stored_name(name) == get_stored_name(time_name_) ? std::nullopt
                                                                                : std::optional(ColumnKind::kNumber));
      continue;
    }
    needs_time |= derivation->inputs.empty();
    for (const std::string& input : derivation->inputs) request_column(input, ColumnKind::kNumber);
  }
  for (const std::string& name : requirements.key_columns) {
    const std::optional<BlockGrid> grid = is_stored(name) ? std::nullopt : BlockGrid::from_name(name);
    if ((is_calendar_key(name) && !is_stored(name)) || (grid && grid->is_temporal())) {
      needs_time = true;
    } else if (grid) {
      for (const char* coordinate : {"lat", "lon"}) {
        request_stored_column(get_coordinate_name(coordinate), ColumnKind::kNumber);
      }
    } else if (!name.empty()) {
      request_column(name, std::nullopt);
    }
  }
  // A missing requested column gives a more specific error than a missing time column, and the reader reports it.
  const bool has_requested_columns = std::ranges::all_of(options.columns, [&](const ColumnRequest& column_request) {
    return find_name(names_, column_request.name).has_value();
  });
  if (needs_time && !is_stored(time_name_) && has_requested_columns) throw_missing_time_column(time_name_, names_);
  const std::vector<ColumnRequest> time_requests = make_time_requests(names_, get_stored_name(time_name_), needs_time);
  for (const ColumnRequest& column_request : time_requests) {
    request_stored_column(column_request.name, column_request.kind);
  }
  if (time_requests.empty() && is_stored(time_name_)) request_column(time_name_, std::nullopt);
  options.optional_columns = requirements.optional_columns;
  return options;
}

ColumnLoader::ColumnLoader(const Table& table, const Options& options, const std::string& default_time)
    : table_(table),
      resolver_(table.names(), options, default_time),
      should_check_units_(!equals_ignore_case(options.units, "ignore")),
      markers_(options.missing) {
  if (!equals_any_ignore_case(options.units, {"", "check", "ignore"})) {
    throw InputError(fmt::format("--units is '{}'. Choose check or ignore", options.units));
  }
  for (const Column& column : table.columns) {
    if (column.values.size() != table.rows()) {
      throw InputError(fmt::format("column '{}' has {} rows, but '{}' has {}. All columns must have the same row count",
                                   column.name, column.values.size(), table.columns[0].name, table.rows()));
    }
  }
}

// An unchanged column is returned by reference. The table or `derived_columns_` owns it, so it is never a temporary.
// NOLINTBEGIN(bugprone-return-const-ref-from-parameter)
const Column& ColumnLoader::replace_declared_markers(const Column& column) const {
  if (!markers_.has_declared(column)) return column;
  Column& copy = derived_columns_.emplace_back(column);
  markers_.replace_declared(copy);
  return copy;
}

const Column& ColumnLoader::replace_all_markers(const Column& column, const MarkerContext& context) const {
  if (column.kind != ColumnKind::kNumber) return column;
  const Column& without_markers = replace_declared_markers(column);
  const std::vector<double> detected_markers = markers_.detect_markers(without_markers.values, context);
  if (detected_markers.empty()) return without_markers;
  Column& copy = derived_columns_.emplace_back(without_markers);
  std::ranges::replace_if(
      copy.values, [&](double value) { return std::ranges::binary_search(detected_markers, value); }, NAN);
  return copy;
}

const Column& ColumnLoader::check_markers(const Column& column, MarkerContext context,
                                          const QuantityRequirement& requirement) const {
  if (column.kind == ColumnKind::kText) return column;
  const Column& without_markers = replace_declared_markers(column);
  const Quantity* quantity = requirement.quantity;
  if (quantity != nullptr && !requirement.flags_impossible_values) {
    if (const std::optional<Range> bounds = find_marker_bounds(without_markers, *quantity)) {
      context.lower_bound = bounds->low;
      context.upper_bound = bounds->high;
    }
  }
  std::vector<double> detected_markers = markers_.detect_markers(without_markers.values, context);
  if (!detected_markers.empty() && quantity != nullptr && requirement.flags_impossible_values) {
    // A marker in (-99, 9999) may be a wrong unit or a scaled fill value, so only its rows are invalidated.
    const std::string unit = find_declared_unit(without_markers, quantity->unit);
    const UnitConversion conversion = find_unit_conversion(unit, quantity->unit).value_or(UnitConversion());
    std::erase_if(detected_markers, [&](double value) {
      return value > -99 && value < 9999 && !quantity->is_possible(conversion(value));
    });
  }
  if (!detected_markers.empty()) throw InputError(markers_.format_marker_error(detected_markers, context));
  check_magnitudes(without_markers);
  return without_markers;
}

const Column& ColumnLoader::load_stored(const std::string& name, const QuantityRequirement& requirement) const {
  const std::string stored_name = resolver_.get_stored_name(name);
  // `Table::at` would copy all column names.
  const auto exact_match = std::ranges::find(table_.columns, stored_name, &Column::name);
  const Column& column = exact_match != table_.columns.end() ? *exact_match : table_.at(stored_name);
  if (column.kind == ColumnKind::kText) {
    if (column.name == resolver_.get_stored_name(resolver_.get_time_name())) return get_time();
    throw InputError(fmt::format("column '{}' holds text, but must be numeric. Choose another column", column.name));
  }
  return check_markers(column, make_numeric_context(column, name), requirement);
}

const Column& ColumnLoader::load_derived(const std::string& name) {
  const Derivation& derivation = *find_derivation(name);
  const std::string unit_origin = fmt::format("{} needs it", name);
  std::vector<QuantityColumn> inputs;
  for (const std::string& input : derivation.inputs) {
    const Quantity* quantity = find_column_quantity(input);
    inputs.push_back(load_quantity(input, {std::string(quantity->unit), unit_origin, quantity, true}));
  }
  check_undeclared_units(inputs);
  if (inputs.empty()) inputs.push_back({&get_time()});
  Column& column = derived_columns_.emplace_back(
      Column{.name = name, .values = std::vector<double>(table_.rows()), .units = derivation.units});
  for_each_row(table_.rows(), [&](std::size_t row) {
    const bool is_valid = std::ranges::all_of(inputs, [&](const QuantityColumn& input) {
      const double value = input.column->values[row];
      return input.quantity != nullptr && should_check_units_ ? input.quantity->is_possible(value)
                                                              : std::isfinite(value);
    });
    column.values[row] =
        is_valid ? derivation.compute_value(inputs.front().column->values[row], inputs.back().column->values[row])
                 : NAN;
  });
  return column;
}

QuantityColumn ColumnLoader::load_quantity(const std::string& name, const QuantityRequirement& requirement) {
  const bool is_derived = find_derivation(name) != nullptr && !resolver_.is_stored(name);
  const Column& column = is_derived ? load_derived(name) : load_stored(name, requirement);
  const std::string unit = find_declared_unit(column, requirement.unit);
  return convert_unit({&column, requirement.quantity, unit, !unit.empty()}, requirement.unit, requirement.unit_origin);
}

QuantityColumn ColumnLoader::convert_unit(QuantityColumn input, const std::string& unit, std::string_view unit_origin) {
  if (!should_check_units_ || input.unit == unit) return input;
  if (input.unit.empty()) {
    input.unit = unit;
    return input;
  }
  if (normalize_unit(unit).empty()) return input;
  const std::optional<UnitConversion> conversion = find_unit_conversion(input.unit, unit);
  if (!conversion) {
    throw InputError(
        fmt::format("column '{}' is in '{}', and {} in '{}'. Convert the column or, if the units are equivalent, add "
                    "--units ignore",
                    input.column->name, input.unit, unit_origin, unit));
  }
  if (conversion->is_identity()) return input;
  Column& converted_column = derived_columns_.emplace_back(
      Column{.name = input.column->name, .values = std::vector<double>(table_.rows()), .units = unit});
  std::ranges::transform(input.column->values, converted_column.values.begin(), *conversion);
  const bool keeps_quantity = input.quantity != nullptr && input.quantity->unit == normalize_unit(unit);
  return {&converted_column, keeps_quantity ? input.quantity : nullptr, unit, input.is_unit_declared};
}

void ColumnLoader::check_undeclared_units(std::span<const QuantityColumn> inputs) const {
  if (should_check_units_) tropofit::check_undeclared_units(inputs);
}

const Column& ColumnLoader::wrap_longitudes(const Column& column, double longitude_start) {
  const auto is_outside = [&](double degrees) { return degrees < longitude_start || degrees >= longitude_start + 360; };
  if (std::isnan(longitude_start) || std::ranges::none_of(column.values, is_outside)) return column;
  Column& wrapped_column = derived_columns_.emplace_back(column);
  for (double& degrees : wrapped_column.values) degrees = wrap_longitude(degrees, longitude_start);
  return wrapped_column;
}

// NOLINTEND(bugprone-return-const-ref-from-parameter)

const Column& ColumnLoader::get_time() const {
  if (time_column_.value_or(nullptr) != nullptr) return **time_column_;
  if (!resolver_.is_stored(resolver_.get_time_name())) {
    throw_missing_time_column(resolver_.get_time_name(), table_.names());
  }
  const std::string name = resolver_.get_stored_name(resolver_.get_time_name());
  std::optional<Column> assembled_time = assemble_time_column(table_, name, resolver_.get_date_order());
  time_column_ = assembled_time ? &derived_columns_.emplace_back(*std::move(assembled_time)) : &table_.at(name);
  return **time_column_;
}

const Column* ColumnLoader::find_time() const {
  if (time_column_) return *time_column_;
  time_column_ = nullptr;
  if (std::ranges::none_of(table_.columns, may_contain_dates)) return nullptr;
  try {
    if (resolver_.is_stored(resolver_.get_time_name())) return &get_time();
  } catch (const InputError&) {
    return nullptr;  // The column does not contain times, which is valid because the time is optional.
  }
  return nullptr;
}

const Column* ColumnLoader::find_coordinate(const std::string& name) const {
  const Column* column = table_.find(resolver_.get_coordinate_name(name));
  if (column == nullptr || column->kind != ColumnKind::kNumber) return nullptr;
  return &replace_all_markers(*column, make_numeric_context(*column, name));
}

GroupKeys ColumnLoader::load_optional_keys(const std::string& name) const {
  const Column* column = table_.find(resolver_.get_stored_name(name));
  if (column == nullptr) return {};
  GroupKeys keys = make_column_keys(replace_all_markers(*column, make_key_context(*column)));
  return resolver_.is_station_column(name) ? merge_station_spellings(std::move(keys)) : std::move(keys);
}

GroupKeys ColumnLoader::load_optional_day_keys() const {
  return find_time() != nullptr ? make_calendar_keys(get_time(), "day") : GroupKeys();
}

GroupKeys ColumnLoader::load_keys(const std::string& name) const {
  return resolver_.is_station_column(name) ? merge_station_spellings(load_exact_keys(name)) : load_exact_keys(name);
}

GroupKeys ColumnLoader::load_exact_keys(const std::string& name) const {
  if (const auto grid = resolver_.is_stored(name) ? std::nullopt : BlockGrid::from_name(name)) {
    if (grid->is_temporal()) return make_block_keys(*grid, get_time(), get_time());
    const auto load_coordinate = [&](const std::string& coordinate) -> const Column& {
      return load_stored(resolver_.is_stored(coordinate) ? coordinate : resolver_.get_coordinate_name(coordinate));
    };
    return make_block_keys(*grid, load_coordinate("lat"), load_coordinate("lon"));
  }
  if (is_calendar_key(name) && !resolver_.is_stored(name)) return make_calendar_keys(get_time(), name);
  const Column& column = table_.at(resolver_.get_stored_name(name));
  return make_column_keys(check_markers(column, make_key_context(column)));
}

std::vector<std::string> ColumnLoader::collect_labels(const std::string& name,
                                                      std::span<const std::uint32_t> rows) const {
  return resolver_.is_stored(name) ? tropofit::collect_labels(load_keys(name), rows) : std::vector<std::string>();
}

double get_feature_period(const std::string& name, const Column& column) {
  return is_longitude(name, column)                                                      ? 360
         : equals_any_ignore_case(strip_unit(name), {"doy", "day_of_year", "dayofyear"}) ? 365.25
                                                                                         : 0;
}

double compute_longitude_start(const std::string& name, const Column& column, std::span<const std::uint32_t> rows) {
  if (!is_longitude(name, column)) return NAN;
  const auto compute_extent = [&](double start) {
    const auto [west, east] = std::ranges::minmax(
        rows | std::views::transform([&](std::uint32_t row) { return wrap_longitude(column.values[row], start); }));
    return east - west;
  };
  return compute_extent(0) < 0.8 * compute_extent(-180) ? 0 : -180;
}

}  // namespace tropofit
