#include "autodiff/vectorize.h"

#include <kroton/inputs.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>

#include "autodiff/rules/captures.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "ops/control/all_members.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/random/draw.h"
#include "rewrite/gradient_marks.h"

namespace kroton {
namespace {

/// Checks that the batch has `count` members, each with the extents of the variable's type, and returns the batch.
Variable checked_batch(const Variable& variable, const Variable& batch, const Variable& count) {
  if (irreplaceable_value(variable) != nullptr) reject<TypeError>("the literal {} cannot have a batch", variable);
  if (batch.dtype() != variable.dtype() || batch.ndim() != variable.ndim() + 1) {
    reject<TypeError>("{} is no batch of {}, which would have its dtype and one more axis", batch, variable);
  }
  Extents extents = variable.type().shape;
  extents.insert(extents.begin(), count);
  return specify_shape(batch, extents);
}

class Vectorizer {
 public:
  explicit Vectorizer(const Replacements& batches) {
    if (batches.front().second.ndim() > 0) count_ = shape(batches.front().second, 0);
    for (const auto& [variable, batch] : batches) {
      if (!replaced_.emplace(variable, checked_batch(variable, batch, count_)).second)
        reject<GraphError>("{} has two batches", variable);
      results_.emplace(variable, Batched{replaced_.at(variable)});
    }
  }

  std::vector<Variable> run(const Variables& outputs) {
    check_replaceable(outputs, replaced_);
    const auto inputs_unless_replaced = [&](const Variable& variable) {
      return replaced_.contains(variable) ? std::span<const Variable>() : variable.node().inputs();
    };
    const std::vector<Variable> order = post_order(outputs, inputs_unless_replaced);
    find_varying(order);
    if (diverges(order)) return one_by_one(outputs);
    for (const Variable& variable : order) {
      if (!results_.contains(variable)) visit(variable.node());
    }
    std::vector<Variable> batched;
    for (const Variable& output : outputs) {
      const Batched& result = results_.at(output);
      batched.push_back(result.has_new_axis ? result.value : repeated_for_batch(result.value, count_));
    }
    return batched;
  }

 private:
  /// Finds the variables that differ within the batch. This comes first because a state must be batched from its first
  /// step on if any later step may need that.
  void find_varying(std::span<const Variable> order) {
    VariableMap<std::vector<Variable>> users;
    for (const Variable& variable : order) {
      const Apply& node = variable.node();
      if (node.inputs().empty() || replaced_.contains(variable) || primitive_of(node).use_of(0) == Use::Shape) continue;
      if (is_for_all_members(node)) continue;
      const Loop* loop = as_loop(node);
      const Branch* branch = as_branch(node);
      const auto link = [&](int input, const Variable& user) { users[node.inputs()[input]].push_back(user); };
      if (loop != nullptr) {
        for (int i = 0; i < loop->state_count; ++i) link(loop->next(i), node.inputs()[loop->state(i)]);
        const int result = variable.index();
        link(result < loop->state_count ? loop->state(result) : loop->collected(result - loop->state_count), variable);
      } else if (branch != nullptr) {
        for (const int side : {0, 1}) link(branch->input_for(side, variable.index()), variable);
      } else {
        for (int i = 0; i < std::ssize(node.inputs()); ++i) link(i, variable);
      }
    }
    std::vector<Variable> batches;
    for (const auto& [variable, batch] : replaced_) batches.push_back(variable);
    for (const Variable& variable : post_order(batches, [&](const Variable& x) { return std::span(users[x]); }))
      varying_.insert(variable);
  }

  /// Whether the control flow of some loop or branch may differ between members of the batch. That can also come about
  /// through an extent that differs, as a loop's count of steps does.
  bool diverges(std::span<const Variable> order) const {
    VariableSet after_varying_extent;
    for (const Variable& variable : order) {
      if (replaced_.contains(variable)) continue;
      const Apply& node = variable.node();
      for (int i = 0; i < std::ssize(node.inputs()); ++i) {
        const bool is_extent = primitive_of(node).use_of(i) == Use::Extent;
        if (!after_varying_extent.contains(node.inputs()[i]) && !(is_extent && varying_.contains(node.inputs()[i])))
          continue;
        if (is_extent && (as_loop(node) != nullptr || as_branch(node) != nullptr)) return true;
        after_varying_extent.insert(variable);
      }
    }
    return false;
  }

  /// Builds a loop over the batch, so that each member runs only what it would run alone.
  std::vector<Variable> one_by_one(const Variables& outputs) const {
    LoopParts parts{new_step(count_)};
    VariableMap<Variable> members;
    for (const auto& [variable, batch] : replaced_) members.emplace(variable, row_at(batch, parts.step));
    parts.collected = Substitution(std::move(members))(outputs);
    return make_loop(parts)->outputs();
  }

