// Exports a model as C. Parameters become arrays that one short function evaluates, so that a large model compiles.
#include "export/c_source.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/ascii.hpp"
#include "base/file_io.hpp"
#include "export/accepted_ranges.hpp"
#include "export/c_formulas.hpp"
#include "export/group_labels.hpp"

namespace tropofit {
namespace {

/// Returns a C string literal that is also safe inside a comment: `text` cannot terminate the literal or the comment,
/// splice a line or form a trigraph.
std::string make_string_literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_verbatim = c >= ' ' && c <= '~' && !std::string_view("\"\\?*").contains(c);
    quoted += is_verbatim ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

std::string make_identifier(const std::filesystem::path& path) {
  std::string name = path.stem();
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || std::string_view("\"'\\?").contains(c); })) {
    throw InputError(fmt::format("C cannot include a file named {}. Choose a name without quotes, \\ or ?",
                                 make_string_literal(name)));
  }
  std::ranges::replace_if(name, [](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  return is_letter(name[0]) ? name : "model_" + name;
}

/// Streams the definition of a constant C array.
class ArrayWriter {
 public:
  ArrayWriter(const ChunkWriter& append, std::string_view type, std::string_view name) : append_(append) {
    text_ = fmt::format("static const {} {}[] = {{", type, name);
  }

  void add_value(double value) {
    add_text(std::isnan(value) ? "(double)NAN" : fmt::format(FMT_COMPILE("{:#}"), value));
  }
  void add_value(float value) { add_text(fmt::format(FMT_COMPILE("{:#}f"), value)); }
  void add_value(std::integral auto value) { add_text(fmt::format_int(value).c_str()); }
  void add_text(std::string_view text) {
    constexpr std::size_t kMaxLineWidth = 100, kChunkBytes = std::size_t{1} << 20;
    if (line_width_ == 0 || line_width_ > kMaxLineWidth) text_ += '\n', line_width_ = 0;
    text_.append(text).push_back(',');
    line_width_ += text.size() + 1;
    if (text_.size() > kChunkBytes) append_(std::exchange(text_, {}));
  }
  void finish() { append_(text_ + "\n};\n\n"); }

 private:
  const ChunkWriter& append_;
  std::string text_;
  std::size_t line_width_ = 0;
};

constexpr std::string_view kGroupLookupSource = R"(static int fold_case(char c, int is_station) {
  return is_station && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Station names are compared without surrounding spaces and without the case of ASCII letters. */
static int is_same_group(const char *label, const char *group, int is_station) {
  while (is_station && (*group == ' ' || *group == '\t')) ++group;
  for (; *label != 0 && fold_case(*label, is_station) == fold_case(*group, is_station); ++label) ++group;
  while (is_station && (*group == ' ' || *group == '\t')) ++group;
  return *label == 0 && *group == 0;
}

/* An exact match takes precedence. Returns (size_t)-1 if the group has no model. */
static size_t find_group_index(const char *group) {
  for (int is_station = 0; group != NULL && is_station <= GROUPS_ARE_STATIONS; ++is_station) {
    for (size_t index = 0; index < sizeof groups / sizeof groups[0]; ++index) {
      if (is_same_group(groups[index], group, is_station)) return group_indices[index];
    }
  }
  return (size_t)-1;
}

)";

class SourceWriter {
 public:
  SourceWriter(const Model& model, const std::filesystem::path& path)
      : model_(model.data()),
        schema_(model_.schema),
        name_(make_identifier(path)),
        header_name_(get_c_header_path(path).filename()),
        integer_groups_(parse_integer_groups(model_)) {}

