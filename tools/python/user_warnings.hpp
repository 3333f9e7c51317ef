// Raises the engine's warnings as Python warnings.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>

namespace tropofit::python {

/// Returns the class `TropofitWarning`, which is created on first use. The caller must hold the GIL.
inline nanobind::handle get_warning_category() {
  static PyObject* const category = PyErr_NewExceptionWithDoc(
      "tropofit.TropofitWarning", "A result is incomplete or may mislead.", PyExc_UserWarning, nullptr);
  return category;
}

/// Raises each message as a warning, attributed to the caller of the package's function. The caller must hold the GIL.
/// Throws if a warning filter turns one into an exception.
inline void raise_warnings(std::span<const std::string> messages) {
  constexpr int kStackLevel = 2;
  for (const std::string& message : messages) {
    if (PyErr_WarnFormat(get_warning_category().ptr(), kStackLevel, "%s", message.c_str()) != 0) {
      throw nanobind::python_error();
    }
  }
}

}  // namespace tropofit::python
