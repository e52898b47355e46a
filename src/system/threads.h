#pragma once

// What the kernel knows of this process's threads.

#include <sys/types.h>

#include <string_view>
#include <vector>

namespace kroton {

/// What `this_thread_id` has returned on this thread, and 0 until it is called.
inline thread_local constinit pid_t known_thread_id = 0;

/// The kernel's number for it. Unlike a `std::thread::id`, it does not pass to the next thread that starts.
pid_t this_thread_id();

bool has_ended(pid_t thread);

/// In the order in which they started, less those of one name. Empty if /proc is not mounted.
std::vector<pid_t> threads_not_named(std::string_view name);

}  // namespace kroton
