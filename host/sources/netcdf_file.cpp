// Wraps netCDF-C, and decodes packed values according to the CF conventions.
#include "sources/netcdf_file.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>
#include <netcdf.h>
#include <netcdf_mem.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "base/ascii.hpp"
#include "sources/errors.hpp"
#include "table/hdf5/library.hpp"

namespace tropofit::sources {
namespace {

void check_netcdf_read_status(int status, std::string_view object_name) {
  if (status == NC_NOERR) return;
  // EPERM results from a read past the end, for which netCDF-C tries to extend the read-only buffer.
  throw CorruptRecordError(fmt::format("cannot read {}: {}", object_name,
                                       status == EPERM ? "the data is truncated or absent" : nc_strerror(status)));
}

/// Calls a netCDF-C function under the HDF5 lock, because neither library is thread-safe.
template <class Function, class... Arguments>
int call_locked(Function function, Arguments... arguments) {
  const hdf5::Lock lock;
  return function(arguments...);
}

/// Returns the number of distinct values of a signed integer `type`, or 0 for other types.
double get_signed_modulus(nc_type type) {
  return type == NC_BYTE ? 0x1p8 : type == NC_SHORT ? 0x1p16 : type == NC_INT ? 0x1p32 : type == NC_INT64 ? 0x1p64 : 0;
}

/// Returns the value of unwritten cells if there is no _FillValue. NC_FLOAT and NC_DOUBLE have the same default. Byte
/// types have none, so they get NC_FILL_DOUBLE, which no byte equals.
double get_default_fill_value(nc_type type) {
  switch (type) {
    case NC_SHORT: return NC_FILL_SHORT;
    case NC_USHORT: return NC_FILL_USHORT;
    case NC_INT: return NC_FILL_INT;
    case NC_UINT: return NC_FILL_UINT;
    default: return NC_FILL_DOUBLE;
  }
}

}  // namespace

bool NetcdfFile::has_signature(std::string_view prefix) {
  return prefix.starts_with("CDF\1") || prefix.starts_with("CDF\2") || prefix.starts_with("CDF\5") ||
         prefix.starts_with("\x89HDF");
}

NetcdfFile::NetcdfFile(std::string_view bytes) {
  check_netcdf_read_status(
      call_locked(nc_open_mem, "memory", NC_NOWRITE, bytes.size(), const_cast<char*>(bytes.data()), &id_), "the file");
}

NetcdfFile::~NetcdfFile() { call_locked(nc_close, id_); }

bool NetcdfFile::has_variable(const char* variable) const {
  int id = 0;
  return call_locked(nc_inq_varid, id_, variable, &id) == NC_NOERR;
}

int NetcdfFile::find_variable_id(const char* variable) const {
  int id = NC_GLOBAL;
  if (variable != nullptr) check_netcdf_read_status(call_locked(nc_inq_varid, id_, variable, &id), variable);
  return id;
}

std::vector<double> NetcdfFile::read_variable(const char* variable) const {
  constexpr double kMaxValueCount = 1 << 24;
  const int id = find_variable_id(variable);
  int rank = 0;
  check_netcdf_read_status(call_locked(nc_inq_varndims, id_, id, &rank), variable);
  std::vector<int> dimensions(rank);
  check_netcdf_read_status(call_locked(nc_inq_vardimid, id_, id, dimensions.data()), variable);
  double value_count = 1;
  for (const int dimension : dimensions) {
    std::size_t length = 0;
    check_netcdf_read_status(call_locked(nc_inq_dimlen, id_, dimension, &length), variable);
    value_count *= static_cast<double>(length);
  }
  if (value_count > kMaxValueCount) {
    throw CorruptRecordError(
        fmt::format("{} has {} values, and the limit is {}", variable, value_count, kMaxValueCount));
  }
  std::vector<double> values(static_cast<std::size_t>(value_count));
  if (!values.empty()) check_netcdf_read_status(call_locked(nc_get_var_double, id_, id, values.data()), variable);
  decode_values(variable, values);
  return values;
}

void NetcdfFile::decode_values(const char* variable, std::vector<double>& values) const {
  nc_type type = NC_NAT;
  check_netcdf_read_status(call_locked(nc_inq_vartype, id_, find_variable_id(variable), &type), variable);
  const bool is_float = type == NC_FLOAT || type == NC_DOUBLE;
  const auto read_attribute_or_default = [&](const char* attribute, double fallback) {
    const double value = read_number_attribute(attribute, variable);
    return std::isnan(value) ? fallback : value;
  };
  const double scale = read_attribute_or_default("scale_factor", 1);
  const double offset = read_attribute_or_default("add_offset", 0);
  const double modulus =
      equals_ignore_case(read_text_attribute("_Unsigned", variable), "true") ? get_signed_modulus(type) : 0;
  // Attributes should have the variable's type, but are often doubles or text.
  const auto convert_to_stored_type = [&](double value) {
    if (type == NC_FLOAT && std::abs(value) < 3e38) return static_cast<double>(static_cast<float>(value));
    return value < 0 ? value + modulus : value;
  };

  std::vector<double> fill_values = read_attribute_values("_FillValue", variable);
  if (is_float || (fill_values.empty() && modulus == 0)) fill_values.push_back(get_default_fill_value(type));
  fill_values.append_range(read_attribute_values("missing_value", variable));
  std::ranges::transform(fill_values, fill_values.begin(), convert_to_stored_type);

  std::vector<double> range = read_attribute_values("valid_range", variable);
  if (range.size() != 2) {
    range = {read_attribute_or_default("valid_min", -INFINITY), read_attribute_or_default("valid_max", INFINITY)};
  }
  // CF specifies the range of packed data in the packed type. A floating-point attribute indicates an unpacked range.
  const bool is_range_unpacked =
      !is_float && (is_float_attribute("valid_range", variable) || is_float_attribute("valid_min", variable) ||
                    is_float_attribute("valid_max", variable));
  for (double& bound : range) {
    bound = is_range_unpacked ? std::round((bound - offset) / scale) : convert_to_stored_type(bound);
  }
  if (is_range_unpacked && scale < 0) std::swap(range[0], range[1]);
  const auto [minimum, maximum] =
      range[0] <= range[1] ? std::pair(range[0], range[1]) : std::pair<double, double>(-INFINITY, INFINITY);

  for (double& value : values) {
    const double stored_value = value < 0 ? value + modulus : value;
    const bool is_missing =
        stored_value < minimum || stored_value > maximum || std::ranges::contains(fill_values, stored_value);
    value = is_missing ? NAN : stored_value * scale + offset;
  }
}

bool NetcdfFile::is_float_attribute(const char* attribute, const char* variable) const {
  nc_type type = NC_NAT;
  return call_locked(nc_inq_atttype, id_, find_variable_id(variable), attribute, &type) == NC_NOERR &&
         (type == NC_FLOAT || type == NC_DOUBLE);
}

std::string NetcdfFile::read_text_attribute(const char* attribute, const char* variable) const {
  const int id = find_variable_id(variable);
  nc_type type = NC_NAT;
  std::size_t length = 0;
  if (call_locked(nc_inq_att, id_, id, attribute, &type, &length) != NC_NOERR) return {};
  std::string text;
  if (type == NC_CHAR) {
    text.resize(length);
    check_netcdf_read_status(call_locked(nc_get_att_text, id_, id, attribute, text.data()), attribute);
  } else if (type == NC_STRING && length == 1) {
    char* library_string = nullptr;
    check_netcdf_read_status(call_locked(nc_get_att_string, id_, id, attribute, &library_string), attribute);
    text = library_string != nullptr ? library_string : "";
    nc_free_string(1, &library_string);
  }
  return std::string(trim_whitespace(text.c_str()));
}

std::vector<double> NetcdfFile::read_attribute_values(const char* attribute, const char* variable) const {
  const int id = find_variable_id(variable);
  nc_type type = NC_NAT;
  std::size_t length = 0;
  if (call_locked(nc_inq_att, id_, id, attribute, &type, &length) != NC_NOERR || length == 0) return {};
  if (type == NC_CHAR || type == NC_STRING) {
    const std::string digits = read_text_attribute(attribute, variable);
    double value = NAN;
    fast_float::from_chars(digits.data(), digits.data() + digits.size(), value);
    return {value};
  }
  std::vector<double> values(length);
  check_netcdf_read_status(call_locked(nc_get_att_double, id_, id, attribute, values.data()), attribute);
  return values;
}

double NetcdfFile::read_number_attribute(const char* attribute, const char* variable) const {
  const std::vector<double> values = read_attribute_values(attribute, variable);
  return values.size() == 1 ? values[0] : NAN;
}

}  // namespace tropofit::sources
