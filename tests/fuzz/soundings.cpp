// Fuzzes the readers of IGRA files, CSV files of levels and the GPT3 grid, followed by quality control and integration.
#include "fuzz.hpp"
#include "sources/soundings/gpt3_file.hpp"
#include "sources/soundings/igra.hpp"
#include "sources/soundings/level_table.hpp"
#include "sources/soundings/quality.hpp"

using namespace tropofit::sources;

namespace {

struct IntegratingSink final : SoundingSink {
  void add_sounding(Sounding& sounding) override {
    try {
      if (!prepare_column(sounding, sounding.ground_height, 1000)) tropofit::compute_wet_delay(sounding.levels);
    } catch (const CorruptRecordError& error) {
      add_corrupt_sounding(sounding, error.what());
    }
  }
  void add_corrupt_sounding(const Sounding& /*sounding*/, const std::string& /*error_message*/) override {}
};

}  // namespace

void fuzz_input(std::string_view bytes) {
  const std::string path = write_memory_file(bytes);
  StationList stations;
  is_accepted([&] { stations = read_station_list(path); });
  is_accepted([&] { read_gpt3(path); });
  const tropofit::Options options{.missing = bytes.size() % 2 == 0 ? "" : "7.7", .station = "S1"};
  ReaderContext context(options, [](const std::string&) {});
  IntegratingSink sink;
  is_accepted([&] { read_level_table(path, context, stations, sink); });
  unpack_file(path, [&](const InputMember&, ByteStream& stream) {
    if (is_igra(stream.peek(4096))) read_igra(stream, stations, sink, &context.markers);
  });
}
