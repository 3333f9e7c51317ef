// Defines the extension module tropofit._core. A table argument is a file path or a `Frame` of tropofit/_tables.py.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/logging.hpp"
#include "frames.hpp"
#include "interrupts.hpp"
#include "options/option_usage.hpp"
#include "preprocess/recipes.hpp"
#include "runtime/device_selection.hpp"
#include "tropofit/export.hpp"
#include "tropofit/sweep.hpp"
#include "user_warnings.hpp"

namespace tropofit::python {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;

std::string get_source_path(nb::handle table) {
  return nb::isinstance<nb::str>(table) ? nb::cast<std::string>(table) : "";
}

Table read_queries(nb::handle table, const Model& model, const Options& options) {
  if (!nb::isinstance<nb::str>(table)) return read_frame(table, model.inputs_among(get_column_names(table), options));
  const std::string source = get_source_path(table);
  const nb::gil_scoped_release release;
  return invoke_with_threads(
      options, [&] { return read_table(source, model.inputs_among(read_column_names(source), options)); });
}

Table read_training_table(nb::handle table, const Options& options) {
  const std::jthread device_initialization = start_device(options);
  if (nb::isinstance<nb::str>(table)) {
    const std::string source = get_source_path(table);
    const nb::gil_scoped_release release;
    return read_for_training(source, options);
  }
  return read_frame(table, training_inputs_among(get_column_names(table), options));
}

/// Runs `run_engine` interruptibly, and also raises the warnings that the command line prints in its summary.
Results compute_results(bool is_verbose, const std::function<Results(const Observer&)>& run_engine) {
  return compute_interruptibly(is_verbose, [&](const Observer& observer) {
    Results results = run_engine(observer);
    for (const std::string& warning : results.list_warnings()) log_warning(observer, warning);
    return results;
  });
}

nb::dict run_sweep(nb::handle table_argument, const Options& options, const std::optional<fs::path>& output,
                   bool overwrite, bool is_verbose) {
  const std::string source = get_source_path(table_argument);
  const Table table = read_training_table(table_argument, options);
  const Results results = compute_results(is_verbose, [&](const Observer& observer) {
    return output ? sweep_into({*output, overwrite, source}, table, options, observer)
                  : sweep(table, options, observer);
  });
  return to_column_dict(results.score_table());
}

Model run_train(nb::handle table_argument, const Options& options, bool is_verbose) {
  const Table table = read_training_table(table_argument, options);
  return compute_results(is_verbose, [&](const Observer& observer) { return train(table, options, observer); })
      .models[0]
      .model;
}

Prediction predict_rows(const Model& model, const Table& table, const Options& options, bool is_verbose) {
  constexpr std::size_t kMaxSynchronousRowCount = 32;  // Predicting this many rows is faster than starting a thread.
  const auto run_prediction = [&](const Observer& observer) { return model.predict(table, options, observer); };
  if (is_verbose || table.rows() > kMaxSynchronousRowCount) return compute_interruptibly(is_verbose, run_prediction);
  std::vector<std::string> warnings;
  Prediction prediction;
  {
    const nb::gil_scoped_release release;
    prediction = run_prediction({.warning = [&](std::string_view line) { warnings.emplace_back(line); }});
  }
  raise_warnings(warnings);
  return prediction;
}

/// Returns the predictions, the flag bit masks as bytes and, if `options.interval` is set, the lower and upper bounds.
nb::list predict_to_arrays(const Model& model, const Table& table, const Options& options, bool is_verbose) {
  Prediction prediction = predict_rows(model, table, options, is_verbose);
  nb::list arrays;
  arrays.append(to_array(std::move(prediction.values)));
  arrays.append(nb::bytes(prediction.flags.data(), prediction.flags.size()));
  if (!options.interval) return arrays;
  arrays.append(to_array(std::move(prediction.lower)));
  arrays.append(to_array(std::move(prediction.upper)));
  return arrays;
}

nb::list predict_table(const Model& model, nb::handle table, const Options& options, bool is_verbose) {
  return predict_to_arrays(model, read_queries(table, model, options), options, is_verbose);
}

nb::list predict_matrix(const Model& model, const Matrix& matrix, const Options& options, bool is_verbose) {
  return predict_to_arrays(model, convert_matrix_to_table(matrix, model.features()), options, is_verbose);
}

void define_bindings(nb::module_& module) {
  module.attr("version") = TROPOFIT_VERSION;
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  module.attr("TropofitWarning") = get_warning_category();

  nb::enum_<ColumnKind>(module, "Kind")
      .value("NUMBER", ColumnKind::kNumber)
      .value("TIME", ColumnKind::kTime)
      .value("TEXT", ColumnKind::kText);

  nb::enum_<Command>(module, "Command").value("SWEEP", kSweep).value("TRAIN", kTrain).value("PREDICT", kPredict);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("set", &Options::set)
      .def("read_config", &Options::read_config)
      .def("check_usage", [](const Options& options, const std::vector<std::string>& names,
                             Command command) { check_option_usage(options, names, command); })
      .def_prop_ro("recipe_target", [](const Options& options) { return find_recipe(options.recipe).target; })
      .def_rw("features", &Options::features)
      .def_rw("target", &Options::target);

  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, WithoutGil())
      .def("save", &Model::save, WithoutGil())
      .def("export", &export_model, WithoutGil())
      .def("describe", &Model::describe)
      .def("predict_table", &predict_table)
      .def("predict_matrix", &predict_matrix)
      .def_prop_ro("regressor", &Model::regressor)
      .def_prop_ro("features", &Model::features)
      .def_prop_ro("units", &Model::units)
      .def_prop_ro("target", &Model::target)
      .def_prop_ro("target_units", &Model::target_units)
      .def_prop_ro("group_by", &Model::group_by);

  module.def("sweep", &run_sweep, nb::arg("table"), nb::arg("options"), nb::arg("output").none(), nb::arg("overwrite"),
             nb::arg("verbose"));
  module.def("train", &run_train);
  module.def("format_prediction_flags", &format_prediction_flags);
  module.def("exported_files", &exported_files);
  module.def("check_output_file", &check_output_file);
}

}  // namespace
}  // namespace tropofit::python

NB_MODULE(_core, module) { tropofit::python::define_bindings(module); }
