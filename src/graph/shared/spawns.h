#pragma once

// How many streams have been spawned from a random stream since its state last changed. The count is no part of the
// state, so that spawning leaves the stream's own draws as they are. A checkpoint stores it beside the state.

#include <kroton/shared.h>

#include <cstdint>

namespace kroton {

/// 0 for a variable that is no stream's state.
std::uint64_t spawn_count(const Shared& state);
void set_spawn_count(const Shared& state, std::uint64_t count);
/// Adds one to the count, and returns what it was.
std::uint64_t count_spawn(const Shared& state);

}  // namespace kroton
