// Implements SpillFile with an unlinked file and positional I/O.
#include "base/spill_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/file_io.hpp"
#include "tropofit/error.hpp"

namespace tropofit {

SpillFile::SpillFile(const std::filesystem::path& output_path)
    : directory_(find_existing_ancestor(output_path.parent_path())) {
  std::string path_template = directory_ / ".tropofit-XXXXXX";
  descriptor_ = mkstemp(path_template.data());
  if (descriptor_ < 0) throw_io_error();
  unlink(path_template.c_str());
}

SpillFile::~SpillFile() { close(descriptor_); }

SpillFile::Extent SpillFile::append_bytes(std::string_view bytes) {
  const Extent extent{size_.fetch_add(bytes.size()), bytes.size()};
  for (std::size_t written_bytes = 0; written_bytes < bytes.size();) {
    const ssize_t byte_count = pwrite(descriptor_, &bytes[written_bytes], bytes.size() - written_bytes,
                                      static_cast<off_t>(extent.offset + written_bytes));
    if (byte_count < 0) throw_io_error();
    written_bytes += byte_count;
  }
  return extent;
}

std::string SpillFile::read_bytes(Extent extent) const {
  std::string bytes(extent.size, '\0');
  if (pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(extent.offset)) != std::ssize(bytes)) {
    throw_io_error();
  }
  return bytes;
}

void SpillFile::throw_io_error() const {
  throw Error(fmt::format("cannot use a temporary file in {}: {}", directory_.string(),
                          std::generic_category().message(errno)));
}

}  // namespace tropofit
