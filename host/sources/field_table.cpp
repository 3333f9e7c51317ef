// Resolves the fields of an observation table to its columns, and reads them.
#include "sources/field_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/ascii.hpp"
#include "preprocess/physical_units.hpp"
#include "preprocess/station_names.hpp"
#include "sources/errors.hpp"
#include "table/time_columns.hpp"

namespace tropofit::sources {
namespace {

/// Returns true if `stored_name` is one of the names or stems of `field`, followed by a unit.
bool matches_with_unit(const std::string& stored_name, const Field& field) {
  if (field.quantity == nullptr || find_declared_unit({.name = stored_name}, field.quantity->unit).empty()) {
    return false;
  }
  std::string stem(strip_unit(stored_name));
  std::ranges::replace(stem, ' ', '_');
  const auto is_stem = [&](std::string_view name) { return !name.empty() && equals_ignore_case(name, stem); };
  return std::ranges::any_of(field.names, is_stem) || std::ranges::any_of(field.stems, is_stem);
}

/// Merges the labels of `column` that normalise to one station name. The first spelling, trimmed, is retained.
void merge_station_spellings(Column& column) {
  std::unordered_map<std::string, double> index_by_key{{"", NAN}};
  std::vector<std::string> labels;
  std::vector<double> new_indices;
  new_indices.reserve(column.labels.size());
  for (const std::string& label : column.labels) {
    const auto [entry, is_new] =
        index_by_key.try_emplace(normalize_station_name(label), static_cast<double>(labels.size()));
    if (is_new) labels.emplace_back(trim_station_name(label));
    new_indices.push_back(entry->second);
  }
  for (double& value : column.values) value = std::isnan(value) ? value : new_indices[static_cast<std::size_t>(value)];
  column.labels = std::move(labels);
}

}  // namespace

FieldTable::FieldTable(std::filesystem::path path, std::span<const Field> fields, ReaderContext& context)
    : path_(std::move(path)), fields_(fields), context_(context), stored_names_(read_column_names(path_)) {
  const auto& renames = context.options.columns;
  for (const Field& field : fields) {
    std::string& column_name = field_column_names_.emplace_back();
    for (const std::string_view name : field.names) {
      if (name.empty()) break;
      const auto rename_entry = renames.find(std::string(name));
      auto column_index = rename_entry != renames.end() ? find_name(stored_names_, rename_entry->second) : std::nullopt;
      if (column_index) used_options_.push_back(format_column_option(name, rename_entry->second));
      if (!column_index && column_name.empty()) column_index = find_name(stored_names_, name);
      if (column_index) column_name = stored_names_[*column_index];
    }
    if (!column_name.empty()) continue;
    const auto name_with_unit =
        std::ranges::find_if(stored_names_, [&](const std::string& name) { return matches_with_unit(name, field); });
    if (name_with_unit != stored_names_.end()) column_name = *name_with_unit;
    if (field.kind == ColumnKind::kTime && !find_time_columns(stored_names_, "time").empty()) column_name = "time";
  }
}

std::string FieldTable::describe_missing_fields(const std::vector<std::vector<int>>& required_fields) const {
  std::vector<std::string> missing_names;
  for (const std::vector<int>& alternatives : required_fields) {
    if (std::ranges::any_of(alternatives, [&](int field) { return has_field(field); })) continue;
    std::string& text = missing_names.emplace_back();
    for (const int field : alternatives) {
      text += fmt::format("{}{}", text.empty() ? "" : " or ", fields_[field].names[0]);
    }
  }
  return missing_names.empty()
             ? ""
             : fmt::format("lacks {}. --column NAME=COLUMN maps other column names", fmt::join(missing_names, ", "));
}

void FieldTable::read_rows() {
  ReadOptions read_options{.date_order = context_.options.date_order};
  std::vector<std::size_t> column_indices;
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    column_indices.push_back(read_options.columns.size());
    if (field_column_names_[field].empty()) continue;
    if (fields_[field].kind == ColumnKind::kTime) {
      read_options.columns.append_range(make_time_requests(stored_names_, field_column_names_[field], true));
      used_options_.emplace_back("--date-order");
    } else {
      read_options.columns.push_back({field_column_names_[field], fields_[field].kind});
    }
  }
  for (const std::string& option : used_options_) context_.record_option_use(option);
  Table table = read_columns(read_options);
  row_count_ = table.rows();

  columns_.resize(fields_.size());
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    if (field_column_names_[field].empty()) continue;
    const Field& definition = fields_[field];
    std::optional<Column> assembled_time =
        definition.kind == ColumnKind::kTime
            ? assemble_time_column(table, field_column_names_[field], read_options.date_order)
            : std::nullopt;
    Column& column = columns_[field];
    if (assembled_time) {
      column = std::move(*assembled_time);
    } else if (definition.kind == ColumnKind::kTime) {
      column = table.at(field_column_names_[field]);
    } else {
      column = std::move(table.columns[column_indices[field]]);
    }
    if (definition.kind == ColumnKind::kText) merge_station_spellings(column);
    if (definition.quantity != nullptr) {
      decode_column(column, *definition.quantity, definition.infer_unit, path_, context_);
    }
  }
}

Table FieldTable::read_columns(const ReadOptions& read_options) {
  try {
    return read_table(path_, read_options);
  } catch (const InputError&) {
    // Reread the columns as text and convert each cell, so that a malformed cell invalidates only its row.
    ReadOptions text_options = read_options;
    text_options.blank_ragged_rows = true;
    for (ColumnRequest& request : text_options.columns) {
      if (request.kind) request.kind = ColumnKind::kText;
    }
    Table table = read_table(path_, text_options);
    row_errors_ = convert_text_columns(table, read_options.columns, read_options.date_order, path_);
    return table;
  }
}

void FieldTable::check_row(std::size_t row) const {
  if (const auto error = row_errors_.find(row); error != row_errors_.end()) throw CorruptRecordError(error->second);
}

}  // namespace tropofit::sources
