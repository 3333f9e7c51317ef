// Builds the permuted problems, and computes importances from their predictions.
#include "sweep/importance.hpp"

#include <ranges>

#include "base/random.hpp"
#include "learn/inner_folds.hpp"

namespace tropofit {

std::vector<Problem> make_permuted_problems(const Problem& inputs, std::size_t total_row_count) {
  constexpr std::size_t kMaxSampleSize = 6000, kMaxCopiedRowCount = 60'000;
  constexpr int kMaxSampledFoldCount = 10;
  const std::size_t copy_count = inputs.features.feature_count + 1;
  const std::size_t sample_size = std::min({total_row_count, kMaxSampleSize, kMaxCopiedRowCount / copy_count});
  std::size_t remaining_count = (sample_size * inputs.get_row_count() + total_row_count - 1) / total_row_count;
  std::vector<Problem> problems;
  for (int fold = 0; fold < std::min(inputs.fold_count, kMaxSampledFoldCount) && remaining_count > 0; ++fold) {
    const std::uint64_t stream_key = make_stream_key(inputs.seed, RandomStream::kImportance, fold);
    std::vector<std::uint32_t> queries = inputs.get_scored_rows(fold);
    shuffle_items(queries, stream_key);
    queries.resize(std::min(queries.size(), remaining_count));
    remaining_count -= queries.size();

    std::vector<std::uint32_t> rows(std::from_range,
                                    std::views::repeat(std::span(queries), copy_count) | std::views::join);
    rows.append_range(inputs.get_training_rows(fold));
    Problem& problem = problems.emplace_back(make_holdout_problem(inputs.select_rows(rows), fold));
    for (std::size_t row = 0; row < queries.size() * inputs.features.feature_count; ++row) {
      const std::size_t input_index = row / queries.size();
      const std::uint32_t source_row =
          reduce_to_range(draw_random_bits(draw_random_bits(stream_key, 0), row), inputs.get_row_count());
      problem.features.get_row(row)[input_index] = inputs.features.get_row(source_row)[input_index];
    }
  }
  return problems;
}

void ImportanceAccumulator::add_search(const GridSearch& search) {
  const std::size_t query_count = std::ranges::count(search.problem->row_folds, 0) / moments_.size();
  for (auto [copy_index, moments] : std::views::enumerate(moments_)) {
    moments += Moments(std::span(search.results[0].out_of_fold).subspan(copy_index * query_count, query_count),
                       std::span(search.problem->get_observed_target()).subspan(copy_index * query_count, query_count));
  }
}

std::vector<Importance> ImportanceAccumulator::compute_importances() const {
  std::vector<Importance> importances;
  for (const auto& [input, moments] : std::views::zip(inputs_, moments_)) {
    importances.push_back(
        {input, moments.compute_scores().rms, moments.compute_scores().rms - moments_.back().compute_scores().rms});
  }
  return importances;
}

}  // namespace tropofit
