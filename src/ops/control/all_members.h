#pragma once

// Lets a loop that stops early be vectorised in step, and not member by member.

#include <kroton/graph.h>

namespace kroton {

/// The scalar bool itself. Under `vectorize` it is whether the bool holds for all members, and so is the same for all.
/// A loop that stops on it must leave the states of a member that has finished as they are.
Variable for_all_members(const Variable& holds);
bool is_for_all_members(const Apply& node);

}  // namespace kroton
