// The CPU back end: oneTBB threads, and SIMD code that Highway dispatches at run time.
#pragma once

#include "backend/backend.hpp"

namespace tropofit::cpu {

const Backend& get_backend();

const grnn::Operations& get_grnn_operations();
const bpnn::Operations& get_bpnn_operations();
const forest::Operations& get_forest_operations();
const DeviceMetrics& get_device_metrics();

}  // namespace tropofit::cpu
