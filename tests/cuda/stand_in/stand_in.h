#pragma once

// A stand-in for a GPU and NVIDIA's libraries, which runs on the host. It is for tests, and is far slower than the CPU.

#include <cstdint>
#include <limits>
#include <string>

namespace kroton::testing {

struct StandInOptions {
  int gpus = 1;
  int capability = 90;
  bool can_make_graphs = true;
  /// If not, commands are only counted. That suits programs that are too large to simulate.
  bool runs_commands = true;
  std::size_t memory_bytes = std::numeric_limits<std::size_t>::max();
  /// A folder that receives each module's PTX.
  std::string ptx_folder{};
};

/// Has `device=cuda` mean a new stand-in from now on.
void use_stand_in(const StandInOptions& options = {});

/// Changes the memory of the present one.
void set_stand_in_memory(std::size_t bytes);

/// What all stand-ins have been asked to do.
struct StandInCounts {
  std::int64_t allocations = 0;
  std::int64_t bytes_held = 0;
  std::int64_t uploads = 0;
  std::int64_t downloads = 0;
  /// Outside graphs.
  std::int64_t commands = 0;
  std::int64_t graph_launches = 0;
  std::int64_t commands_in_graphs = 0;
  std::int64_t waits = 0;
  /// The number of the GPU that was opened last.
  int last_gpu = -1;
};

StandInCounts stand_in_counts();

}  // namespace kroton::testing
