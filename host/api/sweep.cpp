// Runs in-memory sweeps and training runs, without a journal.
#include "tropofit/sweep.hpp"

#include "runtime/resource_limits.hpp"
#include "sweep/session.hpp"

namespace tropofit {
namespace {

Results run_in_memory(const Table& table, const Options& options, RunKind kind, const Observer& observer) {
  const std::jthread device_startup = start_device(options);
  SweepSession session(table, options, kind, observer);
  const int device_count = session.set_device(
      select_and_log_device(options, estimate_workload(session.get_units()), observer), !has_gpu_index(options));
  session.run_rounds(device_count, [&](WorkQueue& queue, const std::optional<std::string>&) {
    session.execute_units(queue);
    return queue.wait_for_completion();
  });
  return std::move(session).take_results();
}

}  // namespace

ReadOptions training_inputs_among(std::vector<std::string> names, const Options& options) {
  const ColumnOptions column_options(options);
  const ColumnResolver resolver(std::move(names), column_options);
  return resolver.make_read_options(get_training_requirements(column_options, resolver));
}

Table read_for_training(const std::string& source, const Options& options) {
  ReadOptions read_options = training_inputs_among(read_column_names(source), options);
  read_options.most_bytes = std::max(get_memory_limit(options), kProgramBytes) - kProgramBytes;
  read_options.extra_bytes_per_row = estimate_training_bytes_per_row(ColumnOptions(options).features.size());
  try {
    return invoke_with_threads(options, [&] { return read_table(source, read_options); });
  } catch (const TooLarge& error) {
    throw_memory_error(error.bytes + kProgramBytes, options,
                       std::string("This estimate covers only the rows. ") + kMemoryRemedy);
  }
}

Results sweep(const Table& table, const Options& options, const Observer& observer) {
  return invoke_with_threads(options, [&] { return run_in_memory(table, options, RunKind::kSweep, observer); });
}

Results train(const Table& table, const Options& options, const Observer& observer) {
  return invoke_with_threads(options, [&] { return run_in_memory(table, options, RunKind::kTrain, observer); });
}

}  // namespace tropofit
