// The MPI implementation of `Communicator`. MPI aborts the job if a call fails, so return codes are not checked.
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <vector>

#include "cluster/communicator.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// MPI counts are ints, so a message is sent in chunks. A chunk shorter than this ends the message.
constexpr std::size_t kChunkBytes = std::size_t{1} << 24;

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    int thread_support_level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_support_level);
    if (thread_support_level < MPI_THREAD_SERIALIZED) {
      throw Error("the MPI library does not support MPI_THREAD_SERIALIZED. Use an MPI library with thread support");
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    MPI_Comm node_communicator = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node_communicator);
    MPI_Comm_rank(node_communicator, &node_rank);
    MPI_Comm_size(node_communicator, &node_rank_count);
    cpu_set_t affinity_mask{};
    sched_getaffinity(0, sizeof affinity_mask, &affinity_mask);
    std::vector<cpu_set_t> node_masks(node_rank_count);
    MPI_Allgather(&affinity_mask, sizeof affinity_mask, MPI_BYTE, node_masks.data(), sizeof affinity_mask, MPI_BYTE,
                  node_communicator);
    same_affinity_rank_count = static_cast<int>(
        std::ranges::count_if(node_masks, [&](const cpu_set_t& mask) { return CPU_EQUAL(&mask, &affinity_mask); }));
    MPI_Comm_free(&node_communicator);
  }

  void send_message(int destination_rank, std::string_view bytes) override {
    for (std::size_t offset = 0; offset <= bytes.size(); offset += kChunkBytes) {
      const std::string_view chunk = bytes.substr(offset, kChunkBytes);
      MPI_Send(chunk.data(), static_cast<int>(chunk.size()), MPI_BYTE, destination_rank, 0, MPI_COMM_WORLD);
    }
  }

  std::optional<Message> poll_message() override {
    int has_message = 0;
    MPI_Status status;
    // Open MPI processes incoming messages only after probing, so a single probe would detect each one a poll late.
    for (int attempt = 0; attempt < 2 && has_message == 0; ++attempt) {
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_message, &status);
    }
    if (has_message == 0) return std::nullopt;
    Message message{status.MPI_SOURCE};
    for (int byte_count = kChunkBytes; byte_count == kChunkBytes;) {
      MPI_Probe(message.source_rank, 0, MPI_COMM_WORLD, &status);
      MPI_Get_count(&status, MPI_BYTE, &byte_count);
      message.bytes.resize(message.bytes.size() + byte_count);
      MPI_Recv(message.bytes.data() + message.bytes.size() - byte_count, byte_count, MPI_BYTE, message.source_rank, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return message;
  }

  void finalize() override { MPI_Finalize(); }
};

}  // namespace
}  // namespace tropofit

tropofit::Communicator* tropofit_join_ranks() {
  static tropofit::MpiCommunicator communicator;
  return &communicator;
}
