// Reads the selected columns of an HDF5 group, and converts each to its requested kind.
#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "table/calendar.hpp"
#include "table/formats.hpp"
#include "table/hdf5/columns.hpp"
#include "table/size_limits.hpp"
#include "table/time_columns.hpp"
#include "table/type_inference.hpp"
#include "table/value_parsing.hpp"

namespace tropofit {
namespace {

using hdf5::StoredColumn;

std::vector<std::string> get_column_names(const std::vector<StoredColumn>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &StoredColumn::name);
  return names;
}

/// Removes the selections whose length differs from the table's: any unrequested dataset if columns were requested, and
/// otherwise single values and netCDF dimensions. Throws an InputError if the remaining columns differ in length.
void filter_by_row_count(std::vector<ColumnSelection>& selections, const std::vector<StoredColumn>& columns,
                         const std::string& source) {
  const auto is_auxiliary = [](const StoredColumn& column) { return column.row_count == 1 || column.is_dimension; };
  const ColumnSelection reference = *std::ranges::max_element(selections, {}, [&](const ColumnSelection& selection) {
    return std::pair(selection.is_requested, !is_auxiliary(columns[selection.index]));
  });
  const StoredColumn& reference_column = columns[reference.index];
  std::erase_if(selections, [&](const ColumnSelection& selection) {
    const StoredColumn& column = columns[selection.index];
    if (column.row_count == reference_column.row_count) return false;
    if (!selection.is_requested && (reference.is_requested || is_auxiliary(column))) return true;
    throw InputError(
        fmt::format("{}: '{}' has {} values, but '{}' has {}. The columns of a table must have equal lengths", source,
                    reference_column.name, reference_column.row_count, column.name, column.row_count));
  });
}

void convert_to_text(Column& column) {
  LabelEncoder encoder;
  std::unordered_map<double, double> codes;
  for (std::size_t row = 0; row < column.values.size(); ++row) {
    if (std::isnan(column.values[row])) continue;
    const auto [entry, is_new] = codes.try_emplace(column.values[row]);
    if (is_new) entry->second = encoder.encode_label(column.text(row));
    column.values[row] = entry->second;
  }
  column = {column.name, ColumnKind::kText, std::move(column.values), encoder.release_labels()};
}

TypeInference::Converter make_text_converter(std::optional<ColumnKind> requested_kind, DateOrder order) {
  return [=](Column& column) -> std::optional<InvalidCell> {
    if (requested_kind) return convert_text(column, *requested_kind, {order});
    // The file declares strings, so do not infer numbers. HDF5 has no time type, so do infer times.
    if (!std::ranges::all_of(column.labels, is_missing_value)) {
      convert_text(column, ColumnKind::kTime, {.order = order, .allows_compact_dates = false});
    }
    return std::nullopt;
  };
}

/// Throws an InputError that describes `invalid_cell`, if it is set. The caller adds the column name.
void throw_if_invalid(const std::optional<InvalidCell>& invalid_cell) {
  if (invalid_cell) throw InputError(fmt::format("at index {}, {}", invalid_cell->row, invalid_cell->error_message));
}

/// `type_inference` covers the entire column if `stored` is a block of a text column, and is null otherwise.
Column read_column(hid_t file, const StoredColumn& stored, std::optional<ColumnKind> requested_kind, DateOrder order,
                   const TypeInference* type_inference) {
  Column column = hdf5::read_values(file, stored, requested_kind);
  if (type_inference != nullptr) {
    // A block of integers becomes text too if another block has integers from 2^53.
    if (column.kind != ColumnKind::kText) convert_to_text(column);
    type_inference->convert_block(column, make_text_converter(requested_kind, order));
  } else if (column.kind == ColumnKind::kText) {
    throw_if_invalid(make_text_converter(requested_kind, order)(column));
  } else if (requested_kind == ColumnKind::kText) {
    convert_to_text(column);
  } else if (requested_kind == ColumnKind::kTime && column.kind != ColumnKind::kTime &&
             !convert_compact_dates(column)) {
    const std::string units = column.units.empty() ? "no units" : "the units " + quote_cell(column.units);
    throw InputError(fmt::format("the values are numbers with {}, not times. {}", units, kTimeRemedy));
  }
  return column;
}

class Hdf5Reader {
 public:
  Hdf5Reader(TableSource source, ReadOptions options)
      : source_(std::move(source)), source_name_(source_.name), options_(std::move(options)) {
    hdf5::read_file(source_.file,
                    [&](hid_t file) { listing_ = hdf5::list_columns(file, *source_.group, source_name_); });
    selections_ = select_columns(get_column_names(listing_.columns), options_, source_name_, listing_.message_suffix);
    filter_by_row_count(selections_, listing_.columns, source_name_);
    if (options_.preserve_cells) request_stored_kinds();
    type_inferences_.resize(selections_.size());
    row_bytes_ = compute_bytes_per_row(options_, selections_.size());
    for (const ColumnSelection& selection : selections_) row_bytes_ += listing_.columns[selection.index].text_bytes;
  }

  [[nodiscard]] std::size_t get_row_count() const { return listing_.columns[selections_[0].index].row_count; }

  [[nodiscard]] Table read_all_rows() const {
    check_memory_limit(static_cast<double>(get_row_count()) * static_cast<double>(row_bytes_), options_, source_name_);
    return read_rows(std::nullopt);
  }

