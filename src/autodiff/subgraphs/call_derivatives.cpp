// The derivatives and the batched form of a subgraph's call, each of which is a further subgraph.
//
// A derivative is split in two. The *residuals* are the intermediate values of the subgraph that it reads, and a
// sibling of the call gives them. The rest is a subgraph of the parameters, the residuals and the given derivatives.

#include <algorithm>
#include <array>
#include <set>

#include "analysis/liveness.h"
#include "analysis/node_order.h"
#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/subgraphs/closure.h"
#include "autodiff/vectorize.h"
#include "graph/substitution.h"
#include "ops/control/call.h"
#include "ops/control/loop.h"
#include "ops/core/pass_through.h"

namespace kroton {
namespace {

/// The variables of a derivative that the subgraph is sure to compute anyway, or that a copy of one of its loops or
/// calls can record.
class ResidualFinder {
 public:
  ResidualFinder(const Call& call, const Variables& derivative, const Variables& given)
      : derivative_(derivative), order_(call.results()) {
    for (const NodeOrder::Entry& entry : order_.entries()) {
      if (entry.needs_value) computed_.insert(entry.node);
      if (const Loop* loop = as_loop(*entry.node)) loops_.insert(loop->step_op);
      if (as_call(*entry.node) != nullptr) calls_.emplace(&entry.node->inputs().front().node(), entry.node);
    }
    dependent_.insert(given.begin(), given.end());
    for (const Variable& variable : post_order(derivative)) {
      if (std::ranges::any_of(variable.node().inputs(), [&](const Variable& x) { return dependent_.contains(x); }))
        dependent_.insert(variable);
    }
  }

  /// Those whose values the derivative reads, and not only their shapes.
  Variables find() const {
    Variables found = post_order(derivative_, [&](const Variable& x) {
      return is_candidate(x) ? std::span<const Variable>() : x.node().inputs();
    });
    std::erase_if(found, [&](const Variable& x) { return !is_candidate(x); });
    VariableMap<Variable> cuts;
    for (const Variable& variable : found) cuts.emplace(variable, input(variable.type()));
    const std::vector<Variable> cut = Substitution(cuts)(derivative_);
    const Liveness liveness(cut, {}, Liveness::Order::AsWritten);
    std::erase_if(found, [&](const Variable& x) { return !liveness.is_needed(liveness.number_of(cuts.at(x))); });
    return without_cheap_ones(found);
  }

 private:
  static bool is_cheap(const Apply& node) {
    constexpr auto names =
        std::to_array<std::string_view>({"add", "sub", "mul", "div", "neg", "square", "abs", "minimum", "maximum",
                                         "clip", "cast", "reciprocal", "shape"});
    return node.open_loops().empty() &&
           (primitive_of(node).only_moves_elements() || is_op(node, "stop_gradient") ||
            std::ranges::any_of(names, [&](std::string_view name) { return is_op(node, name); }));
  }

  /// Drops those that follow from the others and the parameters by arithmetic, which is faster than memory.
  static Variables without_cheap_ones(Variables residuals) {
    VariableSet known(residuals.begin(), residuals.end());
    VariableSet derived;
    for (const Variable& variable : post_order(residuals)) {
      const Apply& node = variable.node();
      bool follows = node.inputs().empty() || is_cheap(node);
      for (int i = 0; i < std::ssize(node.inputs()); ++i)
        follows = follows && (known.contains(node.inputs()[i]) || primitive_of(node).use_of(i) != Use::Value);
      if (!follows) continue;
      known.insert(variable);
      derived.insert(variable);
    }
    std::erase_if(residuals, [&](const Variable& x) { return derived.contains(x); });
    return residuals;
  }

  bool is_candidate(const Variable& variable) const {
    const Apply& node = variable.node();
    if (node.inputs().empty() || !is_float(variable.dtype()) || !node.open_loops().empty() ||
        dependent_.contains(variable))
      return false;
    // A view or a fill is cheaper to make again than to store.
    const Primitive& op = primitive_of(node);
    if (op.only_moves_elements() || op.use_of(0) != Use::Value)
      return as_loop(node) != nullptr && loops_.contains(as_loop(node)->step_op);
    if (op_as<PassThrough>(variable) != nullptr) return false;
    return computed_.contains(&node) || (as_call(node) != nullptr && has_sibling(node));
  }

  bool has_sibling(const Apply& node) const {
    const auto [first, end] = calls_.equal_range(&node.inputs().front().node());
    return std::any_of(first, end, [&](const auto& entry) {
      return as_call(*entry.second)->family() == as_call(node)->family() &&
             std::ranges::equal(entry.second->inputs(), node.inputs(), Identity());
    });
  }

  const Variables& derivative_;
  NodeOrder order_;
  std::set<const Apply*> computed_;
  std::set<const Op*> loops_;
  /// By the node of the first argument.
  std::multimap<const Apply*, const Apply*> calls_;
  VariableSet dependent_;
};

/// A seed with a placeholder for each derivative that is defined.
std::vector<Seed> seeds_like(const Variables& variables, std::span<const Derivative> derivatives) {
  std::vector<Seed> seeds;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (derivatives[i].defined())
      seeds.push_back({variables[i], derivatives[i].with_value(input(variables[i].type()))});
  }
  return seeds;
}

std::vector<int> key_for(bool is_forward, std::span<const Derivative> derivatives) {
  std::vector<int> key{is_forward ? 1 : 0};
  for (const Derivative& one : derivatives) key.push_back(one.defined() ? static_cast<int>(one.masking) : -1);
  return key;
}

/// The entry of a table, which is made outside the lock, since making it may need other tables of the same op.
template <class Key, class Value>
Value remembered(std::mutex& mutex, std::map<Key, Value>& table, const Key& key, const auto& make) {
  std::unique_lock lock(mutex);
  if (const auto known = table.find(key); known != table.end()) return known->second;
  lock.unlock();
  Value made = make();
  lock.lock();
  return table.try_emplace(key, std::move(made)).first->second;
}

}  // namespace

