#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "print/labels.h"

namespace kroton {

/// The bodies of a graph's loops and the sides of its branches, as a tree, with each node in the innermost that holds
/// all its uses. Unlike `NodeOrder` it never repeats a node, and it takes any op.
class Scopes {
 public:
  static constexpr int top = 0;

  struct Scope {
    /// "body of #7", "then of #9", "else of #9"
    std::string title{};
    /// The step, if it is a loop's body.
    const Op* loop = nullptr;
    int parent = top;
    int depth = 0;
  };

  /// `ids` must outlive it.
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
  /// By the parent, the step or the condition, and the side. A gradient's loop or branch may share them with the
  /// user's.
  std::map<std::tuple<int, const Apply*, int, int>, int> opened_;
};

/// What an operand is to a loop or a branch: "next 0", "else". Empty for any other op.
std::string role_of(const Apply& node, int operand);

}  // namespace kroton
