// Tests the errors of model export. tests/python/test_export.py runs the exported models.
#include "tropofit/export.hpp"

#include <gmock/gmock.h>

#include "model/model_data.hpp"
#include "support/tables.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {
namespace {

using testing::HasSubstr;

TEST(Export, RejectsModelOverOnnxSizeLimitAndSuggestsC) {
  const TemporaryDirectory directory;
  const Options options{.recipe = "pwv", .outliers = 0, .models = {"rf"}, .grid = {{"trees", {200}}}, .device = "cpu"};
  ModelData oversized_model = train(simulate("pwv", 2000), options).models[0].model.data();
  oversized_model.group_models.resize(2000, oversized_model.group_models[0]);
  EXPECT_THAT(capture_input_error(
                  [&] { export_model(Model(std::make_shared<ModelData>(oversized_model)), directory / "huge.onnx"); }),
              HasSubstr("over 2 GB, the limit of an ONNX file. Export it as C"));
  EXPECT_TRUE(std::filesystem::is_empty(directory.get_path()));
}

TEST(Export, RejectsInvalidFileNames) {
  const TemporaryDirectory directory;
  const Model model = train(simulate("pwv", 50), {.recipe = "pwv", .models = {"mlr"}}).models[0].model;
  EXPECT_THAT(capture_input_error([&] { export_model(model, directory / "model.h"); }), HasSubstr(".onnx or .c"));
  EXPECT_THAT(capture_input_error([&] { export_model(model, directory / "a\"\nb.c"); }), HasSubstr("C cannot include"));
  EXPECT_TRUE(std::filesystem::is_empty(directory.get_path()));
}

}  // namespace
}  // namespace tropofit::test
