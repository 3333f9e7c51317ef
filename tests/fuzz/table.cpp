// Fuzzes the CSV reader: in one step, in blocks, with each kind requested for the first column, and through a copy.
#include <filesystem>
#include <string>
#include <vector>

#include "fuzz.hpp"
#include "table/formats.hpp"
#include "table/missing_markers.hpp"
#include "table/time_columns.hpp"

namespace {

using namespace tropofit;

void fuzz_columns(const Table& table) {
  const MissingMarkers markers("-1");
  for (const Column& column : table.columns) is_accepted([&] { markers.check_no_markers(column); });
  for (const std::string& name : {std::string("time"), table.columns.front().name + "," + table.columns.back().name}) {
    is_accepted([&] { assemble_time_column(table, name, DateOrder::kUnknown); });
  }
}

/// `extend_csv` throws an Error, which aborts the fuzzer, if its row count differs from the reader's.
void fuzz_copy(const std::string& path, std::size_t row_count) {
  static const std::filesystem::path output =
      std::filesystem::temp_directory_path() / ("tropofit-fuzz-" + std::to_string(getpid()) + ".csv");
  const Table appended{{{.name = "prediction", .values = std::vector<double>(row_count, 1.5)}}};
  extend_csv(path, {row_count, 0, [&](const TableBlocks::BlockCallback& on_block) { on_block(appended); }}, {}, output,
             false);
  std::filesystem::remove(output);
}

}  // namespace

void fuzz_input(std::string_view bytes) {
  const std::string path = write_memory_file(bytes);
  const Table table = read_csv(path, {});
  describe(table);
  fuzz_columns(table);
  fuzz_copy(path, table.rows());
  std::size_t streamed_row_count = 0;
  read_csv_blocks(path, {.preserve_cells = true}).for_each_block([&](const Table& block) {
    streamed_row_count += block.rows();
  });
  if (streamed_row_count != table.rows()) std::abort();
  for (const ColumnKind kind : {ColumnKind::kNumber, ColumnKind::kTime}) {
    is_accepted([&] {
      describe(read_csv(
          path,
          {.columns = {{table.columns[0].name, kind}}, .date_order = DateOrder::kDayFirst, .blank_ragged_rows = true}));
    });
  }
}
