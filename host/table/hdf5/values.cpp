// Decodes the values of a stored column into a Column, block by block.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/ascii.hpp"
#include "base/huge_pages.hpp"
#include "table/calendar.hpp"
#include "table/column_names.hpp"
#include "table/hdf5/cf_encoding.hpp"
#include "table/hdf5/columns.hpp"
#include "table/hdf5/storage.hpp"
#include "table/value_parsing.hpp"

namespace tropofit::hdf5 {
namespace {

constexpr std::size_t kBlockRowCount = std::size_t{1} << 15;

/// Bounds the buffer size for wide fixed-length strings.
constexpr std::size_t kMaxTextBlockBytes = std::size_t{1} << 22;

template <class T>
class CfDecoder {
 public:
  explicit CfDecoder(const CfEncoding& encoding) : encoding_(encoding) {
    using Limits = std::numeric_limits<T>;
    for (const long double fill_value : encoding.fill_values) {
      const bool is_in_range = fill_value >= Limits::lowest() && fill_value <= Limits::max();
      if (is_in_range && (!Limits::is_integer || fill_value == std::trunc(fill_value))) {
        fill_values_.push_back(static_cast<T>(fill_value));
      }
    }
    if (encoding.time_units && std::is_same_v<T, std::int64_t>) {
      fill_values_.push_back(Limits::lowest());  // NumPy's NaT.
    }
    // A bound in a wider float type is rounded to T, as the values were.
    const auto round_bound = [](long double bound) -> Bound {
      return Limits::is_integer || std::abs(bound) > Limits::max() ? bound : static_cast<T>(bound);
    };
    valid_min_ = round_bound(encoding.valid_min);
    valid_max_ = round_bound(encoding.valid_max);
  }

  [[nodiscard]] bool is_out_of_range(T value) const { return value < valid_min_ || value > valid_max_; }
  [[nodiscard]] bool is_missing(T value) const {
    return std::ranges::contains(fill_values_, value) || is_out_of_range(value);
  }

  /// Decodes `values` in place. On entry, `values` must hold a copy of `stored`.
  void decode_values(std::span<const T> stored, double* values) const {
    const std::span decoded(values, stored.size());
    if (encoding_.is_packed()) {
      for (double& value : decoded) value = value * encoding_.scale + encoding_.offset;
    }
    if (encoding_.time_units) {
      const auto [epoch, seconds, tick_count] = *encoding_.time_units;
      if (std::is_same_v<T, std::int64_t> && tick_count > 1 && !encoding_.is_packed()) {
        // Nanosecond counts exceed the precision of a double, so split off the integer seconds first.
        for (std::size_t row = 0; row < stored.size(); ++row) {
          const auto [integer_seconds, remainder] = std::div(static_cast<std::int64_t>(stored[row]), tick_count);
          values[row] = epoch + static_cast<double>(integer_seconds) +
                        static_cast<double>(remainder) / static_cast<double>(tick_count);
        }
      } else if (tick_count > 1) {
        for (double& value : decoded) value = epoch + value / static_cast<double>(tick_count);
      } else {
        for (double& value : decoded) value = epoch + value * seconds;
      }
    }
    for (const T fill_value : fill_values_) {
      for (std::size_t row = 0; row < stored.size(); ++row) {
        values[row] = stored[row] == fill_value ? kMissing : values[row];
      }
    }
    if (!encoding_.has_valid_range()) return;
    for (std::size_t row = 0; row < stored.size(); ++row) {
      values[row] = is_out_of_range(stored[row]) ? kMissing : values[row];
    }
  }

 private:
  /// A type that represents every value of T exactly.
  using Bound = std::conditional_t<std::is_integral_v<T> && sizeof(T) == 8, long double, double>;

  const CfEncoding& encoding_;
  Bound valid_min_, valid_max_;
  std::vector<T> fill_values_;
};

class ColumnReader {
 public:
  ColumnReader(hid_t file, const StoredColumn& stored, std::optional<ColumnKind> requested_kind)
      : stored_(stored),
        requested_kind_(requested_kind),
        dataset_(open_dataset(file, stored.dataset_path)),
        type_(H5Dget_type(dataset_)) {
    if (stored.member_index) type_ = Handle(H5Tget_member_type(type_, *stored.member_index));
    column_.name = stored.name;
  }

