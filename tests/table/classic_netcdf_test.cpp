// Tests the classic netCDF reader on files encoded according to the format's specification.
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "table/assertions.hpp"

namespace tropofit::test {
namespace {

/// Encodes a file of `version` 1, 2 or 5 with three records of `time` (int, with units) and `pwv` (float).
std::string encode_classic_file(int version) {
  constexpr int kChar = 2, kInt = 4, kFloat = 5, kDimensionTag = 10, kVariableTag = 11, kAttributeTag = 12;
  std::string bytes = std::string("CDF") + static_cast<char>(version);
  const auto add_integer = [&](std::uint64_t value, int size = 4) {
    while (size-- > 0) bytes += static_cast<char>(value >> (8 * size));
  };
  const auto add_count = [&](std::uint64_t value) { add_integer(value, version == 5 ? 8 : 4); };
  const auto add_text = [&](std::string_view text) {
    add_count(text.size());
    bytes.append(text).append((4 - text.size() % 4) % 4, '\0');
  };
  const auto add_list = [&](int tag, int entry_count) {
    add_integer(tag);
    add_count(entry_count);
  };
  constexpr std::size_t kDataOffset = 400;
  const auto add_variable = [&](std::string_view name, int type, std::string_view units, std::size_t offset) {
    add_text(name);
    add_count(1);
    add_count(0);
    add_list(kAttributeTag, 1);
    add_text("units");
    add_integer(kChar);
    add_text(units);
    add_integer(type);
    add_count(4);
    add_integer(kDataOffset + offset, version == 1 ? 4 : 8);
  };
  add_count(3);
  add_list(kDimensionTag, 1);
  add_text("time");
  add_count(0);
  add_list(0, 0);
  add_list(kVariableTag, 2);
  add_variable("time", kInt, "hours since 2019-01-13", 0);
  add_variable("pwv", kFloat, "mm", 4);
  bytes.resize(kDataOffset);
  for (int hour = 0; const float pwv : {1.5F, 9.9692099683868690e36F, 20.F}) {
    add_integer(hour++);
    add_integer(std::bit_cast<std::uint32_t>(pwv));
  }
  return bytes;
}

TEST(ClassicNetcdf, ReadsEachVersion) {
  const TemporaryDirectory directory;
  for (const int version : {1, 2, 5}) {
    const std::string bytes = encode_classic_file(version);
    const std::string path = directory.write_file("table.nc", bytes);
    try {
      EXPECT_EQ(read_column_names(path), (std::vector<std::string>{"time", "pwv"}));
    } catch (const InputError& error) {
      if (std::string_view(error.what()).contains("built without")) GTEST_SKIP() << error.what();
      throw;
    }
    EXPECT_EQ(format_table(read_table(path)),
              "time time: 2019-01-13T00:00:00Z|2019-01-13T01:00:00Z|2019-01-13T02:00:00Z\npwv number: 1.5||20\n");
    const Table selected = read_table(path, make_column_options("PWV", ColumnKind::kNumber));
    EXPECT_EQ(selected.at("pwv").values[2], 20);
    EXPECT_EQ(selected.at("pwv").units, "mm");
    std::string truncated = bytes;
    truncated[version == 5 ? 11 : 7] = 100;  // The record count.
    expect_substrings(capture_read_error(directory.write_file("table.nc", truncated)), {"table.nc", "truncated"});
    std::string oversized = bytes;
    oversized[version == 5 ? 20 : 12] = 0x20;  // Half a billion dimensions.
    expect_substrings(capture_read_error(directory.write_file("table.nc", oversized)),
                      {"table.nc", "header is invalid"});
  }
}

}  // namespace
}  // namespace tropofit::test
