// Reads and writes the arrays of an Archive under a path prefix.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "table/archive.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

class ArchiveGroupWriter {
 public:
  ArchiveGroupWriter(Archive& archive, std::string prefix) : archive_(&archive), prefix_(std::move(prefix)) {}

  [[nodiscard]] ArchiveGroupWriter get_subgroup(const std::string& path) const { return {*archive_, prefix_ + path}; }

  template <class T>
  void write_array(const std::string& name, std::vector<T> values, std::size_t column_count = 0) const {
    archive_->arrays[prefix_ + name] = {std::move(values), column_count};
  }

 private:
  Archive* archive_;
  std::string prefix_;
};

class ArchiveGroupReader {
 public:
  ArchiveGroupReader(Archive& archive, std::string prefix) : archive_(&archive), prefix_(std::move(prefix)) {}

  [[nodiscard]] ArchiveGroupReader get_subgroup(const std::string& path) const { return {*archive_, prefix_ + path}; }
  [[nodiscard]] bool has_array(const std::string& name) const { return archive_->arrays.contains(prefix_ + name); }
  template <class T>
  [[nodiscard]] bool has_array_of_type(const std::string& name) const {
    return has_array(name) && std::holds_alternative<std::vector<T>>(archive_->arrays.at(prefix_ + name).values);
  }

  /// Moves the array `name` out of the archive. Throws an InputError if it is missing or its type is not `T`.
  template <class T>
  [[nodiscard]] std::vector<T> take_array(const std::string& name) const {
    const auto entry = archive_->arrays.find(prefix_ + name);
    check_array(entry != archive_->arrays.end(), name, "is missing");
    auto* values = std::get_if<std::vector<T>>(&entry->second.values);
    check_array(values != nullptr, name, "has the wrong type");
    return std::move(*values);
  }

  template <class T>
  [[nodiscard]] std::vector<T> take_array(const std::string& name, std::size_t expected_size) const {
    std::vector<T> values = take_array<T>(name);
    if (values.size() != expected_size) {
      check_array(false, name,
                  "has the wrong size: " + std::to_string(values.size()) + " values, expected " +
                      std::to_string(expected_size));
    }
    return values;
  }

  template <class T>
  [[nodiscard]] std::vector<T> take_finite_array(const std::string& name, std::size_t expected_size) const {
    std::vector<T> values = take_array<T>(name, expected_size);
    check_array(std::ranges::all_of(values, [](T value) { return std::isfinite(value); }), name, "is not finite");
    return values;
  }

  /// Throws an InputError with the path of the array `name` and `description`, unless `is_valid`.
  void check_array(bool is_valid, const std::string& name, std::string_view description) const {
    if (!is_valid) throw InputError("'" + prefix_ + name + "' " + std::string(description));
  }

 private:
  Archive* archive_;
  std::string prefix_;
};

}  // namespace tropofit
