// Tests that files of every released format still load. tests/stored/README.md lists the commands that wrote them.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

const std::filesystem::path format1_directory = std::filesystem::path(TROPOFIT_SOURCE_DIR) / "tests/stored/format1";

TEST(Format1, ReproducesStoredPredictions) {
  for (const char* file_name : {"table.h5", "table.csv"}) {
    const Table rows = read_table(format1_directory / file_name);
    EXPECT_EQ(rows.rows(), 60U);
    for (const std::string name : {"grnn", "bpnn", "rf", "mlr", "grouped"}) {
      const Model model =
          Model::load(format1_directory / (name == "grouped" ? "grouped.h5" : "sweep/models/" + name + ".h5"));
      EXPECT_THAT(
          model.predict(rows).values,
          testing::Pointwise(testing::DoubleNear(1e-3), read_table(format1_directory / "expected.csv").at(name).values))
          << name;
    }
  }
}

TEST(Format1, HasConsistentOutputDirectory) {
  const Table scores = read_table(format1_directory / "sweep/scores.csv");
  const Table predictions = read_table(format1_directory / "sweep/predictions.h5");
  const double rms =
      score(predictions.at("rf").values, read_table(format1_directory / "table.h5").at("gnss_pwv").values).rms;
  EXPECT_THAT(scores.at("rms").values, testing::Contains(testing::DoubleNear(rms, 1e-12)));
  EXPECT_EQ(nlohmann::json::parse(read_file(format1_directory / "sweep/run.json"))["rows"]["used"], predictions.rows());
}

TEST(Format1, RejectsCorruptByteOrPredictsUnchanged) {
  const TemporaryDirectory directory;
  const Table rows = read_table(format1_directory / "table.h5");
  const std::string original_bytes = read_file(format1_directory / "sweep/models/rf.h5");
  const std::vector<double> expected = Model::load(format1_directory / "sweep/models/rf.h5").predict(rows).values;
  std::size_t rejected_count = 0;
  for (std::size_t offset = 0; offset < original_bytes.size(); offset += 23) {
    std::string bytes = original_bytes;
    bytes[offset] ^= 0x10;
    try {
      EXPECT_EQ(Model::load(directory.write_file("corrupt.h5", bytes)).predict(rows).values, expected) << offset;
    } catch (const InputError&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 100U);
}

TEST(Format2, ReproducesStoredPredictionsAndBounds) {
  const Table rows = read_table(format1_directory / "table.h5");
  for (const std::string name : {"gbt", "agrnn", "best"}) {
    const Prediction actual =
        Model::load(format1_directory / "../format2/sweep/models" / (name + ".h5")).predict(rows, {.interval = 0.8});
    const Table expected = read_table(format1_directory / "../format2" / (name + ".csv"));
    EXPECT_THAT(actual.values, testing::Pointwise(testing::DoubleNear(1e-3), expected.at("prediction").values)) << name;
    EXPECT_THAT(actual.upper, testing::Pointwise(testing::DoubleNear(1e-3), expected.at("upper").values)) << name;
  }
}

TEST(Format3, ReproducesStoredPredictionsBoundsAndFlags) {
  const std::filesystem::path directory = format1_directory / "../format3";
  const Table queries = read_table(directory / "queries.csv");
  for (const std::string name : {"mlr", "gbt", "grouped"}) {
    SCOPED_TRACE(name);
    const bool is_grouped = name == "grouped";
    const Model model = Model::load(directory / (is_grouped ? "grouped.h5" : "sweep/models/" + name + ".h5"));
    const Prediction actual = model.predict(queries, {.interval = is_grouped ? std::nullopt : std::optional(0.8)});
    const Table expected = read_table(directory / (name + ".csv"));
    const auto near_matcher = testing::NanSensitiveDoubleNear(1e-3);
    EXPECT_THAT(actual.values, testing::Pointwise(near_matcher, expected.at("prediction").values));
    if (!is_grouped) EXPECT_THAT(actual.lower, testing::Pointwise(near_matcher, expected.at("lower").values));
    for (std::size_t row = 0; row < queries.rows(); ++row) {
      EXPECT_EQ(format_prediction_flags(actual.flags[row]), expected.at("flag").text(row)) << row;
    }
  }
}

}  // namespace
}  // namespace tropofit::test
