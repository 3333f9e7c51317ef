// Packs and unpacks the small arrays of group models.
#include "model/packed_arrays.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "learn/archive_group.hpp"

namespace tropofit {
namespace {

/// With at most this many groups, the unpacked layout loads in about 0.1 s.
constexpr std::size_t kMaxUnpackedGroupCount = 256;
constexpr std::size_t kMaxPackedArraySize = 4096;

/// One dataset path per alternative of `Array::values`, in the same order.
constexpr std::array kPoolPaths{"packed/float64", "packed/float32", "packed/int32", "packed/int64", "packed/text"};
static_assert(kPoolPaths.size() == std::tuple_size_v<ArrayPools>);

/// The columns of `packed/index`.
enum IndexColumn { kIndexGroup, kIndexPath, kIndexPool, kIndexSize, kIndexWidth, kIndexColumnCount };

std::string substitute_group_index(std::string path, std::int32_t group_index) {
  const std::size_t offset = path.find("{}");
  return offset == std::string::npos ? path : path.replace(offset, 2, std::to_string(group_index));
}

std::size_t get_array_size(const Array& array) {
  return std::visit([](const auto& values) { return values.size(); }, array.values);
}

}  // namespace

ArrayPacker::ArrayPacker(Archive& archive, std::size_t group_count)
    : archive_(archive), is_enabled_(group_count > kMaxUnpackedGroupCount) {}

void ArrayPacker::add_group(std::map<std::string, Array> arrays) {
  for (auto& [path, array] : arrays) {
    const std::size_t size = get_array_size(array);
    if (!is_enabled_ || size == 0 || size > kMaxPackedArraySize) {
      archive_.arrays[substitute_group_index(path, group_index_)] = std::move(array);
      continue;
    }
    const auto path_index = static_cast<std::size_t>(std::ranges::find(paths_, path) - paths_.begin());
    if (path_index == paths_.size()) paths_.push_back(path);
    index_.push_back(group_index_);
    for (const std::size_t value : {path_index, array.values.index(), size, array.column_count}) {
      index_.push_back(static_cast<std::int32_t>(value));
    }
    auto& pool = pools_[array.values.index()].values;
    std::visit(
        [&]<class Values>(const Values& values) {
          if (!std::holds_alternative<Values>(pool)) pool = Values();
          std::get<Values>(pool).append_range(values);
        },
        array.values);
  }
  ++group_index_;
}

void ArrayPacker::write_packed_arrays() {
  if (index_.empty()) return;
  const ArchiveGroupWriter root(archive_, "");
  root.write_array("packed/paths", std::move(paths_));
  root.write_array("packed/index", std::move(index_), kIndexColumnCount);
  for (auto [path, pool] : std::views::zip(kPoolPaths, pools_)) {
    if (get_array_size(pool) > 0) archive_.arrays[path] = std::move(pool);
  }
}

ArrayUnpacker::ArrayUnpacker(Archive& archive) : archive_(archive) {
  const ArchiveGroupReader root(archive, "");
  if (!root.has_array("packed/index")) return;
  paths_ = root.take_array<std::string>("packed/paths");
  index_ = root.take_array<std::int32_t>("packed/index");
  root.check_array(index_.size() % kIndexColumnCount == 0, "packed/index", "has the wrong size");
  for (auto [path, pool] : std::views::zip(kPoolPaths, pools_)) {
    if (root.has_array(path)) pool = std::move(archive.arrays[path]);
  }
}

void ArrayUnpacker::unpack_next_group() {
  for (const std::string& path : std::exchange(unpacked_paths_, {})) archive_.arrays.erase(path);
  for (; index_offset_ < index_.size() && index_[index_offset_] == group_index_; index_offset_ += kIndexColumnCount) {
    const auto get_field = [&](IndexColumn column) { return static_cast<std::size_t>(index_[index_offset_ + column]); };
    const std::size_t pool_index = get_field(kIndexPool);
    const std::size_t size = get_field(kIndexSize);
    const bool is_valid = get_field(kIndexPath) < paths_.size() && pool_index < pools_.size() &&
                          size <= get_array_size(pools_[pool_index]) - pool_offsets_[pool_index];
    ArchiveGroupReader(archive_, "").check_array(is_valid, "packed/index", "has a row that is out of range");
    unpacked_paths_.push_back(substitute_group_index(paths_[get_field(kIndexPath)], group_index_));
    Array& array = archive_.arrays[unpacked_paths_.back()];
    array.column_count = get_field(kIndexWidth);
    std::visit(
        [&]<class Values>(const Values& values) {
          array.values = Values(std::from_range, std::span(values).subspan(pool_offsets_[pool_index], size));
        },
        pools_[pool_index].values);
    pool_offsets_[pool_index] += size;
  }
  ++group_index_;
}

}  // namespace tropofit
