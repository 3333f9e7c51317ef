// Message transport between the processes that a launcher such as mpirun started. The MPI plug-in implements it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tropofit {

/// Any thread may call the methods, but calls must be serialised.
class Communicator {
 public:
  struct Message {
    int source_rank;
    std::string bytes;
  };

  virtual ~Communicator() = default;
  virtual void send_message(int destination_rank, std::string_view bytes) = 0;
  /// Returns the next received message without blocking, or std::nullopt if there is none.
  virtual std::optional<Message> poll_message() = 0;
  /// Must be the last call on every rank.
  virtual void finalize() = 0;

  int rank = 0, rank_count = 1;
  int node_rank = 0, node_rank_count = 1;  ///< The index and count among the ranks on this node.
  int same_affinity_rank_count = 1;        ///< Ranks on this node with the same CPU affinity, including this rank.
};

}  // namespace tropofit

/// The plug-in's entry point. The result is valid until the process exits.
extern "C" tropofit::Communicator* tropofit_join_ranks();
