// Reads a raster band as heights in m, detects voids, and computes block means.
#include "sources/modis/height_band.hpp"

#include <fmt/format.h>
#include <gdal_priv.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "base/ascii.hpp"
#include "sources/measured_values.hpp"
#include "table/value_parsing.hpp"
#include "tropofit/error.hpp"

namespace tropofit::sources {
namespace {

std::optional<double> find_metres_per_unit(std::string_view unit) {
  const std::string_view first_word = unit.substr(0, unit.find(' '));  // As in "m above sea level".
  if (unit.empty() || normalize_unit(first_word) == "m") return 1;
  if (equals_ignore_case(unit, "US survey foot")) return 1200.0 / 3937;
  const std::optional<UnitConversion> conversion = find_unit_conversion(unit, "m");
  return conversion ? std::optional(conversion->scale) : std::nullopt;
}

double read_band_attribute(GDALRasterBand& band, const char* name, double fallback) {
  const char* text = band.GetMetadataItem(name);
  return text != nullptr ? parse_number(trim_whitespace(text), '.').value_or(fallback) : fallback;
}

}  // namespace

HeightBand::HeightBand(GDALRasterBand& band, std::string label, const std::string& missing_markers)
    : band_(&band),
      label_(std::move(label)),
      markers_(missing_markers),
      has_declared_markers_(!missing_markers.empty()) {
  const GDALColorInterp interpretation = band.GetColorInterpretation();
  if (interpretation == GCI_RedBand || (interpretation == GCI_PaletteIndex && band.GetRasterDataType() == GDT_Byte)) {
    throw InputError(
        fmt::format("{}: the raster is a colour image. Specify a raster whose first band contains heights", label_));
  }
  const std::string_view unit = trim_whitespace(band.GetUnitType());
  const std::optional<double> metres_per_unit = find_metres_per_unit(unit);
  if (!metres_per_unit) {
    throw InputError(fmt::format("{}: its values are in '{}'. Convert them to heights in m", label_, unit));
  }
  scale_ = *metres_per_unit * band.GetScale();
  offset_ = *metres_per_unit * band.GetOffset();
  // GDAL applies CF's valid_range and _Unsigned, but not valid_min or valid_max if only one of them is present.
  valid_min_ = read_band_attribute(band, "valid_min", -INFINITY);
  valid_max_ = read_band_attribute(band, "valid_max", INFINITY);
}

// Without a no-data value or a mask, an overview may have averaged voids into its heights.
void HeightBand::select_overview(double max_factor) {
  if (has_declared_markers_ || band_->GetMaskFlags() == GMF_ALL_VALID) return;
  GDALRasterBand* const full_resolution_band = band_;
  for (int index = 0; index < full_resolution_band->GetOverviewCount(); ++index) {
    GDALRasterBand* overview = full_resolution_band->GetOverview(index);
    if (overview != nullptr && overview->GetXSize() < band_->GetXSize() &&
        overview->GetXSize() * max_factor >= full_resolution_band->GetXSize()) {
      band_ = overview;
    }
  }
}

std::array<int, 2> HeightBand::get_size() const { return {band_->GetXSize(), band_->GetYSize()}; }

void HeightBand::record_raw_value(double raw_value) {
  // Within [-50, 9000], the value of a conventional marker is treated as a valid height.
  if ((raw_value < -50 || raw_value > 9000) && is_conventional_marker(raw_value)) {
    marker_candidates_.insert(raw_value);
  } else {
    min_value_ = std::min(min_value_, raw_value);
    max_value_ = std::max(max_value_, raw_value);
  }
}

void HeightBand::read_heights(const RasterWindow& window, std::vector<double>& heights) {
  const auto read_window = [&](GDALRasterBand& band, void* cells, GDALDataType type) {
    if (band.RasterIO(GF_Read, window.origin[0], window.origin[1], window.size[0], window.size[1], cells,
                      window.size[0], window.size[1], type, 0, 0, nullptr) != CE_None) {
      throw InputError(fmt::format("{}: {}", label_, CPLGetLastErrorMsg()));
    }
  };
  heights.resize(static_cast<std::size_t>(window.size[0]) * window.size[1]);
  read_window(*band_, heights.data(), GDT_Float64);
  markers_.replace_declared(heights);
  // GDAL's mask band also represents a no-data value or an alpha band.
  std::vector<std::uint8_t> mask(heights.size(), 1);
  if (band_->GetMaskFlags() != GMF_ALL_VALID) read_window(*band_->GetMaskBand(), mask.data(), GDT_Byte);
  for (std::size_t cell = 0; cell < heights.size(); ++cell) {
    const double raw_value = std::exchange(heights[cell], NAN);
    if (mask[cell] == 0 || raw_value < valid_min_ || raw_value > valid_max_) continue;
    const double height_metres = scale_ * raw_value + offset_;
    if (is_land_height(height_metres)) {
      heights[cell] = height_metres;
      ++land_cell_count_;
      if (raw_value < min_value_ || raw_value > max_value_) record_raw_value(raw_value);
    } else if (height_metres > 0 && height_metres < 1e6 && !is_conventional_marker(raw_value)) {
      ++above_range_cell_count_;
    }
  }
}

std::vector<float> HeightBand::read_block_means(const RasterWindow& window, int step) {
  constexpr int kMaxStripCells = 1 << 18;
  const auto count_blocks = [&](int axis) { return static_cast<std::size_t>((window.size[axis] + step - 1) / step); };
  const std::size_t block_column_count = count_blocks(0);
  std::vector<double> sums(block_column_count * count_blocks(1));
  std::vector<double> counts(sums.size());
  std::vector<double> heights;
  const int width = window.size[0];
  const int strip_row_count = std::max(1, kMaxStripCells / width);
  for (int first_row = 0; first_row < window.size[1]; first_row += strip_row_count) {
    const int row_count = std::min(strip_row_count, window.size[1] - first_row);
    read_heights({{window.origin[0], window.origin[1] + first_row}, {width, row_count}}, heights);
    for (int row = 0; row < row_count; ++row) {
      std::size_t block = (first_row + row) / step * block_column_count;
      for (int first_column = 0; first_column < width; first_column += step, ++block) {
        double sum = 0;
        int count = 0;
        for (const double height : std::span(heights).subspan(static_cast<std::size_t>(row) * width + first_column,
                                                              std::min(step, width - first_column))) {
          sum += std::isnan(height) ? 0 : height;
          count += std::isnan(height) ? 0 : 1;
        }
        sums[block] += sum;
        counts[block] += count;
      }
    }
  }
  std::vector<float> means(sums.size());
  std::ranges::transform(sums, counts, means.begin(),
                         [](double sum, double count) { return count > 0 ? static_cast<float>(sum / count) : NAN; });
  return means;
}

void HeightBand::check_values() const {
  if (100 * above_range_cell_count_ > land_cell_count_) {
    throw InputError(
        fmt::format("{}: {} of the cells that were read lie above 9000, so its values are not heights in m. "
                    "Convert them, declare the band's unit, or declare a void marker with --missing",
                    label_, above_range_cell_count_));
  }
  std::vector<double> values{min_value_, max_value_};
  values.append_range(marker_candidates_);
  markers_.check_no_markers(values, {.name = "height"}, label_);
}

}  // namespace tropofit::sources
