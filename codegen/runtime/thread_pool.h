#pragma once

// The thread pool that runs the tasks of generated code.

#include <cstdint>

#include "codegen/abi.h"

namespace kroton::codegen {

/// What `top` and debuggers call a worker thread.
inline constexpr const char* worker_name = "kroton-worker";

/// Runs `task` for each number below `count`, on up to `threads` threads, including the caller's thread.
///
/// Workers take the caller's floating-point mode. Between jobs they spin briefly and then sleep. If another caller is
/// using the workers, the tasks run inline. A child of `fork` starts its own workers.
void parallel_for(int threads, Task task, void* frame, std::int64_t count) noexcept;

/// Marks this thread as busy with work that is large enough for threads. `parallel_for` leaves a core free for every
/// other thread that is marked.
class Caller {
 public:
  Caller();
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();
};

/// Starts the workers now, so that `parallel_for` has nothing to allocate.
void start_threads(int threads);

}  // namespace kroton::codegen
