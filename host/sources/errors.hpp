// The exception for a recoverable error in one record of the input.
#pragma once

#include "tropofit/error.hpp"

namespace tropofit::sources {

/// Thrown if one sounding, record or granule is unreadable. The caller can continue with the next.
class CorruptRecordError : public Error {
 public:
  using Error::Error;
};

}  // namespace tropofit::sources
