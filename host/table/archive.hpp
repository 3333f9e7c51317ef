// Named arrays and attributes, held in memory and stored as one HDF5 file. Model files are archives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace tropofit {

struct Array {
  std::variant<std::vector<double>, std::vector<float>, std::vector<std::int32_t>, std::vector<std::int64_t>,
               std::vector<std::string>>
      values;                    ///< Row-major.
  std::size_t column_count = 0;  ///< The second extent of a matrix; 0 for a one-dimensional array.
};

using Attribute = std::variant<std::int64_t, double, std::string>;

struct Archive {
  std::map<std::string, Attribute> attributes;  ///< The attributes of the root group.
  std::map<std::string, Array> arrays;          ///< Keyed by path, such as "groups/0/weights".
};

/// Writes `archive` atomically. Equal archives produce identical bytes.
void write_archive(const Archive& archive, const std::filesystem::path& path);

/// Throws an InputError if the file is missing, is not HDF5 or is corrupt.
Archive read_archive(const std::filesystem::path& path);

/// Returns true if `path` is an HDF5 file whose root group has the attribute `name`. Reads no arrays.
bool has_archive_attribute(const std::filesystem::path& path, const std::string& name);

}  // namespace tropofit
