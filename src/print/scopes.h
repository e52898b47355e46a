#pragma once

// Decides in which loop body, or on which side of a branch, a dump shows each node.

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "print/labels.h"

namespace kroton {

/// A scope is a loop's body or a side of a branch, and the scopes form a tree. Each node belongs to the innermost scope
/// that holds all its uses. Unlike `NodeOrder`, this class never repeats a node, and it accepts any op.
class Scopes {
 public:
  static constexpr int top = 0;

  struct Scope {
    /// "body of #7", "then of #9", "else of #9"
    std::string title{};
    /// The loop's step op, if the scope is a loop's body.
    const Op* loop = nullptr;
    int parent = top;
    int depth = 0;
  };

  /// `ids` must outlive this object.
  Scopes(const NodeIds& ids, std::span<const Variable> results);

  int count() const { return static_cast<int>(scopes_.size()); }
  const Scope& operator[](int scope) const { return scopes_[scope]; }
  int of(const Apply& node) const { return std::max(of_nodes_[ids_.number(node)], top); }

 private:
  static constexpr int unused = -1;

  void use_in(int scope, const Variable& variable);
  int scope_of_operand(const Apply& node, int operand);
  int open(const Variable& opener, int side, Scope scope);

  const NodeIds& ids_;
  std::vector<Scope> scopes_{Scope()};
  std::vector<int> of_nodes_;
  /// The scopes' numbers, keyed by the parent scope, the step or the condition, and the side. A gradient's loop or
  /// branch may have the same key as the user's, and is then in the same scope.
  std::map<std::tuple<int, const Apply*, int, int>, int> opened_;
};

/// What an operand is to a loop or a branch: "next 0", "else". Empty for any other op.
std::string role_of(const Apply& node, int operand);

}  // namespace kroton
