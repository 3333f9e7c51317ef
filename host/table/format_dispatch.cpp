// Detects the format of a table file and dispatches to its reader or writer.
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "table/formats.hpp"
#include "table/hdf5/classic_netcdf.hpp"
#include "table/hdf5/library.hpp"
#include "tropofit/error.hpp"
#include "tropofit/table.hpp"

namespace tropofit {
namespace {

bool may_be_selected(const std::string& name, const ReadOptions* options) {
  if (options == nullptr) return false;
  const auto matches_name = [&](const std::string& requested) { return find_name({name}, requested).has_value(); };
  return options->columns.empty() || options->other_columns ||
         std::ranges::any_of(options->columns, matches_name, &ColumnRequest::name) ||
         std::ranges::any_of(options->optional_columns, matches_name);
}

Table read_source(const TableSource& source, const ReadOptions& options) {
  return source.group ? read_hdf5(source, options) : read_csv(source.file, options);
}

}  // namespace

TableFormat get_table_format(const std::filesystem::path& path) {
  const std::string extension = path.extension().string();
  if (equals_any_ignore_case(extension, {".h5", ".hdf5"})) return TableFormat::kHdf5;
  if (equals_ignore_case(extension, ".csv")) return TableFormat::kCsv;
  if (equals_ignore_case(path.stem().extension().string() + extension, ".csv.gz")) return TableFormat::kGzipCsv;
  throw InputError(fmt::format(
      "cannot infer the output format of {} from its extension. Use .h5, .hdf5, .csv or .csv.gz", path.string()));
}

TableSource open_source(const std::string& source, const ReadOptions* options) {
  const std::filesystem::path file = get_source_file(source);
  check_readable(file);
  const bool has_group = file.native().size() < source.size();
  const std::string group = has_group ? source.substr(file.native().size() + 1) : "/";
  const bool is_classic = has_classic_netcdf_signature(file);
  if (!is_classic && hdf5::has_signature(file)) return {file, group, group == "/" ? file.string() : source};
  if (has_group) {
    throw InputError(
        fmt::format("{} is not HDF5, so it has no groups. Pass the file name without a group", file.string()));
  }
  if (!is_classic) return {file, std::nullopt, source};
  const auto conversion =
      convert_classic_netcdf(file, [&](const std::string& name) { return may_be_selected(name, options); });
  return {conversion->get_path(), "/", source, conversion};
}

std::vector<std::string> read_column_names(const std::string& source) {
  const TableSource input = open_source(source, nullptr);
  return input.group ? read_hdf5_names(input) : read_csv_names(input.file);
}

Table read_table(const std::string& source, const ReadOptions& options) {
  return read_source(open_source(source, &options), options);
}

TableReader open_table(const TableSource& source, const ReadOptions& options) {
  try {
    const auto table = std::make_shared<Table>(read_source(source, options));
    return {table->rows(), 0, [table](const TableReader::BlockCallback& on_block) { on_block(*table); }};
  } catch (const TooLarge&) {
    return source.group ? read_hdf5_blocks(source, options) : read_csv_blocks(source.file, options);
  }
}

TableReader open_table(const std::string& source, const ReadOptions& options) {
  return open_table(open_source(source, &options), options);
}

void check_table_ending(const std::filesystem::path& path) { get_table_format(path); }

void write_table(const TableBlocks& blocks, const std::filesystem::path& path) {
  const TableFormat format = get_table_format(path);
  if (format == TableFormat::kHdf5) {
    write_hdf5(blocks, path);
  } else {
    write_csv(blocks, path, format == TableFormat::kGzipCsv);
  }
}

void write_table(const Table& table, const std::filesystem::path& path) {
  for (const Column& column : table.columns) {
    if (column.values.size() != table.rows()) {
      throw Error(fmt::format("cannot write {}: column '{}' has {} rows, but the first has {}", path.string(),
                              column.name, column.values.size(), table.rows()));
    }
  }
  write_table(TableBlocks{table.rows(), 0, [&](const TableBlocks::BlockCallback& on_block) { on_block(table); }}, path);
}

}  // namespace tropofit
