// Copies columns between Python objects and tables.
#include "frames.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "table/formats.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit::python {

namespace nb = nanobind;

std::vector<std::string> get_column_names(nb::handle frame) {
  return nb::cast<std::vector<std::string>>(frame.attr("names"));
}

Table read_frame(nb::handle frame, const ReadOptions& options) {
  using Values = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  const std::vector<std::string> names = get_column_names(frame);
  Table table;
  for (const auto& [index, requested_kind, is_requested] : select_columns(names, options, "the table")) {
    if (!is_requested && !nb::cast<bool>(frame.attr("has_row_count")(index, table.rows()))) continue;
    auto [kind, values, labels] =
        nb::cast<std::tuple<ColumnKind, Values, std::vector<std::string>>>(frame.attr("convert_column")(index));
    Column& column = table.columns.emplace_back(Column{names[index],
                                                       kind,
                                                       {values.data(), values.data() + values.size()},
                                                       std::move(labels),
                                                       nb::cast<std::string>(frame.attr("get_units")(index))});
    if (kind != ColumnKind::kText) continue;
    if (!requested_kind) {
      infer_from_text(column, {options.date_order});
    } else if (const auto conversion_error = convert_text(column, *requested_kind, {options.date_order})) {
      throw InputError(fmt::format("column '{}', at position {}: {}", column.name, conversion_error->row,
                                   conversion_error->error_message));
    }
  }
  return table;
}

Table convert_matrix_to_table(const Matrix& matrix, const std::vector<std::string>& names) {
  if (matrix.shape(1) != names.size()) {
    throw InputError(fmt::format("the array has {} columns, but the model needs {}: {}", matrix.shape(1), names.size(),
                                 fmt::join(names, ", ")));
  }
  Table table;
  const auto cells = matrix.view();
  for (std::size_t column_index = 0; column_index < names.size(); ++column_index) {
    Column& column =
        table.columns.emplace_back(Column{.name = names[column_index], .values = std::vector<double>(cells.shape(0))});
    for (std::size_t row = 0; row < cells.shape(0); ++row) column.values[row] = cells(row, column_index);
  }
  return table;
}

NumpyVector to_array(std::vector<double> values) {
  auto* owned_values = new std::vector(std::move(values));
  const nb::capsule owner(owned_values,
                          [](void* pointer) noexcept { delete static_cast<std::vector<double>*>(pointer); });
  return {owned_values->data(), {owned_values->size()}, owner};
}

nb::dict to_column_dict(Table table) {
  nb::dict columns;
  for (Column& column : table.columns) {
    std::vector<std::string> texts(column.kind == ColumnKind::kText ? column.values.size() : 0);
    for (std::size_t row = 0; row < texts.size(); ++row) texts[row] = column.text(row);
    columns[column.name.c_str()] = texts.empty() ? nb::cast(to_array(std::move(column.values))) : nb::cast(texts);
  }
  return columns;
}

}  // namespace tropofit::python
