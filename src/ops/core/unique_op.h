#pragma once

// Ops that their name and attributes do not identify.

#include <kroton/graph.h>

namespace kroton {

/// A second base for such an op. A user may call theirs "exp", or give two the same name, and two prints are two.
class UniqueOp {
 public:
  UniqueOp() = default;
  UniqueOp(const UniqueOp&) = delete;
  UniqueOp& operator=(const UniqueOp&) = delete;
  virtual ~UniqueOp() = default;

  /// Equal for two ops only if they do the same.
  virtual const void* identity() const { return this; }
};

/// Null for an ordinary op.
inline const void* identity_of(const Op& op) {
  const auto* unique = dynamic_cast<const UniqueOp*>(&op);
  return unique != nullptr ? unique->identity() : nullptr;
}

/// Whether the node's op is Kroton's own of this name.
inline bool is_op(const Apply& node, std::string_view name) {
  return node.op().name() == name && identity_of(node.op()) == nullptr;
}

}  // namespace kroton
