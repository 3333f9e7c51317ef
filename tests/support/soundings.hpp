// Generates sounding files, and provides a fixture that passes them to `write_zwd_table`.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "reference/atmosphere.hpp"
#include "support/record_counts.hpp"
#include "support/temporary_directory.hpp"

namespace tropofit::test {

using reference::Atmosphere;

inline constexpr int kUnreported = -9999;

/// A sounding in IGRA's units, at a station 150 m above sea level.
struct SyntheticSounding {
  struct IgraLevel {
    int type, pressure, height, temperature, humidity, dew_point_depression;
  };

  std::string station = "XXM00000001", date = "2020 03 01";
  int hour = 12, release_time = 1105, latitude = 455000, longitude = -1002500;
  std::vector<IgraLevel> levels;

  explicit SyntheticSounding(const Atmosphere& atmosphere = {}) {
    for (const double pressure : {atmosphere.surface_pressure, 970.0, 925.0, 890.0, 850.0, 780.0, 700.0, 600.0, 500.0,
                                  400.0, 300.0, 250.0, 200.0, 150.0, 100.0}) {
      const double height = atmosphere.compute_height(pressure);
      const double celsius = atmosphere.get_temperature(height) - 273.15;
      const auto convert_to_tenths = [](double value) { return static_cast<int>(std::lround(10 * value)); };
      levels.push_back({levels.empty() ? 21 : 20, convert_to_tenths(10 * pressure), convert_to_tenths(15 + height / 10),
                        convert_to_tenths(celsius),
                        convert_to_tenths(100 * atmosphere.get_vapour_pressure(height) /
                                          Atmosphere::compute_saturation_pressure(celsius, pressure)),
                        convert_to_tenths(celsius - atmosphere.compute_dew_point(height, pressure))});
    }
  }

  [[nodiscard]] std::string format_igra() const {
    std::string text = fmt::format("#{} {} {:02} {:04} {:4} ncdc-gts          {:7} {:8}\n", station, date, hour,
                                   release_time, levels.size(), latitude, longitude);
    for (const IgraLevel& level : levels) {
      text += fmt::format("{:02} -9999 {:6}B{:5}A{:5}B{:5} {:5} -9999 -8888 \n", level.type, level.pressure,
                          level.height, level.temperature, level.humidity, level.dew_point_depression);
    }
    return text;
  }
};

/// Returns IGRA text with one sounding on each of the first `day_count` days of March 2020.
inline std::string format_daily_soundings(int day_count, const std::string& station = "XXM00000001") {
  SyntheticSounding sounding;
  sounding.station = station;
  std::string text;
  for (int day = 1; day <= day_count; ++day) {
    sounding.date = fmt::format("2020 03 {:02}", day);
    text += sounding.format_igra();
  }
  return text;
}

/// Writes `members` to `path` and returns `path`. The extension selects the format: .zip, .tar, .tar.gz or, for one
/// member, .gz.
inline std::string create_archive_file(const std::string& path, const std::map<std::string, std::string>& members) {
  archive* writer = archive_write_new();
  if (path.ends_with(".gz") && !path.ends_with(".tar.gz")) {
    archive_write_add_filter_gzip(writer);
    archive_write_set_format_raw(writer);
  } else {
    archive_write_set_format_filter_by_ext(writer, path.c_str());
  }
  EXPECT_EQ(archive_write_open_filename(writer, path.c_str()), ARCHIVE_OK);
  for (const auto& [name, bytes] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(bytes));
    archive_write_header(writer, entry);
    archive_write_data(writer, bytes.data(), bytes.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return path;
}

/// Returns a GPT3 grid with `row_count` rows. All fields are constant except the undulation, latitude / 10 + 30, and
/// Tm, 270 + cos(longitude).
inline std::string format_gpt3_grid(int row_count, double ground_height = 0) {
  std::string text = "%  lat    lon   p:a0    A1\n";
  for (int cell = 0; cell < 2 * row_count * row_count; ++cell) {
    const auto [row, column] = std::div(cell, 2 * row_count);
    const double latitude = 90 - (row + 0.5) * 180 / row_count;
    const double longitude = (column + 0.5) * 180 / row_count;
    std::vector<double> fields(64);
    fields[0] = latitude, fields[1] = longitude > 180 ? longitude - 360 : longitude;
    fields[2] = 100'000, fields[7] = 290, fields[12] = 8, fields[17] = -6, fields[34] = 3;
    fields[22] = latitude / 10 + 30, fields[23] = ground_height, fields[39] = 270 + std::cos(longitude * M_PI / 180);
    text += fmt::format(" {}\n", fmt::join(fields, " "));
  }
  return text;
}

class SoundingFixture : public testing::Test {
 protected:
  /// Calls `write_zwd_table` with `inputs`, and stores the results in `table`, `counts` and `messages`.
  void run_on_files(const std::vector<std::string>& inputs) {
    messages.clear();
    const std::string output = output_directory_ / "table.h5";
    counts = write_zwd_table(inputs, output, options,
                             {[&](std::string_view line) { messages += fmt::format("{}\n", line); }});
    table = read_table(output);
    EXPECT_EQ(table.rows(), counts.kept);
  }

  void run_on_text(const std::string& text) { run_on_files({directory.write_file("input", text)}); }

  std::string capture_error_for_text(const std::string& text) {
    return capture_input_error([&] { run_on_text(text); });
  }

  [[nodiscard]] double get_value(const std::string& column, std::size_t row = 0) const {
    return table.at(column).values.at(row);
  }

  [[nodiscard]] std::size_t get_drop_count(std::string_view reason_prefix) const {
    return test::get_drop_count(counts, reason_prefix);
  }

  TemporaryDirectory directory;
  Options options;
  Tally counts;
  Table table;
  std::string messages;

 private:
  TemporaryDirectory output_directory_;
};

}  // namespace tropofit::test
