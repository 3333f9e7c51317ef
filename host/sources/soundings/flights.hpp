// Groups the rows of a table of levels into flights, whether a flight has one time or a time for each level.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace tropofit::sources {

/// The sort key and the table row of one level. A missing value is NaN.
struct LevelKey {
  double station_index, time, pressure;
  std::size_t row;
};

/// Calls `visit` with the levels of each flight, by descending pressure. Levels of one station with the same time
/// belong to one flight, and so do those at later times that continue it. The descent after a balloon's burst is
/// omitted.
void for_each_flight(std::vector<LevelKey> levels, const std::function<void(std::span<const LevelKey>)>& visit);

}  // namespace tropofit::sources
