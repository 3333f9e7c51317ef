// The BPNN's predictor, and the planning and execution of its fits in batches.
#include "learn/bpnn/bpnn.hpp"

#include <fmt/format.h>

#include <ranges>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "learn/bpnn/marquardt.hpp"
#include "learn/bpnn/rows.hpp"

namespace tropofit::bpnn {
namespace {

/// Single-core time for one neuron on one row, and for one multiply-add in J'J.
constexpr double kSecondsPerActivation = 2.5e-10, kSecondsPerProduct = 1.2e-11;
/// The time of an iterative solve per entry of J, in multiply-adds of J'J.
constexpr double kIterativeProductsPerEntry = 100;

class NetworkPredictor final : public Predictor {
 public:
  NetworkPredictor(std::vector<Range> ranges, Range target_range, int hidden_count, std::vector<float> weights)
      : ranges_(std::move(ranges)),
        target_range_(target_range),
        shape_{static_cast<int>(ranges_.size()), hidden_count},
        weights_(std::move(weights)) {}

  [[nodiscard]] Buffer<double> predict(const Features& queries, const Backend& backend,
                                       const ProgressCallback& /*on_progress*/) const override {
    return predict_scaled_rows(scale_rows(queries, ranges_, {make_indices(queries.row_count), 0}, {}, {}), backend);
  }

  [[nodiscard]] Buffer<double> predict_scaled_rows(const ScaledRows& rows, const Backend& backend) const {
    const Buffer<float> outputs = backend.bpnn->compute_outputs(shape_, weights_, rows);
    Buffer<double> predictions(rows.row_count);
    for_each_row(rows.row_count, [&](std::size_t row) {
      predictions[row] = target_range_.get_midpoint() + target_range_.get_half_width() * outputs[row];
    });
    return predictions;
  }

  [[nodiscard]] double estimate_seconds_per_query() const override {
    return kSecondsPerActivation * shape_.neuron_count;
  }

  void save(const ArchiveGroupWriter& writer) const override {
    writer.write_array("weights", weights_);
    writer.write_array("target_range", std::vector{target_range_.low, target_range_.high});
  }

  [[nodiscard]] Formula to_formula() const override {
    const auto biases_begin = weights_.begin() + shape_.get_input_weight_index(shape_.feature_count, 0);
    const auto output_weights_begin = weights_.begin() + shape_.get_output_weight_index(0);
    formula::Network network{
        {weights_.begin(), biases_begin},
        {biases_begin, output_weights_begin},
        {output_weights_begin, output_weights_begin + shape_.neuron_count},
        target_range_.get_midpoint() + target_range_.get_half_width() * weights_[shape_.get_output_bias_index()]};
    for (double& weight : network.output_weights) weight *= target_range_.get_half_width();
    return make_formula(std::move(network), ranges_);
  }

