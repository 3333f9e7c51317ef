// Samples an elevation raster. Only the tiles under the swath are read, and a raster much finer than MODIS is
// downsampled by block means.
#include "sources/modis/dem.hpp"

#include <fmt/format.h>
#include <gdal_priv.h>
#include <ogr_spatialref.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "atmosphere/sphere.hpp"
#include "sources/modis/height_band.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {

class Dem::Raster {
 public:
  Raster(std::string source, const std::string& missing_markers) : source_(std::move(source)) {
    GDALAllRegister();
    file_.reset(GDALDataset::Open(source_.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
    if (!file_) throw_input_error(CPLGetLastErrorMsg());
    if (file_->GetRasterCount() < 1) {
      throw_input_error(
          "the file contains several datasets. Specify one as gdalinfo lists it, such as NETCDF:FILE:elevation");
    }
    if (file_->GetSpatialRef() == nullptr && has_curvilinear_axes()) {
      throw_input_error(
          "the raster's axes are not latitude and longitude, and it declares no projection. Resample it with gdalwarp "
          "-geoloc -t_srs EPSG:4326, or assign its projection with gdal_translate -a_srs");
    }
    std::array<double, 6> geotransform{};
    if (file_->GetGeoTransform(geotransform.data()) != CE_None ||
        GDALInvGeoTransform(geotransform.data(), inverse_geotransform_.data()) == 0) {
      throw_input_error(
          "the raster has no invertible geotransform. Assign one with gdal_translate -a_ullr or gdalwarp");
    }
    band_.emplace(*file_->GetRasterBand(1), "--dem " + source_, missing_markers);
    const std::array<int, 2> full_size = band_->get_size();
    const double reduction =
        kTargetResolutionMetres / (initialize_projection(geotransform) * std::hypot(geotransform[2], geotransform[5]));
    band_->select_overview(reduction);
    size_ = band_->get_size();
    for (std::size_t index = 0; index < inverse_geotransform_.size(); ++index) {
      inverse_geotransform_[index] *= static_cast<double>(size_[index / 3]) / full_size[index / 3];
    }
    const double remaining_reduction = reduction * size_[1] / full_size[1];
    downsampling_factor_ = remaining_reduction > 1 ? static_cast<int>(std::min(remaining_reduction, 1e4)) : 1;
  }

  [[nodiscard]] std::vector<std::string> list_files() const {
    const CPLStringList paths(file_->GetFileList());
    return {paths.List(), paths.List() + paths.size()};
  }

  void check_values() const { band_->check_values(); }

  /// Transforms longitudes `x` and latitudes `y` in place from degrees to raster coordinates. If a point cannot be
  /// transformed, its `x` becomes NaN.
  void project_coordinates(std::span<double> x, std::span<double> y) const {
    if (!projection_) return;
    std::vector<int> success_flags(x.size());
    projection_->Transform(static_cast<int>(x.size()), x.data(), y.data(), nullptr, success_flags.data());
    for (std::size_t index = 0; index < x.size(); ++index) x[index] = success_flags[index] != 0 ? x[index] : NAN;
  }

  float sample_height(double x, double y) {
    for (const double longitude_shift : {0, 360, -360}) {
      const double column =
          inverse_geotransform_[0] + inverse_geotransform_[1] * (x + longitude_shift) + inverse_geotransform_[2] * y;
      const double row =
          inverse_geotransform_[3] + inverse_geotransform_[4] * (x + longitude_shift) + inverse_geotransform_[5] * y;
      if (column >= 0 && column <= size_[0] && row >= 0 && row <= size_[1]) return interpolate_height({column, row});
      if (!is_in_degrees_) break;
    }
    return NAN;
  }

 private:
  static constexpr double kTargetResolutionMetres = 500;
  static constexpr int kTileSideLength = 256;
  static constexpr std::size_t kMaxCachedTiles = 400;

  /// A block of downsampled heights that overlaps each adjacent tile by one cell.
  struct Tile {
    std::array<int, 2> origin;  ///< Column and row of the first cell, before downsampling.
    std::array<int, 2> size;
    std::vector<float> heights;
  };

  [[noreturn]] void throw_input_error(std::string_view cause) const {
    throw InputError(fmt::format("--dem {}: {}", source_, cause));
  }

  /// Returns true for a netCDF file with two-dimensional coordinates or a rotated pole.
  [[nodiscard]] bool has_curvilinear_axes() const {
    for (char** item = file_->GetMetadata(); item != nullptr && *item != nullptr; ++item) {
      if (std::string_view(*item).ends_with("#standard_name=grid_latitude")) return true;
    }
    return file_->GetMetadata("GEOLOCATION") != nullptr;
  }

  /// Creates `projection_` if the raster needs one, and returns the metres per raster coordinate unit. Geographic datum
  /// shifts are ignored, because they are smaller than a MODIS pixel.
  double initialize_projection(const std::array<double, 6>& geotransform) {
    constexpr double kMetresPerDegree = 111'200;
    const OGRSpatialReference* spatial_reference = file_->GetSpatialRef();
    if (spatial_reference == nullptr) {
      if (std::abs(geotransform[0]) > 361 || std::abs(geotransform[3]) > 91) {
        throw_input_error(
            "the raster declares no projection, and its coordinates are not degrees. Assign a projection with "
            "gdal_translate -a_srs");
      }
      return kMetresPerDegree;
    }
    const bool is_geographic = spatial_reference->IsGeographic() != 0;
    is_in_degrees_ = is_geographic && std::abs(spatial_reference->GetAngularUnits() / kRadiansPerDegree - 1) < 1e-6;
    // A rotated pole is a derived geographic system.
    if (is_in_degrees_ && spatial_reference->IsDerivedGeographic() == 0 && spatial_reference->GetPrimeMeridian() == 0) {
      return kMetresPerDegree;
    }
    OGRSpatialReference geographic_reference;
    geographic_reference.SetWellKnownGeogCS("CRS84");
    projection_.reset(OGRCreateCoordinateTransformation(&geographic_reference, spatial_reference));
    if (!projection_) throw_input_error(CPLGetLastErrorMsg());
    return is_geographic ? kMetresPerDegree : spatial_reference->GetLinearUnits();
  }

  const Tile& get_tile(std::array<int, 2> key) {
    if (last_tile_ != nullptr && key == last_tile_key_) return *last_tile_;
    if (tiles_.size() == kMaxCachedTiles && !tiles_.contains(key)) tiles_.clear();
    last_tile_key_ = key;
    last_tile_ = &tiles_[key];
    if (last_tile_->heights.empty()) read_tile(key, *last_tile_);
    return *last_tile_;
  }

  void read_tile(std::array<int, 2> key, Tile& tile) {
    RasterWindow window{};
    for (const int axis : {0, 1}) {
      window.origin[axis] = tile.origin[axis] = std::max(0, (key[axis] * kTileSideLength - 1) * downsampling_factor_);
      window.size[axis] = std::min(size_[axis] - tile.origin[axis], (kTileSideLength + 2) * downsampling_factor_);
      tile.size[axis] = (window.size[axis] + downsampling_factor_ - 1) / downsampling_factor_;
    }
    tile.heights = band_->read_block_means(window, downsampling_factor_);
  }

  float interpolate_height(std::array<double, 2> position) {
    const Tile& tile = get_tile({static_cast<int>(position[0]) / (kTileSideLength * downsampling_factor_),
                                 static_cast<int>(position[1]) / (kTileSideLength * downsampling_factor_)});
    std::array<int, 2> lower_cell{};
    std::array<double, 2> fraction{};
    for (const int axis : {0, 1}) {
      const double cell =
          std::clamp((position[axis] - tile.origin[axis]) / downsampling_factor_ - 0.5, 0.0, tile.size[axis] - 1.0);
      lower_cell[axis] = static_cast<int>(cell);
      fraction[axis] = cell - lower_cell[axis];
    }
    double sum = 0;
    double weight_sum = 0;
    for (const int row_offset : {0, 1}) {
      for (const int column_offset : {0, 1}) {
        const double weight =
            (column_offset != 0 ? fraction[0] : 1 - fraction[0]) * (row_offset != 0 ? fraction[1] : 1 - fraction[1]);
        const float height =
            weight > 0 ? tile.heights[(lower_cell[1] + row_offset) * tile.size[0] + lower_cell[0] + column_offset]
                       : NAN;
        sum += std::isnan(height) ? 0 : weight * height;
        weight_sum += std::isnan(height) ? 0 : weight;
      }
    }
    // The cell that contains the position has a weight of at least 0.25, so the result is valid if that cell is.
    return weight_sum >= 0.25 ? static_cast<float>(sum / weight_sum) : NAN;
  }

  CPLErrorHandlerPusher quiet_error_handler_{CPLQuietErrorHandler};
  std::string source_;
  GDALDatasetUniquePtr file_;
  std::optional<HeightBand> band_;
  std::unique_ptr<OGRCoordinateTransformation> projection_;
  std::array<double, 6> inverse_geotransform_{};
  std::array<int, 2> size_{};
  int downsampling_factor_ = 1;  ///< Applies to both axes.
  bool is_in_degrees_ = true;    ///< If true, x is a longitude with period 360.
  std::map<std::array<int, 2>, Tile> tiles_;
  std::array<int, 2> last_tile_key_{};
  Tile* last_tile_ = nullptr;
};

Dem::Dem(const std::string& source, const std::string& missing_markers)
    : raster_(std::make_shared<Raster>(source, missing_markers)) {}

std::vector<std::string> Dem::list_files() const { return raster_->list_files(); }

Buffer<float> Dem::sample_heights(std::span<const float> latitudes, std::span<const float> longitudes) const {
  Buffer<double> x(longitudes.begin(), longitudes.end());
  Buffer<double> y(latitudes.begin(), latitudes.end());
  raster_->project_coordinates(x, y);
  Buffer<float> heights(x.size());
  for (std::size_t index = 0; index < x.size(); ++index) heights[index] = raster_->sample_height(x[index], y[index]);
  raster_->check_values();
  return heights;
}

}  // namespace tropofit::sources
