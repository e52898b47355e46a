#pragma once

// The mark by which `vectorize` recognises a random draw. `function` removes the mark.

#include <kroton/graph.h>

namespace kroton {

/// Marks the key of a draw. `dependencies` are the other things that the draw depends on: its extents, its parameters
/// and the steps of its loops.
Variable mark_draw(const Variable& key, const Variables& dependencies);
/// `mark_draw` for a new draw. Within scans that are being built, the result is another key at each step.
Variable key_of_draw(const Variable& key, Variables dependencies);
bool is_draw(const Apply& node);
/// The key for the draw of one member of a batch, given that member's number. It is built on a copy of the mark.
Variable draw_for(const Apply& draw, const Variable& member);

}  // namespace kroton