 private:
  std::vector<Range> ranges_;
  Range target_range_;
  Shape shape_;
  std::vector<float> weights_;
};

/// The prepared rows of one fit. They do not depend on the hidden layer's size.
struct FitRows {
  Range target_range;
  std::size_t training_row_count;
  bool has_validation_rows;
  std::unique_ptr<LoadedRows> loaded_rows;
  std::vector<std::uint32_t> scored_rows;
  ScaledRows queries;  ///< The scaled features of `scored_rows`.
};

FitRows prepare_fit_rows(const Problem& problem, int held_out_fold, const TrainingOptions& training,
                         const Operations& operations) {
  const RowOrder order = order_rows(problem, held_out_fold, training.patience > 0);
  const Range target_range = compute_range(problem.target, order.rows);
  RowOrder scored_order{problem.get_scored_rows(held_out_fold), 0};
  ScaledRows queries = scale_rows(problem.features, problem.ranges, scored_order, {}, {});
  return {target_range,
          order.training_row_count,
          order.training_row_count < order.rows.size(),
          operations.load_rows(scale_rows(problem.features, problem.ranges, order, problem.target, target_range)),
          std::move(scored_order.rows),
          std::move(queries)};
}

struct Fit {
  GridSearch* search;
  int held_out_fold;
  std::shared_ptr<Lazy<FitRows>> rows;
};

void add_work_counts(Shape shape, const MarquardtState& state, SolverFlops solver_flops, WorkCounters& work_counters) {
  const double row_count = state.training_row_count;
  work_counters[kMatrixFlops] += solver_flops.matrix_flops;
  work_counters[kVectorFlops] +=
      solver_flops.vector_flops + state.solve_count * 4 * row_count * shape.get_weight_count();
  work_counters[kExponentials] += state.solve_count * row_count * shape.neuron_count;
}

void run_batch(std::span<const Fit> fits, std::size_t point_index, Shape shape, const TrainingOptions& training,
               const Backend& backend, const ProgressCallback& on_progress) {
  std::vector<NetworkStart> networks(fits.size());
  for_each_index(fits.size(), [&](std::size_t index) {
    const Fit& fit = fits[index];
    const FitRows& rows = fit.rows->get();
    const std::uint64_t key = make_stream_key(fit.search->problem->seed, RandomStream::kWeights, fit.held_out_fold);
    networks[index] = {rows.loaded_rows.get(),
                       make_nguyen_widrow_weights(shape, draw_random_bits(key, shape.neuron_count)),
                       make_initial_state(shape, rows.training_row_count, rows.has_validation_rows, training)};
  });

  std::unique_ptr<Batch> batch = backend.bpnn->make_batch(shape, networks);
  const std::vector<MarquardtState> states = train_batch(*batch, training, on_progress);
  std::vector<NetworkVectors> vectors = batch->get_vectors();
  for (const auto& [index, state] : std::views::enumerate(states)) {
    add_work_counts(shape, state, batch->count_solver_flops(index, shape, state), *fits[index].search->work_counters);
  }
  batch.reset();

  for_each_index(fits.size(), [&](std::size_t index) {
    const auto& [search, held_out_fold, lazy_rows] = fits[index];
    const FitRows& rows = lazy_rows->get();
    const auto model = std::make_shared<NetworkPredictor>(search->problem->ranges, rows.target_range,
                                                          shape.neuron_count, std::move(vectors[index].best_weights));
    search->record_predictions(point_index, held_out_fold, rows.scored_rows,
                               model->predict_scaled_rows(rows.queries, backend));
    GridPointResult& result = search->results[point_index];
    result.get_fit_record(held_out_fold) = make_fit_record(states[index]);
    if (held_out_fold == kAllRows) result.model = model;
  });
}

void run_unit(std::span<const Fit> fits, std::size_t point_index, Shape shape, const TrainingOptions& training,
              const Backend& backend, const ProgressCallback& on_progress) {
  for (const auto batch : fits | std::views::chunk(backend.bpnn->get_batch_size(shape))) {
    const double fraction = static_cast<double>(batch.size()) / static_cast<double>(fits.size());
    run_batch(batch, point_index, shape, training, backend, scale_progress(on_progress, fraction));
  }
}

double estimate_fit_seconds(const Problem& problem, Shape shape, const TrainingOptions& training) {
  const double weight_count = shape.get_weight_count();
  const auto sample_row_count = static_cast<double>(get_sample_row_count(shape, problem.get_row_count()));
  const double activation_count = static_cast<double>(problem.get_row_count()) * (shape.neuron_count + 2);
  double product_count = weight_count * weight_count * (sample_row_count + weight_count) / 2;
  if (sample_row_count < weight_count) {
    product_count = sample_row_count * sample_row_count * (shape.neuron_count + sample_row_count / 2);
  } else if (weight_count >= kMinIterativeWeightCount) {
    product_count = kIterativeProductsPerEntry * weight_count * sample_row_count;
  }
  return estimate_iteration_count(training) *
         (kSecondsPerActivation * activation_count + kSecondsPerProduct * product_count);
}

Shape make_checked_shape(int feature_count, double hidden_count) {
  const Shape shape{feature_count, static_cast<int>(hidden_count)};
  if (shape.get_weight_count() > kMaxWeightCount) {
    throw InputError(fmt::format(
        "--hidden {} with {} features gives {} weights, and the limit is {}. Choose at most {}", hidden_count,
        feature_count, shape.get_weight_count(), kMaxWeightCount, (kMaxWeightCount - 1) / (feature_count + 2)));
  }
  return shape;
}

std::size_t estimate_row_bytes(const Fit& fit) {
  const Problem& problem = *fit.search->problem;
  return sizeof(float) * problem.get_row_count() * (problem.features.feature_count + 1);
}

// Each fit has a shuffled copy of the rows. All grid points share these copies if they total at most kMaxSharedBytes.
std::vector<WorkUnit> plan_work_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                      const Backend& backend) {
  constexpr std::size_t kMaxSharedBytes = std::size_t{1} << 28, kMaxBatchBytes = std::size_t{1} << 30;
  // A fit's scaled rows exist twice while they are loaded. Each scored row has an index, outputs and a prediction.
  constexpr std::size_t kRowCopyCount = 2, kBytesPerScoredRow = 32;
  // J'J, its factor and their workspace.
  constexpr std::size_t kBytesPerMatrixEntry = 16;
  // The shared copies also hold their scored rows, which add about 1/8.
  constexpr std::size_t kScoredRowDivisor = 8;
  std::vector<Fit> fits;
  std::size_t total_bytes = 0;
  std::size_t max_fit_bytes = 0;
  for (GridSearch& search : searches) {
    const std::vector<int> held_out_folds = training.get_held_out_folds(*search.problem);
    for (GridPointResult& result : search.results) result.fit_records.resize(held_out_folds.size());
    for (const int held_out_fold : held_out_folds) {
      total_bytes += estimate_row_bytes(fits.emplace_back(&search, held_out_fold));
      max_fit_bytes = std::max(max_fit_bytes, estimate_row_bytes(fits.back()));
    }
  }
  const bool is_shared = training.grid.size() > 1 && total_bytes <= kMaxSharedBytes;
  std::vector<WorkUnit> units;
  for (std::size_t point_index = 0; point_index < training.grid.size(); ++point_index) {
    for (Fit& fit : fits) {
      if (point_index > 0 && is_shared) break;
      fit.rows = std::make_shared<Lazy<FitRows>>(
          [&training, &backend, search = fit.search, held_out_fold = fit.held_out_fold] {
            return prepare_fit_rows(*search->problem, held_out_fold, training, *backend.bpnn);
          });
    }
    const Shape shape = make_checked_shape(searches[0].problem->features.feature_count, training.grid[point_index][0]);
    const auto max_batch_size =
        std::clamp<std::size_t>(kMaxBatchBytes / max_fit_bytes, 1, backend.bpnn->get_unit_size(shape));
    const std::size_t batch_count = ceil_divide(fits.size(), static_cast<int>(max_batch_size));
    for (std::size_t index = 0; index < batch_count; ++index) {
      const std::vector batch(fits.begin() + index * fits.size() / batch_count,
                              fits.begin() + (index + 1) * fits.size() / batch_count);
      WorkUnit& unit =
          units.emplace_back(0, [&training, &backend, batch, point_index, shape](const ProgressCallback& on_progress) {
            run_unit(batch, point_index, shape, training, backend, on_progress);
          });
      for (const Fit& fit : batch) {
        unit.estimated_seconds += estimate_fit_seconds(*fit.search->problem, shape, training);
        unit.iteration_count += estimate_iteration_count(training);
        // The CPU stores the activations of the sampled rows.
        unit.working_bytes += sizeof(float) * shape.neuron_count *
                              get_sample_row_count(shape, fit.search->problem->get_row_count()) / batch.size();
        unit.output_slices.push_back({fit.search, {fit.held_out_fold}, {point_index}});
        unit.working_bytes += kRowCopyCount * estimate_row_bytes(fit) +
                              kBytesPerScoredRow * fit.search->problem->estimate_scored_row_count(fit.held_out_fold);
      }
      unit.working_bytes += kBytesPerMatrixEntry * shape.get_weight_count() * shape.get_weight_count();
      unit.retained_bytes = units.size() == 1 && is_shared ? total_bytes + total_bytes / kScoredRowDivisor : 0;
    }
  }
  return units;
}

std::shared_ptr<const Predictor> load_predictor(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                                const GridPoint& point) {
  const Shape shape = make_checked_shape(static_cast<int>(ranges.size()), point[0]);
  const auto target_range = reader.take_finite_array<double>("target_range", 2);
  return std::make_shared<NetworkPredictor>(ranges, Range{target_range[0], target_range[1]}, shape.neuron_count,
                                            reader.take_finite_array<float>("weights", shape.get_weight_count()));
}

}  // namespace

Regressor make_regressor() {
  return {"bpnn",
          {{.name = "hidden",
            .help = "BPNN: the number of hidden neurons",
            .min_value = 1,
            .max_value = 2048,
            .is_integer = true,
            .is_larger_cheaper = false,
            .get_sweep_defaults =
                [](int feature_count) {
                  std::vector<double> sizes;
                  for (int size = 2; size <= 256 && Shape{feature_count, size}.get_weight_count() <= kMaxWeightCount;
                       size *= 2) {
                    sizes.push_back(size);
                  }
                  return sizes;
                },
            .train_default = 32}},
          plan_work_units,
          load_predictor,
          true};
}

}  // namespace tropofit::bpnn
