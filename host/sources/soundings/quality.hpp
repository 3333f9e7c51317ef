// Checks that a sounding spans the entire wet column, and prepares it for integration.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "sources/soundings/sounding.hpp"

namespace tropofit::sources {

/// The reasons for dropping a sounding. Each sounding is counted under the first reason that applies.
enum DropReason {
  kOutsidePeriod,
  kCorruptSounding,
  kNotFlaggedGood,
  kNoHumidity,
  kTopTooLow,
  kPressureGap,
  kTooFewStandardLevels,
  kNoSurface,
  kPartialHumidity,
  kBottomTooHigh,
  kNoTime,
  kNoPosition,
  kNoHeight,
  kDuplicate,
  kSparseStation,
  kDropReasonCount
};

inline constexpr std::array<std::string_view, kDropReasonCount> kDropReasonTexts{
    "outside the period",
    "damaged",
    "not flagged good by its producer",
    "no level with pressure, temperature and humidity",
    "ends below the 300 hPa level",
    "a step of over 200 hPa between levels",
    "8 or fewer standard levels within its range of pressures",
    "no surface level with temperature and humidity",
    "humidity ends below the 300 hPa level, or has a step of over 200 hPa",
    "starts too far above the ground (see --max-gap)",
    "no time of day",
    "no position (see --stations)",
    "no height (see --stations)",
    "the same station and time as an earlier one",
    "its station has too few soundings (see --min-coverage)"};

/// Returns the reason for dropping `sounding`, or std::nullopt. If it is kept, its levels are complete, ascend from
/// the surface and have geometric heights. An occultation's lowest level may lie up to `max_gap_metres` above
/// `ground_height`. Throws a CorruptRecordError if a value is physically impossible.
std::optional<DropReason> prepare_column(Sounding& sounding, double ground_height, double max_gap_metres);

bool has_position(const Sounding& sounding);

}  // namespace tropofit::sources
