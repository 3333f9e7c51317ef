// Ranks feature values and chooses their float32 encodings.
#include "learn/forest/ranking.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "base/sort_key.hpp"

namespace tropofit::forest {
namespace {

/// Returns the minimum of `column` if its distance from 0 would cost over 8 bits of float32 precision, as for Julian
/// dates. Otherwise returns 0.
double choose_offset(std::span<const double> column) {
  constexpr double kMinMagnitudePerRange = 256;
  const auto [low, high] = std::ranges::minmax(column);
  return high > low && (high - low) * kMinMagnitudePerRange < std::abs(low) ? low : 0;
}

/// Fills `ranks` for each row, and returns the distinct values in ascending order.
std::vector<double> rank_column(std::span<const double> column, double offset, std::uint32_t* ranks) {
  Buffer<std::uint64_t> keys(column.size());
  for (std::uint32_t row = 0; row < column.size(); ++row) {
    keys[row] = make_sort_key(static_cast<float>(column[row] - offset), row);
  }
  hwy::Sorter()(keys.data(), keys.size(), hwy::SortAscending());

  const auto get_value = [&](std::uint64_t key) { return column[static_cast<std::uint32_t>(key)]; };
  std::vector<double> distinct_values;
  for (std::size_t begin = 0, end = 0; begin < keys.size(); begin = end) {
    while (end < keys.size() && keys[end] >> 32 == keys[begin] >> 32) ++end;
    const std::span ties = std::span(keys).subspan(begin, end - begin);  // Equal in float32.
    if (!std::ranges::is_sorted(ties, {}, get_value)) std::ranges::sort(ties, {}, get_value);
    for (const std::uint64_t key : ties) {
      if (distinct_values.empty() || get_value(key) != distinct_values.back()) {
        distinct_values.push_back(get_value(key));
      }
      ranks[static_cast<std::uint32_t>(key)] = distinct_values.size() - 1;
    }
  }
  return distinct_values;
}

/// Returns a breakpoint between each pair of adjacent `distinct_values` that rounding or clamping could merge.
std::vector<double> find_breakpoints(std::span<const double> distinct_values, double offset) {
  // The sines of a circular feature can differ only by rounding. An export's `sin` would not reproduce such a split.
  constexpr double kSineTolerance = 0x1p-49;
  std::vector<double> breakpoints;
  for (std::size_t index = 1; index < distinct_values.size(); ++index) {
    const double lower = distinct_values[index - 1];
    const double upper = distinct_values[index];
    if (std::abs(lower) <= 1 && upper - lower <= kSineTolerance * std::abs(lower)) continue;
    if (static_cast<float>(lower - offset) == static_cast<float>(upper - offset) ||
        std::max(offset - lower, upper - offset) >= FeatureEncoding::kMaxMagnitude) {
      const double midpoint = std::midpoint(lower, upper);
      breakpoints.push_back(midpoint < upper ? midpoint : lower);
    }
  }
  return breakpoints;
}

/// Writes the distinct codes of `distinct_values` to `distinct_codes`, and renumbers `ranks` as indices into
/// `distinct_codes`.
void fill_distinct_codes(std::span<const double> distinct_values, const FeatureEncoding& encoding,
                         std::span<std::uint32_t> ranks, std::span<float> distinct_codes) {
  std::vector<std::uint32_t> code_indices(distinct_values.size());
  std::uint32_t code_count = 0;
  for (std::size_t index = 0; index < distinct_values.size(); ++index) {
    const float code = encoding.encode_value(distinct_values[index]);
    if (index == 0 || code != distinct_codes[code_count - 1]) distinct_codes[code_count++] = code;
    code_indices[index] = code_count - 1;
  }
  std::ranges::fill(distinct_codes.subspan(code_count), 0.0F);
  if (code_count == distinct_values.size()) return;
  for (std::uint32_t& rank : ranks) rank = code_indices[rank];
}

}  // namespace

Buffer<float> encode_features(const Features& features, std::span<const FeatureEncoding> encodings) {
  Buffer<float> codes(features.values.size());
  for_each_row(codes.size(), [&](std::size_t index) { codes[index] = static_cast<float>(features.values[index]); });
  for (int feature = 0; feature < features.feature_count; ++feature) {
    if (encodings[feature].is_plain()) continue;
    for_each_row(features.row_count, [&](std::size_t row) {
      codes[row * features.feature_count + feature] = encodings[feature].encode_value(features.get_row(row)[feature]);
    });
  }
  return codes;
}

RankedRows rank_rows(const Features& features) {
  const std::size_t row_count = features.row_count;
  RankedRows ranked_rows{row_count, features.feature_count};
  ranked_rows.values.resize(features.values.size());
  ranked_rows.ranks.resize(features.values.size());
  ranked_rows.distinct_values.resize(features.values.size());
  ranked_rows.encodings.resize(features.feature_count);
  for_each_index(features.feature_count, [&](std::size_t feature) {
    Buffer<double> column(row_count);
    for (std::size_t row = 0; row < row_count; ++row) column[row] = features.get_row(row)[feature];
    FeatureEncoding& encoding = ranked_rows.encodings[feature];
    encoding.offset = choose_offset(column);
    const std::span ranks = std::span(ranked_rows.ranks).subspan(feature * row_count, row_count);
    const std::vector<double> distinct_values = rank_column(column, encoding.offset, ranks.data());
    encoding.breakpoints = find_breakpoints(distinct_values, encoding.offset);
    fill_distinct_codes(distinct_values, encoding, ranks,
                        std::span(ranked_rows.distinct_values).subspan(feature * row_count, row_count));
  });
  for_each_row(row_count, [&](std::size_t row) {
    for (int feature = 0; feature < features.feature_count; ++feature) {
      const std::size_t column_offset = feature * row_count;
      ranked_rows.values[row * features.feature_count + feature] =
          ranked_rows.distinct_values[column_offset + ranked_rows.ranks[column_offset + row]];
    }
  });
  return ranked_rows;
}

}  // namespace tropofit::forest
