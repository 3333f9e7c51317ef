// Serialises a run's options, row counts, device, timings and fits to JSON.
#include "results/run_record.hpp"

#include "base/file_io.hpp"
#include "base/json.hpp"
#include "options/option_table.hpp"
#include "options/run_kind.hpp"

namespace tropofit {
namespace {

Json convert_options_to_json(const Results& results) {
  const Command command = describe_command(results.kind).command;
  Json options;
  for (const OptionSpec& spec : get_option_table()) {
    if ((spec.commands & command) != 0) options[spec.name] = spec.serialize(results.options);
  }
  return options;
}

Json convert_row_counts_to_json(const Results& results) {
  Json dropped = Json::object();
  std::size_t used_row_count = results.input_rows;
  for (const auto& [reason, row_count] : results.dropped) {
    dropped[reason] = dropped.value(reason, 0UZ) + row_count;
    used_row_count -= row_count;
  }
  return {{"read", results.input_rows}, {"used", used_row_count}, {"dropped", dropped}};
}

Json convert_model_to_json(const ModelResult& model) {
  Json record{{"regressor", model.model.regressor()}, {"unit_seconds", model.unit_seconds}};
  for (const Importance& importance : model.importance) {
    record["importance"].push_back(
        {{"feature", importance.feature}, {"rms", importance.rms}, {"rise", importance.rise}});
  }
  for (const FitRow& fit : model.fits) {
    Json& fit_record =
        record["fits"].emplace_back(Json{{"group", fit.group}, {"fold", fit.fold ? Json(*fit.fold) : Json("all")}});
    for (const auto& [name, value] : fit.settings) fit_record[name] = value;
    fit_record.update({{"iterations", fit.iterations}, {"solves", fit.solves}, {"stop", fit.stop}});
  }
  return record;
}

}  // namespace

std::string format_run_record(const Results& results, double write_seconds) {
  Json record{{"format", kRunRecordFormat},
              {"command", describe_command(results.kind).name},
              {"versions", {{"tropofit", TROPOFIT_VERSION}, {"compiler", __VERSION__}}}};
  if (!results.source.empty()) {
    record["input"] = {{"path", results.source}, {"checksum", compute_file_checksum(get_source_file(results.source))}};
  }
  record["options"] = convert_options_to_json(results);
  record["rows"] = convert_row_counts_to_json(results);
  record["device"] = {{"name", results.device}, {"hardware", results.hardware}, {"reason", results.device_reason}};
  record["ranks"] = results.ranks;
  record["seconds"] = results.seconds;
  record["seconds"]["write"] = write_seconds;
  for (const auto& [name, scores] : results.with_outliers) {
    record["with_outliers"][name] = {
        {"n", scores.n}, {"bias", scores.bias}, {"std", scores.std}, {"rms", scores.rms}, {"r", scores.r}};
  }
  for (const ModelResult& model : results.models) record["models"][model.name] = convert_model_to_json(model);
  return serialize_json(record, 2) + '\n';
}

}  // namespace tropofit
