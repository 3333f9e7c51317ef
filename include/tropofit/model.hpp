// Trained models, their files and their predictions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tropofit/options.hpp"
#include "tropofit/table.hpp"

namespace tropofit {

struct ModelData;

/// The bits of `Prediction::flags`. `Model::predict` never sets the last three: `kFlagAboveLimit` occurs only in the
/// maps of `calibrate`, and the other two are reserved.
enum PredictionFlag : std::uint8_t {
  kFlagMissingInput = 1,  ///< An input is missing. The prediction is NaN.
  /// An input is physically impossible or, together with `kFlagExtrapolated`, lies outside its training range by more
  /// than ten times the width of that range. The prediction is NaN.
  kFlagInvalidInput = 2,
  /// An input lies outside its training range. The bounds are NaN, unless that input is a time, a position or a
  /// constant.
  kFlagExtrapolated = 4,
  kFlagClamped = 8,   ///< The prediction was raised to the target's minimum.
  kFlagNoModel = 16,  ///< The row's group has no model. The prediction is NaN.
  kFlagWorseThanBaseline = 32,
  kFlagAboveLimit = 64,
  kFlagUnseenClass = 128
};

/// The name of each bit, from the lowest.
inline constexpr std::array<std::string_view, 8> kPredictionFlagNames{
    "missing_input", "invalid_input",       "extrapolated", "clamped",
    "no_model",      "worse_than_baseline", "above_limit",  "unseen_class"};

/// Joins the names of the set bits with "+". Returns an empty string for 0.
std::string format_prediction_flags(std::uint8_t flags);

struct Prediction {
  std::vector<double> values;            ///< One entry per row of the table.
  std::size_t missing = 0;               ///< Rows that are NaN because an input is missing.
  std::size_t without_model = 0;         ///< Rows that are NaN because their group has no model.
  std::size_t outside_ranges = 0;        ///< Rows predicted although a feature lies outside its training range.
  std::size_t outside_period = 0;        ///< Rows predicted although their time is outside the training period.
  std::vector<std::uint8_t> is_outside;  ///< One entry per row: 1 if the row is counted in `outside_ranges`.
  std::vector<double> lower, upper;      ///< One interval bound per row, if `Options::interval` is set.
  std::size_t without_interval = 0;      ///< Rows whose bounds are NaN because their model has too few residuals.
  std::size_t unchecked = 0;             ///< Rows at unseen stations or days for which the sweep ran no hold-out.
  std::vector<std::uint8_t> flags;       ///< One `PredictionFlag` bit mask per row; 0 if no flag applies.
  std::size_t impossible = 0;            ///< Rows that are NaN because an input is physically impossible.
  /// Rows that are NaN because an input is outside its training range by more than ten times that range's width.
  std::size_t far_outside_ranges = 0;
  std::size_t clamped = 0;            ///< Rows whose prediction was raised to the target's minimum.
  std::size_t interval_withheld = 0;  ///< Rows whose bounds are NaN because they are extrapolated.
};

/// A regressor trained at its selected hyperparameters, with one model per group. Immutable; copies share the data.
class Model {
 public:
  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  static Model load(const std::filesystem::path& path);
  /// Returns true if `path` is a model file rather than a table.
  static bool is_model_file(const std::filesystem::path& path);
  /// Writes the model file atomically, replacing any existing file.
  void save(const std::filesystem::path& path) const;

  [[nodiscard]] std::string regressor() const;  ///< Such as "grnn", "rf" or "best".
  /// Returns the training features, followed by the baseline if the model needs it and it is not already a feature.
  [[nodiscard]] const std::vector<std::string>& features() const;
  [[nodiscard]] const std::vector<std::string>& units() const;  ///< One unit per feature.
  [[nodiscard]] const std::string& group_by() const;            ///< The grouping key; empty if the model is ungrouped.
  [[nodiscard]] const std::string& target() const;
  [[nodiscard]] const std::string& target_units() const;
  /// Returns a human-readable description of the columns, ranges, hyperparameters and scores.
  [[nodiscard]] std::string describe() const;

  /// Returns read options that select the columns in `names` that `predict` needs.
  [[nodiscard]] ReadOptions inputs_among(std::vector<std::string> names, const Options& options = {}) const;
  /// Predicts each row of `table`. Input columns are matched by name.
  [[nodiscard]] Prediction predict(const Table& table, const Options& options = {},
                                   const Observer& observer = {}) const;

  /// Copies the table `source`, which may exceed memory, to `output` and adds the columns "prediction" and "flag", and
  /// "lower" and "upper" if `Options::interval` is set. Returns the row count.
  std::size_t predict_file(const std::string& source, const std::filesystem::path& output, const Options& options = {},
                           const Observer& observer = {}) const;

  [[nodiscard]] const ModelData& data() const { return *data_; }  ///< For internal use only.

 private:
  std::shared_ptr<const ModelData> data_;
};

}  // namespace tropofit