  Column read_column() {
    check_filters(dataset_);
    {
      const ScopedUnlock unlock;
      reserve_and_prefault(column_.values, stored_.row_count);
    }
    const H5T_class_t type_class = H5Tget_class(type_);
    if (type_class == H5T_STRING) {
      read_text();
      return std::move(column_);
    }
    if (!stored_.member_index) read_attributes();
    if (column_.units.empty()) column_.units = split_header_units(column_.name).units;
    const std::size_t size = H5Tget_size(type_);
    if (type_class == H5T_FLOAT) {
      size <= 4 ? read_numbers<float>(H5T_NATIVE_FLOAT) : read_numbers<double>(H5T_NATIVE_DOUBLE);
    } else {
      const Handle native_type(H5Tget_native_type(type_, H5T_DIR_ASCEND));
      switch (H5Tget_size(native_type)) {
        case 1: read_integers<std::int8_t>(native_type); break;
        case 2: read_integers<std::int16_t>(native_type); break;
        case 4: read_integers<std::int32_t>(native_type); break;
        case 8: read_integers<std::int64_t>(native_type); break;
        default: throw Hdf5Error("integers wider than 64 bits are not supported");
      }
    }
    return std::move(column_);
  }

 private:
  void read_attributes() {
    column_.units = trim_whitespace(read_text_attribute(dataset_, "units").value_or(""));
    encoding_ = read_encoding(dataset_);
    if (requested_kind_ != ColumnKind::kNumber) {
      encoding_.time_units = read_time_units(dataset_, stored_.dataset_path, column_.units);
    }
  }

  void read_rows(hid_t type, std::size_t first_row, std::size_t row_count, void* buffer) const {
    const Hyperslab slab(dataset_, stored_.axis, stored_.first_row.value_or(0) + first_row, row_count);
    const Handle memory_type(stored_.member_index ? H5Tcreate(H5T_COMPOUND, H5Tget_size(type)) : H5Tcopy(type));
    if (stored_.member_index) check_status(H5Tinsert(memory_type, stored_.name.c_str(), 0, type));
    check_status(H5Dread(dataset_, memory_type, slab.memory_space, slab.file_space, H5P_DEFAULT, buffer));
  }

  template <class Visit>
  void for_each_block(const Visit& visit) const {
    const std::size_t block_row_count = std::min(kBlockRowCount, 1 + kMaxTextBlockBytes / (1 + stored_.text_bytes));
    for (std::size_t first_row = 0; first_row < stored_.row_count; first_row += block_row_count) {
      visit(first_row, std::min(block_row_count, stored_.row_count - first_row));
    }
  }

  void read_text() {
    LabelEncoder encoder;
    const auto append_label = [&](std::string_view text) { column_.values.push_back(encoder.encode_label(text)); };
    const std::size_t width = stored_.character_count;
    for_each_block([&](std::size_t first_row, std::size_t row_count) {
      const auto read_block = [&](hid_t type, void* buffer) { read_rows(type, first_row, row_count, buffer); };
      if (width == 1) return read_strings(type_, row_count, read_block, append_label);
      std::string matrix(row_count * width, '\0');
      if (width > 0) read_block(type_, matrix.data());
      for (std::size_t row = 0; row < row_count; ++row) {
        append_label(trim_whitespace({&matrix[row * width], strnlen(&matrix[row * width], width)}));
      }
    });
    column_.kind = ColumnKind::kText;
    column_.labels = encoder.release_labels();
  }

  template <class Signed>
  void read_integers(hid_t native_type) {
    const H5T_class_t type_class = H5Tget_class(native_type);
    const bool is_signed_type = type_class != H5T_BITFIELD && H5Tget_sign(native_type) == H5T_SGN_2;
    // The bytes are read in the stored type, so `_Unsigned` reinterprets them without clamping.
    const bool is_signed = !encoding_.is_unsigned.value_or(!is_signed_type);
    is_signed ? read_numbers<Signed>(native_type) : read_numbers<std::make_unsigned_t<Signed>>(native_type);
  }

