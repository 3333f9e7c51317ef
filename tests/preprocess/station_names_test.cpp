// Tests the merging of a station name's spellings.
#include "preprocess/station_names.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

/// Each entry has a station's most frequent spelling, then two variants.
const std::array<std::array<std::string, 3>, 4> station_spellings{{{"Z\u00FCrich", "Zu\u0308rich", "Z\u00DCRICH"},
                                                                   {"ABCD", "abcd", " ABCD\u00A0"},
                                                                   {"bern", "Bern\t", "BERN"},
                                                                   {"Zurich", "zurich", "Zurich "}}};

Table make_station_table(bool has_variants, const std::string& column_name = "station") {
  Table table = simulate("pwv", 240);
  Column& station = *std::ranges::find(table.columns, "station", &Column::name);
  station = {.name = column_name, .kind = ColumnKind::kText};
  for (const auto& spellings : station_spellings) station.labels.append_range(spellings);
  for (std::size_t row = 0; row < 240; ++row) {
    const std::size_t variant = has_variants && row % 5 < 3 ? row % 5 : 0;
    station.values.push_back(static_cast<double>(3 * (row % 4) + variant));
  }
  return table;
}

void expect_same_scores(const Results& actual, const Results& expected) {
  ASSERT_EQ(actual.scores.size(), expected.scores.size());
  for (std::size_t index = 0; index < actual.scores.size(); ++index) {
    EXPECT_EQ(actual.scores[index].group, expected.scores[index].group);
    EXPECT_EQ(actual.scores[index].scores.rms, expected.scores[index].scores.rms);
  }
}

TEST(StationNames, AreEqualAcrossCaseSpacesAndUnicodeForm) {
  for (const auto& spellings : station_spellings) {
    for (const std::string& spelling : spellings) {
      EXPECT_EQ(normalize_station_name(spelling), normalize_station_name(spellings[0])) << spelling;
    }
  }
  EXPECT_EQ(normalize_station_name("Zu\u0308rich"), "z\u00FCrich");
  EXPECT_EQ(normalize_station_name(" La Paz "), "la paz");
  EXPECT_EQ(normalize_station_name(" \xFF "), "\xFF");
}

TEST(StationNames, GiveTheSameResultsInAnySpelling) {
  const Table original = make_station_table(false);
  const Table with_variants = make_station_table(true);
  for (const std::string option : {"seed", "fold-by", "group-by"}) {
    SCOPED_TRACE(option);
    Options options = make_fast_options("mlr");
    options.set(option, option == "seed" ? "1" : "station");
    const Results expected = sweep(original, options);
    const Results actual = sweep(with_variants, options);
    expect_same_scores(actual, expected);
    EXPECT_EQ(actual.folds, expected.folds);

    const TemporaryDirectory directory;
    expected.models[0].model.save(directory / "model.h5");
    const Model model = Model::load(directory / "model.h5");
    EXPECT_EQ(model.predict(with_variants, {.interval = 0.8}).upper, model.predict(original, {.interval = 0.8}).upper);
    expect_same_scores(evaluate(with_variants, {{"mlr", model}}, {.by = {"station"}}),
                       evaluate(original, {{"mlr", model}}, {.by = {"station"}}));
  }
}

TEST(StationNames, AreMergedOnlyInAStationColumn) {
  const auto count_folds = [](const std::string& column_name, bool is_renamed) {
    Options options = make_fast_options("mlr");
    options.fold_by = column_name;
    if (is_renamed) options.columns["station"] = column_name;
    return *sweep(make_station_table(true, column_name), options).options.folds;
  };
  EXPECT_EQ(count_folds("Site_ID", false), 4);
  EXPECT_EQ(count_folds("category", true), 4);
  EXPECT_EQ(count_folds("category", false), 10);
}

}  // namespace
}  // namespace tropofit::test