  [[nodiscard]] std::string generate_header() const {
    const auto format_with_units = [](const std::string& name, const std::string& units) {
      return units.empty() ? make_string_literal(name)
                           : fmt::format("{}, in {}", make_string_literal(name), make_string_literal(units));
    };
    std::string input_description;
    for (std::size_t feature = 0; feature < schema_.features.size(); ++feature) {
      input_description += fmt::format(" *   features[{}]  {}\n", feature,
                                       format_with_units(schema_.features[feature], schema_.units[feature]));
    }
    if (is_grouped()) {
      input_description += fmt::format(" *   group        {}, one of\n", make_string_literal(schema_.group_by));
      for (const GroupModel& group_model : model_.group_models) {
        input_description += fmt::format(" *                {}\n",
                                         integer_groups_ ? group_model.label : make_string_literal(group_model.label));
      }
    }
    if (std::isfinite(schema_.target_minimum)) {
      input_description += fmt::format(" * The result is at least {}.\n", schema_.target_minimum);
    }
    if (!schema_.height_datum.empty()) {
      input_description += fmt::format(" * Heights are above {}.\n", make_string_literal(schema_.height_datum));
    }
    const bool has_cv = model_.scores.cv.n > 0;
    return fmt::format(
        R"(/* A {regressor} model from tropofit {version}. The {split} RMS is {rms:.4g} on {row_count} rows. */
#ifndef TROPOFIT_{name}_H
#define TROPOFIT_{name}_H

#ifdef __cplusplus
extern "C" {{
#endif

#define {name}_FEATURES {feature_count}

/* Predicts {target}, from
{inputs} * Returns NaN if a feature is not finite, is physically impossible or is over ten range widths
 * outside its training range{group_clause}. Thread-safe. */
{signature};

#ifdef __cplusplus
}}
#endif

#endif
)",
        fmt::arg("regressor", model_.regressor->name), fmt::arg("version", TROPOFIT_VERSION),
        fmt::arg("split", has_cv ? "cross-validated" : "training"),
        fmt::arg("rms", (has_cv ? model_.scores.cv : model_.scores.fit).rms),
        fmt::arg("row_count", model_.scores.fit.n), fmt::arg("name", name_),
        fmt::arg("feature_count", schema_.features.size()),
        fmt::arg("target", format_with_units(schema_.target, schema_.target_units)),
        fmt::arg("inputs", input_description),
        fmt::arg("group_clause", is_grouped() ? ", or if the group has no model" : ""),
        fmt::arg("signature", format_signature()));
  }

  void write_source(const ChunkWriter& append) const {
    append(fmt::format(R"(/* Generated by tropofit. Requires IEEE arithmetic: compile without -ffast-math. */
#include "{}"

#include <math.h>
#include <stddef.h>
#include <stdint.h>

enum {{ FEATURES = {}_FEATURES }};

)",
                       header_name_, name_));
    write_formulas(append);
    const std::string group_lookup = write_group_lookup(append);
    append(fmt::format(R"({} {{
  double x[FEATURES];
  size_t group_index = 0;
{}  for (int feature = 0; feature < FEATURES; ++feature) {{
    const double start = longitude_starts[feature]; /* NaN for other features. */
    double value = features[feature];
    const size_t index = group_index * FEATURES + (size_t)feature;
    if (!(value >= accepted_lows[index] && value <= accepted_highs[index])) return (double)NAN;
    if (value < start || value >= start + 360) value -= 360 * floor((value - start) / 360);
    x[feature] = value;
  }}
  const double prediction =
      evaluate_formula(x, parameters + offsets[group_index], parameters + offsets[group_index + 1]);
  return {};
}}
)",
                       format_signature(), group_lookup,
                       std::isfinite(schema_.target_minimum)
                           ? fmt::format("prediction < {0:#} ? {0:#} : prediction", schema_.target_minimum)
                           : "prediction"));
  }

 private:
  [[nodiscard]] bool is_grouped() const { return !schema_.group_by.empty(); }

  [[nodiscard]] std::string format_signature() const {
    return fmt::format("double {}_predict(const double *features{})", name_,
                       !is_grouped()     ? ""
                       : integer_groups_ ? ", long long group"
                                         : ", const char *group");
  }

  static void write_array(const ChunkWriter& append, std::string_view type, std::string_view name, auto&& values) {
    ArrayWriter array(append, type, name);
    for (const auto value : values) array.add_value(value);
    array.finish();
  }

  static void write_nodes(const ChunkWriter& append, const std::vector<formula::Trees>& forests) {
    const bool is_float64 = std::ranges::any_of(forests, forest::needs_float64, &formula::Trees::encodings);
    append(fmt::format("typedef {} node_value;\n\n", is_float64 ? "double" : "float"));
    ArrayWriter values(append, "node_value", "values");
    for (const formula::Trees& ensemble : forests) {
      for (const forest::Node node : ensemble.trees | std::views::join) {
        if (is_float64) {
          values.add_value(forest::decode_node_value(node, ensemble.encodings));
        } else {
          values.add_value(node.value);
        }
      }
    }
    values.finish();
    write_array(append, "uint32_t", "links",
                forests | std::views::transform(&formula::Trees::trees) | std::views::join | std::views::join |
                    std::views::transform(&forest::Node::link));
  }

  void write_formulas(const ChunkWriter& append) const {
    FormulaGenerator generator(static_cast<int>(schema_.features.size()));
    std::vector<std::size_t> parameter_offsets{0};
    ArrayWriter parameters(append, "double", "parameters");
    for (const GroupModel& group_model : model_.group_models) {
      const std::vector<double> group_parameters = generator.add_formula(group_model.predictor->to_formula());
      for (const double parameter : group_parameters) parameters.add_value(parameter);
      parameter_offsets.push_back(parameter_offsets.back() + group_parameters.size());
    }
    parameters.finish();
    write_array(append, "size_t", "offsets", parameter_offsets);
    write_array(append, "double", "longitude_starts", schema_.longitude_starts);
    const AcceptedRanges accepted_ranges = tabulate_accepted_ranges(model_);
    write_array(append, "double", "accepted_lows", accepted_ranges.lows);
    write_array(append, "double", "accepted_highs", accepted_ranges.highs);
    if (!generator.get_forests().empty()) write_nodes(append, generator.get_forests());
    append(generator.generate_functions());
  }

  /// Writes the group tables and lookup functions, and returns the C statements that set "group_index".
  [[nodiscard]] std::string write_group_lookup(const ChunkWriter& append) const {
    if (!is_grouped()) return "";
    if (integer_groups_) {
      write_array(append, "long long", "groups", *integer_groups_);
      return fmt::format(
          "  while (groups[group_index] != group) {{\n    if (++group_index == {}) return (double)NAN;\n  }}\n",
          model_.group_models.size());
    }
    const auto spellings = map_group_spellings(model_);
    ArrayWriter labels(append, "char *const", "groups");
    for (const std::string& spelling : spellings | std::views::keys) labels.add_text(make_string_literal(spelling));
    labels.finish();
    write_array(append, "size_t", "group_indices", spellings | std::views::values);
    append(
        fmt::format("enum {{ GROUPS_ARE_STATIONS = {:d} }};\n\n{}", schema_.groups_are_stations, kGroupLookupSource));
    return "  group_index = find_group_index(group);\n  if (group_index == (size_t)-1) return (double)NAN;\n";
  }

  const ModelData& model_;
  const Schema& schema_;
  std::string name_, header_name_;
  std::optional<std::vector<std::int64_t>> integer_groups_;
};

}  // namespace

void write_c_source(const Model& model, const std::filesystem::path& path) {
  const SourceWriter writer(model, path);
  // Write the header before the source file is committed, so that the source never exists without it.
  write_chunks_atomically(path, [&](const ChunkWriter& append) {
    writer.write_source(append);
    write_text_atomically(get_c_header_path(path), writer.generate_header());
  });
}

}  // namespace tropofit
