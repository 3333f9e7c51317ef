// Saves and loads model files. docs/files.md specifies the layout.
#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "base/file_io.hpp"
#include "learn/blend.hpp"
#include "learn/registry.hpp"
#include "model/input_limits.hpp"
#include "model/model_data.hpp"
#include "model/packed_arrays.hpp"
#include "preprocess/station_names.hpp"
#include "table/archive.hpp"

namespace tropofit {
namespace {

constexpr const char* kVersionAttribute = "tropofit_model_format";
/// The format version that is written. All earlier versions can be read.
constexpr std::int64_t kFormatVersion = 3;
constexpr std::size_t kScoreCount = 5;

/// "{}" is replaced by the index of a group model.
constexpr std::string_view kGroupModelPath = "parts/{}/", kErrorsPath = "errors/{}/";

void save_scores(const ArchiveGroupWriter& writer, const ModelScores& scores) {
  std::vector<double> values;
  for (const Scores& split_scores : {scores.cv, scores.fit}) {
    values.insert(values.end(), {static_cast<double>(split_scores.n), split_scores.bias, split_scores.std,
                                 split_scores.rms, split_scores.r});
  }
  writer.write_array("scores", values, kScoreCount);
}

ModelScores load_scores(const ArchiveGroupReader& reader) {
  const auto values = reader.take_array<double>("scores", 2 * kScoreCount);
  const auto parse_scores = [&](const double* fields) {
    reader.check_array(fields[0] >= 0 && fields[0] < 1e18, "scores", "has a row count outside [0, 1e18)");
    return Scores{static_cast<std::size_t>(fields[0]), fields[1], fields[2], fields[3], fields[4]};
  };
  return {parse_scores(values.data()), parse_scores(&values[kScoreCount])};
}

template <class T>
T get_attribute(const Archive& archive, const std::string& name) {
  const auto entry = archive.attributes.find(name);
  if (entry == archive.attributes.end() || !std::holds_alternative<T>(entry->second)) {
    throw InputError(fmt::format("the attribute '{}' is missing or has the wrong type", name));
  }
  return std::get<T>(entry->second);
}

void save_schema(Archive& archive, const Schema& schema) {
  archive.attributes.insert({{"target", schema.target},
                             {"target_units", schema.target_units},
                             {"group_by", schema.group_by},
                             {"time", schema.time_column},
                             {"height_datum", schema.height_datum}});
  const ArchiveGroupWriter root(archive, "");
  root.write_array("features", schema.features);
  root.write_array("units", schema.units);
  root.write_array("longitude_starts", schema.longitude_starts);
  std::vector<std::string> columns;
  std::vector<std::string> labels;
  for (const Baseline& baseline : schema.baselines) {
    columns.push_back(baseline.column);
    labels.push_back(baseline.label);
  }
  root.write_array("baselines", columns);
  root.write_array("baseline_labels", labels);
  root.write_array("modis_methods", schema.modis_methods);
  root.write_array("period",
                   schema.period ? std::vector{schema.period->low, schema.period->high} : std::vector<double>());
  std::vector<double> limits;
  for (const Range& range : schema.limits) limits.insert(limits.end(), {range.low, range.high});
  root.write_array("limits", std::move(limits), 2);
  root.write_array("is_coordinate", schema.is_coordinate);
  root.write_array("target_minimum", std::vector{schema.target_minimum});
  root.write_array("groups_are_stations", std::vector<std::int32_t>{schema.groups_are_stations ? 1 : 0});
}

void load_validation_rules(const ArchiveGroupReader& root, Schema& schema) {
  const std::vector<double> limits = root.take_array<double>("limits", 2 * schema.features.size());
  for (const auto bounds : limits | std::views::chunk(2)) {
    root.check_array(bounds[0] < bounds[1], "limits", "has an empty range");
    schema.limits.push_back({bounds[0], bounds[1]});
  }
  schema.is_coordinate = root.take_array<std::int32_t>("is_coordinate", schema.features.size());
  schema.target_minimum = root.take_array<double>("target_minimum", 1)[0];
  root.check_array(schema.target_minimum < INFINITY, "target_minimum", "is NaN or positive infinity");
  schema.groups_are_stations = root.take_array<std::int32_t>("groups_are_stations", 1)[0] != 0;
}

/// Infers the rules for formats 1 and 2, which do not store them. Clamping stays off, so that the predictions of those
/// files do not change.
void infer_validation_rules(ModelData& model) {
  Schema& schema = model.schema;
  for (const auto& [name, unit, start] : std::views::zip(schema.features, schema.units, schema.longitude_starts)) {
    schema.limits.push_back(get_possible_range(nullptr));
    schema.is_coordinate.push_back(
        name == schema.time_column || !std::isnan(start) || is_coordinate_column(name, unit) ? 1 : 0);
  }
  schema.groups_are_stations = is_station_column_name(schema.group_by);
  infer_input_limits(model);
}

Schema load_schema(Archive& archive) {
  const ArchiveGroupReader root(archive, "");
  Schema schema;
  schema.features = root.take_array<std::string>("features");
  const std::size_t feature_count = schema.features.size();
  root.check_array(feature_count > 0 && feature_count <= kMaxFeatures, "features", "has the wrong size");
  schema.units = root.take_array<std::string>("units", feature_count);
  schema.longitude_starts = root.take_array<double>("longitude_starts", feature_count);
  schema.target = get_attribute<std::string>(archive, "target");
  schema.target_units = get_attribute<std::string>(archive, "target_units");
  schema.group_by = get_attribute<std::string>(archive, "group_by");
  schema.time_column = get_attribute<std::string>(archive, "time");
  schema.height_datum = get_attribute<std::string>(archive, "height_datum");
  const auto columns = root.take_array<std::string>("baselines");
  const auto labels = root.take_array<std::string>("baseline_labels", columns.size());
  for (std::size_t index = 0; index < columns.size(); ++index) {
    schema.baselines.push_back({columns[index], labels[index]});
  }
  schema.modis_methods = root.take_array<std::string>("modis_methods");
  if (const auto period = root.take_array<double>("period"); period.size() == 2) schema.period = {period[0], period[1]};
  return schema;
}

GroupModel load_group_model(const ArchiveGroupReader& reader, const Regressor& regressor, std::size_t feature_count) {
  GroupModel group_model{.point = load_grid_point(reader, regressor), .ranges = load_ranges(reader, feature_count)};
  group_model.scores = load_scores(reader);
  group_model.predictor = (Blend::is_stored_in(reader) ? Blend::load : regressor.load_predictor)(
      reader, group_model.ranges, group_model.point);
  return group_model;
}

/// Hashes the values of all arrays, because HDF5's checksums cover only its metadata.
std::string compute_checksum(const Archive& archive) {
  std::uint64_t hash = 0;
  for (const auto& [name, array] : archive.arrays) {
    std::visit(
        [&]<class T>(const std::vector<T>& values) {
          if constexpr (std::is_same_v<T, std::string>) {
            for (const std::string& text : values) hash = hash_bytes(text, hash);
          } else {
            hash = hash_bytes({reinterpret_cast<const char*>(values.data()), sizeof(T) * values.size()}, hash);
          }
        },
        array.values);
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace

ModelData load_model(Archive& archive) {
  const ArchiveGroupReader root(archive, "");
  ModelData model{&find_regressor(get_attribute<std::string>(archive, "regressor")), load_schema(archive)};
  model.scores = load_scores(root);
  const auto labels = root.take_array<std::string>("groups");
  root.check_array(labels.size() == 1 || (labels.size() > 1 && !model.schema.group_by.empty()), "groups",
                   "has the wrong size");
  ArrayUnpacker unpacker(archive);
  model.group_models.reserve(labels.size());
  for (std::size_t group_index = 0; group_index < labels.size(); ++group_index) {
    unpacker.unpack_next_group();
    model.group_models.push_back(load_group_model({archive, fmt::format(kGroupModelPath, group_index)},
                                                  *model.regressor, model.schema.features.size()));
    model.group_models.back().label = labels[group_index];
    model.group_models.back().intervals =
        PredictionIntervals::load({archive, fmt::format(kErrorsPath, group_index)}, model.group_models.back().ranges);
  }
  if (!root.has_array("limits") && !root.has_array("is_coordinate")) {
    infer_validation_rules(model);
  } else {
    load_validation_rules(root, model.schema);
  }
  return model;
}

bool Model::is_model_file(const std::filesystem::path& path) { return has_archive_attribute(path, kVersionAttribute); }

Model Model::load(const std::filesystem::path& path) {
  check_readable(path);
  if (!is_model_file(path)) {
    throw InputError(
        fmt::format("{} is not a tropofit model. Pass a file written by train, or one from a sweep's models "
                    "directory, and check the order of the arguments",
                    path.string()));
  }
  Archive archive = read_archive(path);
  const auto* format_version = std::get_if<std::int64_t>(&archive.attributes[kVersionAttribute]);
  if (format_version == nullptr || *format_version < 1 || *format_version > kFormatVersion) {
    throw InputError(
        fmt::format("{} has an unsupported model format; this tropofit reads formats 1 to {}. Upgrade tropofit",
                    path.string(), kFormatVersion));
  }
  try {
    const std::string checksum = compute_checksum(archive);
    const auto model = std::make_shared<ModelData>(load_model(archive));
    if (archive.attributes.contains("checksum") && archive.attributes["checksum"] != Attribute(checksum)) {
      throw InputError("its values do not match its checksum");
    }
    return Model(model);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{} is corrupt: {}. Copy the file again or retrain the model", path.string(), error.what()));
  }
}

void Model::save(const std::filesystem::path& path) const {
  Archive archive;
  archive.attributes = {{"tropofit_version", TROPOFIT_VERSION}, {"regressor", regressor()}};
  save_schema(archive, data_->schema);
  const ArchiveGroupWriter root(archive, "");
  save_scores(root, data_->scores);
  std::vector<std::string> names;
  for (const Hyperparameter& hyperparameter : data_->regressor->hyperparameters) {
    names.emplace_back(hyperparameter.name);
  }
  root.write_array("hyperparameters", names);
  std::vector<std::string> labels;
  ArrayPacker packer(archive, data_->group_models.size());
  for (const GroupModel& group_model : data_->group_models) {
    Archive group_archive;
    const ArchiveGroupWriter writer(group_archive, std::string(kGroupModelPath));
    group_model.intervals.save({group_archive, std::string(kErrorsPath)});
    labels.push_back(group_model.label);
    save_ranges(writer, group_model.ranges);
    writer.write_array("settings", group_model.point);
    save_scores(writer, group_model.scores);
    group_model.predictor->save(writer);
    packer.add_group(std::move(group_archive.arrays));
  }
  packer.write_packed_arrays();
  root.write_array("groups", labels);
  archive.attributes[kVersionAttribute] = kFormatVersion;
  archive.attributes["checksum"] = compute_checksum(archive);
  write_archive(archive, path);
}

}  // namespace tropofit