struct Call::Linearization {
  /// `built` has a derivative for each variable on the other side from the seeds.
  Linearization(const Call& call, std::span<const Seed> seeds, std::vector<Derivative> built,
                const CallOptions& options)
      : pattern(std::move(built)) {
    Variables given;
    for (const Seed& seed : seeds) given.push_back(seed.derivative.value);
    Variables results;
    for (const Derivative& one : pattern) {
      if (one.defined()) results.push_back(one.value);
    }
    if (results.empty()) return;

    const Variables kept = options.is_recomputation ? Variables() : ResidualFinder(call, results, given).find();
    if (!kept.empty()) residuals = std::make_shared<const Call>(call.family(), kept, call.options());
    const Variables placeholders = placeholders_for(kept);
    VariableMap<Variable> cuts;
    for (std::size_t i = 0; i < kept.size(); ++i) cuts.emplace(kept[i], placeholders[i]);
    const auto parameters = std::make_shared<const Parameters>(joined(joined(call.parameters(), placeholders), given));
    rest = std::make_shared<const Call>(parameters, Substitution(std::move(cuts))(results), options);
  }

  std::vector<Derivative> operator()(const Apply& node, std::span<const Derivative> given) const {
    if (rest == nullptr) return {};
    Variables arguments = node.inputs();
    if (residuals != nullptr) arguments = joined(arguments, (*residuals)(arguments));
    for (const Derivative& one : given) {
      if (one.defined()) arguments.push_back(one.value);
    }
    const Variables results = (*rest)(arguments);
    std::vector<Derivative> derivatives = pattern;
    for (auto next = results.begin(); Derivative & one : derivatives) one.value = one.defined() ? *next++ : one.value;
    return derivatives;
  }

  /// Which derivatives are defined, and how they are masked.
  std::vector<Derivative> pattern;
  std::shared_ptr<const Call> residuals;
  std::shared_ptr<const Call> rest;
};

std::vector<Derivative> Call::pull_back(const Pullback& pullback) const {
  std::vector<int> key = key_for(false, pullback.cotangents);
  std::vector<std::size_t> wanted;
  bool meets_slope = false;
  for (std::size_t i = 0; i < parameters().size(); ++i) {
    if (!pullback.wanted[i] || !is_float(parameters()[i].dtype())) continue;
    wanted.push_back(i);
    key.push_back(static_cast<int>(i));
    meets_slope = meets_slope || pullback.meets_slope[i];
  }
  key.push_back(meets_slope ? -2 : -3);

  const auto make = [&] {
    const std::vector<Seed> seeds = seeds_like(results_, pullback.cotangents);
    Variables wrt;
    for (const std::size_t i : wanted) wrt.push_back(parameters()[i]);
    const std::vector<Derivative> pulled =
        kroton::pull_back(seeds, wrt, {.disconnected_inputs = Policy::Ignore, .undefined_if_disconnected = true},
                          meets_slope ? Gradients::Intermediate : Gradients::Final);
    std::vector<Derivative> gradients(parameters().size());
    for (std::size_t k = 0; k < wanted.size(); ++k) gradients[wanted[k]] = pulled[k];
    return std::make_shared<const Linearization>(
        *this, seeds, gradients, CallOptions{options_.name + " gradient", options_.recomputes, options_.recomputes});
  };
  return (*remembered(mutex_, linearizations_, key, make))(pullback.node, pullback.cotangents);
}

std::vector<Derivative> Call::push_forward(const Pushforward& pushforward) const {
  const auto make = [&] {
    const std::vector<Seed> seeds = seeds_like(parameters(), pushforward.tangents);
    const std::vector<Derivative> pushed = kroton::push_forward(seeds, floats_among(results_), Policy::Ignore);
    std::vector<Derivative> tangents;
    for (auto next = pushed.begin(); const Variable& result : results_)
      tangents.push_back(is_float(result.dtype()) ? *next++ : Derivative());
    return std::make_shared<const Linearization>(*this, seeds, tangents,
                                                 CallOptions{options_.name + " tangent", options_.recomputes});
  };
  return (*remembered(mutex_, linearizations_, key_for(true, pushforward.tangents), make))(pushforward.node,
                                                                                           pushforward.tangents);
}

std::vector<Batched> Call::batch(const Batching& batching) const {
  const auto make_parameters = [&] {
    Variables variables = parameters();
    for (std::size_t i = 0; i < variables.size(); ++i) {
      Type type{variables[i].dtype(), {unknown}};
      for (const std::int64_t extent : variables[i].type().shape) type.shape.push_back(extent);
      if (batching.is_batched[i]) variables[i] = input(type, variables[i].name());
    }
    return std::make_shared<const Parameters>(variables);
  };
  const auto make = [&] {
    const auto family = remembered(parameters_->mutex, parameters_->batched, batching.is_batched, make_parameters);
    Replacements batches;
    for (std::size_t i = 0; i < parameters().size(); ++i) {
      if (batching.is_batched[i]) batches.emplace_back(parameters()[i], family->variables[i]);
    }
    return std::make_shared<const Call>(family, batch_graph(results_, batches), options_);
  };
  std::vector<Batched> results;
  for (const Variable& result : (*remembered(mutex_, batched_, batching.is_batched, make))(batching.inputs))
    results.push_back({result});
  return results;
}

}  // namespace kroton
