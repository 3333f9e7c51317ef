// Prediction and serialization for a trained GRNN.
#include "learn/grnn/predictor.hpp"

#include <fmt/format.h>

#include <numbers>
#include <ranges>

#include "base/random.hpp"

namespace tropofit::grnn {

float compute_decay_rate(double spread) { return static_cast<float>(std::numbers::log2e / (2 * spread * spread)); }

float compute_mean_target(const Problem& problem, int held_out_fold) {
  return static_cast<float>(compute_mean(problem.target, problem.get_training_rows(held_out_fold)));
}

std::vector<Range> scale_ranges(std::vector<Range> ranges, std::span<const double> spreads) {
  for (auto [range, spread] : std::views::zip(ranges, spreads)) {
    const double radius = range.get_half_width() * spread / std::ranges::min(spreads);
    range = {range.get_midpoint() - radius, range.get_midpoint() + radius};
  }
  return ranges;
}

GrnnPredictor::GrnnPredictor(std::shared_ptr<const Problem> problem, double spread, Spreads spreads, bool is_sorted)
    : problem_(std::move(problem)),
      spreads_(std::move(spreads)),
      spread_(spreads_.empty() ? spread : std::ranges::min(spreads_)),
      ranges_(scale_ranges(problem_->ranges, spreads_)),
      is_sorted_(is_sorted) {}

std::shared_ptr<const Problem> GrnnPredictor::load_rows(const ArchiveGroupReader& reader,
                                                        const std::vector<Range>& ranges) {
  const auto problem = std::make_shared<Problem>();
  problem->ranges = ranges;
  problem->target = reader.take_array<double>("targets");
  reader.check_array(problem->get_row_count() > 0, "targets", "is empty");
  problem->features = Features(problem->get_row_count(), static_cast<int>(ranges.size()));
  std::ranges::copy(reader.take_finite_array<double>("patterns", problem->features.values.size()),
                    problem->features.values.begin());
  return problem;
}

Buffer<double> GrnnPredictor::predict(const Features& queries, const Backend& backend,
                                      const ProgressCallback& on_progress) const {
  const auto& [sources, target_centres] = sources_.get();
  const Tiles tiles = tile_all_rows(scale_features(queries, ranges_), {}, {});
  const std::array decay_rates{compute_decay_rate(spread_)};
  const KernelSums sums = backend.grnn->compute_kernel_sums(
      {&sources, &tiles, make_full_tile_ranges(sources, tiles), target_centres, false, decay_rates}, on_progress);
  Buffer<double> predictions(queries.row_count);
  for_each_row(tiles.rows.size(), [&](std::size_t slot) {
    if (tiles.rows[slot] >= 0) predictions[tiles.rows[slot]] = double{target_centres[0]} + sums.weighted_means[slot];
  });
  return predictions;
}

double GrnnPredictor::estimate_seconds_per_query() const {
  return kSecondsPerPairAndSpread * static_cast<double>(problem_->get_row_count());
}

void GrnnPredictor::save(const ArchiveGroupWriter& writer) const {
  const std::vector<std::uint32_t> rows = get_tile_order(scale_features(problem_->features, ranges_));
  const Features features = problem_->features.select_rows(rows);
  writer.write_array("patterns", std::vector<double>(features.values.begin(), features.values.end()),
                     features.feature_count);
  writer.write_array("targets", select_values(problem_->target, rows));
  if (!spreads_.empty()) writer.write_array("spreads", spreads_);
}

Formula GrnnPredictor::to_formula() const {
  return make_formula(
      formula::Kernel{scale_features(problem_->features, ranges_), problem_->target, 1 / (2 * spread_ * spread_)},
      ranges_);
}

std::shared_ptr<const Predictor> GrnnPredictor::make_for_grid_point(const GridPoint& point) const {
  return std::make_shared<GrnnPredictor>(problem_, point[0], Spreads(), is_sorted_);
}

std::string GrnnPredictor::describe_model(std::span<const std::string> input_names) const {
  std::string text;
  for (const auto& [input_name, spread] : std::views::zip(input_names, spreads_)) {
    text += fmt::format("{} {} {:.2g}", text.empty() ? "  spreads:" : ",", input_name, spread);
  }
  return text.empty() ? text : text + '\n';
}

GrnnPredictor::Sources GrnnPredictor::make_sources() const {
  const Features scaled_features = scale_features(problem_->features, ranges_);
  return {make_tiles(scaled_features, std::array{get_tile_order(scaled_features)}, problem_->target, {}),
          {compute_mean_target(*problem_, kAllRows)}};
}

std::vector<std::uint32_t> GrnnPredictor::get_tile_order(const Features& scaled_features) const {
  return is_sorted_ ? make_indices(scaled_features.row_count)
                    : sort_by_kd_tree(scaled_features, make_indices(scaled_features.row_count));
}

}  // namespace tropofit::grnn
