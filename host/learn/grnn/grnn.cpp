// Cross-validates the isotropic GRNN at several spreads per pass over the row pairs.
#include "learn/grnn/grnn.hpp"

#include <array>
#include <ranges>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "learn/grnn/predictor.hpp"

namespace tropofit::grnn {
namespace {

/// Returns the slot in `tiles` of each row.
Buffer<std::uint32_t> compute_row_slots(const Tiles& tiles, std::size_t row_count) {
  Buffer<std::uint32_t> slots(row_count);
  for_each_row(tiles.rows.size(), [&](std::size_t slot) {
    if (tiles.rows[slot] >= 0) slots[tiles.rows[slot]] = slot;
  });
  return slots;
}

/// Runs all folds of one group. A row's sums over the other folds give its out-of-fold prediction. Adding its sums over
/// the same fold gives the final fit, at a fraction of the cost of a second pass over all pairs.
class SpreadSweep {
 public:
  SpreadSweep(GridSearch& search, const TrainingOptions& training, const Operations& operations)
      : search_(search), problem_(*search.problem), training_(training), operations_(operations) {
    const Features scaled_features = scale_features(problem_.features, problem_.ranges);
    target_centres_.resize(std::max(problem_.fold_count, 1));
    for_each_index(target_centres_.size(), [&](std::size_t fold) {
      target_centres_[fold] = compute_mean_target(problem_, get_held_out_fold(fold));
    });
    if (problem_.fold_count > 0) {
      cross_fold_layout_.tiles = tile_all_rows(scaled_features, problem_.target, problem_.row_folds);
      cross_fold_layout_.append_tile_ranges(cross_fold_layout_.tiles.tile_count);
      cross_fold_layout_.slots = compute_row_slots(cross_fold_layout_.tiles, problem_.get_row_count());
    }
    if (training.should_fit_all_rows) {
      std::vector<std::vector<std::uint32_t>> fold_rows(target_centres_.size());
      for_each_index(fold_rows.size(), [&](std::size_t fold) {
        fold_rows[fold] = sort_by_kd_tree(scaled_features, problem_.get_scored_rows(get_held_out_fold(fold)));
      });
      same_fold_layout_.tiles = make_tiles(scaled_features, fold_rows, problem_.target, problem_.row_folds);
      for (const auto& fold : fold_rows) {
        same_fold_layout_.append_tile_ranges(static_cast<int>(ceil_divide(fold.size(), kTileRows)));
      }
    }
  }

  /// Evaluates `spread_count` grid points, starting at `first_point_index`.
  void run(std::size_t first_point_index, std::size_t spread_count, const ProgressCallback& on_progress) {
    std::vector<float> decay_rates(spread_count);
    for (std::size_t spread_index = 0; spread_index < spread_count; ++spread_index) {
      decay_rates[spread_index] = compute_decay_rate(training_.grid[first_point_index + spread_index][0]);
    }
    const double same_fold_fraction =
        training_.should_fit_all_rows ? 1.0 / static_cast<double>(target_centres_.size()) : 0;
    KernelSums cross_fold_sums(0, 0);
    if (problem_.fold_count > 0) {
      cross_fold_sums =
          compute_sums(cross_fold_layout_, true, decay_rates, scale_progress(on_progress, 1 - same_fold_fraction));
      for_each_index(spread_count, [&](std::size_t spread_index) {
        Buffer<double>& predictions = search_.results[first_point_index + spread_index].out_of_fold;
        for_each_row(problem_.get_row_count(), [&](std::size_t row) {
          predictions[row] = problem_.add_offset(
              row, get_target_centre(row) +
                       cross_fold_sums
                           .weighted_means[get_sum_index(cross_fold_layout_.slots[row], spread_index, spread_count)]);
        });
      });
    }
    if (!training_.should_fit_all_rows) return;
    const KernelSums same_fold_sums =
        compute_sums(same_fold_layout_, false, decay_rates, scale_progress(on_progress, same_fold_fraction));
    for_each_index(spread_count, [&](std::size_t spread_index) {
      search_.record_predictions(first_point_index + spread_index, kAllRows, {},
                                 combine_fold_sums(same_fold_sums, cross_fold_sums, decay_rates, spread_index));
      search_.results[first_point_index + spread_index].model =
          std::make_shared<GrnnPredictor>(search_.problem, training_.grid[first_point_index + spread_index][0]);
    });
  }

 private:
  /// Tiles that are both the queries and the sources.
  struct TileLayout {
    Tiles tiles;
    std::vector<TileRange> tile_ranges;
    Buffer<std::uint32_t> slots;

    /// Gives each of the next `tile_count` tiles a range that covers exactly these tiles.
    void append_tile_ranges(int tile_count) {
      const int first_tile = static_cast<int>(tile_ranges.size());
      for (int tile = first_tile; tile < first_tile + tile_count; ++tile) {
        tile_ranges.push_back({first_tile, tile_count, tile});
      }
    }
  };

