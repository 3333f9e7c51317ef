// Identifies MODIS files by their metadata or names, removes duplicates, and groups granules into overpasses.
#include "sources/modis/granules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "base/ascii.hpp"
#include "sources/errors.hpp"
#include "sources/modis/hdf4_file.hpp"
#include "sources/netcdf_file.hpp"
#include "sources/time_scales.hpp"

namespace tropofit::sources {
namespace {

/// Returns the quoted value of `object` in the ODL text `metadata`, or an empty string if it is absent.
std::string find_metadata_value(std::string_view metadata, std::string_view object) {
  const std::size_t opening_quote_index = metadata.find('"', metadata.find(fmt::format("= {}\n", object)));
  if (opening_quote_index == std::string_view::npos) return {};
  return std::string(
      metadata.substr(opening_quote_index + 1, metadata.find('"', opening_quote_index + 1) - opening_quote_index - 1));
}

/// Returns the Unix time of the .AYYYYDDD.HHMM field in a NASA file name, or NaN if `name` has none.
double parse_start_time_from_name(const std::string& name) {
  const std::size_t prefix_index = name.find(".A");
  const std::string timestamp = prefix_index == std::string::npos ? "" : name.substr(prefix_index + 2, 12);
  if (timestamp.size() < 12 || !is_digit_string(timestamp.substr(0, 7)) || !is_digit_string(timestamp.substr(8))) {
    return NAN;
  }
  const auto parse_digits = [&](std::size_t first, std::size_t size) {
    return std::stoi(timestamp.substr(first, size));
  };
  return convert_day_of_year_to_time(parse_digits(0, 4), parse_digits(4, 3)) + 3600 * parse_digits(8, 2) +
         60 * parse_digits(10, 2);
}

/// Returns the product name, such as MOD05_L2, that starts a NASA file name, or an empty string for other names.
std::string parse_product_name(const std::filesystem::path& path) {
  const std::string name = path.filename();
  const bool is_modis = name.starts_with("MOD") || name.starts_with("MYD") || name.starts_with("MCD");
  return is_modis ? name.substr(0, name.find('.')) : "";
}

/// Returns the product name in the metadata. Falls back to the file name, because subsetting tools drop the metadata.
std::string read_product_name(const Hdf4File& file, const std::filesystem::path& path) {
  const std::string product = find_metadata_value(file.read_text_attribute("CoreMetadata.0"), "SHORTNAME");
  return product.empty() ? parse_product_name(path) : product;
}

/// Returns true if `product` is MOD or MYD followed by `number`: "03" for geolocation and "05" for water vapour.
bool has_product_number(std::string_view product, std::string_view number) {
  return (product.starts_with("MOD") || product.starts_with("MYD")) && product.substr(3).starts_with(number);
}

bool is_other_product(const std::string& product) {
  return !product.empty() && !has_product_number(product, "03") && !has_product_number(product, "05");
}

void skip_other_product(const InputFile& input, const std::string& product, InputFileSet& input_files) {
  input_files.skip_unrelated_file(input, fmt::format("is {}, not MOD05_L2, MYD05_L2, MOD03 or MYD03", product));
}

/// Skips a file without the HDF4 signature, with a reason that depends on its format.
void skip_other_format(const InputFile& input, InputFileSet& input_files) {
  std::string signature(4, '\0');
  std::ifstream(input.path, std::ios::binary).read(signature.data(), std::ssize(signature));
  if (equals_any_ignore_case(input.path.extension().string(),
                             {".xml", ".met", ".json", ".md5", ".jpg", ".png", ".html"})) {
    input_files.skip_unrelated_file(input, "is not HDF4, but metadata or an image");
  } else if (const std::string product = parse_product_name(input.path); is_other_product(product)) {
    skip_other_product(input, product, input_files);
  } else {
    input_files.skip_file(
        input.path, input.is_explicit,
        NetcdfFile::has_signature(signature)
            ? "is netCDF or HDF5, and MODIS granules are read only in HDF4. Download the original .hdf files "
              "of collection 6.1 from LAADS, without format conversion"
            : "is not HDF4. Specify uncompressed MOD05_L2, MYD05_L2, MOD03 or MYD03 files");
  }
}

Granule identify_granule(const Hdf4File& file, const std::filesystem::path& path) {
  const std::string metadata = file.read_text_attribute("CoreMetadata.0");
  const std::string product = read_product_name(file, path);
  const double start_time = parse_iso_time(find_metadata_value(metadata, "RANGEBEGINNINGDATE") + "T" +
                                           find_metadata_value(metadata, "RANGEBEGINNINGTIME"))
                                .value_or(parse_start_time_from_name(path.filename()));
  if (std::isnan(start_time) || !(product.starts_with("MOD") || product.starts_with("MYD"))) {
    throw CorruptRecordError("neither its metadata nor its name contains the satellite and the start time");
  }
  return {path, product.starts_with("MOD") ? "Terra" : "Aqua", start_time};
}

std::pair<long, std::string> make_granule_key(const Granule& granule) {
  return {std::lround(granule.start_time / 60), granule.satellite};
}

using GranuleMap = std::map<std::pair<long, std::string>, Granule>;

/// Returns a key that sorts preferred versions last. After the start time, a NASA file name contains the collection and
/// the production time, or NRT for a near-real-time product.
std::pair<bool, std::string> make_version_key(const Granule& granule) {
  const std::string name = granule.path.filename();
  if (std::isnan(parse_start_time_from_name(name))) return {};
  return {!name.contains(".NRT"), name.substr(name.find(".A"))};
}

/// Inserts `granule` and returns true if it is new. For a duplicate, keeps the later version and returns false.
bool insert_granule(GranuleMap& granule_map, Granule granule, InputFileSet& input_files) {
  const auto [entry, is_new] = granule_map.try_emplace(make_granule_key(granule), granule);
  if (is_new) return true;
  if (make_version_key(granule) > make_version_key(entry->second)) std::swap(granule, entry->second);
  input_files.log_message(
      fmt::format("skipped {}, because {} is the same granule", granule.path.string(), entry->second.path.string()));
  return false;
}

}  // namespace

std::vector<Granule> list_granules(InputFileSet& input_files, const Period& period, Tally& counts) {
  GranuleMap granules_by_key, geolocations_by_key;
  for (const InputFile& input : input_files.get_files()) {
    if (!Hdf4File::has_signature(input.path)) {
      skip_other_format(input, input_files);
      continue;
    }
    try {
      const Hdf4File file(input.path);
      if (file.has_dataset(kNearInfraredDataset) || file.has_dataset(kInfraredDataset)) {
        const Granule granule = identify_granule(file, input.path);
        if (period.excludes_time(granule.start_time)) {
          counts.drop("outside the period");
        } else if (!insert_granule(granules_by_key, granule, input_files)) {
          counts.drop("the same satellite and time as another");
        }
      } else if (const std::string product = read_product_name(file, input.path); is_other_product(product)) {
        // Level 1B and other products also contain Latitude and Height, at 5 km.
        skip_other_product(input, product, input_files);
      } else if (has_product_number(product, "03") && file.has_dataset("Latitude") && file.has_dataset("Height")) {
        insert_granule(geolocations_by_key, identify_granule(file, input.path), input_files);
      } else {
        input_files.skip_file(input.path, input.is_explicit, "is HDF4, but not MOD05_L2, MYD05_L2, MOD03 or MYD03");
      }
    } catch (const CorruptRecordError& error) {
      if (const std::string product = parse_product_name(input.path); is_other_product(product)) {
        skip_other_product(input, product, input_files);
      } else {
        input_files.log_corrupt_file(
            fmt::format("{} is corrupt: {}. Download it again", input.path.string(), error.what()));
      }
    }
  }
  input_files.store_file_counts(counts);
  std::vector<Granule> granules;
  for (auto& [key, granule] : granules_by_key) {
    if (const auto match = geolocations_by_key.find(key); match != geolocations_by_key.end()) {
      granule.geolocation_path = match->second.path;
    }
    granules.push_back(granule);
  }
  for (const auto& [key, geolocation] : geolocations_by_key) {
    if (granules_by_key.contains(key) || period.excludes_time(geolocation.start_time)) continue;
    input_files.log_message(
        fmt::format("{} is not used: no granule has its satellite and start time", geolocation.path.string()));
  }
  if (granules.empty()) {
    throw InputError(fmt::format("there is no MOD05_L2 or MYD05_L2 granule to use.\n{}Check the files and the period",
                                 counts.summary()));
  }
  return granules;
}

std::vector<Overpass> split_into_overpasses(std::span<const Granule> granules) {
  constexpr std::size_t kMaxGranulesPerOverpass = 6;
  std::vector<Overpass> overpasses;
  for (const Granule& granule : granules) {
    auto latest_overpass = std::find_if(overpasses.rbegin(), overpasses.rend(), [&](const Overpass& overpass) {
      return overpass[0].satellite == granule.satellite;
    });
    if (latest_overpass != overpasses.rend() && latest_overpass->size() < kMaxGranulesPerOverpass &&
        granule.start_time - latest_overpass->back().start_time < 1.5 * kGranuleSeconds) {
      latest_overpass->push_back(granule);
    } else {
      overpasses.push_back({granule});
    }
  }
  return overpasses;
}

}  // namespace tropofit::sources
