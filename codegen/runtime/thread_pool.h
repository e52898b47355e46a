#pragma once

#include <cstdint>

#include "codegen/abi.h"

namespace kroton::codegen {

/// What `top` and debuggers call a worker thread.
inline constexpr const char* worker_name = "kroton-worker";

/// Runs `task` for each number below `count`, on up to `threads` threads of which the caller's is one.
///
/// Workers take the caller's floating-point mode, spin briefly between jobs and then sleep. If another caller has them,
/// the tasks run inline. A child of `fork` starts its own.
void parallel_for(int threads, Task task, void* frame, std::int64_t count) noexcept;

/// Marks this thread as busy with work that is worth threads. `parallel_for` leaves a core to each other such thread.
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