  [[nodiscard]] bool is_stored_as(hid_t type) const {
    return !stored_.member_index && check_status(H5Tequal(type_, type)) > 0;
  }

  /// Passes the rows to `visit` in order, as values of the memory type `native_type`, with the Lock released.
  template <class T, class Visit>
  void read_blocks(hid_t native_type, const Visit& visit) const {
    std::vector<T> block(std::min(kBlockRowCount, stored_.row_count));
    if (const auto extent =
            is_stored_as(native_type) ? find_extent(dataset_, stored_.row_count * sizeof(T)) : std::nullopt) {
      const ScopedUnlock unlock;
      return for_each_block([&](std::size_t first_row, std::size_t row_count) {
        const std::span rows(block.data(), row_count);
        extent->read_bytes(first_row * sizeof(T), std::as_writable_bytes(rows));
        visit(rows, first_row);
      });
    }
    for_each_block([&](std::size_t first_row, std::size_t row_count) {
      read_rows(native_type, first_row, row_count, block.data());
      const ScopedUnlock unlock;
      visit(std::span<const T>(block.data(), row_count), first_row);
    });
  }

  template <class T>
  void read_numbers(hid_t native_type) {
    const CfDecoder<T> decoder(encoding_);
    std::vector<double>& values = column_.values;
    const auto decode_rows = [&](const void* rows, std::size_t first_row, std::size_t row_count) {
      const std::span stored(static_cast<const T*>(rows), row_count);
      std::ranges::copy(stored, values.data() + first_row);
      decoder.decode_values(stored, values.data() + first_row);
    };
    const bool should_inflate = !stored_.first_row && is_stored_as(native_type) && has_gzip_chunks(dataset_);
    if (should_inflate) {
      const ScopedUnlock unlock;
      values.resize(stored_.row_count);
    }
    if (!should_inflate || !read_gzip_chunks(dataset_, stored_.axis, stored_.row_count, decode_rows)) {
      values.clear();
      read_blocks<T>(native_type, [&](std::span<const T> rows, std::size_t first_row) {
        values.insert(values.end(), rows.begin(), rows.end());
        decoder.decode_values(rows, values.data() + first_row);
      });
    }
    if (encoding_.time_units) {
      column_.kind = ColumnKind::kTime;
      column_.units.clear();
    } else if (encoding_.is_packed()) {
      column_.scale = encoding_.scale;
      column_.offset = encoding_.offset;
    } else {
      if constexpr (std::is_same_v<T, float>) column_.storage = Storage::kFloat32;
      if constexpr (std::is_integral_v<T>) column_.storage = Storage::kInteger;
      if constexpr (std::is_integral_v<T> && sizeof(T) == 8) convert_large_integers_to_text(native_type, decoder);
    }
  }

  template <class T>
  void convert_large_integers_to_text(hid_t native_type, const CfDecoder<T>& decoder) {
    const auto is_rounded = [](double value) { return std::abs(value) >= kExactIntegerLimit; };
    if (requested_kind_ == ColumnKind::kNumber || std::ranges::none_of(column_.values, is_rounded)) return;
    LabelEncoder encoder;
    read_blocks<T>(native_type, [&](std::span<const T> rows, std::size_t row) {
      for (const T value : rows) {
        column_.values[row++] = decoder.is_missing(value) ? kMissing : encoder.encode_label(std::to_string(value));
      }
    });
    column_.kind = ColumnKind::kText;
    column_.storage = Storage::kFloat64;
    column_.labels = encoder.release_labels();
  }

  const StoredColumn& stored_;
  std::optional<ColumnKind> requested_kind_;
  Handle dataset_, type_;
  CfEncoding encoding_;
  Column column_;
};

}  // namespace

Column read_values(hid_t file, const StoredColumn& stored, std::optional<ColumnKind> requested_kind) {
  StoredColumn written = stored;
  written.row_count -= stored.unwritten_row_count;
  const Lock lock;
  Column column = ColumnReader(file, written, requested_kind).read_column();
  column.values.resize(stored.row_count, kMissing);
  return column;
}

}  // namespace tropofit::hdf5
