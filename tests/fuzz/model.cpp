// Fuzzes the model loader and the archive serialisation that journals use. The input is a serialised archive, so that
// mutations reach the arrays instead of failing HDF5's checksums. The mutator serialises HDF5 model files first.
#include "fuzz.hpp"
#include "learn/registry.hpp"
#include "model/model_data.hpp"
#include "table/archive_serialization.hpp"

using namespace tropofit;

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* bytes, std::size_t size, std::size_t max_size);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* bytes, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  const std::string_view input(reinterpret_cast<const char*>(bytes), size);
  std::string serialized;
  const auto mutate_array = [&] {
    Archive archive =
        input.starts_with("\x89HDF") ? read_archive(write_memory_file(input)) : deserialize_archive(input);
    if (archive.arrays.empty()) return;
    std::visit(
        [&]<class T>(std::vector<T>& values) {
          if constexpr (std::is_arithmetic_v<T>) {
            const std::size_t length = sizeof(T) * values.size();
            if (length > 0) LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(values.data()), length, length);
          }
        },
        std::next(archive.arrays.begin(), seed / 4 % archive.arrays.size())->second.values);
    serialized = serialize_archive(archive);
  };
  if (seed % 4 > 0 || input.starts_with("\x89HDF")) is_accepted(mutate_array);
  return serialized.empty() ? LLVMFuzzerMutate(bytes, size, max_size)
                            : serialized.copy(reinterpret_cast<char*>(bytes), max_size);
}
// NOLINTEND(readability-identifier-naming)

void fuzz_input(std::string_view bytes) {
  static const Table table = simulate("pwv", 5);
  const Archive input_archive = deserialize_archive(bytes);
  for (const Regressor& regressor : get_regressors()) {
    Archive archive = input_archive;
    for (const char* name : {"target", "target_units", "time", "height_datum"}) archive.attributes[name] = "";
    archive.attributes["group_by"] = archive.arrays.contains("parts/1/ranges") ? "year" : "";
    archive.attributes["regressor"] = std::string(regressor.name);
    is_accepted([&] {
      const Model model(std::make_shared<ModelData>(load_model(archive)));
      static_cast<void>(model.describe());
      static_cast<void>(model.predict(table, {.device = "cpu"}));
    });
  }
}
