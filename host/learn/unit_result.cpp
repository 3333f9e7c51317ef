// Serializes each output slice as a flat array of values, its stop reasons and its final model.
#include "learn/unit_result.hpp"

#include <array>
#include <bit>
#include <ranges>

namespace tropofit {
namespace {

using MomentArray = std::array<double, sizeof(Moments) / sizeof(double)>;

std::string get_slice_path(std::size_t slice_index) { return std::to_string(slice_index) + '/'; }

void save_slice(const OutputSlice& slice, const ArchiveGroupWriter& writer) {
  std::vector<double> values;
  std::vector<std::string> stop_reasons;
  constexpr std::size_t kExtraValuesPerPoint = 64;  // Capacity for the moments and the fit records.
  values.reserve(slice.held_out_folds.size() > 1
                     ? (slice.search->problem->get_row_count() + kExtraValuesPerPoint) * slice.point_indices.size()
                     : 0);
  for (const int held_out_fold : slice.held_out_folds) {
    const auto rows = held_out_fold == kAllRows ? std::vector<std::uint32_t>()
                                                : slice.search->problem->get_scored_rows(held_out_fold);
    for (const std::size_t point_index : slice.point_indices) {
      GridPointResult& result = slice.search->results[point_index];
      for (const std::uint32_t row : rows) values.push_back(result.out_of_fold[row]);
      if (held_out_fold == kAllRows) values.append_range(std::bit_cast<MomentArray>(result.fit_moments));
      if (result.fit_records.empty()) continue;
      const FitRecord& record = result.get_fit_record(held_out_fold);
      values.insert(values.end(),
                    {static_cast<double>(record.iteration_count), static_cast<double>(record.solve_count)});
      stop_reasons.push_back(record.stop_reason);
    }
    if (held_out_fold == kAllRows) slice.search->results[slice.point_indices.back()].model->save(writer);
  }
  writer.write_array("yield", std::move(values));
  writer.write_array("stops", std::move(stop_reasons));
}

void load_slice(const OutputSlice& slice, const Regressor& regressor, const TrainingOptions& training,
                const ArchiveGroupReader& reader) {
  const Problem& problem = *slice.search->problem;
  const auto values = reader.take_array<double>("yield");
  const auto stop_reasons = reader.take_array<std::string>(
      "stops", regressor.is_iterative ? slice.held_out_folds.size() * slice.point_indices.size() : 0);
  auto stop_reason = stop_reasons.begin();
  auto read_value = [&, position = values.begin()]() mutable {
    if (position == values.end()) reader.check_array(false, "yield", "is too short");
    return *position++;
  };
  for (const int held_out_fold : slice.held_out_folds) {
    const auto rows = held_out_fold == kAllRows ? std::vector<std::uint32_t>() : problem.get_scored_rows(held_out_fold);
    const auto model = held_out_fold == kAllRows
                           ? regressor.load_predictor(reader, problem.ranges, training.grid[slice.point_indices.back()])
                           : nullptr;
    for (const std::size_t point_index : slice.point_indices) {
      GridPointResult& result = slice.search->results[point_index];
      for (const std::uint32_t row : rows) result.out_of_fold[row] = read_value();
      if (model) {
        MomentArray moments{};
        for (double& moment : moments) moment = read_value();
        result.fit_moments = std::bit_cast<Moments>(moments);
        result.model =
            point_index == slice.point_indices.back() ? model : model->make_for_grid_point(training.grid[point_index]);
      }
      if (regressor.is_iterative) {
        result.get_fit_record(held_out_fold) = {static_cast<int>(read_value()), static_cast<int>(read_value()),
                                                *stop_reason++};
      }
    }
  }
}

}  // namespace

void save_unit_result(std::span<const OutputSlice> output_slices, Archive& archive) {
  for (const auto& [slice_index, slice] : std::views::enumerate(output_slices)) {
    save_slice(slice, {archive, get_slice_path(slice_index)});
  }
}

void load_unit_result(std::span<const OutputSlice> output_slices, const Regressor& regressor,
                      const TrainingOptions& training, Archive& archive) {
  for (const auto& [slice_index, slice] : std::views::enumerate(output_slices)) {
    load_slice(slice, regressor, training, {archive, get_slice_path(slice_index)});
  }
}

}  // namespace tropofit
