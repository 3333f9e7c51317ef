// Loads plug-ins, which isolate dependencies that are optional or slow to load.
#pragma once

#include <string_view>

namespace tropofit {

/// Loads the shared library `file_name` from the executable's directory, or else from the run path of the calling
/// binary. `dependency_name` names the required library in error messages, and `scope_flag` is RTLD_LOCAL or
/// RTLD_GLOBAL. Throws an Error on failure.
void* open_plugin(const char* file_name, std::string_view dependency_name, int scope_flag);

/// Returns the address of the symbol `name`. Throws an Error if `plugin` does not export it.
void* find_plugin_symbol(void* plugin, const char* name);

template <class Function>
Function* find_plugin_function(void* plugin, const char* name) {
  return reinterpret_cast<Function*>(find_plugin_symbol(plugin, name));
}

}  // namespace tropofit
