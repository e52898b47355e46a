#pragma once

// The mark by which `vectorize` knows a random draw. `function` takes it out.

#include <kroton/graph.h>

namespace kroton {

/// The key of a draw, marked with what the draw depends on besides: its extents, its parameters and its loops' steps.
Variable mark_draw(const Variable& key, const Variables& dependencies);
bool is_draw(const Apply& node);
/// The key of one member's own draw, given that member's number. It is built on a copy of the mark.
Variable draw_for(const Apply& draw, const Variable& member);

}  // namespace kroton
