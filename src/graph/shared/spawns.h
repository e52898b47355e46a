#pragma once

// Counts the streams that have been spawned from a random stream since its state last changed. The count is not part of
// the state, so that spawning leaves the parent stream's draws unchanged. A checkpoint stores it beside the state.

#include <kroton/shared.h>

#include <cstdint>

namespace kroton {

/// 0 for a variable that is not the state of a stream.
std::uint64_t spawn_count(const Shared& state);
void set_spawn_count(const Shared& state, std::uint64_t count);
/// Adds one to the count, and returns the old count.
std::uint64_t count_spawn(const Shared& state);

}  // namespace kroton
