// A CSV table of observations with known column names, in which a malformed cell invalidates only its row.
#pragma once

#include <array>
#include <cmath>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sources/field_values.hpp"
#include "sources/invalid_cells.hpp"

namespace tropofit::sources {

struct Field {
  std::array<std::string_view, 6> names;  ///< Canonical name first. Each implies a unit unless the file declares one.
  ColumnKind kind = ColumnKind::kNumber;  ///< `kText` denotes a station name.
  const Quantity* quantity = nullptr;     ///< Null for a number without a unit.
  /// Additional names that match only together with a unit, as in `pressure_Pa` or `pressure (Pa)`.
  std::array<std::string_view, 6> stems{};
  UnitInferenceFunction infer_unit = nullptr;
};

inline constexpr Field kLatitudeField{{"lat", "lat_deg", "latitude"}, ColumnKind::kNumber, &quantities::kLatitude};
inline constexpr Field kLongitudeField{{"lon", "lon_deg", "longitude"}, ColumnKind::kNumber, &quantities::kLongitude};

/// Reads the columns that match `fields`. A `field` parameter is an index into `fields`.
class FieldTable {
 public:
  /// Reads only the header. Throws an InputError if `path` is not a table.
  FieldTable(std::filesystem::path path, std::span<const Field> fields, ReaderContext& context);

  [[nodiscard]] bool has_field(int field) const { return !field_column_names_[field].empty(); }
  /// Returns "" if the table has at least one field of each set in `required_fields`. Otherwise returns a message
  /// without a subject, such as "lacks pwv or ztd".
  [[nodiscard]] std::string describe_missing_fields(const std::vector<std::vector<int>>& required_fields) const;

  /// Reads all rows, decodes numbers with `decode_column` and merges station name spellings. Throws an InputError if a
  /// column is unusable.
  void read_rows();

  [[nodiscard]] std::size_t get_row_count() const { return row_count_; }
  [[nodiscard]] const Column& get_column(int field) const { return columns_[field]; }
  /// Returns NaN if the value is missing or the table does not have `field`.
  [[nodiscard]] double get_value(int field, std::size_t row) const {
    return has_field(field) ? columns_[field].values[row] : NAN;
  }
  /// Throws a CorruptRecordError if `row` has a malformed cell.
  void check_row(std::size_t row) const;

 private:
  [[nodiscard]] Table read_columns(const ReadOptions& read_options);

  std::filesystem::path path_;
  std::span<const Field> fields_;
  ReaderContext& context_;
  std::vector<std::string> stored_names_;
  std::vector<std::string> field_column_names_;  ///< The column name of each field; empty if the field is absent.
  std::vector<std::string> used_options_;
  std::vector<Column> columns_;  ///< One entry per field.
  std::size_t row_count_ = 0;
  RowErrors row_errors_;
};

}  // namespace tropofit::sources
