#pragma once

// Identity for the ops that a name and attributes do not identify.

#include <kroton/graph.h>

namespace kroton {

/// A second base class for such an op. For example, a user may call an op "exp" or give two ops the same name, and two
/// prints with the same label must both run.
class UniqueOp {
 public:
  UniqueOp() = default;
  UniqueOp(const UniqueOp&) = delete;
  UniqueOp& operator=(const UniqueOp&) = delete;
  virtual ~UniqueOp() = default;

  /// Equal for two ops only if they do the same.
  virtual const void* identity() const { return this; }
};

/// Null for an op that is not a `UniqueOp`.
inline const void* identity_of(const Op& op) {
  const auto* unique = dynamic_cast<const UniqueOp*>(&op);
  return unique != nullptr ? unique->identity() : nullptr;
}

/// Whether the node's op is Kroton's own op of this name, and not a `UniqueOp`.
inline bool is_op(const Apply& node, std::string_view name) {
  return node.op().name() == name && identity_of(node.op()) == nullptr;
}

}  // namespace kroton