  /// Scans the columns that may contain text. Returns the byte length of the longest label that remains text.
  std::size_t infer_column_types() {
    for_each_column([&](hid_t file, std::size_t index) {
      const std::optional<ColumnKind> requested_kind = selections_[index].kind;
      for (std::size_t first_row = 0; first_row < get_row_count(); first_row += get_block_row_count()) {
        const Column block = hdf5::read_values(file, get_stored_column(index, first_row), requested_kind);
        if (block.kind != ColumnKind::kText && block.storage != Storage::kInteger) return;
        if (block.kind != ColumnKind::kText) continue;
        if (!type_inferences_[index]) type_inferences_[index].emplace();
        type_inferences_[index]->add_block(block, first_row, options_.date_order);
      }
      if (type_inferences_[index]) {
        throw_if_invalid(
            type_inferences_[index]->validate_column(make_text_converter(requested_kind, options_.date_order)));
      }
    });
    std::size_t max_text_bytes = 0;
    for (const auto& type_inference : type_inferences_) {
      max_text_bytes = std::max(max_text_bytes, type_inference ? type_inference->get_max_text_bytes() : 0);
    }
    return max_text_bytes;
  }

  void for_each_block(const TableReader::BlockCallback& on_block) const {
    for (std::size_t first_row = 0; first_row < get_row_count(); first_row += get_block_row_count()) {
      Table block = read_rows(first_row);
      on_block(block);
    }
  }

 private:
  /// For `preserve_cells`, requests text for string columns, and numbers for times in a model calendar such as 360_day.
  void request_stored_kinds() {
    hdf5::read_file(source_.file, [&](hid_t file) {
      for (ColumnSelection& selection : selections_) {
        const hdf5::Handle dataset = hdf5::open_dataset(file, listing_.columns[selection.index].dataset_path);
        const std::string calendar = hdf5::read_text_attribute(dataset, "calendar").value_or("");
        if (selection.kind) continue;
        if (!is_real_calendar(calendar)) selection.kind = ColumnKind::kNumber;
        if (!selection.is_requested && listing_.columns[selection.index].text_bytes > 0) {
          selection.kind = ColumnKind::kText;
        }
      }
    });
  }

  [[nodiscard]] std::size_t get_block_row_count() const {
    return std::max<std::size_t>(1, options_.most_bytes / row_bytes_);
  }

  /// Returns the location of the block that starts at `first_row`, or of the entire column if `first_row` is unset.
  [[nodiscard]] StoredColumn get_stored_column(std::size_t index, std::optional<std::size_t> first_row) const {
    StoredColumn column = listing_.columns[selections_[index].index];
    if (first_row) {
      const std::size_t following_row_count =
          column.row_count - *first_row - std::min(get_block_row_count(), column.row_count - *first_row);
      column.row_count -= *first_row + following_row_count;
      column.unwritten_row_count = std::min(
          column.row_count, column.unwritten_row_count - std::min(column.unwritten_row_count, following_row_count));
    }
    column.first_row = first_row;
    return column;
  }

  /// Calls `visit` for the selected columns in parallel. If several throw an InputError, reports the first column's.
  void for_each_column(const std::function<void(hid_t file, std::size_t index)>& visit) const {
    std::vector<std::string> error_messages(selections_.size());
    hdf5::read_file(source_.file, [&](hid_t file) {
      const hdf5::ScopedUnlock unlock;
      tbb::parallel_for(std::size_t{0}, selections_.size(), [&](std::size_t index) {
        try {
          visit(file, index);
        } catch (const InputError& error) {
          error_messages[index] =
              fmt::format("{}, column '{}': {}", source_name_, get_stored_column(index, 0).name, error.what());
        }
      });
    });
    for (const std::string& error_message : error_messages) {
      if (!error_message.empty()) throw InputError(error_message);
    }
  }

  [[nodiscard]] Table read_rows(std::optional<std::size_t> first_row) const {
    Table table{std::vector<Column>(selections_.size())};
    for_each_column([&](hid_t file, std::size_t index) {
      table.columns[index] =
          read_column(file, get_stored_column(index, first_row), selections_[index].kind, options_.date_order,
                      type_inferences_[index] ? &*type_inferences_[index] : nullptr);
    });
    if (!options_.columns.empty() && !options_.other_columns) return table;
    table.left_out = listing_.skipped_objects;
    for (const StoredColumn& column : listing_.columns) {
      if (column.row_count != get_row_count()) table.left_out.push_back(column.name);
    }
    return table;
  }

  TableSource source_;
  std::string source_name_;
  ReadOptions options_;
  hdf5::ColumnListing listing_;
  std::vector<ColumnSelection> selections_;
  std::vector<std::optional<TypeInference>> type_inferences_;
  std::size_t row_bytes_ = 0;
};

}  // namespace

std::vector<std::string> read_hdf5_names(const TableSource& source) {
  std::vector<std::string> names;
  hdf5::read_file(source.file, [&](hid_t file) {
    names = get_column_names(hdf5::list_columns(file, *source.group, source.name).columns);
  });
  return names;
}

Table read_hdf5(const TableSource& source, const ReadOptions& options) {
  return Hdf5Reader(source, options).read_all_rows();
}

TableReader read_hdf5_blocks(const TableSource& source, const ReadOptions& options) {
  const auto reader = std::make_shared<Hdf5Reader>(source, options);
  return {reader->get_row_count(), reader->infer_column_types(), std::bind_front(&Hdf5Reader::for_each_block, reader)};
}

}  // namespace tropofit
