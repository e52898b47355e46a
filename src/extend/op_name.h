#pragma once

#include <string>
#include <string_view>

namespace kroton {

/// A user's name for an op, checked, as text that lasts for ever: the origins of nodes that outlive the op point to it.
std::string_view lasting_op_name(const std::string& name);

}  // namespace kroton
