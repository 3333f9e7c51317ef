// Detects an MPI or Slurm launch from the environment, and loads the MPI plug-in.
#include "cluster/launch.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/ascii.hpp"
#include "base/logging.hpp"
#include "base/plugin_loader.hpp"
#include "runtime/device_selection.hpp"
#include "runtime/resource_limits.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

std::optional<long> read_integer_variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::optional(std::strtol(text, nullptr, 10)) : std::nullopt;
}

/// Returns true for the Slurm task's process, and false for its descendants, such as a command in its shell.
bool is_slurm_task() { return read_integer_variable("SLURM_TASK_PID") == getpid(); }

/// Returns true for a command in the shell of `srun --pty`. Only task 0 has that terminal, so no other task runs the
/// command. A nested srun inherits SLURM_PTY_PORT, but its tasks have no controlling terminal.
bool is_in_slurm_terminal() {
  return std::getenv("SLURM_PTY_PORT") != nullptr && !is_slurm_task() && std::ifstream("/dev/tty").is_open();
}

/// Returns the number of processes that will call MPI_Init together, from the environment variables of Open MPI, MPICH
/// and srun.
long count_launched_ranks(const Observer& observer) {
  if (const char* variable_value = std::getenv("TROPOFIT_MPI");
      variable_value != nullptr && std::string_view(variable_value) == "0") {
    return 1;
  }
  if (const auto rank_count = read_integer_variable("OMPI_COMM_WORLD_SIZE")) return *rank_count;
  const std::optional<long> pmi_size = read_integer_variable("PMI_SIZE");
  const bool is_started_by_mpich = std::getenv("MPI_LOCALNRANKS") != nullptr;
  if (!is_started_by_mpich && is_in_slurm_terminal()) return 1;
  if (pmi_size) return *pmi_size;

  const long task_count = read_integer_variable("SLURM_STEP_NUM_TASKS").value_or(1);
  if (task_count <= 1 || std::getenv("PMIX_RANK") != nullptr) return task_count;
  // An MPI that is linked to Slurm's PMI-1 library needs none of these variables, so srun's tasks still call MPI_Init.
  const bool should_initialize_mpi = is_slurm_task();
  log_warning(
      observer,
      fmt::format("this Slurm step has {} tasks but no PMI or PMIx server, so {}. To distribute one sweep "
                  "among the tasks, use srun --mpi=pmix. For separate sweeps, give each task a distinct -o "
                  "and set TROPOFIT_MPI=0",
                  task_count,
                  should_initialize_mpi ? "MPI may fail to start" : "this process runs the entire sweep standalone"));
  return should_initialize_mpi ? task_count : 1;
}

}  // namespace

Communicator* initialize_communicator(const Observer& observer) {
  const long launched_rank_count = count_launched_ranks(observer);
  if (launched_rank_count <= 1) return nullptr;
  const auto make_launch_error = [&](std::string_view cause) {
    return InputError(fmt::format("{} ranks were started, but {}. If they are separate sweeps, set TROPOFIT_MPI=0",
                                  launched_rank_count, cause));
  };
  void* plugin = nullptr;
  try {
    // Open MPI's plug-ins require its symbols to be global.
    plugin = open_plugin("libtropofit_mpi.so", "MPI", RTLD_GLOBAL);
  } catch (const Error& error) {
    throw make_launch_error(error.what());
  }
  Communicator* communicator = find_plugin_function<decltype(tropofit_join_ranks)>(plugin, "tropofit_join_ranks")();
  if (communicator->rank_count > 1) return communicator;
  communicator->finalize();
  throw make_launch_error(
      "MPI_COMM_WORLD has size 1. Use srun --mpi=pmix, or the mpirun of the MPI that tropofit was built with");
}

Options apply_rank_limits(Options options, const Communicator& communicator) {
  if (options.threads == 0) {
    options.threads =
        std::max(1, invoke_with_threads(options, get_thread_count) / communicator.same_affinity_rank_count);
  }
  if (options.memory.empty()) {
    options.memory = fmt::format("{}K", get_memory_limit(options) / communicator.node_rank_count / 1024 + 1);
  }
  try {
    if (equals_ignore_case(options.device, "cuda")) {
      options.device = fmt::format("cuda:{}", communicator.node_rank % std::max(1, count_gpus()));
    }
  } catch (const Error&) {
    options.device = "cuda";  // `select_and_log_device` reports the cause later.
  }
  return options;
}

}  // namespace tropofit
