// Appends columns to a copy of a table file, and converts the format if the output requires it.
#include "table/column_appender.hpp"

#include <utility>

#include "base/file_io.hpp"
#include "table/formats.hpp"

namespace tropofit {

ExtensionResult extend_table(const std::string& source, const TableExtension& extension,
                             const std::filesystem::path& output) {
  const TableFormat format = get_table_format(output);
  check_not_input(output, {source});
  const ReadOptions all_columns;
  const TableSource input = open_source(source, &all_columns);
  const bool changes_format = input.group.has_value() != (format == TableFormat::kHdf5);
  ReadOptions options = extension.inputs;
  options.other_columns = options.preserve_cells = changes_format;
  const TableReader reader = open_table(input, options);

  ExtensionResult result{reader.row_count};
  TableBlocks blocks{reader.row_count, reader.max_text_bytes};
  blocks.unbounded_text_column = extension.text_column;
  blocks.for_each_block = [&](const TableBlocks::BlockCallback& on_block) {
    reader.for_each_block([&](Table& block) {
      std::vector<Column> appended = extension.compute_columns(block, reader.get_row_fraction(block));
      if (!changes_format) return on_block(Table{std::move(appended)});
      result.omitted = block.left_out;
      for (Column& column : block.columns) {
        if (extension.renames.contains(column.name)) column.name = extension.renames.at(column.name);
      }
      for (Column& column : appended) block.columns.push_back(std::move(column));
      on_block(block);
    });
  };
  if (changes_format) {
    write_table(blocks, output);
  } else if (input.group) {
    result.omitted = extend_hdf5(input, blocks, extension.renames, output);
  } else {
    extend_csv(input.file, blocks, extension.renames, output, format == TableFormat::kGzipCsv);
  }
  return result;
}

}  // namespace tropofit
