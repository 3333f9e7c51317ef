// Assembles the CPU Backend from its operations.
#include "cpu/backend.hpp"

#include <hwy/targets.h>

namespace tropofit::cpu {

const Backend& get_backend() {
  static const Backend instance = [] {
    const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
    return Backend{.name = "cpu",
                   .hardware = hwy::TargetName(targets & -targets),
                   .grnn = &get_grnn_operations(),
                   .bpnn = &get_bpnn_operations(),
                   .forest = &get_forest_operations(),
                   .metrics = &get_device_metrics()};
  }();
  return instance;
}

}  // namespace tropofit::cpu
