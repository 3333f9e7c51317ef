// Compares a device's predictions with the CPU's on a small synthetic problem.
#include "runtime/self_test.hpp"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <ranges>

#include "base/random.hpp"
#include "cpu/backend.hpp"
#include "learn/registry.hpp"
#include "learn/sequential_fit.hpp"

namespace tropofit {
namespace {

struct SelfTestCase {
  std::string_view regressor_name;
  Settings settings;  ///< Other hyperparameters take their first default.
  double tolerance;   ///< The maximum absolute difference of a prediction. The target's STD is about 1.
};

/// The problem is large enough for both histogram and exact tree splits, and for several GRNN tiles.
std::shared_ptr<const Problem> make_self_test_problem() {
  constexpr std::size_t kRowCount = 136;
  constexpr int kFeatureCount = 2;
  const auto problem = std::make_shared<Problem>(Features(kRowCount, kFeatureCount));
  for (auto [index, value] : std::views::enumerate(problem->features.values)) value = draw_signed_uniform(1, index);
  for (std::size_t row = 0; row < kRowCount; ++row) {
    const double* features = problem->features.get_row(row);
    problem->target.push_back(std::sin(2 * features[0]) + features[1] + 0.1 * draw_signed_uniform(2, row));
    problem->row_folds.push_back(row % 8 == 0 ? 0 : 1);
  }
  problem->ranges = compute_feature_ranges(problem->features);
  problem->fold_count = 2;
  return problem;
}

std::vector<double> predict_first_fold(const SelfTestCase& test_case, const std::shared_ptr<const Problem>& problem,
                                       const Backend& backend) {
  const Regressor& regressor = find_regressor(test_case.regressor_name);
  const GridPoint point = make_grid_point(regressor, test_case.settings, problem->features.feature_count);
  const TrainingOptions training{
      .grid = {point}, .max_epochs = 1, .patience = 0, .should_fit_all_rows = false, .max_fold_count = 1};
  return select_values(fit_sequentially(regressor, problem, training, backend, ignore_progress)[0].out_of_fold,
                       problem->get_scored_rows(0));
}

}  // namespace

void run_self_test(const Backend& backend) {
  // The network's tolerance covers one step whose J'J is summed in half precision.
  const std::vector<SelfTestCase> test_cases{{"grnn", {{"spread", 0.2}}, 1e-4},
                                             {"bpnn", {{"hidden", 2}}, 1e-2},
                                             {"rf", {{"trees", 1}}, 0},
                                             {"et", {{"trees", 1}}, 0},
                                             {"gbt", {{"rounds", 2}, {"depth", 2}}, 0}};
  const auto problem = make_self_test_problem();
  // One thread suffices, and the caller may be outside the arena that enforces --threads.
  tbb::task_arena(1).execute([&] {
    for (const SelfTestCase& test_case : test_cases) {
      const std::vector<double> expected = predict_first_fold(test_case, problem, cpu::get_backend());
      try {
        for (const auto [actual, reference] :
             std::views::zip(predict_first_fold(test_case, problem, backend), expected)) {
          if (std::abs(actual - reference) <= test_case.tolerance) continue;
          throw Error(fmt::format("the prediction {} differs from the CPU's {} by more than the tolerance {}", actual,
                                  reference, test_case.tolerance));
        }
      } catch (const Error& error) {
        throw Error(fmt::format("{} ({}) failed the self-test of {}: {}", backend.name, backend.hardware,
                                test_case.regressor_name, error.what()));
      }
    }
  });
}

}  // namespace tropofit
