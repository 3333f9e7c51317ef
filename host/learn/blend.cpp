// Prediction, serialization and description of a Blend.
#include "learn/blend.hpp"

#include <fmt/format.h>

#include <ranges>

#include "base/parallel.hpp"
#include "learn/registry.hpp"

namespace tropofit {
namespace {

/// The columns of the "axes" array: input index, angular frequency and phase.
constexpr std::size_t kDerivedFeatureColumnCount = 3;

std::string get_member_path(std::size_t member_index) { return fmt::format("members/{}/", member_index); }

bool is_valid_index(double value, std::size_t count) {
  return value >= 0 && value < static_cast<double>(count) && value == std::floor(value);
}

std::vector<DerivedFeature> load_derived_features(const ArchiveGroupReader& reader, std::size_t input_count) {
  const auto values = reader.take_array<double>("axes");
  reader.check_array(!values.empty() && values.size() % kDerivedFeatureColumnCount == 0 &&
                         values.size() <= kDerivedFeatureColumnCount * kMaxFeatures,
                     "axes", "has the wrong size");
  std::vector<DerivedFeature> derived_features;
  for (const auto derived_feature : values | std::views::chunk(kDerivedFeatureColumnCount)) {
    reader.check_array(is_valid_index(derived_feature[0], input_count) && std::abs(derived_feature[1]) < 1e9 &&
                           std::abs(derived_feature[2]) < 1e9,
                       "axes", "has a row with an invalid input index, frequency or phase");
    derived_features.push_back({static_cast<int>(derived_feature[0]), derived_feature[1], derived_feature[2]});
  }
  return derived_features;
}

}  // namespace

bool Blend::is_stored_in(const ArchiveGroupReader& reader) { return reader.has_array("regressors"); }

std::shared_ptr<const Predictor> Blend::load(const ArchiveGroupReader& reader, const std::vector<Range>& ranges,
                                             const GridPoint& /*point*/) {
  const auto blend = std::make_shared<Blend>();
  const auto names = reader.take_array<std::string>("regressors");
  const auto weights = reader.take_finite_array<double>("member_weights", names.size());
  const auto residual_flags = reader.take_array<std::int32_t>("member_residuals", names.size());
  for (const auto& [name, weight, is_residual] : std::views::zip(names, weights, residual_flags)) {
    const ArchiveGroupReader member_reader = reader.get_subgroup(get_member_path(blend->members.size()));
    const Regressor& regressor = find_regressor(name);
    reader.check_array(!regressor.selects_transforms, "regressors", "names a blend, but blends cannot be nested");
    Member& member = blend->members.emplace_back(
        &regressor, load_grid_point(member_reader, regressor),
        FeatureTransform{load_derived_features(member_reader, ranges.size()), is_residual != 0});
    member.ranges = load_ranges(member_reader, member.transform.derived_features.size());
    member.predictor = regressor.load_predictor(member_reader, member.ranges, member.point);
    member.weight = weight;
  }
  const auto baseline = reader.take_finite_array<double>("baseline", 2);
  reader.check_array(is_valid_index(baseline[0], ranges.size()), "baseline", "is not a valid input index");
  blend->baseline_index = static_cast<int>(baseline[0]);
  blend->baseline_weight = baseline[1];
  blend->intercept = reader.take_finite_array<double>("intercept", 1)[0];
  return blend;
}

void Blend::save(const ArchiveGroupWriter& writer) const {
  std::vector<std::string> names;
  std::vector<double> weights;
  std::vector<std::int32_t> residual_flags;
  for (const Member& member : members) {
    const ArchiveGroupWriter member_writer = writer.get_subgroup(get_member_path(names.size()));
    names.emplace_back(member.regressor->name);
    weights.push_back(member.weight);
    residual_flags.push_back(member.transform.is_residual ? 1 : 0);
    std::vector<double> derived_feature_table;
    for (const DerivedFeature& derived_feature : member.transform.derived_features) {
      derived_feature_table.insert(
          derived_feature_table.end(),
          {static_cast<double>(derived_feature.input_index), derived_feature.angular_frequency, derived_feature.phase});
    }
    member_writer.write_array("axes", std::move(derived_feature_table), kDerivedFeatureColumnCount);
    member_writer.write_array("settings", member.point);
    save_ranges(member_writer, member.ranges);
    member.predictor->save(member_writer);
  }
  writer.write_array("regressors", std::move(names));
  writer.write_array("member_weights", std::move(weights));
  writer.write_array("member_residuals", std::move(residual_flags));
  writer.write_array("baseline", std::vector{static_cast<double>(baseline_index), baseline_weight});
  writer.write_array("intercept", std::vector{intercept});
}

Buffer<double> Blend::predict(const Features& queries, const Backend& backend,
                              const ProgressCallback& on_progress) const {
  Buffer<double> sums(queries.row_count);
  for_each_row(queries.row_count, [&](std::size_t row) {
    sums[row] = intercept + baseline_weight * queries.get_row(row)[baseline_index];
  });
  for (const Member& member : members) {
    const Buffer<double> values =
        member.predictor->predict(transform_features(queries, member.transform.derived_features), backend,
                                  scale_progress(on_progress, 1 / static_cast<double>(members.size())));
    for_each_row(queries.row_count, [&](std::size_t row) { sums[row] += member.weight * values[row]; });
  }
  return sums;
}

double Blend::estimate_seconds_per_query() const {
  double seconds = 0;
  for (const Member& member : members) seconds += member.predictor->estimate_seconds_per_query();
  return seconds;
}

std::size_t Blend::estimate_memory_bytes() const {
  std::size_t total_bytes = 0;
  for (const Member& member : members) total_bytes += member.predictor->estimate_memory_bytes();
  return total_bytes;
}

Formula Blend::to_formula() const {
  Formula result{{}, baseline_index, baseline_weight, intercept};
  for (const Member& member : members) {
    formula::Term& term = result.terms.emplace_back(std::move(member.predictor->to_formula().terms[0]));
    term.derived_features = member.transform.derived_features;
    term.weight = member.weight;
  }
  return result;
}

std::string Blend::describe_model(std::span<const std::string> input_names) const {
  std::string text;
  for (const Member& member : members) {
    std::vector<std::string> names;
    names.reserve(member.transform.derived_features.size());
    for (const DerivedFeature& derived_feature : member.transform.derived_features) {
      names.push_back(derived_feature.angular_frequency == 0
                          ? input_names[derived_feature.input_index]
                          : fmt::format("{}({})", derived_feature.phase == 0 ? "sin" : "cos",
                                        input_names[derived_feature.input_index]));
    }
    const std::string settings = describe_settings(get_settings(*member.regressor, member.point));
    text += fmt::format("  {:+.3f} {}{}{}{}{}\n", member.weight, member.regressor->name,
                        member.transform.is_residual ? " of the residual" : "",
                        std::ranges::all_of(member.transform.derived_features,
                                            [](const DerivedFeature& derived_feature) {
                                              return derived_feature.angular_frequency == 0;
                                            })
                            ? ""
                            : " on circular features",
                        settings.empty() ? "" : ": ", settings);
    if (const std::string description = member.predictor->describe_model(names); !description.empty()) {
      text += "       " + description;
    }
  }
  if (baseline_weight != 0) text += fmt::format("  {:+.3f} {}\n", baseline_weight, input_names[baseline_index]);
  if (intercept != 0) text += fmt::format("  {:+.4g}\n", intercept);
  return text;
}

}  // namespace tropofit
