// Stores the default updates of shared variables without making reference cycles.
// A variable owns its default update, which nearly always reads that variable, and may read other variables whose
// updates read it too. Such a cycle of shared pointers would never be freed. So the variables of a cycle own one
// `UpdateGroup`, which holds copies of their updates that read placeholders instead of the variables.

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/shared/shared_leaf.h"
#include "graph/site.h"
#include "graph/substitution.h"

namespace kroton {

class UpdateGroup : public std::enable_shared_from_this<UpdateGroup> {
 public:
  explicit UpdateGroup(const VariableMap<Variable>& updates) {
    VariableMap<Variable> placeholders;
    std::vector<Variable> roots;
    for (const auto& [variable, update] : updates) {
      placeholders.emplace(variable, input(variable.type(), variable.name()));
      roots.push_back(update);
    }
    Substitution detach(std::move(placeholders));
    for (const auto& [variable, update] : updates)
      members_.push_back(
          {leaf_of(variable).storage, variable.node().weak_from_this(), detach(variable), detach(update)});
    for (const Variable& original : post_order(roots)) {
      if (updates.contains(original)) continue;
      if (const Variable copy = detach(original); !is(copy, original)) {
        originals_.emplace_back(copy, original.node().weak_from_this());
      } else if (is_shared(original)) {
        others_read_.push_back(original);
      }
    }
  }

  /// Each member with its update, in which the placeholders are replaced by the members again. An original node that is
  /// still alive is reused and not copied, so that givens and inputs can refer to it.
  VariableMap<Variable> updates() {
    VariableMap<Variable> alive;
    for (Member& member : members_) alive.emplace(member.placeholder, variable_of(member));
    for (const auto& [copy, original] : originals_) {
      if (auto node = original.lock()) alive.emplace(copy, Variable(std::move(node), copy.index()));
    }
    Substitution attach(std::move(alive));
    VariableMap<Variable> attached;
    for (const Member& member : members_) attached.emplace(attach(member.placeholder), attach(member.update));
    return attached;
  }

  std::span<const Variable> others_read() const { return others_read_; }

 private:
  struct Member {
    std::shared_ptr<SharedStorage> storage;
    std::weak_ptr<const Apply> node;
    Variable placeholder;
    Variable update;
  };

  /// The member's variable. If its node has been freed, this makes a new node for the same storage.
  Variable variable_of(Member& member) {
    if (auto node = member.node.lock()) return {std::move(node), 0};
    auto leaf = std::make_shared<SharedLeaf>(member.storage);
    leaf->group = shared_from_this();
    const Variable variable = make_node(std::move(leaf), {}).named(member.placeholder.name());
    member.node = variable.node().weak_from_this();
    return variable;
  }

  std::vector<Member> members_;
  /// Each variable that was copied to read placeholders, with the node of its original.
  std::vector<std::pair<Variable, std::weak_ptr<const Apply>>> originals_;
  /// The shared variables outside the group that the updates read.
  std::vector<Variable> others_read_;
};

namespace {

/// Guards every leaf's group.
constinit std::mutex groups_mutex;

/// Sets the update of a variable that has none. If the update reaches the variable again through the updates of other
/// groups, those groups are merged into the variable's new group.
void add_update(const Variable& variable, const Variable& update) {
  VariableMap<Variable> updates{{variable, update}};
  const auto held_by = [](const Variable& x) -> std::span<const Variable> {
    if (!is_shared(x)) return x.node().inputs();
    return leaf_of(x).group ? leaf_of(x).group->others_read() : std::span<const Variable>();
  };
  const auto leads_back = [&](const Variable& x) { return updates.contains(x); };
  for (const Variable& x : post_order({&update, 1}, held_by)) {
    if (is_shared(x) && !leads_back(x) && std::ranges::any_of(held_by(x), leads_back))
      updates.merge(leaf_of(x).group->updates());
  }
  const auto group = std::make_shared<UpdateGroup>(updates);
  for (const auto& member : updates) leaf_of(member.first).group = group;
}

}  // namespace

void Shared::set_default_update(const Variable& update) const {
  const Site site(Origin{.operation = "set_default_update"});
  const Variable next = update.defined() ? conform(update, *this, "the default update of") : Variable();
  // Declared before the lock so that it outlives the lock, because freeing an update can run the user's code.
  VariableMap<Variable> before;
  const ScopedLockSet against_fork;
  const std::scoped_lock lock(groups_mutex);
  // The change may break a cycle, so dissolve the variable's group and add the members' updates again.
  if (leaf_of(*this).group) before = leaf_of(*this).group->updates();
  for (const auto& member : before) leaf_of(member.first).group = nullptr;
  for (const auto& [other, its_update] : before) {
    if (!is(other, *this)) add_update(other, its_update);
  }
  if (next.defined()) add_update(*this, next);
}

Variable Shared::default_update() const {
  const SharedLeaf& leaf = leaf_of(*this);
  const ScopedLockSet against_fork;
  const std::scoped_lock lock(groups_mutex);
  return leaf.group ? leaf.group->updates().at(*this) : Variable();
}

}  // namespace kroton
