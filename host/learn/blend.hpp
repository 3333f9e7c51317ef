// A weighted sum of predictors, each with a feature transform, plus the weighted baseline and an intercept.
#pragma once

#include <memory>
#include <vector>

#include "learn/feature_transform.hpp"
#include "learn/regressor.hpp"

namespace tropofit {

class Blend final : public Predictor {
 public:
  struct Member {
    const Regressor* regressor;
    GridPoint point;
    FeatureTransform transform;
    std::vector<Range> ranges;  ///< One entry per derived feature of `transform`.
    std::shared_ptr<const Predictor> predictor;
    double weight;
  };

  /// Returns whether the archive group of `reader` contains a blend.
  static bool is_stored_in(const ArchiveGroupReader& reader);
  static std::shared_ptr<const Predictor> load(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                               const GridPoint& point);

  [[nodiscard]] Buffer<double> predict(const Features& queries, const Backend& backend,
                                       const ProgressCallback& on_progress) const override;
  [[nodiscard]] double estimate_seconds_per_query() const override;
  void save(const ArchiveGroupWriter& writer) const override;
  [[nodiscard]] std::size_t estimate_memory_bytes() const override;
  [[nodiscard]] Formula to_formula() const override;
  [[nodiscard]] std::string describe_model(std::span<const std::string> input_names) const override;

  std::vector<Member> members;
  int baseline_index = 0;  ///< The index of the baseline among the inputs.
  double baseline_weight = 0, intercept = 0;
};

}  // namespace tropofit
