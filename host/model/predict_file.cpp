// Appends a model's predictions to a table file, block by block.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/logging.hpp"
#include "model/input_limits.hpp"
#include "model/model_data.hpp"
#include "preprocess/row_filter.hpp"
#include "runtime/device_selection.hpp"
#include "runtime/progress_aggregator.hpp"
#include "runtime/resource_limits.hpp"
#include "table/column_appender.hpp"

namespace tropofit {
namespace {

/// Maps each of `table_names` that is also in `new_names` to an unused name with a numeric suffix.
ColumnRenames rename_conflicts(const std::vector<std::string>& table_names, const std::vector<std::string>& new_names) {
  ColumnRenames renames;
  for (const std::string& name : new_names) {
    if (!std::ranges::contains(table_names, name)) continue;
    int suffix = 1;
    while (find_name(table_names, fmt::format("{}_{}", name, suffix))) ++suffix;
    renames[name] = fmt::format("{}_{}", name, suffix);
  }
  return renames;
}

Column make_flag_column(std::string name, std::span<const std::uint8_t> flags) {
  Column column{.name = std::move(name), .kind = ColumnKind::kText};
  std::array<double, UINT8_MAX + 1> label_indices{};
  label_indices.fill(NAN);
  column.values.reserve(flags.size());
  for (const std::uint8_t mask : flags) {
    if (mask != 0 && std::isnan(label_indices[mask])) {
      label_indices[mask] = static_cast<double>(column.labels.size());
      column.labels.push_back(format_prediction_flags(mask));
    }
    column.values.push_back(label_indices[mask]);
  }
  return column;
}

class FilePredictor {
 public:
  /// `column_names` names the output columns: the prediction, the bounds if requested, and the flag.
  FilePredictor(const ModelData& model, const Options& options, const Observer& observer,
                std::vector<std::string> column_names)
      : model_(model),
        options_(options),
        observer_(observer),
        progress_(observer),
        column_names_(std::move(column_names)) {}

  std::vector<Column> predict_block(const Table& block, double row_fraction) {
    ColumnLoader columns(block, options_, model_.schema.time_column);
    const GroupedPredictor predictor(model_, columns, RowFilter(block.rows()).get_rows(), options_.interval);
    if (backend_ == nullptr) {
      backend_ = select_and_log_device(
                     options_, {predictor.estimate_seconds() / row_fraction, model_.group_models.size()}, observer_)
                     .backend;
    }
    Prediction prediction = predictor.predict(*backend_, progress_.make_callback(row_fraction));
    add_counts(prediction, counts_);
    const std::array values{&prediction.values, &prediction.lower, &prediction.upper};
    const std::string units(get_target_requirement(model_).unit);
    std::vector<Column> output_columns;
    output_columns.reserve(column_names_.size());
    for (std::size_t index = 0; index + 1 < column_names_.size(); ++index) {
      output_columns.push_back({.name = column_names_[index], .values = std::move(*values[index]), .units = units});
    }
    output_columns.push_back(make_flag_column(column_names_.back(), prediction.flags));
    return output_columns;
  }

  [[nodiscard]] const Prediction& get_counts() const { return counts_; }

 private:
  const ModelData& model_;
  const Options& options_;
  const Observer& observer_;
  ProgressAggregator progress_;
  std::vector<std::string> column_names_;
  const Backend* backend_ = nullptr;
  Prediction counts_;
};

}  // namespace

std::size_t Model::predict_file(const std::string& source, const std::filesystem::path& output, const Options& options,
                                const Observer& observer) const {
  check_table_ending(output);
  const std::vector<std::string> table_names = read_column_names(source);
  std::vector<std::string> new_names{"prediction"};
  if (options.interval) new_names.insert(new_names.end(), {"lower", "upper"});
  new_names.emplace_back(std::ranges::contains(table_names, "flag") ? "prediction_flag" : "flag");
  return invoke_with_threads(options, [&] {
    FilePredictor file_predictor(*data_, options, observer, new_names);
    const TableExtension extension{
        .inputs = apply_memory_limit(inputs_among(table_names, options), options, data_->estimate_bytes(),
                                     data_->estimate_bytes_per_query() + sizeof(double)),
        .compute_columns = std::bind_front(&FilePredictor::predict_block, &file_predictor),
        .renames = rename_conflicts(table_names, new_names),
        .text_column = new_names.back()};
    const ExtensionResult result = extend_table(source, extension, output);
    for (const auto& [name, new_name] : extension.renames) {
      log_warning(observer, fmt::format("the input column '{}' is kept as '{}', because an output column has that name",
                                        name, new_name));
    }
    if (!result.omitted.empty()) {
      log_warning(observer, fmt::format("datasets not copied, because they are not columns of the table: {}",
                                        fmt::join(result.omitted, ", ")));
    }
    for (const std::string& warning : format_warnings(file_predictor.get_counts())) log_warning(observer, warning);
    return result.row_count;
  });
}

}  // namespace tropofit
