// Computes heights above sea level with PROJ and the EGM96 geoid.
#pragma once

#include <memory>

#include "sources/gnss/record.hpp"

namespace tropofit::sources {

/// Not thread-safe.
class Geoid {
 public:
  /// Throws an InputError if PROJ does not have the EGM96 grid.
  Geoid();

  [[nodiscard]] double compute_orthometric_height(const Position& position) const;

 private:
  struct Transformation;
  std::shared_ptr<Transformation> transformation_;
};

}  // namespace tropofit::sources
