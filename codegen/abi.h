#pragma once

// The calling convention of generated code. The code holds no address from the host process: everything that it needs
// arrives through the arguments that are declared here.

#include <cstddef>
#include <cstdint>

namespace kroton::codegen {

inline constexpr std::size_t arena_alignment = 64;

/// No two tasks that run at the same time have the same `thread`, which is below both the number of tasks and the
/// number of threads. The tasks of an export have no such parameter.
using Task = void (*)(void* frame, std::int64_t number, std::int64_t thread);

union FrameWord {
  void* address;
  std::int64_t integer;
};

struct Services {
  void* context;
  /// Returns once `task` has run for each number below `count`.
  void (*parallel_for)(void* context, Task task, void* frame, std::int64_t count);
  /// Returns dynamic memory for a table slot, or null if there is not enough. The new block starts with the slot's old
  /// contents.
  void* (*allocate)(void* context, std::int64_t slot, std::int64_t bytes);
  /// Does work that is not generated code. The frame has each operand's address and then its extents. Returns 0 on
  /// failure.
  std::int32_t (*call_out)(void* context, std::int64_t number, const FrameWord* frame);
  /// Gives a command to a GPU. The frame has the command's addresses and then its values. The command's answer, if it
  /// has one, is written to the frame's first word.
  std::int32_t (*command)(void* context, std::int64_t number, FrameWord* frame) = nullptr;
};

/// Given the arguments' extents in the first symbols, computes the other symbols. Returns 0 if the variant does not
/// serve these extents.
using ShapesEntry = std::int32_t (*)(std::int64_t* symbols);

/// Returns `succeeded`, `out_of_memory`, `call_out_failed`, or the number of the check that failed.
using RunEntry = std::int32_t (*)(void** table, std::int64_t* symbols, std::byte* arena, const Services* services);
inline constexpr std::int32_t succeeded = -1;
inline constexpr std::int32_t out_of_memory = -2;
inline constexpr std::int32_t call_out_failed = -3;

inline constexpr const char* shapes_entry_name = "kroton_shapes";
inline constexpr const char* run_entry_name = "kroton_run";

}  // namespace kroton::codegen
