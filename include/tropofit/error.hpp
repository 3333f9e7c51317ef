// The exceptions that tropofit throws.
#pragma once

#include <stdexcept>
#include <string>

namespace tropofit {

/// The base class of all tropofit exceptions. The command line exits with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Invalid usage or input. The message names the cause and the remedy. The command line exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A table exceeds the memory limit of its reader.
class TooLarge : public InputError {
 public:
  TooLarge(const std::string& message, double required_bytes) : InputError(message), bytes(required_bytes) {}

  double bytes;  ///< Estimated memory that the table requires.
};

}  // namespace tropofit
