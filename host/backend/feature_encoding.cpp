// Implements FeatureEncoding with integer arithmetic on float32 ordinals.
#include "backend/feature_encoding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace tropofit::forest {
namespace {

/// Maps consecutive float32 values to consecutive integers, and both -0 and +0 to 0.
std::int64_t to_ordinal(float value) {
  const std::int64_t magnitude = std::bit_cast<std::uint32_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

float from_ordinal(std::int64_t ordinal) {
  const auto magnitude = std::bit_cast<float>(static_cast<std::uint32_t>(std::abs(ordinal)));
  return ordinal < 0 ? -magnitude : magnitude;
}

std::int64_t round_to_ordinal(double value) {
  return to_ordinal(
      static_cast<float>(std::clamp(value, -FeatureEncoding::kMaxMagnitude, FeatureEncoding::kMaxMagnitude)));
}

/// Returns the length of the prefix of [0, size) that satisfies `predicate`, by branchless binary search.
std::size_t find_partition_index(std::size_t size, const auto& predicate) {
  if (size == 0) return 0;
  std::size_t first_index = 0;
  for (; size > 1; size -= size / 2) first_index += predicate(first_index + size / 2) ? size / 2 : 0;
  return first_index + (predicate(first_index) ? 1 : 0);
}

}  // namespace

float FeatureEncoding::encode_value(double value) const {
  if (is_plain()) return static_cast<float>(value);
  const std::size_t below_count =
      find_partition_index(breakpoints.size(), [&](std::size_t index) { return breakpoints[index] < value; });
  return from_ordinal(round_to_ordinal(value - offset) + static_cast<std::int64_t>(below_count));
}

double FeatureEncoding::decode_threshold(float threshold) const {
  const auto encode_breakpoint = [&](std::size_t index) {
    return round_to_ordinal(breakpoints[index] - offset) + static_cast<std::int64_t>(index);
  };
  const std::int64_t code = to_ordinal(threshold);
  const std::size_t below_count =
      find_partition_index(breakpoints.size(), [&](std::size_t index) { return encode_breakpoint(index) <= code; });
  if (below_count > 0 && encode_breakpoint(below_count - 1) == code) return breakpoints[below_count - 1];
  const std::int64_t ordinal = code - static_cast<std::int64_t>(below_count);
  const double boundary = offset + (double{from_ordinal(ordinal)} + double{from_ordinal(ordinal + 1)}) / 2;
  return round_to_ordinal(boundary - offset) <= ordinal ? boundary : std::nextafter(boundary, -HUGE_VAL);
}

bool is_rounding_boundary(double threshold) {
  return std::abs(threshold) < FeatureEncoding::kMaxMagnitude &&
         static_cast<float>(threshold) != static_cast<float>(std::nextafter(threshold, HUGE_VAL));
}

bool needs_float64(std::span<const FeatureEncoding> encodings) {
  return !std::ranges::all_of(encodings, &FeatureEncoding::is_plain);
}

double decode_node_value(Node node, std::span<const FeatureEncoding> encodings) {
  return node.link == 0 ? node.value : encodings[node.get_feature()].decode_threshold(node.value);
}

}  // namespace tropofit::forest
