// Temporary files and directories that are removed on destruction, or when a signal terminates the process.
#pragma once

#include <filesystem>
#include <functional>

namespace tropofit {

class TemporaryPath {
 public:
  /// kNonRecursive removes a directory only if it is empty.
  enum RemovalMode { kRecursive, kNonRecursive };

  /// Calls `create_path`, which creates the file or directory and may throw, then registers `path` for removal.
  TemporaryPath(std::filesystem::path path, RemovalMode removal_mode, const std::function<void()>& create_path);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  /// Removes the paths of all instances. Call only immediately before termination: the registry stays locked, so later
  /// constructor and destructor calls block indefinitely.
  static void remove_registered_paths();

 private:
  void remove_path() const;

  std::filesystem::path path_;
  RemovalMode removal_mode_;
};

}  // namespace tropofit
