// Parses a GPT3 grid file, and validates the order of its cells.
#include "sources/soundings/gpt3_file.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.hpp"
#include "sources/archive_stream.hpp"

namespace tropofit::sources {
namespace {

using Gpt3Fields = std::array<double, 64>;

std::optional<Gpt3Fields> parse_fields(std::string_view line) {
  Gpt3Fields fields{};
  for (double& field : fields) {
    line = trim_whitespace(line);
    const auto [end, error] = fast_float::from_chars(line.begin(), line.end(), field);
    if (error != std::errc() || !std::isfinite(field)) return std::nullopt;
    line = {end, line.end()};
  }
  return line.empty() ? std::optional(fields) : std::nullopt;
}

/// Builds a cell from one line. The unused fields are mapping function coefficients and gradients.
Gpt3::Cell make_gpt3_cell(const Gpt3Fields& fields) {
  const auto read_seasonal_terms = [&](std::size_t first_index) {
    Gpt3::SeasonalCoefficients terms{};
    std::copy_n(&fields[first_index], terms.size(), terms.begin());
    return terms;
  };
  return {read_seasonal_terms(2),
          read_seasonal_terms(7),
          read_seasonal_terms(12),
          read_seasonal_terms(17),
          fields[22],
          fields[23],
          read_seasonal_terms(34),
          read_seasonal_terms(39)};
}

}  // namespace

Gpt3 read_gpt3(const std::filesystem::path& path) {
  const auto throw_invalid_grid = [&](const std::string& reason) {
    throw InputError(fmt::format("{} is not a complete GPT3 grid: {}. Specify TU Wien's gpt3_5.grd or gpt3_1.grd",
                                 path.string(), reason));
  };
  std::vector<Gpt3::Cell> cells;
  int row_count = 0;
  unpack_file(path, [&](const InputMember&, ByteStream& stream) {
    stream.prepare_line_reading();
    std::size_t line_number = 0;
    while (const auto line = stream.read_line()) {
      ++line_number;
      if (line->empty() || trim_whitespace(*line).starts_with('%')) continue;
      const std::optional<Gpt3Fields> fields = parse_fields(*line);
      if (!fields) {
        throw_invalid_grid(fmt::format("line {} does not contain {} numbers", line_number, Gpt3Fields().size()));
      }
      if (cells.empty()) row_count = (*fields)[0] == 89.5 ? 180 : 36;
      const auto [row, column] = std::div(static_cast<int>(cells.size()), 2 * row_count);
      const double step_degrees = 180.0 / row_count;
      if (row >= row_count || (*fields)[0] != 90 - (row + 0.5) * step_degrees ||
          std::fmod((*fields)[1] + 360, 360) != (column + 0.5) * step_degrees) {
        throw_invalid_grid(fmt::format("line {} does not have the coordinates of the next cell", line_number));
      }
      cells.push_back(make_gpt3_cell(*fields));
    }
  });
  if (cells.empty() || std::ssize(cells) != 2 * row_count * row_count) {
    throw_invalid_grid(fmt::format("the file ends after {} cells", cells.size()));
  }
  return {row_count, std::move(cells)};
}

}  // namespace tropofit::sources
