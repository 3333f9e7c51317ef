// Reads the positions, scan times and heights of a granule's pixels, and fits cap harmonics to their values.
#include "sources/modis/swath.hpp"

#include <fmt/format.h>

#include "base/parallel.hpp"
#include "sources/errors.hpp"
#include "sources/measured_values.hpp"
#include "sources/modis/tie_points.hpp"
#include "sources/time_scales.hpp"

namespace tropofit::sources {
namespace {

Buffer<Direction> read_positions(const Hdf4File& file, GridShape shape) {
  const auto latitudes = file.read_dataset<float>("Latitude", shape);
  const auto longitudes = file.read_dataset<float>("Longitude", shape);
  Buffer<Direction> positions(shape.get_cell_count());
  for_each_row(positions.size(),
               [&](std::size_t cell) { positions[cell] = Direction::from_degrees(latitudes[cell], longitudes[cell]); });
  return positions;
}

std::vector<double> read_times(const Hdf4File& file, GridShape tie_shape, std::size_t row_count) {
  constexpr double kMaxScanTimeTai93 = 3155800064;
  const auto raw_values = file.read_dataset<double>("Scan_Start_Time", tie_shape);
  std::vector<double> times(row_count, NAN);
  for (std::size_t row = 0; row < row_count; ++row) {
    const auto row_times =
        std::span(raw_values)
            .subspan(row * tie_shape.row_count / row_count * tie_shape.column_count, tie_shape.column_count);
    const auto first_valid_time =
        std::ranges::find_if(row_times, [](double time) { return time > 0 && time < kMaxScanTimeTai93; });
    if (first_valid_time != row_times.end()) times[row] = convert_tai93_to_utc(*first_valid_time);
  }
  return times;
}

template <class Reader>
auto read_from_geolocation_file(const Granule& granule, const Reader& read) {
  try {
    return read(Hdf4File(granule.geolocation_path));
  } catch (const CorruptRecordError& error) {
    throw CorruptRecordError(
        fmt::format("in its geolocation file {}, {}", granule.geolocation_path.string(), error.what()));
  }
}

}  // namespace

void Swath::add_to_coverage(Coverage& coverage) const {
  for (const double time : times) coverage.add_time(time);
  constexpr std::size_t kSampleStride = 53;  // Prime, so that the samples cover all columns.
  for (std::size_t cell = 0; cell < positions.size(); cell += kSampleStride) {
    coverage.add_location(positions[cell].get_latitude(), positions[cell].get_longitude());
  }
}

Swath read_swath(const Granule& granule, const ExtractionSettings& settings) {
  Swath swath{read_pixels(granule, settings)};
  const Hdf4File file(granule.path);
  const GridShape tie_shape = file.get_shape("Latitude");
  if (settings.is_infrared) {
    // The tie points equal the MOD03 positions of the 5 km cells.
    swath.positions = read_positions(file, swath.shape);
  } else if (swath.shape.row_count != kTieStep * tie_shape.row_count || tie_shape.row_count % 2 != 0 ||
             tie_shape.column_count < 2 || swath.shape.column_count / kTieStep > tie_shape.column_count ||
             swath.shape.column_count / kTieStep + 1 < tie_shape.column_count) {
    throw CorruptRecordError(fmt::format("its {} x {} pixels are not complete scans that match its {} x {} tie points",
                                         swath.shape.row_count, swath.shape.column_count, tie_shape.row_count,
                                         tie_shape.column_count));
  } else if (granule.geolocation_path.empty()) {
    swath.positions =
        interpolate_tie_points(read_positions(file, tie_shape), tie_shape.column_count, swath.shape.column_count);
  } else {
    swath.positions = read_from_geolocation_file(
        granule, [&](const Hdf4File& geolocation_file) { return read_positions(geolocation_file, swath.shape); });
  }
  swath.times = read_times(file, tie_shape, swath.shape.row_count);
  for_each_index(swath.shape.row_count, [&](std::size_t row) {
    for (std::size_t cell = row * swath.shape.column_count; cell < (row + 1) * swath.shape.column_count; ++cell) {
      if (swath.states[cell] == kClear && (std::isnan(swath.times[row]) || !swath.positions[cell].is_valid())) {
        swath.states[cell] = kNotLocated;
      }
    }
  });
  return swath;
}

Buffer<float> read_heights(const Granule& granule, const ExtractionSettings& settings, GridShape shape) {
  const auto raw_values = read_from_geolocation_file(granule, [&](const Hdf4File& file) {
    return settings.is_infrared ? read_at_tie_points<std::int16_t>(file, "Height", shape)
                                : file.read_dataset<std::int16_t>("Height", shape);
  });
  Buffer<float> heights(raw_values.size());
  std::ranges::transform(raw_values, heights.begin(), [&](std::int16_t height) {
    const bool is_missing = !is_land_height(height) || (settings.markers && settings.markers->is_declared(height));
    return is_missing ? NAN : static_cast<float>(height);
  });
  return heights;
}

// The shortest wavelength of a fit is hundreds of km, so the pixels are reduced to the means of 10 km blocks, weighted
// by their clear pixel counts.
void CapFitter::add_swath(const Swath& swath) {
  const std::size_t block_side_length = settings_.is_infrared ? kRowsPerScan / kTieStep : kRowsPerScan;
  const std::size_t block_column_count = (swath.shape.column_count + block_side_length - 1) / block_side_length;
  std::vector<FieldSample> blocks(
      (swath.shape.row_count + block_side_length - 1) / block_side_length * block_column_count, {{}, 0, 0});
  for_each_index(blocks.size(), [&](std::size_t index) {
    FieldSample& block = blocks[index];
    DirectionSum direction_sum;
    for (std::size_t row = index / block_column_count * block_side_length;
         row < std::min((index / block_column_count + 1) * block_side_length, swath.shape.row_count); ++row) {
      for (std::size_t column = index % block_column_count * block_side_length;
           column < std::min((index % block_column_count + 1) * block_side_length, swath.shape.column_count);
           ++column) {
        const std::size_t cell = row * swath.shape.column_count + column;
        if (swath.states[cell] != kClear) continue;
        direction_sum.add_direction(swath.positions[cell]);
        block.value += swath.pwv[cell];
        ++block.weight;
      }
    }
    if (block.weight > 0) block = {direction_sum.get_mean_direction(), block.value / block.weight, block.weight};
  });
  std::ranges::copy_if(blocks, std::back_inserter(blocks_), [](const FieldSample& block) { return block.weight > 0; });
}

std::optional<CapField> CapFitter::fit_field() const {
  constexpr int kMinBlocksPerHarmonic = 3;
  constexpr double kMaxBlockWidthKm = 50;
  if (std::ssize(blocks_) < kMinBlocksPerHarmonic * (settings_.harmonic_order + 1) * (settings_.harmonic_order + 1)) {
    return std::nullopt;
  }
  return CapField(SphericalCap::enclose_samples(blocks_, (kMaxBlockWidthKm + settings_.radius_km) / kEarthRadiusKm),
                  settings_.harmonic_order, blocks_);
}

}  // namespace tropofit::sources
