#include "support/random_graph.h"

#include <algorithm>

#include "graph/traversal.h"

namespace kroton::testing {
namespace {

constexpr int most_axes = 5;

Value first_value(GraphBuilder& builder) {
  AxisList longest_first;
  for (int rank = builder.random.pick({1, 2, 2, 2, 2, 3, 3, 4}); rank > 0; --rank)
    longest_first.push_back(builder.any_axis(builder.size_limit / most_elements(longest_first) / rank / rank));
  AxisList axes;
  for (const int axis : builder.random.permutation(longest_first.size())) axes.push_back(longest_first[axis]);
  return builder.fresh(axes, builder.any_dtype());
}

void add_step(GraphBuilder& builder) {
  // Where types already show that an axis is empty, an op that needs an element is refused as it is built.
  while (true) {
    try {
      const Value x = random_step(builder);
      if (!x.variable.defined() || x.ndim() > most_axes || most_elements(x.axes) > 3 * builder.size_limit) continue;
      builder.values.push_back(x);
      return;
    } catch (const ValueError&) {
      continue;
    } catch (const IndexError&) {
      continue;
    }
  }
}

/// The gradients of a weighted sum of the float values among `tops`, by the float leaves that they depend on.
/// Sometimes they are second derivatives.
VariableMap<Variable> random_gradients(GraphBuilder& builder, const std::vector<Value>& tops) {
  Variable cost = 0.0;
  for (const Value& top : tops) {
    if (!is_float(top.dtype())) continue;
    const Variable weighted = top.variable * builder.broadcast_operand(top.axes, top.dtype());
    cost += sum(cast(weighted, DType::Float64));
  }
  VariableSet reached;
  newly_reached({&cost, 1}, reached);
  Variables wrt;
  for (const Leaf& leaf : builder.leaves) {
    if (is_float(leaf.dtype()) && reached.contains(leaf.variable) && builder.random.percent(70))
      wrt.push_back(leaf.variable);
  }
  std::vector<Variable> slopes = grad(cost, wrt, {.disconnected_inputs = Policy::Ignore});
  if (!wrt.empty() && builder.random.percent(15))
    slopes = grad(sum(square(cast(slopes.front(), DType::Float64))), wrt, {.disconnected_inputs = Policy::Ignore});
  VariableMap<Variable> gradients;
  for (std::size_t i = 0; i < wrt.size(); ++i) gradients.emplace(wrt[i], slopes[i]);
  return gradients;
}

Variable random_update(GraphBuilder& builder, const Leaf& leaf, const Variable& gradient) {
  if (gradient.defined())
    return builder.random.percent(50) ? leaf.variable - gradient : clip(leaf.variable - gradient, -4, 4);
  Variable other = builder.operand(leaf.axes, leaf.dtype());
  if (builder.random.percent(50)) return other;
  return (leaf.ndim() > 0 && builder.random.percent(30) ? leaf.variable[slice(none, none, -1)] : leaf.variable) + other;
}

/// More work after an update is known, which must not make the update land early.
Variable use_of_update(GraphBuilder& builder, const Value& next) {
  if (builder.random.percent(40)) {
    // The division waits for the update, but fails by chance alone, so that rounding cannot decide it.
    const Variable never = any(abs(cast(next.variable, DType::Float64)) < 0);
    return floor_div(6, builder.fresh({}, DType::Int32).variable + never);
  }
  builder.values.push_back(next);
  add_step(builder);
  return builder.values.back().variable;
}

In with_random_free_axes(Random& random, const Leaf& leaf, bool declares_changing_axes) {
  std::vector<int> free_axes;
  for (int axis = 0; axis < leaf.ndim(); ++axis) {
    const bool is_free = declares_changing_axes && (!leaf.axes[axis].is_fixed() || random.percent(30));
    if (is_free && leaf.variable.type().shape[axis] == unknown) free_axes.push_back(axis);
  }
  return {leaf.variable, {.free_axes = free_axes}};
}

}  // namespace

RandomGraph::RandomGraph(Random& random, int rounds, std::int64_t size_limit) {
  GraphBuilder builder(random, rounds, size_limit);
  builder.values.push_back(first_value(builder));
  for (auto steps = random.between(2, random.percent(80) ? 8 : 24); steps > 0; --steps) add_step(builder);

  std::vector<Value> tops{builder.values.back()};
  for (int more = random.below(3); more > 0; --more) tops.push_back(random.pick(builder.values));
  for (const Value& top : tops) outputs.push_back(top.variable);

  VariableMap<Variable> gradients = random.percent(60) ? random_gradients(builder, tops) : VariableMap<Variable>();
  for (const Leaf& leaf : std::vector(builder.leaves)) {
    const Variable& gradient = gradients[leaf.variable];
    if (is_shared(leaf.variable) && random.percent(80)) {
      updates.emplace_back(leaf.variable, random_update(builder, leaf, gradient));
      if (random.percent(25)) outputs.push_back(use_of_update(builder, {updates.back().second, leaf.axes}));
    } else if (gradient.defined()) {
      outputs.push_back(gradient);
    }
  }

  if (random.percent(20)) {
    // An update that changes its variable's shape.
    const Value kept = random.pick(builder.values);
    updates.emplace_back(shared(Tensor::zeros(std::vector<std::int64_t>(kept.ndim(), 2), kept.dtype()), "kept"),
                         kept.variable);
  }

  const bool declares_changing_axes = rounds > 1 && random.percent(60);
  for (const Leaf& leaf : builder.leaves) (is_shared(leaf.variable) ? shared_leaves : input_leaves).push_back(leaf);
  for (const Leaf& leaf : input_leaves) inputs.push_back(with_random_free_axes(random, leaf, declares_changing_axes));
}

Variables RandomGraph::results() const {
  Variables all = outputs;
  for (const auto& [target, next] : updates) all.push_back(next);
  return all;
}

std::string RandomGraph::describe(int round) const {
  std::string text;
  const auto add_leaves = [&](const std::string& kind, const std::vector<Leaf>& leaves) {
    for (const Leaf& leaf : leaves)
      text += kind + leaf.variable.name() + ": " + to_string(Type{leaf.dtype(), leaf.shape_in(round)}) + "\n";
  };
  add_leaves("input ", input_leaves);
  add_leaves("shared ", shared_leaves);
  for (const Variable& output : outputs) text += "output: " + pp(output) + "\n";
  for (const auto& [target, next] : updates) text += "update of " + target.name() + ": " + pp(next) + "\n";
  return text;
}

}  // namespace kroton::testing