  void visit(const Apply& node) {
    const Site site(node.origin());
    std::vector<Variable> inputs;
    std::vector<bool> is_batched;
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Batched& input = results_.at(node.inputs()[i]);
      if (input.has_new_axis && primitive_of(node).use_of(i) == Use::Extent) {
        reject<ShapeError>("it cannot be vectorised, because the extent {} would differ within the batch",
                           node.inputs()[i]);
      }
      inputs.push_back(input.value);
      is_batched.push_back(input.has_new_axis);
    }
    std::vector<Batched> results;
    if (std::ranges::count(is_batched, true) > 0 || (is_state(node) && varying_.contains(node.output()))) {
      results = primitive_of(node).batch({node, inputs, is_batched, count_});
    } else {
      const auto rebuilt =
          std::ranges::equal(inputs, node.inputs(), Identity()) ? node.shared_from_this() : node.with_inputs(inputs);
      for (int i = 0; i < node.output_count(); ++i) results.push_back({rebuilt->output(i), false});
    }
    for (int i = 0; i < node.output_count(); ++i) results_.emplace(node.output(i), results[i]);
  }

  Variable count_;
  VariableMap<Variable> replaced_;
  VariableSet varying_;
  VariableMap<Batched> results_;
};

/// The mapped variables, and the variables in `order` that depend on a mapped variable's value or shape.
VariableSet dependents_among(std::span<const Variable> order, const Variables& mapped) {
  VariableMap<std::vector<Variable>> users;
  for (const Variable& variable : order) {
    const std::vector<Variable>& inputs = variable.node().inputs();
    for (const Variable& input : inputs) users[input].push_back(variable);
    const Loop* loop = as_loop(variable.node());
    for (int i = 0; loop != nullptr && i < loop->state_count; ++i)
      users[inputs[loop->next(i)]].push_back(inputs[loop->state(i)]);
  }
  const std::vector<Variable> reached = post_order(mapped, [&](const Variable& x) { return std::span(users[x]); });
  return {reached.begin(), reached.end()};
}

/// Rebuilds the outputs so that each draw that must differ between members also depends on the member's number.
std::vector<Variable> with_own_draws(const Variables& outputs, std::span<const Variable> order, const Variables& mapped,
                                     const Variable& member, Draws draws) {
  if (std::ranges::none_of(order, [](const Variable& variable) { return is_draw(variable.node()); })) return outputs;
  const VariableSet dependents = dependents_among(order, mapped);
  VariableMap<Variable> own_keys;
  for (const Variable& key : order) {
    const Apply& node = key.node();
    // If the stream's state depends on a mapped variable, each member already gets different numbers.
    if (!is_draw(node) || dependents.contains(node.inputs()[0])) continue;
    const Site site(node.origin());
    if (dependents.contains(key) || draws == Draws::PerMember) {
      own_keys.emplace(key, draw_for(node, member));
    } else if (draws == Draws::Ambiguous) {
      reject<GraphError>(
          "under vectorize, this draw depends on no mapped variable; pass {{.draws = Draws::PerMember}} to give each "
          "member its own, or {{.draws = Draws::Shared}} to give all the same");
    }
  }
  VariableMap<Variable> kept;
  for (const Variable& variable : mapped) kept.emplace(variable, variable);
  return Substitution(std::move(kept), {}, [&](const Variable& variable) {
    const auto found = own_keys.find(variable);
    return found != own_keys.end() ? &found->second : nullptr;
  })(outputs);
}

}  // namespace

std::vector<Variable> batch_graph(const Variables& outputs, const Replacements& batches) {
  return Vectorizer(batches).run(outputs);
}

std::vector<Variable> vectorize(const Variables& outputs, const Replacements& batches, const VectorizeOptions& options,
                                Location where) {
  const Site site(where, "vectorize");
  if (batches.empty()) reject<ValueError>("there is no batch");
  const Variables mapped = std::views::keys(batches);
  const VariableSet is_mapped(mapped.begin(), mapped.end());
  const std::vector<Variable> order = post_order(outputs, [&](const Variable& variable) {
    return is_mapped.contains(variable) ? std::span<const Variable>() : variable.node().inputs();
  });

  Replacements all = batches;
  if (has_user_rules(outputs)) {
    // The states that become batches are replaced too.
    Variables replaced = mapped;
    std::ranges::copy_if(dependents_among(order, mapped), std::back_inserter(replaced),
                         [](const Variable& x) { return is_state(x.node()); });
    for (auto& [variable, batch] : all) batch = mark_replaced(batch, replaced);
  }
  const Variable member = input({DType::Int64});
  const std::vector<Variable> drawn = with_own_draws(outputs, order, mapped, member, options.draws);
  if (!std::ranges::equal(drawn, outputs, Identity()) && all.front().second.ndim() > 0)
    all.emplace_back(member, arange(shape(all.front().second, 0)));
  return batch_graph(drawn, all);
}

}  // namespace kroton
