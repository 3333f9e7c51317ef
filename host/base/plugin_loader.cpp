// Implements plug-in loading with dlopen.
#include "base/plugin_loader.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "tropofit/error.hpp"

namespace tropofit {

void* open_plugin(const char* file_name, std::string_view dependency_name, int scope_flag) {
  std::error_code ignored_error;
  const auto sibling_path = std::filesystem::read_symlink("/proc/self/exe", ignored_error).replace_filename(file_name);
  void* plugin = dlopen(std::filesystem::exists(sibling_path, ignored_error) ? sibling_path.c_str() : file_name,
                        RTLD_LAZY | scope_flag);
  if (plugin != nullptr) return plugin;
  const std::string_view cause = dlerror();
  throw Error(
      cause.starts_with(file_name)
          ? fmt::format("plug-in {} was not found; it is built only if {} is available", file_name, dependency_name)
          : fmt::format("the {} libraries cannot be loaded ({})", dependency_name, cause));
}

void* find_plugin_symbol(void* plugin, const char* name) {
  void* symbol = dlsym(plugin, name);
  if (symbol == nullptr) throw Error(fmt::format("the plug-in does not export {}; rebuild the plug-in", name));
  return symbol;
}

}  // namespace tropofit
