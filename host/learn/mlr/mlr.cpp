// Least squares with an intercept, by blocked QR factorization in float64.
#include "learn/mlr/mlr.hpp"

#include <Eigen/QR>

#include "base/parallel.hpp"

namespace tropofit::mlr {
namespace {

class LinearPredictor final : public Predictor {
 public:
  /// `coefficients` holds a slope for each scaled feature, then the intercept.
  LinearPredictor(std::vector<Range> ranges, std::vector<double> coefficients)
      : ranges_(std::move(ranges)), coefficients_(std::move(coefficients)) {}

  [[nodiscard]] Buffer<double> predict(const Features& queries, const Backend& /*backend*/,
                                       const ProgressCallback& /*on_progress*/) const override {
    Buffer<double> predictions(queries.row_count);
    for_each_row(queries.row_count, [&](std::size_t row) {
      double sum = coefficients_.back();
      for (int feature = 0; feature < queries.feature_count; ++feature) {
        sum += coefficients_[feature] * ranges_[feature].scale_value(queries.get_row(row)[feature]);
      }
      predictions[row] = sum;
    });
    return predictions;
  }

  void save(const ArchiveGroupWriter& writer) const override { writer.write_array("coefficients", coefficients_); }

  [[nodiscard]] Formula to_formula() const override {
    return make_formula(formula::Linear{{coefficients_.begin(), coefficients_.end() - 1}, coefficients_.back()},
                        ranges_);
  }

 private:
  std::vector<Range> ranges_;
  std::vector<double> coefficients_;
};

/// Returns R of the QR factorization of [1 X y - target_centre]. Rows are processed in blocks that fit in the cache.
Eigen::MatrixXd compute_triangular_factor(const Problem& problem, std::span<const std::uint32_t> rows,
                                          double target_centre) {
  constexpr std::size_t kBlockSize = 1024;
  const int feature_count = problem.features.feature_count;
  const int column_count = feature_count + 2;
  Eigen::MatrixXd workspace = Eigen::MatrixXd::Zero(column_count + std::min(kBlockSize, rows.size()), column_count);
  for (std::size_t begin = 0; begin < rows.size(); begin += kBlockSize) {
    Eigen::Index filled_row_count = column_count;
    for (const std::uint32_t row : rows.subspan(begin, std::min(kBlockSize, rows.size() - begin))) {
      workspace(filled_row_count, 0) = 1;
      for (int feature = 0; feature < feature_count; ++feature) {
        workspace(filled_row_count, feature + 1) =
            problem.ranges[feature].scale_value(problem.features.get_row(row)[feature]);
      }
      workspace(filled_row_count++, feature_count + 1) = problem.target[row] - target_centre;
    }
    Eigen::Ref<Eigen::MatrixXd> filled_rows = workspace.topRows(filled_row_count);
    const Eigen::HouseholderQR<Eigen::Ref<Eigen::MatrixXd>> factorization(filled_rows);
    workspace.topRows(column_count).triangularView<Eigen::StrictlyLower>().setZero();
  }
  return workspace.topRows(column_count);
}

/// Returns the slopes, then the intercept. Among the least-squares solutions, returns the one whose slopes have minimum
/// norm.
std::vector<double> solve_least_squares(const Problem& problem, std::span<const std::uint32_t> rows) {
  // Columns that are dependent to float32 precision are treated as collinear, since they differ only by rounding.
  constexpr double kRankTolerance = 1e-6;
  const int feature_count = problem.features.feature_count;
  const double target_centre = compute_range(problem.target, rows).get_midpoint();
  const Eigen::MatrixXd factor = compute_triangular_factor(problem, rows, target_centre);
  const Eigen::MatrixXd centred_factor = factor.block(1, 1, feature_count, feature_count);

  Eigen::VectorXd slopes = Eigen::VectorXd::Zero(feature_count);
  // If every feature is constant in `rows`, `centred_factor` contains only rounding errors.
  if (centred_factor.norm() > 1e-12 * std::abs(factor(0, 0))) {
    Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> decomposition;
    decomposition.setThreshold(kRankTolerance);
    slopes = decomposition.compute(centred_factor).solve(factor.col(feature_count + 1).segment(1, feature_count));
  }
  std::vector<double> coefficients(slopes.begin(), slopes.end());
  const double slope_contribution = factor.row(0).segment(1, feature_count).dot(slopes);
  coefficients.push_back(target_centre + (factor(0, feature_count + 1) - slope_contribution) / factor(0, 0));
  return coefficients;
}

void fit_linear_model(GridSearch& search, int held_out_fold, const Backend& backend) {
  const Problem& problem = *search.problem;
  const auto model = std::make_shared<LinearPredictor>(
      problem.ranges, solve_least_squares(problem, problem.get_training_rows(held_out_fold)));
  const std::vector<std::uint32_t> rows = problem.get_scored_rows(held_out_fold);
  search.record_predictions(0, held_out_fold, rows,
                            model->predict(problem.features.select_rows(rows), backend, ignore_progress));
  if (held_out_fold == kAllRows) search.results[0].model = model;
}

std::vector<WorkUnit> plan_work_units(std::span<GridSearch> searches, const TrainingOptions& training,
                                      const Backend& backend) {
  constexpr double kSecondsPerValue = 5e-9;
  constexpr int kBytesPerRow = 8, kBytesPerQueryValue = sizeof(double), kBytesPerQuery = 24;
  std::vector<WorkUnit> units;
  for (GridSearch& search : searches) {
    for (const int held_out_fold : training.get_held_out_folds(*search.problem)) {
      units.push_back({kSecondsPerValue * static_cast<double>(search.problem->features.values.size()),
                       [&search, &backend, held_out_fold](const ProgressCallback&) {
                         fit_linear_model(search, held_out_fold, backend);
                       },
                       {{&search, {held_out_fold}, {0}}},
                       kBytesPerRow * search.problem->get_row_count() +
                           search.problem->estimate_scored_row_count(held_out_fold) *
                               (kBytesPerQueryValue * search.problem->features.feature_count + kBytesPerQuery)});
    }
  }
  return units;
}

std::shared_ptr<const Predictor> load_predictor(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                                const GridPoint& /*point*/) {
  return std::make_shared<LinearPredictor>(ranges, reader.take_finite_array<double>("coefficients", ranges.size() + 1));
}

}  // namespace

Regressor make_regressor() { return {"mlr", {}, plan_work_units, load_predictor}; }

}  // namespace tropofit::mlr
