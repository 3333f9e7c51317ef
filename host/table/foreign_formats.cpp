// The signatures of unsupported file formats, each with its error message.
#include "table/foreign_formats.hpp"

#include <fmt/format.h>

#include <array>

#include "base/ascii.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::string_view prefix, message;
  /// If true, the file must also contain a null byte, because text could start with `prefix`.
  bool needs_null_byte = true;
};

constexpr std::string_view kUtf16Message = "UTF-16 text. Save it as CSV in UTF-8";
constexpr std::string_view kFeatherMessage =
    "an Arrow (Feather) file. Convert it with: pandas.read_feather(IN).to_csv('table.csv', index=False)";
constexpr std::string_view kMatMessage = "an older MAT-file. Save it with: save(..., '-v7.3'), or with writetable";
constexpr std::string_view kRDataMessage = "an R data file. Save the data frame with: write.csv(frame, 'table.csv')";
constexpr std::string_view kTiffMessage = "a TIFF raster, not a table. Extract the values to CSV";
constexpr std::string_view kJsonMessage =
    "JSON. Convert it with: pandas.read_json(IN).to_csv('table.csv', index=False)";
constexpr std::string_view kHtmlMessage = "an HTML page, not a table. Download the data as CSV";

constexpr auto kSignatures = std::to_array<Signature>({
    {"\xff\xfe", kUtf16Message, false},
    {"\xfe\xff", kUtf16Message, false},
    {"PAR1", "a Parquet file. Convert it with: pandas.read_parquet(IN).to_csv('table.csv', index=False)"},
    {"ARROW1", kFeatherMessage},
    {"FEA1", kFeatherMessage},
    {"\xd0\xcf\x11\xe0", "an Excel workbook (xls). Save the sheet as CSV"},
    {"MATLAB", kMatMessage},
    {"\x93NUMPY", "a NumPy file (npy). Save the columns, with their names, as CSV or with h5py"},
    {"SQLite format 3", "an SQLite database. Export the table with: sqlite3 -header -csv"},
    {"RDX", kRDataMessage},
    {"X\n\0\0"sv, kRDataMessage},
    {"<stata_dta>", "a Stata file. Save it with: export delimited"},
    {"$FL2", "an SPSS file. Save it as CSV"},
    {"\x80", "a Python pickle. Save the frame with: frame.to_csv('table.csv', index=False)"},
    {"\x0e\x03\x13\x01", "HDF4. Pass MODIS granules to 'tropofit pairs pwv', and convert other files with h4toh5"},
    {"GRIB", "a GRIB file, not a table. Extract the values to CSV or netCDF"},
    {"BUFR", "a BUFR file. Decode it to CSV, for example with pdbufr"},
    {"II*\0"sv, kTiffMessage},
    {"MM\0*"sv, kTiffMessage},
    {"%PDF-", "a PDF document. Obtain the table as CSV", false},
    {"\x89HDF", "a gzip-compressed HDF5 or netCDF-4 file. Decompress it with gunzip"},
    {"CDF", "a gzip-compressed netCDF file. Decompress it with gunzip"},
    {"BZh91AY", "compressed with bzip2. Decompress it with bunzip2", false},
    {"\xfd\x37zXZ", "compressed with xz. Decompress it with unxz"},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard. Decompress it with unzstd", false},
    {"\x1f\x9d", "compressed with compress (.Z). Decompress it with gunzip", false},
    {"7z\xbc\xaf", "a 7-Zip archive. Extract it"},
    {"{\"", kJsonMessage, false},
    {"{\n", kJsonMessage, false},
    {"[{", kJsonMessage, false},
    {"[\n", kJsonMessage, false},
    {"<?xml", "an XML document. Save the table as CSV", false},
    {"<!DOCTYPE", kHtmlMessage, false},
    {"<!doctype", kHtmlMessage, false},
    {"<html", kHtmlMessage, false},
});

std::string_view describe_zip(std::string_view prefix) {
  if (prefix.contains("opendocument.spreadsheet")) return "an OpenDocument workbook (ods). Save the sheet as CSV";
  if (prefix.contains("xl/workbook") || prefix.contains("xl/worksheets")) {
    return "an Excel workbook (xlsx). Save the sheet as CSV";
  }
  if (prefix.contains(".npy")) return "a NumPy archive (npz). Save the columns, with their names, as CSV or with h5py";
  return "a zip file or a workbook (xlsx). Extract the file, or save the sheet as CSV";
}

/// Returns the format and the remedy, or an empty string if `prefix` may be delimited text.
std::string_view describe_format(const std::filesystem::path& path, std::string_view prefix) {
  const bool is_binary = prefix.contains('\0');
  for (const Signature& signature : kSignatures) {
    if (prefix.starts_with(signature.prefix) && (is_binary || !signature.needs_null_byte)) return signature.message;
  }
  if (!is_binary) return {};
  if (prefix.starts_with("PK")) return describe_zip(prefix);
  if (constexpr std::size_t kTarMagicOffset = 257; prefix.find("ustar") == kTarMagicOffset) {
    return "a tar archive. Extract it";
  }
  // Version 4 MAT-files have no signature.
  if (equals_ignore_case(path.extension().string(), ".mat")) return kMatMessage;
  return "not CSV in UTF-8, HDF5 or netCDF (it may be UTF-16 text). Save the table in one of those formats";
}

}  // namespace

void check_text_format(const std::filesystem::path& path, std::string_view prefix) {
  const std::string_view description = describe_format(path, prefix);
  if (!description.empty()) throw InputError(fmt::format("{} is {}", path.string(), description));
}

}  // namespace tropofit
