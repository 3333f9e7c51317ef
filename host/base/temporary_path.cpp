// Implements TemporaryPath and the registry of existing instances.
#include "base/temporary_path.hpp"

#include <mutex>
#include <ranges>
#include <vector>

namespace tropofit {
namespace {

std::mutex registry_mutex;

/// Returns the list of existing instances. The list is never destroyed, because a signal may arrive during exit.
std::vector<const TemporaryPath*>& get_registry() {
  static auto* const registry = new std::vector<const TemporaryPath*>();
  return *registry;
}

}  // namespace

TemporaryPath::TemporaryPath(std::filesystem::path path, RemovalMode removal_mode,
                             const std::function<void()>& create_path)
    : path_(std::move(path)), removal_mode_(removal_mode) {
  const std::scoped_lock lock(registry_mutex);
  create_path();
  get_registry().push_back(this);
}

TemporaryPath::~TemporaryPath() {
  const std::scoped_lock lock(registry_mutex);
  remove_path();
  std::erase(get_registry(), this);
}

void TemporaryPath::remove_registered_paths() {
  registry_mutex.lock();
  for (const TemporaryPath* temporary : std::views::reverse(get_registry())) temporary->remove_path();
}

void TemporaryPath::remove_path() const {
  std::error_code ignored_error;
  if (removal_mode_ == kRecursive) {
    std::filesystem::remove_all(path_, ignored_error);
  } else {
    std::filesystem::remove(path_, ignored_error);
  }
}

}  // namespace tropofit
