#pragma once

// The names that users give to their own ops.

#include <string>
#include <string_view>

namespace kroton {

/// Checks a user's name for an op, and returns a copy that is never freed. Nodes' origins point to the copy, and they
/// may outlive the op.
std::string_view lasting_op_name(const std::string& name);

}  // namespace kroton
