// Detects whether this process is one of several ranks, and divides the node's resources among them.
#pragma once

#include "cluster/communicator.hpp"
#include "tropofit/options.hpp"

namespace tropofit {

/// Returns null unless a launcher started several ranks. Throws an InputError if those ranks cannot communicate. A
/// process that only inherits the environment of a multi-task Slurm step runs standalone, and logs a warning to
/// `observer`.
Communicator* initialize_communicator(const Observer& observer);

/// Returns `options` with unset `threads` and `memory` replaced by this rank's fraction of the node, and the device
/// "cuda" replaced by this rank's GPU.
Options apply_rank_limits(Options options, const Communicator& communicator);

}  // namespace tropofit
