#pragma once

// A stencil tests each position for being in a margin. Away from the ends of a row, the answers are known.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// The kernel's stores for the positions from `begin` up to `end` along an axis. The comparisons of the
/// position that come out the same all the way are folded. It is empty if there are none.
std::vector<Store> stores_within(const Kernel& kernel, int axis, std::int64_t begin, std::int64_t end);

}  // namespace kroton::codegen
