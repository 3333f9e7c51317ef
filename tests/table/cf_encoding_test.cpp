// Tests CF attributes and unlimited netCDF dimensions.
#include <hdf5.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "table/assertions.hpp"
#include "table/hdf5_fixture.hpp"
#include "table/table_blocks.hpp"

namespace tropofit::test {
namespace {

class Hdf5CfEncoding : public Hdf5 {
 protected:
  void set_number_attribute(hid_t object, const char* name, hid_t type, const std::vector<double>& values) {
    const hid_t attribute =
        register_id(H5Acreate2(object, name, type, create_dataspace({values.size()}), H5P_DEFAULT, H5P_DEFAULT));
    EXPECT_GE(H5Awrite(attribute, H5T_NATIVE_DOUBLE, values.data()), 0);
  }

  /// Adds a variable along the unlimited dimension `dimension`, in the layout of netCDF-4.
  hid_t add_record_variable(const char* name, const std::vector<double>& values, const char* dimension) {
    const hsize_t length = values.size(), unlimited = H5S_UNLIMITED;
    const hid_t dataset =
        register_id(H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, register_id(H5Screate_simple(1, &length, &unlimited)),
                               H5P_DEFAULT, create_gzip_properties(2, false), H5P_DEFAULT));
    H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    if (std::string_view(name) == dimension) {
      set_attribute(dataset, "CLASS", "DIMENSION_SCALE");
      return dataset;
    }
    hobj_ref_t reference{};
    H5Rcreate(&reference, file, dimension, H5R_OBJECT, -1);
    const hvl_t scales{1, &reference};
    set_raw_attribute(dataset, "DIMENSION_LIST", register_id(H5Tvlen_create(H5T_STD_REF_OBJ)), &scales);
    return dataset;
  }
};

TEST_F(Hdf5CfEncoding, UnsignedAppliesToValuesFillAndRange) {
  const hid_t dataset = add_dataset("a", {10000, 40000 - 65536, -1, -2}, H5T_STD_I16BE);
  set_attribute(dataset, "_Unsigned", "true");
  set_attribute(dataset, "scale_factor", 0.5);
  set_number_attribute(dataset, "_FillValue", H5T_STD_I16LE, {-1});
  set_number_attribute(dataset, "valid_range", H5T_STD_I16LE, {0, -6});
  set_attribute(add_dataset("b", {1, 255, 128, 127}, H5T_STD_U8LE), "_Unsigned", "false");
  set_number_attribute(add_dataset("c", {1, -1, -56, 127}, H5T_STD_I8LE), "valid_range", H5T_STD_I16LE, {0, 200});
  EXPECT_EQ(format_table(read_table(close_file())),
            "a number: 5000|20000||\nb number: 1|-1|-128|127\nc number: 1||200|127\n");
}

TEST_F(Hdf5CfEncoding, ValuesOutsideTheValidRangeAreMissing) {
  set_number_attribute(add_dataset("a", {-1, 0, 100, 101}), "valid_range", H5T_IEEE_F64LE, {0, 100});
  set_attribute(add_dataset("b", {-1, 0, 100, 101}, H5T_STD_I32LE), "valid_min", 0);
  set_attribute(add_dataset("c", {-1, 0, 0.1, 0.2}, H5T_IEEE_F32LE), "valid_max", 0.1);
  // The attribute's type distinguishes packed from unpacked bounds.
  for (const auto& [name, type] : {std::pair("packed", H5T_STD_I16LE), {"unpacked", H5T_IEEE_F32LE}}) {
    const hid_t dataset = add_dataset(name, {-1, 100, 200, 201}, H5T_STD_I16LE);
    set_attribute(dataset, "scale_factor", 0.5);
    set_number_attribute(dataset, "valid_range", type, {0, 100});
  }
  EXPECT_EQ(format_table(read_table(close_file())),
            "a number: |0|100|\nb number: |0|100|101\nc number: -1|0|0.1|\npacked number: |50||\n"
            "unpacked number: |50|100|\n");
}

TEST_F(Hdf5CfEncoding, ReadsArmTimes) {
  set_attribute(add_dataset("a", {0, 60}), "units", "seconds since 2019-01-01 00:00:00 0:00");
  set_attribute(add_dataset("b", {0, 60}), "units", "seconds since 2019-1-1 06:00:00.0 6");
  set_attribute(add_dataset("time_offset", {0, 60}), "units", "seconds");
  const int base_time = 1546300800;
  set_attribute(add_raw_dataset("base_time", H5T_NATIVE_INT, {}, &base_time), "units",
                "seconds since 1970-1-1 0:00:00 0:00");
  const Table table = read_table(close_file());
  ASSERT_EQ(table.columns.size(), 3U);
  for (const Column& column : table.columns) EXPECT_EQ(column.text(1), "2019-01-01T00:01:00Z") << column.name;
}

TEST_F(Hdf5CfEncoding, CompactDatesAreTimesOnRequest) {
  add_dataset("date", {20200101, 20200229}, H5T_STD_I32LE);
  EXPECT_EQ(format_table(read_table(close_file(), make_column_options("date", ColumnKind::kTime))),
            "date time: 2020-01-01T00:00:00Z|2020-02-29T00:00:00Z\n");
}

TEST_F(Hdf5CfEncoding, UnwrittenRecordsAreMissing) {
  add_record_variable("a", {1, 2, 3, 4}, "a");
  add_record_variable("b", {1, 2, 3, 4, 5}, "a");
  add_record_variable("c", {1}, "a");
  EXPECT_EQ(format_table(read_table(close_file())), "a number: 1|2|3|4|\nb number: 1|2|3|4|5\nc number: 1||||\n");
  std::string blocks;
  open_table(path, {.columns = {{"c"}}, .most_bytes = 16}).for_each_block([&](const Table& block) {
    blocks += format_table(block);
  });
  EXPECT_EQ(blocks, "c number: 1|\nc number: |\nc number: \n");
}

}  // namespace
}  // namespace tropofit::test
