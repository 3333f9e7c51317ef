// Defines and writes the netCDF variables of a calibrated map.
#include "sources/modis/map_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netcdf.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/ascii.hpp"
#include "table/hdf5/library.hpp"
#include "tropofit/error.hpp"
#include "tropofit/model.hpp"

namespace tropofit::sources {
namespace {

constexpr float kFillValue = -9999;
constexpr const char* kPwvStandardName = "lwe_thickness_of_atmosphere_mass_content_of_water_vapor";
constexpr const char* kCoordinates = "time lat lon";

struct MapLayer {
  const char *name, *units, *standard_name, *long_name;
  Buffer<float> MapRows::* values;
};

/// The layers are the first variables of the file, so a layer's index is its netCDF variable ID.
constexpr std::array<MapLayer, 6> kLayers{
    {{"lat", "degrees_north", "latitude", "latitude", &MapRows::latitudes},
     {"lon", "degrees_east", "longitude", "longitude", &MapRows::longitudes},
     {"height", "m", "surface_altitude", "height of the pixel above sea level", &MapRows::heights},
     {"pwv_original", "mm", kPwvStandardName, "precipitable water as MODIS gives it", &MapRows::original_pwv},
     {"pwv_input", "mm", kPwvStandardName, "precipitable water interpolated as in the model's training pairs",
      &MapRows::input_pwv},
     {"pwv_calibrated", "mm", kPwvStandardName, "precipitable water calibrated against GNSS",
      &MapRows::calibrated_pwv}}};
constexpr int kOutsideRangeVariableId = kLayers.size(), kTimeVariableId = kOutsideRangeVariableId + 1,
              kFlagVariableId = kTimeVariableId + 1;

// netCDF and GDAL open HDF5 files with flock and offer no way to disable it, which fails on file systems without locks.
// A map is written to a temporary path and needs no lock. Some HDF5 versions read this variable only once, and setenv
// is not thread-safe, so it is set at load time. An existing value is not overwritten.
[[gnu::constructor]] void disable_hdf5_file_locking() { setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0); }

void check_map_write_status(int status) {
  if (status != NC_NOERR) {
    throw Error(fmt::format("cannot write the map: {}. Check the free disk space", nc_strerror(status)));
  }
}

}  // namespace

void check_map_extension(const std::filesystem::path& path) {
  if (equals_any_ignore_case(path.extension().string(), {".nc", ".nc4"})) return;
  const std::string netcdf_path = std::filesystem::path(path).replace_extension(".nc");
  throw InputError(fmt::format(
      "cannot write {}: a map is netCDF, so its extension must be .nc. Use -o {}{}", path.string(), netcdf_path,
      equals_any_ignore_case(path.extension().string(), {".tif", ".tiff"})
          ? fmt::format(", and convert it to GeoTIFF with gdalwarp -geoloc NETCDF:{}:pwv_calibrated {}", netcdf_path,
                        path.string())
          : ""));
}

bool is_map_file(const std::filesystem::path& path) {
  const hdf5::Lock lock;
  int file_id = 0;
  if (nc_open(path.c_str(), NC_NOWRITE, &file_id) != NC_NOERR) return false;
  int variable_id = 0;
  const bool has_map = nc_inq_varid(file_id, kLayers.back().name, &variable_id) == NC_NOERR;
  nc_close(file_id);
  return has_map;
}

