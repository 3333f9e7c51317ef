// Reads datasets and attributes through the HDF4 library's SD interface.
#include "sources/modis/hdf4_file.hpp"

#include <fmt/format.h>
#include <netcdf.h>

#include <mfhdf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "sources/errors.hpp"

namespace tropofit::sources {
namespace {

std::recursive_mutex library_mutex;

int32 check_hdf4_status(int32 status, std::string_view object_name) {
  if (status == FAIL) throw CorruptRecordError(fmt::format("{} cannot be read", object_name));
  return status;
}

class Hdf4Dataset {
 public:
  Hdf4Dataset(int32 file, const char* name)
      : id(check_hdf4_status(SDselect(file, check_hdf4_status(SDnametoindex(file, name), name)), name)) {
    int32 attribute_count = 0;
    if (SDgetinfo(id, nullptr, &rank, sizes.data(), &type, &attribute_count) == FAIL) rank = 0;
  }
  Hdf4Dataset(const Hdf4Dataset&) = delete;
  Hdf4Dataset& operator=(const Hdf4Dataset&) = delete;
  ~Hdf4Dataset() { SDendaccess(id); }

  int32 id;
  int32 rank = 0, type = 0;
  std::array<int32, H4_MAX_VAR_DIMS> sizes{};
};

struct Hdf4Attribute {
  int32 type = 0, value_count = 0;
  std::string bytes;

  /// Reads the attribute `name` of a file or dataset. The result is empty if the attribute does not exist.
  Hdf4Attribute(int32 owner_id, const char* name) {
    constexpr int32 kMaxValueCount = 1 << 20;
    const int32 index = SDfindattr(owner_id, name);
    if (index == FAIL) return;
    std::array<char, H4_MAX_NC_NAME + 1> stored_name{};
    check_hdf4_status(SDattrinfo(owner_id, index, stored_name.data(), &type, &value_count), name);
    check_hdf4_status(value_count >= 0 && value_count <= kMaxValueCount ? SUCCEED : FAIL, name);
    bytes.resize(static_cast<std::size_t>(value_count) * check_hdf4_status(DFKNTsize(type), name));
    check_hdf4_status(SDreadattr(owner_id, index, bytes.data()), name);
  }

  template <class T>
  [[nodiscard]] double get_value(int index) const {
    T value{};
    std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
    return value;
  }
};

}  // namespace

bool Hdf4File::has_signature(const std::filesystem::path& path) {
  std::string signature(4, '\0');
  std::ifstream(path, std::ios::binary).read(signature.data(), std::ssize(signature));
  return signature == "\x0e\x03\x13\x01";
}

Hdf4File::Hdf4File(const std::filesystem::path& path) : lock_(library_mutex), id_(SDstart(path.c_str(), DFACC_READ)) {
  if (id_ == FAIL) throw CorruptRecordError("the file cannot be opened and is probably truncated");
}

Hdf4File::~Hdf4File() { SDend(id_); }

bool Hdf4File::has_dataset(const char* dataset_name) const { return SDnametoindex(id_, dataset_name) != FAIL; }

GridShape Hdf4File::get_shape(const char* dataset_name) const {
  constexpr int32 kMaxSideLength = 4096, kMaxDepth = 16;
  const Hdf4Dataset dataset(id_, dataset_name);
  const int32 depth = dataset.rank == 3 ? dataset.sizes[2] : 1;
  if (dataset.rank < 2 || dataset.rank > 3 || std::min({dataset.sizes[0], dataset.sizes[1], depth}) < 1 ||
      std::max(dataset.sizes[0], dataset.sizes[1]) > kMaxSideLength || depth > kMaxDepth) {
    throw CorruptRecordError(
        fmt::format("{} is not a grid of at most {} rows and columns", dataset_name, kMaxSideLength));
  }
  return {static_cast<std::size_t>(dataset.sizes[0]), static_cast<std::size_t>(dataset.sizes[1]),
          static_cast<std::size_t>(depth)};
}

template <class T>
Buffer<T> Hdf4File::read_dataset(const char* dataset_name, GridShape expected_shape) const {
  const GridShape actual_shape = get_shape(dataset_name);
  if (actual_shape.row_count != expected_shape.row_count || actual_shape.column_count != expected_shape.column_count) {
    throw CorruptRecordError(fmt::format("{} is {} x {} instead of {} x {}", dataset_name, actual_shape.row_count,
                                         actual_shape.column_count, expected_shape.row_count,
                                         expected_shape.column_count));
  }
  Hdf4Dataset dataset(id_, dataset_name);
  if (DFKNTsize(dataset.type) != sizeof(T)) {
    throw CorruptRecordError(fmt::format("the numeric type of {} differs from that in NASA's files", dataset_name));
  }
  Buffer<T> values(actual_shape.get_cell_count() * actual_shape.depth);
  std::array<int32, 3> start{};
  // The library returns the fill value for unwritten data, as in night granules.
  check_hdf4_status(SDreaddata(dataset.id, start.data(), nullptr, dataset.sizes.data(), values.data()), dataset_name);
  for (std::size_t cell = 0; actual_shape.depth > 1 && cell < actual_shape.get_cell_count(); ++cell) {
    values[cell] = values[cell * actual_shape.depth];
  }
  values.resize(actual_shape.get_cell_count());
  return values;
}

template Buffer<std::uint8_t> Hdf4File::read_dataset(const char*, GridShape) const;
template Buffer<std::int16_t> Hdf4File::read_dataset(const char*, GridShape) const;
template Buffer<float> Hdf4File::read_dataset(const char*, GridShape) const;
template Buffer<double> Hdf4File::read_dataset(const char*, GridShape) const;

double Hdf4File::read_numeric_attribute(const char* dataset_name, const char* attribute_name, double fallback,
                                        int index) const {
  const Hdf4Attribute attribute(Hdf4Dataset(id_, dataset_name).id, attribute_name);
  switch (index < attribute.value_count ? attribute.type : 0) {
    case DFNT_INT16: return attribute.get_value<std::int16_t>(index);
    case DFNT_INT32: return attribute.get_value<std::int32_t>(index);
    case DFNT_FLOAT32: return attribute.get_value<float>(index);
    case DFNT_FLOAT64: return attribute.get_value<double>(index);
    default: return fallback;
  }
}

std::string Hdf4File::read_text_attribute(const char* attribute_name) const {
  return Hdf4Attribute(id_, attribute_name).bytes;
}

}  // namespace tropofit::sources
