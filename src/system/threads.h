#pragma once

// Asks the operating system about this process's threads: their ids, their names, and whether they still exist.

#include <sys/types.h>

#include <string_view>
#include <vector>

namespace kroton {

/// Caches the result of `this_thread_id` for this thread. It is 0 until that function is first called.
inline thread_local constinit pid_t known_thread_id = 0;

/// The operating system's id of this thread. Unlike a `std::thread::id`, it is not reused by the next thread to start.
pid_t this_thread_id();

bool has_ended(pid_t thread);

/// The process's threads in the order in which they started, except those called `name`. Empty if /proc is not mounted.
std::vector<pid_t> threads_not_named(std::string_view name);

}  // namespace kroton
