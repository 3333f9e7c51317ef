// Tests the near-infrared masks on a real daytime granule of Hawaii.
#include "sources/modis/swath.hpp"
#include "support/granules.hpp"

namespace tropofit::test {
namespace {

class DaytimeGranule : public ModisPairing {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path)) GTEST_SKIP() << "the real daytime granule is not available";
  }

  const std::string path = get_shared_data_path("more/MOD05_L2.A2005349.2125.061.2017294065400.hdf");
};

// The expected sums were computed with pyhdf and numpy.unpackbits, from the bit table in the description of
// Cloud_Mask_QA. The sum of the indices checks which pixels are clear, not only their count.
TEST_F(DaytimeGranule, MatchesAnIndependentDecodingOfTheMasks) {
  struct MaskCase {
    Options options;
    long pixel_count, raw_sum, index_sum;
  };
  for (const auto& [case_options, pixel_count, raw_sum, index_sum] :
       {MaskCase{{}, 5039, 6'858'471, 11'503'447'146},
        {{.clear = 95, .confidence = 2}, 4046, 6'312'576, 9'122'631'276},
        {{.clear = 66, .confidence = 3}, 3613, 5'766'626, 8'111'701'117},
        {{.surface = "all"}, 1'053'821, 1'672'635'934, 1'915'787'954'602}}) {
    const sources::Pixels pixels = read_pixels({path}, sources::ExtractionSettings(case_options));
    std::array<long, 3> actual{};
    for (long index = 0; index < std::ssize(pixels.states); ++index) {
      if (pixels.states[index] != sources::kClear) continue;
      actual = {actual[0] + 1, actual[1] + std::lround(100 * pixels.pwv[index]), actual[2] + index};
    }
    EXPECT_THAT(actual, testing::ElementsAre(pixel_count, raw_sum, index_sum));
  }
}

TEST_F(DaytimeGranule, PairsOnlyLandStationsWithLowerPwvOnMaunaKea) {
  constexpr double kTime = 1'134'682'080;  // 2005-12-15 21:28 UTC.
  write_pairs({path}, {write_gnss_file(format_gnss_row("MKEA", kTime, {19.801, -155.456}, 3, 3755) +
                                       format_gnss_row("UPO1", kTime, {20.2, -155.86}, 20, 80) +
                                       format_gnss_row("SEA", kTime, {18, -157}, 20, 0))});
  ASSERT_THAT(table.at("station").labels, testing::UnorderedElementsAre("MKEA", "UPO1"));
  const std::size_t summit_row = table.at("station").text(0) == "MKEA" ? 0 : 1;
  EXPECT_LT(get_column_values("modis_pwv")[summit_row], 5);
  EXPECT_GT(get_column_values("modis_pwv")[1 - summit_row], 12);
}

}  // namespace
}  // namespace tropofit::test
