#include "print/scopes.h"

#include <kroton/scan.h>

#include <algorithm>
#include <ranges>

#include "ops/control/branch.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

int side_of(const Branch& branch, int operand) { return operand < branch.input_for(1, 0) ? 0 : 1; }

const char* side_name(int side) { return side == 0 ? "then" : "else"; }

std::string role_in_loop(const Loop& loop, int operand) {
  if (operand <= Loop::step) return std::array{"runs", "steps", "step"}[operand];
  if (operand < loop.state(0)) return fmt::format("initial {}", operand - Loop::initial(0));
  if (operand < loop.next(0)) return fmt::format("state {}", operand - loop.state(0));
  if (operand < loop.collected(0)) return fmt::format("next {}", operand - loop.next(0));
  return operand < loop.stop() ? fmt::format("collect {}", operand - loop.collected(0)) : "until";
}

}  // namespace

Scopes::Scopes(const NodeIds& ids, std::span<const Variable> results)
    : ids_(ids), of_nodes_(ids.nodes().size(), unused) {
  for (const Variable& result : results) use_in(top, result);
  for (const Apply* node : std::views::reverse(ids.nodes())) {
    for (int i = 0; i < std::ssize(node->inputs()); ++i) use_in(scope_of_operand(*node, i), node->inputs()[i]);
  }
}

void Scopes::use_in(int scope, const Variable& variable) {
  const Apply& node = variable.node();
  if (node.inputs().empty()) return;
  int& common = of_nodes_[ids_.number(node)];
  // Find the lowest common ancestor of this scope and the scope of the earlier uses.
  for (int other = common; other != unused && other != scope;) {
    int& deeper = scopes_[other].depth > scopes_[scope].depth ? other : scope;
    deeper = scopes_[deeper].parent;
  }
  // What does not depend on a loop's step is outside its body.
  while (scopes_[scope].loop != nullptr && std::ranges::count(node.open_loops(), scopes_[scope].loop) == 0)
    scope = scopes_[scope].parent;
  common = scope;
}

int Scopes::scope_of_operand(const Apply& node, int operand) {
  const int around = of(node);
  // No function can run what is nested deeper, and the bound keeps the time linear.
  if (scopes_[around].depth == max_nesting) return around;
  const auto within = [&](std::string_view part, const Op* loop) {
    return Scope{fmt::format("{} of #{}", part, ids_.number(node)), loop, around, scopes_[around].depth + 1};
  };
  if (const Loop* loop = as_loop(node); loop != nullptr && loop->is_in_body(operand))
    return open(node.inputs()[Loop::step], 0, within("body", loop->step_op));
  if (const Branch* branch = as_branch(node); branch != nullptr && operand > 0) {
    const int side = side_of(*branch, operand);
    return open(node.inputs()[0], side, within(side_name(side), nullptr));
  }
  return around;
}

int Scopes::open(const Variable& opener, int side, Scope scope) {
  const auto [entry, is_new] = opened_.emplace(std::tuple(scope.parent, &opener.node(), opener.index(), side), count());
  if (is_new) scopes_.push_back(std::move(scope));
  return entry->second;
}

std::string role_of(const Apply& node, int operand) {
  if (const Loop* loop = as_loop(node)) return role_in_loop(*loop, operand);
  const Branch* const branch = as_branch(node);
  if (branch == nullptr) return "";
  if (operand == 0) return "if";
  const int side = side_of(*branch, operand);
  return branch->result_count == 1 ? side_name(side)
                                   : fmt::format("{} {}", side_name(side), operand - branch->input_for(side, 0));
}

}  // namespace kroton
