// The training data of a table: its valid rows, partitioned into groups and folds.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/model_data.hpp"
#include "preprocess/row_filter.hpp"
#include "sweep/folds.hpp"
#include "sweep/training_columns.hpp"

namespace tropofit {

struct Group {
  std::string label;                ///< "all" if the table is not grouped.
  std::vector<std::uint32_t> rows;  ///< Row indices in the table, ascending.
  std::vector<std::int64_t> fold_numbers;
  /// The stations and days of `rows`, from `make_training_keys`. Empty for a hold-out kind that the sweep's folds
  /// already use.
  std::array<std::vector<std::string>, kHoldoutKinds.size()> training_keys;
};

/// The training data of one regressor.
struct TrainingSet {
  using Problems = std::vector<std::shared_ptr<const Problem>>;

  Schema schema;                              ///< `schema.features` lists the model's inputs.
  Problems inputs;                            ///< One problem per group, before the transform.
  std::optional<FeatureTransform> transform;  ///< std::nullopt if the regressor trains on `inputs` directly.
  Problems problems;                          ///< `inputs` after the transform.
};

/// Keeps a reference to the table, which must outlive the dataset.
class Dataset {
 public:
  Dataset(const Table& table, const ColumnOptions& options, bool should_cross_validate, const Observer& observer);

  [[nodiscard]] DatasetProperties get_properties() const;
  /// Returns the training set of `regressor`, which is created on first use and cached.
  const TrainingSet& get_training_set(const Regressor& regressor);

  ColumnLoader columns;
  Schema schema;
  RowFilter filter;
  std::vector<std::uint32_t> outlier_rows;
  const Column* target = nullptr;
  std::vector<const Column*> baselines;
  std::vector<Group> groups;
  TrainingSet::Problems problems;  ///< One problem per group, with the features and the target of the options.

 private:
  /// Loads the columns, and describes them in `schema`.
  TrainingColumns load_columns(const ColumnOptions& options);
  /// Drops the rows that are outside the period or have a missing or impossible value.
  void filter_rows(const ColumnOptions& options, const TrainingColumns& loaded_columns);
  /// Returns the features with their longitudes wrapped, and records the start of each longitude range in `schema`.
  std::vector<const Column*> wrap_longitude_features(const TrainingColumns& loaded_columns);
  /// Creates each group's problem, which is null if the group is too small for its folds.
  void make_problems(const ColumnOptions& options, const FoldAssigner& fold_assigner,
                     std::span<const Column* const> features);
  [[nodiscard]] TrainingSet make_training_set(bool has_baseline_input, bool has_transform) const;

  std::optional<int> fold_count_;  ///< std::nullopt without cross-validation.
  std::vector<double> periods_;    ///< One entry per feature; 0 if it is not periodic.
  std::vector<DerivedFeature> derived_features_;
  QuantityColumn first_baseline_{};
  std::string baseline_source_unit_;  ///< See `TrainingColumns::baseline_source_unit`.
  bool is_residual_, is_circular_;
  std::map<std::pair<bool, bool>, TrainingSet> training_sets_;
};

/// Estimates the bytes per row of a `Dataset` and its results, excluding the table and the grid's predictions.
inline std::size_t estimate_training_bytes_per_row(std::size_t feature_count) {
  // Allows for the target and the row's entries in the index, fold and block arrays.
  constexpr std::size_t kFixedBytesPerRow = 72;
  return sizeof(double) * feature_count + kFixedBytesPerRow;
}

inline constexpr const char* kMemoryRemedy = "Increase --memory, or use fewer rows or models, or a smaller grid";

/// Returns the columns that `Dataset` reads from a table.
ColumnRequirements get_training_requirements(const ColumnOptions& options, const ColumnResolver& resolver);

}  // namespace tropofit