  [[nodiscard]] int get_held_out_fold(std::size_t fold) const {
    return problem_.fold_count > 0 ? static_cast<int>(fold) : kAllRows;
  }
  [[nodiscard]] double get_target_centre(std::size_t row) const {
    return target_centres_[problem_.fold_count > 0 ? problem_.row_folds[row] : 0];
  }

  [[nodiscard]] KernelSums compute_sums(const TileLayout& layout, bool should_skip_query_fold,
                                        std::span<const float> decay_rates, const ProgressCallback& on_progress) const {
    KernelSums sums = operations_.compute_kernel_sums(
        {&layout.tiles, &layout.tiles, layout.tile_ranges, target_centres_, should_skip_query_fold, decay_rates},
        on_progress);
    (*search_.work_counters)[kExponentials] +=
        std::accumulate(sums.visit_counts.begin(), sums.visit_counts.end(), 0.0) * kTileRows * kTileRows;
    return sums;
  }

  /// Returns the final fit's predictions. In the same fold, a row's nearest source is itself, so the cross-fold weights
  /// are rescaled to a nearest distance of 0.
  [[nodiscard]] Buffer<double> combine_fold_sums(const KernelSums& same_fold_sums, const KernelSums& cross_fold_sums,
                                                 std::span<const float> decay_rates, std::size_t spread_index) const {
    Buffer<double> predictions(problem_.get_row_count());
    for_each_row(same_fold_layout_.tiles.rows.size(), [&](std::size_t slot) {
      const std::int32_t row = same_fold_layout_.tiles.rows[slot];
      if (row < 0) return;
      const std::size_t same_fold_index = get_sum_index(slot, spread_index, decay_rates.size());
      double mean = same_fold_sums.weighted_means[same_fold_index];
      if (problem_.fold_count > 0) {
        const std::size_t cross_fold_index =
            get_sum_index(cross_fold_layout_.slots[row], spread_index, decay_rates.size());
        const auto exponent = static_cast<float>(-decay_rates[spread_index] *
                                                 cross_fold_sums.min_squared_distances[cross_fold_layout_.slots[row]]);
        const double weight = cross_fold_sums.weight_sums[cross_fold_index] * std::exp2(exponent);
        mean += (cross_fold_sums.weighted_means[cross_fold_index] - mean) * weight /
                (weight + same_fold_sums.weight_sums[same_fold_index]);
      }
      predictions[row] = get_target_centre(row) + mean;
    });
    return predictions;
  }

  GridSearch& search_;
  const Problem& problem_;
  const TrainingOptions& training_;
  const Operations& operations_;
  std::vector<float> target_centres_;
  TileLayout cross_fold_layout_, same_fold_layout_;
};

std::vector<WorkUnit> plan_work_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                      const Backend& backend) {
  // The scaled features and two sets of tiles; the sums of both passes; row indices, slots and predictions.
  constexpr int kBytesPerValue = 40, kBytesPerRowAndSpread = 16, kBytesPerRow = 96;
  const std::size_t point_count = training.grid.size();
  std::vector<WorkUnit> units;
  for (GridSearch& search : searches) {
    const auto row_count = static_cast<double>(search.problem->get_row_count());
    const double pair_seconds = kSecondsPerPair + kSecondsPerPairAndSpread * static_cast<double>(point_count);
    units.push_back({row_count * row_count * pair_seconds, [&, point_count](const ProgressCallback& on_progress) {
                       SpreadSweep sweep(search, training, *backend.grnn);
                       for (std::size_t first_point_index = 0; first_point_index < point_count;
                            first_point_index += kSpreadsPerPass) {
                         const std::size_t spread_count =
                             std::min<std::size_t>(kSpreadsPerPass, point_count - first_point_index);
                         sweep.run(first_point_index, spread_count,
                                   scale_progress(on_progress, static_cast<double>(spread_count) / point_count));
                       }
                     }});
    WorkUnit& unit = units.back();
    unit.output_slices = {
        {&search, training.get_held_out_folds(*search.problem), {std::from_range, std::views::iota(0UZ, point_count)}}};
    unit.working_bytes = search.problem->get_row_count() * (kBytesPerValue * search.problem->features.feature_count +
                                                            kBytesPerRowAndSpread * point_count + kBytesPerRow);
  }
  return units;
}

std::shared_ptr<const Predictor> load_predictor(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                                const GridPoint& point) {
  return std::make_shared<GrnnPredictor>(GrnnPredictor::load_rows(reader, ranges), point[0], Spreads(), true);
}

}  // namespace

Regressor make_regressor() {
  return {.name = "grnn",
          .hyperparameters = {{.name = "spread",
                               .help = "GRNN: the width of the Gaussian kernel, in features scaled to [-1, 1]",
                               .min_value = kMinSpread,
                               .max_value = kMaxSpread,
                               .is_integer = false,
                               .is_larger_cheaper = true,
                               .get_sweep_defaults = [](int) { return make_arithmetic_sequence(0.01, 0.01, 20); },
                               .train_default = 0.05}},
          .plan_work_units = plan_work_units,
          .load_predictor = load_predictor,
          .tolerance = 2e-4};
}

}  // namespace tropofit::grnn
