// Resolves the column names in options and models to stored or derived columns, and loads them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "preprocess/column_validation.hpp"
#include "preprocess/group_keys.hpp"
#include "table/missing_markers.hpp"
#include "tropofit/options.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

/// The columns that a command reads from a table.
struct ColumnRequirements {
  std::vector<std::string> numeric_columns;
  std::vector<std::string> key_columns;     ///< Columns of any kind, or day, month or year. Empty names are ignored.
  bool needs_time = false;                  ///< If false, the time column is still read if present.
  std::vector<std::string> unread_columns;  ///< Not read, but valid as names in `--column`.
  /// Stored names of columns that are read if present, whatever their kind.
  std::vector<std::string> optional_columns;
};

/// The unit and the quantity that a recipe or a model requires of a numeric column.
struct QuantityRequirement {
  std::string unit;              ///< Empty to keep the column's declared unit.
  std::string_view unit_origin;  ///< The origin of `unit` in error messages, such as "the model's".
  const Quantity* quantity = nullptr;
  /// If true, the caller flags impossible values per row, so a small impossible marker such as -9.999 is not an error.
  bool flags_impossible_values = false;
};

/// Resolves column names from a table's header, without access to its values.
class ColumnResolver {
 public:
  /// `default_time` is the name of the time column if `options.time` is empty.
  ColumnResolver(std::vector<std::string> names, const Options& options, const std::string& default_time = "time");

  /// Returns the table's name for the column `name`. The unit suffix may differ: `pwv_cm` matches `pwv` and `pwv_mm`.
  [[nodiscard]] std::string get_stored_name(const std::string& name) const;
  /// Returns true if the table contains the column, or `--column` renames it.
  [[nodiscard]] bool is_stored(const std::string& name) const;
  /// Returns true if the column is stored or can be derived.
  [[nodiscard]] bool is_available(const std::string& name) const;
  /// Returns the table's name for "lat", "lon" or "height", trying common aliases too; or `name` if none is stored.
  [[nodiscard]] std::string get_coordinate_name(const std::string& name) const;
  /// Returns true if the column name or `--column station=NAME` identifies a column of station names.
  [[nodiscard]] bool is_station_column(const std::string& name) const;
  [[nodiscard]] DateOrder get_date_order() const { return date_order_; }
  [[nodiscard]] const std::string& get_time_name() const { return time_name_; }

  [[nodiscard]] ReadOptions make_read_options(const ColumnRequirements& requirements) const;

 private:
  void check_renames(const ColumnRequirements& requirements) const;

  std::vector<std::string> names_;
  std::map<std::string, std::string> renames_;
  std::string time_name_;
  bool is_time_explicit_;
  DateOrder date_order_;
  std::vector<std::string> option_column_names_;  ///< The column names that occur in the options.
};

/// Loads stored and derived columns. Returned references are valid for the lifetime of the loader and the table.
class ColumnLoader {
 public:
  ColumnLoader(const Table& table, const Options& options, const std::string& default_time = "time");

  [[nodiscard]] const ColumnResolver& get_resolver() const { return resolver_; }

  /// Returns false under `--units ignore`.
  [[nodiscard]] bool should_check_units() const { return should_check_units_; }

  /// Returns the column without unit conversion. Non-finite values are missing values.
  const Column& load_numeric(const std::string& name) { return *load_quantity(name, {}).column; }
  /// Returns the column, converted to `requirement.unit` if it declares another unit. Impossible values are retained.
  QuantityColumn load_quantity(const std::string& name, const QuantityRequirement& requirement);
  /// Converts `input` to `unit`, whose origin is `unit_origin`. An unknown input unit is assumed to be `unit`. Throws
  /// an InputError if the units are not convertible. Has no effect if `unit` is empty, or under `--units ignore`.
  QuantityColumn convert_unit(QuantityColumn input, const std::string& unit, std::string_view unit_origin);
  /// Calls `tropofit::check_undeclared_units`, except under `--units ignore`.
  void check_undeclared_units(std::span<const QuantityColumn> inputs) const;
  /// Returns `column` wrapped into [longitude_start, longitude_start + 360), or unchanged if `longitude_start` is NaN.
  const Column& wrap_longitudes(const Column& column, double longitude_start);
  [[nodiscard]] const Column& get_time() const;
  /// Returns null if the table has no time column.
  [[nodiscard]] const Column* find_time() const;
  /// Returns the keys of `name`, which is a column, "day", "month", "year" or a `BlockGrid` size.
  [[nodiscard]] GroupKeys load_keys(const std::string& name) const;
  /// Returns the keys of `name` like `load_keys`, but without merging the spellings of a station name.
  [[nodiscard]] GroupKeys load_exact_keys(const std::string& name) const;
  /// The next three methods treat a detected marker as a missing value instead of throwing. They return empty keys or
  /// null if the column is absent.
  [[nodiscard]] GroupKeys load_optional_keys(const std::string& name) const;
  [[nodiscard]] GroupKeys load_optional_day_keys() const;
  [[nodiscard]] const Column* find_coordinate(const std::string& name) const;
  /// Returns the distinct values of the column `name` in `rows`; empty if the column is absent.
  [[nodiscard]] std::vector<std::string> collect_labels(const std::string& name,
                                                        std::span<const std::uint32_t> rows) const;

 private:
  [[nodiscard]] const Column& replace_declared_markers(const Column& column) const;
  [[nodiscard]] const Column& replace_all_markers(const Column& column, const MarkerContext& context) const;
  /// Returns `column` with declared markers replaced by NaN. Throws an InputError for an undeclared marker.
  [[nodiscard]] const Column& check_markers(const Column& column, MarkerContext context,
                                            const QuantityRequirement& requirement = {}) const;
  [[nodiscard]] const Column& load_stored(const std::string& name, const QuantityRequirement& requirement = {}) const;
  const Column& load_derived(const std::string& name);

  const Table& table_;
  ColumnResolver resolver_;
  bool should_check_units_;
  MissingMarkers markers_;
  mutable std::optional<const Column*> time_column_;  ///< The cached result of `find_time`.
  mutable std::deque<Column> derived_columns_;
};

/// Returns the period of a day of year (365.25) or a longitude (360); 0 for any other column.
double get_feature_period(const std::string& name, const Column& column);

/// Returns the start of the longitude range: -180, or 0 if that makes the extent of `rows` over 20 % smaller, as it
/// does across the date line. Returns NaN unless `name` or the units identify a longitude.
double compute_longitude_start(const std::string& name, const Column& column, std::span<const std::uint32_t> rows);

}  // namespace tropofit
