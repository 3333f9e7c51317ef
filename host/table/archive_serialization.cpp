// Serialises each array as its name, its type's index in `Array::values`, its column count and its values. Strings and
// lists are length-prefixed.
#include "table/archive_serialization.hpp"

#include <cstring>
#include <span>
#include <utility>

#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// The name's length, the type index, the column count and the value count.
constexpr std::size_t kArrayHeaderBytes = 4 * sizeof(std::uint64_t);

struct ArchiveSerializer {
  void write_integer(std::uint64_t value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof value); }

  template <class List>
  void operator()(const List& list) {
    write_integer(list.size());
    if constexpr (std::is_same_v<List, std::vector<std::string>>) {
      for (const std::string& text : list) (*this)(text);
    } else {
      bytes.append(reinterpret_cast<const char*>(list.data()), std::span(list).size_bytes());
    }
  }

  std::string bytes;
};

struct ArchiveDeserializer {
  std::string_view read_bytes(std::uint64_t element_count, std::size_t element_size) {
    if (element_count > bytes.size() / element_size) throw InputError("a serialised archive is truncated");
    return std::exchange(bytes, bytes.substr(element_count * element_size)).substr(0, element_count * element_size);
  }

  std::uint64_t read_integer() {
    std::uint64_t value = 0;
    std::memcpy(&value, read_bytes(1, sizeof value).data(), sizeof value);
    return value;
  }

  template <class List>
  void operator()(List& list) {
    std::uint64_t element_count = read_integer();
    if constexpr (std::is_same_v<List, std::vector<std::string>>) {
      while (element_count-- > 0) (*this)(list.emplace_back());
    } else {
      const std::string_view values = read_bytes(element_count, sizeof(typename List::value_type));
      list.resize(element_count);
      values.copy(reinterpret_cast<char*>(list.data()), values.size());
    }
  }

  std::string_view bytes;
};

template <std::size_t kIndex = 0>
void emplace_value_type(Array& array, std::uint64_t type_index) {
  if constexpr (kIndex == std::variant_size_v<decltype(array.values)>) {
    throw InputError("a serialised archive has the unknown type index " + std::to_string(type_index));
  } else if (type_index == kIndex) {
    array.values.emplace<kIndex>();
  } else {
    emplace_value_type<kIndex + 1>(array, type_index);
  }
}

}  // namespace

std::string serialize_archive(const Archive& archive) {
  ArchiveSerializer serializer;
  std::size_t size_bytes = 0;
  for (const auto& [name, array] : archive.arrays) {
    size_bytes += name.size() + kArrayHeaderBytes +
                  std::visit([](const auto& list) { return std::span(list).size_bytes(); }, array.values);
  }
  serializer.bytes.reserve(size_bytes);
  for (const auto& [name, array] : archive.arrays) {
    serializer(name);
    serializer.write_integer(array.values.index());
    serializer.write_integer(array.column_count);
    std::visit(serializer, array.values);
  }
  return std::move(serializer.bytes);
}

Archive deserialize_archive(std::string_view bytes) {
  Archive archive;
  for (ArchiveDeserializer deserializer{bytes}; !deserializer.bytes.empty();) {
    std::string name;
    deserializer(name);
    Array& array = archive.arrays[name];
    emplace_value_type(array, deserializer.read_integer());
    array.column_count = deserializer.read_integer();
    std::visit(deserializer, array.values);
  }
  return archive;
}

}  // namespace tropofit
