// Forwards the commands that read observations to `tropofit-observations`, which links their libraries.
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "commands.hpp"
#include "tropofit/error.hpp"

namespace tropofit::cli {

namespace {

[[noreturn]] void exec_observations_program(const Arguments& arguments) {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("tropofit-observations");
  execv(program.c_str(), arguments.command_line);
  const std::string cause = std::generic_category().message(errno);
  throw Error(
      fmt::format("cannot start {}: {}. It is built only if libarchive, netCDF, HDF4, GDAL and PROJ are found, and "
                  "must be in the same directory as tropofit",
                  program.string(), cause));
}

}  // namespace

void run_pairs_zwd(const Arguments& arguments) { exec_observations_program(arguments); }
void run_pairs_pwv(const Arguments& arguments) { exec_observations_program(arguments); }
void run_calibrate(const Arguments& arguments) { exec_observations_program(arguments); }

}  // namespace tropofit::cli
