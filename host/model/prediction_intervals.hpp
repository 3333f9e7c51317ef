// Prediction intervals for one group model.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/error_model.hpp"
#include "model/holdout_kinds.hpp"
#include "preprocess/column_resolver.hpp"
#include "tropofit/model.hpp"

namespace tropofit {

/// One entry per element of `kHoldoutKinds`. An entry is empty if the table lacks the corresponding column.
using HoldoutKeys = std::array<GroupKeys, kHoldoutKinds.size()>;

/// Adds the columns that `get_holdout_keys` reads to `requirements`, as optional columns.
void add_holdout_requirements(const ColumnResolver& resolver, ColumnRequirements& requirements);
GroupKeys get_holdout_keys(const ColumnLoader& columns, std::size_t holdout_index);

/// Normalises and sorts station names or days, for `HoldoutErrors::training_keys`.
std::vector<std::string> make_training_keys(std::vector<std::string> labels);

struct PredictionIntervals {
  struct HoldoutErrors {
    /// The stations or days of the training rows, from `make_training_keys`. Empty if unknown.
    std::vector<std::string> training_keys;
    std::optional<ErrorModel> error_model;
  };

  std::optional<ErrorModel> error_model;  ///< Estimated with the sweep's cross-validation folds.
  std::array<HoldoutErrors, kHoldoutKinds.size()> holdouts;
  /// The fraction of rows dropped as outliers. They are assumed to lie outside every interval.
  double outlier_fraction = 0;

  static PredictionIntervals load(const ArchiveGroupReader& reader, const std::vector<Range>& ranges);
  void save(const ArchiveGroupWriter& writer) const;
  [[nodiscard]] std::size_t estimate_bytes() const;

  /// Sets the bounds of `rows`, whose inputs are `queries`, in `prediction` and updates its row counts. Each row gets
  /// the widest applicable interval. A row with a missing station or time is treated as unseen in training.
  void compute_bounds(const Features& queries, std::span<const std::uint32_t> rows, const HoldoutKeys& keys,
                      double level, Prediction& prediction) const;
};

}  // namespace tropofit
