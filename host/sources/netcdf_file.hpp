// Reads a classic or netCDF-4 file from memory. Separate instances may be used concurrently.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tropofit::sources {

/// The constructor and the readers throw a CorruptRecordError if netCDF-C reports an error.
class NetcdfFile {
 public:
  static bool has_signature(std::string_view prefix);

  /// `bytes` must outlive this object.
  explicit NetcdfFile(std::string_view bytes);
  NetcdfFile(const NetcdfFile&) = delete;
  NetcdfFile& operator=(const NetcdfFile&) = delete;
  ~NetcdfFile();

  [[nodiscard]] bool has_variable(const char* variable) const;
  /// Returns all values of `variable`, unpacked. Fill values and values outside the valid range are NaN. Applies
  /// `_Unsigned`.
  [[nodiscard]] std::vector<double> read_variable(const char* variable) const;
  /// Returns `attribute` of `variable`, or of the file if `variable` is null. Empty if it is absent or not text.
  [[nodiscard]] std::string read_text_attribute(const char* attribute, const char* variable = nullptr) const;
  /// Returns a scalar numeric `attribute`, or the leading number of a text attribute; otherwise NaN.
  [[nodiscard]] double read_number_attribute(const char* attribute, const char* variable = nullptr) const;

 private:
  [[nodiscard]] int find_variable_id(const char* variable) const;
  /// Returns all values of a numeric `attribute`, or the leading number of a text attribute.
  [[nodiscard]] std::vector<double> read_attribute_values(const char* attribute, const char* variable) const;
  [[nodiscard]] bool is_float_attribute(const char* attribute, const char* variable) const;
  void decode_values(const char* variable, std::vector<double>& values) const;

  int id_ = 0;
};

}  // namespace tropofit::sources
