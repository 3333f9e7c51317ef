// Tests reading tables in blocks, and the decompression limit.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <zlib.h>

#include <array>

#include "support/temporary_directory.hpp"
#include "table/table_blocks.hpp"
#include "table/type_inference.hpp"

namespace tropofit::test {
namespace {

Column make_text_column(std::span<const std::string> cells) {
  LabelEncoder encoder;
  Column column{.kind = ColumnKind::kText};
  for (const std::string& cell : cells) column.values.push_back(encoder.encode_label(cell));
  column.labels = encoder.release_labels();
  return column;
}

void append_texts(const Column& column, std::vector<std::string>& texts) {
  for (std::size_t row = 0; row < column.values.size(); ++row) texts.push_back(column.text(row));
}

TEST(TypeInference, BlockConversionMatchesColumnConversion) {
  const std::array<std::vector<std::string>, 2> cell_sets{
      {{"1", "1,234", "1.234", "1,5", "2.5", "1.234,5", "007", "-", "", "true", "x"},
       {"01/02/2019", "13/02/2019", "02/13/2019", "03/03/2019", "01/02/19", "2019-01-13", "NA", "x"}}};
  for (int repetition = 0; repetition < 10; ++repetition) {
    EXPECT_TRUE(rc::check([&](bool are_times, bool has_requested_kind) {
      const auto cells = *rc::gen::container<std::vector<std::string>>(*rc::gen::inRange(1, 5),
                                                                       rc::gen::elementOf(cell_sets[are_times]));
      const TypeInference::Converter converter = [&](Column& column) {
        if (!has_requested_kind) infer_from_text(column, {});
        return has_requested_kind ? convert_text(column, are_times ? ColumnKind::kTime : ColumnKind::kNumber, {})
                                  : std::nullopt;
      };
      Column unsplit = make_text_column(cells);
      const std::optional<InvalidCell> expected_error = converter(unsplit);
      TypeInference type_inference;
      for (std::size_t row = 0; row < cells.size(); ++row) {
        type_inference.add_block(make_text_column({&cells[row], 1}), row, DateOrder::kUnknown);
      }
      const std::optional<InvalidCell> actual_error = type_inference.validate_column(converter);
      RC_ASSERT(actual_error.has_value() == expected_error.has_value());
      if (expected_error) {
        RC_SUCCEED_IF(actual_error->row == expected_error->row &&
                      actual_error->error_message == expected_error->error_message);
      }
      std::vector<std::string> expected, actual;
      append_texts(unsplit, expected);
      for (const std::string& cell : cells) {
        Column block = make_text_column({&cell, 1});
        type_inference.convert_block(block, converter);
        RC_ASSERT(block.kind == unsplit.kind);
        append_texts(block, actual);
      }
      RC_ASSERT(actual == expected);
    }));
  }
}

TEST(TableBlocks, LastRowDeterminesTheTypesOfAllBlocks) {
  const TemporaryDirectory directory;
  std::string text = "time,id,x\n";
  for (int row = 0; row < 80'000; ++row) text += "01/02/2019,12," + std::to_string(row) + '\n';
  const std::string csv = directory.write_file("table.csv", text + "01/13/2019,0012,0.5\n");
  const Table unsplit = read_table(csv);
  ASSERT_EQ(unsplit.at("time").text(0), "2019-01-02T00:00:00Z");
  // Store the dates as text in HDF5 too.
  write_table(read_table(csv, {.columns = {{"time", ColumnKind::kText}}, .other_columns = true}),
              directory / "table.h5");
  for (const std::string& path : {csv, directory / "table.h5"}) {
    EXPECT_THROW(read_table(path, {.most_bytes = 500'000}), TooLarge);
    const TableReader reader = open_table(path, {.most_bytes = 500'000});
    EXPECT_EQ(std::pair(reader.row_count, reader.max_text_bytes), std::pair(80'001UZ, 4UZ));
    std::array<std::vector<std::string>, 3> actual, expected;
    int block_count = 0;
    reader.for_each_block([&](const Table& block) {
      ++block_count;
      for (std::size_t column = 0; column < 3; ++column) append_texts(block.columns[column], actual[column]);
    });
    for (std::size_t column = 0; column < 3; ++column) append_texts(unsplit.columns[column], expected[column]);
    EXPECT_GT(block_count, 2);
    EXPECT_TRUE(actual == expected);
  }
}

TEST(SizeLimits, RejectsADecompressionBomb) {
  const TemporaryDirectory directory;
  const auto compress_gzip = [&](const std::string& text) {
    gzFile file = gzopen((directory / "member").c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return read_file(directory / "member");
  };
  std::string bytes = compress_gzip("x,y\n1,2\n3,4\n");
  const std::string blank_member = compress_gzip(std::string(std::size_t{1} << 18, ' ') + '\n');
  for (int member_index = 0; member_index < 4000; ++member_index) bytes += blank_member;
  EXPECT_TRUE(capture_input_error([&] {
                read_table(directory.write_file("bomb.csv.gz", bytes));
              }).contains("decompression limit"));
}

}  // namespace
}  // namespace tropofit::test
