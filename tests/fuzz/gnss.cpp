// Fuzzes the SINEX_TRO, SuomiNet and CSV readers, with plain or compressed input, and the PWV computation.
#include "fuzz.hpp"
#include "sources/gnss/sinex.hpp"
#include "sources/gnss/suominet.hpp"
#include "sources/gnss/tables.hpp"

using namespace tropofit::sources;

namespace {

struct PwvConvertingSink final : GnssSink {
  void add_record(const GnssRecord& record) override {
    make_station_key(record.station);
    if (record.position.is_known()) compute_pwv(record, record.position);
  }
  void add_corrupt_record(const std::string& /*error_message*/) override {}
};

}  // namespace

void fuzz_input(std::string_view bytes) {
  const tropofit::Options options{.missing = bytes.size() % 2 == 0 ? "" : "7.7", .stations = write_memory_file(bytes)};
  ReaderContext context(options, [](const std::string&) {});
  PwvConvertingSink sink;
  is_accepted([&] { read_gnss_table(options.stations, context, sink); });
  is_accepted([&] { static_cast<void>(PositionList(context).find_position("SA46")); });
  unpack_file(options.stations, [&](const InputMember&, ByteStream& stream) {
    if (is_sinex_tro(stream.peek(4096))) {
      read_sinex_tro(stream, sink, context.markers);
    } else if (is_suominet(stream.peek(4096))) {
      read_suominet(stream, "SA46dy_2016.plt", sink, context.markers);
    }
  });
}