MapFile::MapFile(const std::filesystem::path& path, GridShape shape,
                 const std::map<std::string, std::string>& attributes)
    : column_count_(shape.column_count) {
  const hdf5::Lock lock;
  check_map_write_status(nc_create(path.c_str(), NC_NETCDF4 | NC_CLOBBER, &file_id_));
  int dimension_id = 0;
  check_map_write_status(nc_def_dim(file_id_, "y", shape.row_count, &dimension_id));
  check_map_write_status(nc_def_dim(file_id_, "x", shape.column_count, &dimension_id));
  for (const MapLayer& layer : kLayers) {
    const int variable_id = define_variable(
        layer.name, NC_FLOAT, 2, &kFillValue,
        {{"units", layer.units}, {"standard_name", layer.standard_name}, {"long_name", layer.long_name}});
    if (!std::string_view(layer.units).starts_with("degrees")) {
      write_attributes(variable_id, {{"coordinates", kCoordinates}});
    }
    if (layer.values == &MapRows::calibrated_pwv) {
      write_attributes(variable_id, {{"ancillary_variables", "flag outside_training_range"}});
    }
  }
  define_variable("outside_training_range", NC_BYTE, 2, &MapRows::kOutsideRangeFillValue,
                  {{"long_name", "whether an input lies outside the range that the model was trained on"},
                   {"flag_meanings", "inside outside"},
                   {"coordinates", kCoordinates}});
  const std::array<signed char, 2> flags{0, 1};
  check_map_write_status(
      nc_put_att_schar(file_id_, kOutsideRangeVariableId, "flag_values", NC_BYTE, flags.size(), flags.data()));
  const double time_fill_value = kFillValue;
  define_variable("time", NC_DOUBLE, 1, &time_fill_value,
                  {{"units", "seconds since 1970-01-01 00:00:00"},
                   {"calendar", "standard"},
                   {"standard_name", "time"},
                   {"long_name", "start of the scan"}});
  define_flag_variable();
  write_attributes(NC_GLOBAL, {{"Conventions", "CF-1.8"}});
  write_attributes(NC_GLOBAL, attributes);
  check_map_write_status(nc_enddef(file_id_));
}

MapFile::~MapFile() {
  const hdf5::Lock lock;
  if (file_id_ >= 0) nc_abort(file_id_);
}

int MapFile::define_variable(const char* name, int type, int rank, const void* fill_value,
                             const std::map<std::string, std::string>& attributes) {
  const std::array dimensions{0, 1};
  int variable_id = 0;
  check_map_write_status(nc_def_var(file_id_, name, type, rank, dimensions.data(), &variable_id));
  check_map_write_status(nc_put_att(file_id_, variable_id, "_FillValue", type, 1, fill_value));
  write_attributes(variable_id, attributes);
  return variable_id;
}

void MapFile::define_flag_variable() {
  define_variable("flag", NC_UBYTE, 2, &MapRows::kFlagFillValue,
                  {{"long_name", "reasons why pwv_calibrated is missing or less reliable"},
                   {"flag_meanings", fmt::format("{}", fmt::join(kPredictionFlagNames, " "))},
                   {"coordinates", kCoordinates}});
  std::array<unsigned char, kPredictionFlagNames.size()> masks{};
  for (std::size_t bit = 0; bit < masks.size(); ++bit) masks[bit] = 1U << bit;
  check_map_write_status(
      nc_put_att_uchar(file_id_, kFlagVariableId, "flag_masks", NC_UBYTE, masks.size(), masks.data()));
}

void MapFile::write_attributes(int variable_id, const std::map<std::string, std::string>& attributes) const {
  for (const auto& [name, text] : attributes) {
    check_map_write_status(nc_put_att_text(file_id_, variable_id, name.c_str(), text.size(), text.data()));
  }
}

void MapFile::append_rows(MapRows rows) {
  const std::array<std::size_t, 2> start{written_row_count_, 0};
  const std::array<std::size_t, 2> count{rows.times.size(), column_count_};
  const auto write_variable = [&](int variable_id, auto& values) {
    for (auto& value : values) value = std::isnan(value) ? kFillValue : value;
    check_map_write_status(nc_put_vara(file_id_, variable_id, start.data(), count.data(), values.data()));
  };
  const hdf5::Lock lock;
  for (int variable_id = 0; variable_id < kOutsideRangeVariableId; ++variable_id) {
    write_variable(variable_id, rows.*kLayers[variable_id].values);
  }
  check_map_write_status(
      nc_put_vara(file_id_, kOutsideRangeVariableId, start.data(), count.data(), rows.is_outside.data()));
  check_map_write_status(nc_put_vara(file_id_, kFlagVariableId, start.data(), count.data(), rows.flags.data()));
  write_variable(kTimeVariableId, rows.times);
  written_row_count_ += count[0];
}

void MapFile::close() {
  const hdf5::Lock lock;
  check_map_write_status(nc_close(std::exchange(file_id_, -1)));
}

}  // namespace tropofit::sources
