// A test fixture that writes and reads HDF5 files directly with the C library.
#pragma once

#include <gtest/gtest.h>
#include <hdf5.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "support/temporary_directory.hpp"

namespace tropofit::test {

using Shape = std::vector<hsize_t>;

class Hdf5 : public testing::Test {
 protected:
  ~Hdf5() override { close_file(); }

  /// Registers `id` to be closed by `close_file`.
  hid_t register_id(hid_t id) {
    EXPECT_GE(id, 0);
    return open_ids.emplace_back(id);
  }

  std::string close_file() {
    for (; !open_ids.empty(); open_ids.pop_back()) H5Idec_ref(open_ids.back());
    return path;
  }

  hid_t create_dataspace(const Shape& shape) {
    return register_id(H5Screate_simple(std::ssize(shape), shape.data(), nullptr));
  }

  hid_t create_string_type(std::size_t size) {
    const hid_t type = register_id(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, size);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
  }

  hid_t create_group(const char* name) {
    return register_id(H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  }

  /// `data` must already be encoded as `type`.
  hid_t add_raw_dataset(const char* name, hid_t type, const Shape& shape, const void* data) {
    const hid_t dataset =
        register_id(H5Dcreate2(file, name, type, create_dataspace(shape), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    EXPECT_GE(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data), 0);
    return dataset;
  }

  /// HDF5 converts `values` to `type`.
  hid_t add_dataset(const char* name, const std::vector<double>& values, hid_t type = H5T_IEEE_F64LE,
                    const Shape& shape = {}, hid_t creation_properties = H5P_DEFAULT) {
    const hid_t space = create_dataspace(shape.empty() ? Shape{values.size()} : shape);
    const hid_t dataset =
        register_id(H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation_properties, H5P_DEFAULT));
    EXPECT_GE(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
    return dataset;
  }

  void set_raw_attribute(hid_t object, const char* name, hid_t type, const void* value) {
    EXPECT_GE(H5Awrite(register_id(H5Acreate2(object, name, type, create_dataspace({}), H5P_DEFAULT, H5P_DEFAULT)),
                       type, value),
              0);
  }
  void set_attribute(hid_t object, const char* name, double value) {
    set_raw_attribute(object, name, H5T_NATIVE_DOUBLE, &value);
  }
  void set_attribute(hid_t object, const char* name, std::string_view text) {
    set_raw_attribute(object, name, create_string_type(text.size()), text.data());
  }

  hid_t create_gzip_properties(hsize_t chunk_row_count, bool is_shuffled) {
    const hid_t creation_properties = register_id(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_chunk(creation_properties, 1, &chunk_row_count);
    if (is_shuffled) H5Pset_shuffle(creation_properties);
    H5Pset_deflate(creation_properties, 1);
    return creation_properties;
  }

  hid_t open_dataset(const char* name) {
    return register_id(H5Dopen2(register_id(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)), name, H5P_DEFAULT));
  }

  /// Expects the dataset `name` to have the type `type` and the values `expected`.
  void expect_dataset(const char* name, hid_t type, const std::vector<double>& expected) {
    const hid_t dataset = open_dataset(name);
    EXPECT_GT(H5Tequal(register_id(H5Dget_type(dataset)), type), 0) << name;
    std::vector<double> values(H5Sget_simple_extent_npoints(register_id(H5Dget_space(dataset))));
    H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    EXPECT_EQ(values, expected) << name;
  }

  TemporaryDirectory directory;
  std::string path = directory / "pairs.h5";
  std::vector<hid_t> open_ids;
  hid_t file = register_id(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
};

}  // namespace tropofit::test
