// A trained GRNN, which consists of its training rows and spreads.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/parallel.hpp"
#include "learn/grnn/tiles.hpp"
#include "learn/regressor.hpp"

namespace tropofit::grnn {

/// Single-core time per pair of rows, for five features and a typical fraction of skipped tiles.
inline constexpr double kSecondsPerPair = 5e-11, kSecondsPerPairAndSpread = 2e-11;

/// The bounds of a spread.
inline constexpr double kMinSpread = 1e-6, kMaxSpread = 1e3;

/// One entry per feature.
using Spreads = std::vector<double>;

/// Returns the rate for which 2^(-rate * d^2) equals exp(-d^2 / (2 spread^2)).
float compute_decay_rate(double spread);

/// Returns the mean target of the training rows for `held_out_fold`.
float compute_mean_target(const Problem& problem, int held_out_fold);

/// Widens each range by its spread / min(spreads), so that the single spread min(spreads) applies to all features.
std::vector<Range> scale_ranges(std::vector<Range> ranges, std::span<const double> spreads);

class GrnnPredictor final : public Predictor {
 public:
  /// `spreads` has one entry per feature, or is empty if `spread` applies to all features. `is_sorted` skips the sort
  /// into k-d tree order; if it is set for unsorted rows, prediction is slower but still correct.
  GrnnPredictor(std::shared_ptr<const Problem> problem, double spread, Spreads spreads = {}, bool is_sorted = false);

  /// Loads the training rows that `save` wrote.
  static std::shared_ptr<const Problem> load_rows(const ArchiveGroupReader& reader, const std::vector<Range>& ranges);

  [[nodiscard]] Buffer<double> predict(const Features& queries, const Backend& backend,
                                       const ProgressCallback& on_progress) const override;
  [[nodiscard]] double estimate_seconds_per_query() const override;
  void save(const ArchiveGroupWriter& writer) const override;
  [[nodiscard]] Formula to_formula() const override;
  [[nodiscard]] std::size_t estimate_memory_bytes() const override {
    constexpr int kBytesPerValue = 36, kBytesPerRow = 48;  // The rows, their scaled copy and their tiles.
    return problem_->get_row_count() * (kBytesPerValue * problem_->features.feature_count + kBytesPerRow);
  }
  [[nodiscard]] std::shared_ptr<const Predictor> make_for_grid_point(const GridPoint& point) const override;
  [[nodiscard]] std::string describe_model(std::span<const std::string> input_names) const override;

 private:
  struct Sources {
    Tiles tiles;
    std::array<float, 1> target_centres;
  };

  [[nodiscard]] Sources make_sources() const;
  [[nodiscard]] std::vector<std::uint32_t> get_tile_order(const Features& scaled_features) const;

  std::shared_ptr<const Problem> problem_;
  Spreads spreads_;
  double spread_;
  std::vector<Range> ranges_;
  bool is_sorted_;
  mutable Lazy<Sources> sources_{[this] { return make_sources(); }};
};

}  // namespace tropofit::grnn
