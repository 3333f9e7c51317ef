// Removes temporary files when a signal terminates the program.
#pragma once

namespace tropofit::cli {

/// Makes SIGINT, SIGTERM and SIGHUP remove temporary files before they terminate the process. Must be called before any
/// thread starts.
void install_signal_handlers();

}  // namespace tropofit::cli
