// The data of a report's figures, aggregated so that its size does not depend on the row count.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "preprocess/column_resolver.hpp"
#include "report/histograms.hpp"

namespace tropofit {

class FigureData {
 public:
  static constexpr int kFormat = 1;

  /// Adds the station and position columns to `requirements`, as optional columns.
  static void add_column_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements);

  /// `names` has one entry per series: the baselines and the models.
  explicit FigureData(std::vector<std::string> names) : names_(std::move(names)) {}

  /// Accumulates `rows` of a table or of its next block. `estimates` is indexed as [series][index in `rows`].
  void add_rows(const ColumnLoader& columns, const Column& target, std::span<const std::uint32_t> rows,
                std::span<const std::span<const double>> estimates);

  /// Returns the contents of figures.json for the series in `names`.
  [[nodiscard]] Json to_json(std::span<const std::string> names) const;

 private:
  static constexpr std::size_t kMaxLocationCount = 2500;

  void add_to_day_bins(double seconds, std::span<const double> errors);

  std::vector<std::string> names_;
  std::string target_column_, target_units_, height_units_;
  report::DensityHistogram density_histogram_;
  report::ErrorHistogram errors_by_target_, errors_by_height_;
  report::Bins days_, months_, hemispheres_;
  int log2_days_per_bin_ = 0;
  report::SpatialBins locations_{kMaxLocationCount};
};

}  // namespace tropofit
