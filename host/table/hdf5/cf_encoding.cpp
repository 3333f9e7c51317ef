// Reads the fill values, packing, valid range, signedness and time units of a dataset.
#include "table/hdf5/cf_encoding.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "base/ascii.hpp"

namespace tropofit::hdf5 {
namespace {

/// netCDF's default fill values, for variables without _FillValue. The first entry applies to both float types.
constexpr std::array<long double, 7> kNetcdfFillValues{
    9.969209968386869e36, -32767, 65535, -2147483647, 4294967295, -9223372036854775806.0L, 18446744073709551614.0L};

bool has_attribute(hid_t dataset, const char* name) { return check_status(H5Aexists(dataset, name)) > 0; }

std::vector<long double> read_fill_values(hid_t dataset, hid_t type) {
  std::vector<long double> fill_values = read_number_attribute(dataset, "_FillValue");
  if (fill_values.empty()) {
    long double fill_value = 0;
    const bool has_fill_value =
        H5Pget_fill_value(Handle(H5Dget_create_plist(dataset)), H5T_NATIVE_LDOUBLE, &fill_value) >= 0;
    if (has_fill_value && std::ranges::contains(kNetcdfFillValues, fill_value)) {
      fill_values.push_back(fill_value);
    } else if (H5Tget_class(type) == H5T_FLOAT && has_attribute(dataset, "DIMENSION_LIST")) {
      // A netCDF variable in no-fill mode records no fill value, but masked values are still written as the default.
      fill_values.push_back(kNetcdfFillValues.front());
    }
  }
  fill_values.append_range(read_number_attribute(dataset, "missing_value"));
  return fill_values;
}

bool is_float_attribute(hid_t dataset, const char* name) {
  return has_attribute(dataset, name) &&
         H5Tget_class(Handle(H5Aget_type(Handle(H5Aopen(dataset, name, H5P_DEFAULT))))) == H5T_FLOAT;
}

void read_valid_range(hid_t dataset, CfEncoding& encoding) {
  for (const long double value : read_number_attribute(dataset, "valid_min")) encoding.valid_min = value;
  for (const long double value : read_number_attribute(dataset, "valid_max")) encoding.valid_max = value;
  if (const std::vector<long double> range = read_number_attribute(dataset, "valid_range"); range.size() == 2) {
    encoding.valid_min = range[0];
    encoding.valid_max = range[1];
  }
}

/// Converts an unpacked valid range to packed units. CF specifies the packed type, but files such as NCEP's store the
/// range unpacked, in a float type.
void pack_valid_range(hid_t dataset, CfEncoding& encoding) {
  const auto is_float = [&](const char* name) { return is_float_attribute(dataset, name); };
  if (!encoding.is_packed() || !std::ranges::any_of(std::array{"valid_range", "valid_min", "valid_max"}, is_float)) {
    return;
  }
  for (long double* bound : {&encoding.valid_min, &encoding.valid_max}) {
    *bound = std::round((*bound - encoding.offset) / encoding.scale);
  }
  if (encoding.scale < 0) std::swap(encoding.valid_min, encoding.valid_max);
}

/// Reads `_Unsigned`, and applies it to the fill values and the valid range, which have the variable's type.
void read_signedness(hid_t dataset, hid_t type, CfEncoding& encoding) {
  const long double modulus = std::ldexp(1.0L, static_cast<int>(8 * H5Tget_size(type)));
  const std::string unsigned_attribute(trim_whitespace(read_text_attribute(dataset, "_Unsigned").value_or("")));
  const bool is_signed_type = H5Tget_sign(type) == H5T_SGN_2;
  if (equals_any_ignore_case(unsigned_attribute, {"true", "false"})) {
    encoding.is_unsigned = equals_ignore_case(unsigned_attribute, "true");
  } else if (modulus == 256 && encoding.valid_min >= 0 && encoding.valid_max > 127 && encoding.valid_max < 256) {
    // CF 2.2: the valid range of a byte may declare it unsigned.
    encoding.is_unsigned = true;
  }
  if (encoding.is_unsigned != is_signed_type) return;
  const auto reinterpret_sign = [&](long double& value) {
    if (is_signed_type && value < 0 && value >= -modulus / 2) value += modulus;
    if (!is_signed_type && value >= modulus / 2 && value < modulus) value -= modulus;
  };
  // The default fill value of the stored type lies in the middle of the declared type's range.
  if (!has_attribute(dataset, "_FillValue") && !has_attribute(dataset, "missing_value")) encoding.fill_values.clear();
  std::ranges::for_each(encoding.fill_values, reinterpret_sign);
  if (is_float_attribute(dataset, "valid_range") || is_float_attribute(dataset, "valid_min")) return;
  reinterpret_sign(encoding.valid_min);
  reinterpret_sign(encoding.valid_max);
}

}  // namespace

CfEncoding read_encoding(hid_t dataset) {
  const Handle type(H5Dget_type(dataset));
  CfEncoding encoding{.fill_values = read_fill_values(dataset, type)};
  for (const long double scale : read_number_attribute(dataset, "scale_factor")) encoding.scale = scale;
  for (const long double offset : read_number_attribute(dataset, "add_offset")) encoding.offset = offset;
  read_valid_range(dataset, encoding);
  if (H5Tget_class(type) == H5T_INTEGER) {
    read_signedness(dataset, type, encoding);
    pack_valid_range(dataset, encoding);
  }
  // An empty range is an error in the attributes and would discard every value, so ignore it.
  if (!(encoding.valid_min <= encoding.valid_max)) {
    encoding.valid_min = -INFINITY;
    encoding.valid_max = INFINITY;
  }
  return encoding;
}

std::optional<TimeUnits> read_time_units(hid_t dataset, const std::string& path, const std::string& units) {
  const std::string calendar = read_text_attribute(dataset, "calendar").value_or("");
  std::optional<TimeUnits> time_units = parse_time_units(units, calendar);
  if (time_units || !path.ends_with("/time_offset")) return time_units;
  const std::string base_path = path.substr(0, path.rfind('/')) + "/base_time";
  const bool is_in_seconds = units.empty() || units == "s" || units.starts_with("sec");
  if (!is_in_seconds || H5Lexists(dataset, base_path.c_str(), H5P_DEFAULT) <= 0) return std::nullopt;
  const Handle base(H5Dopen2(dataset, base_path.c_str(), H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Handle(H5Dget_space(base))) != 1) return std::nullopt;
  double base_value = 0;
  check_status(H5Dread(base, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &base_value));
  const TimeUnits base_units =
      parse_time_units(read_text_attribute(base, "units").value_or(""), calendar).value_or(TimeUnits{0, 1, 1});
  return TimeUnits{base_units.epoch + base_value * base_units.seconds / static_cast<double>(base_units.tick_count), 1,
                   1};
}

}  // namespace tropofit::hdf5
