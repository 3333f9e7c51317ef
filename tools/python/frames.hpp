// Converts tables to and from Python objects.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>
#include <vector>

#include "tropofit/table.hpp"

namespace tropofit::python {

using Matrix = nanobind::ndarray<const double, nanobind::ndim<2>, nanobind::device::cpu>;
using NumpyVector = nanobind::ndarray<nanobind::numpy, double, nanobind::ndim<1>>;

/// In both functions, `frame` is a `Frame` of tropofit/_tables.py. Text columns are parsed like the cells of a file.
std::vector<std::string> get_column_names(nanobind::handle frame);
Table read_frame(nanobind::handle frame, const ReadOptions& options);

Table convert_matrix_to_table(const Matrix& matrix, const std::vector<std::string>& names);

NumpyVector to_array(std::vector<double> values);
/// Returns a dict that maps each column name to an array or, for a text column, a list of strings.
nanobind::dict to_column_dict(Table table);

}  // namespace tropofit::python
