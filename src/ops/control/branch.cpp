#include "ops/control/branch.h"

#include <kroton/elementwise.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "ops/core/loaders.h"
#include "ops/core/promotion.h"

namespace kroton {

std::vector<DType> Branch::result_dtypes(std::span<const Variable> inputs) const {
  std::vector<DType> dtypes;
  for (int i = 0; i < result_count; ++i) dtypes.push_back(inputs[input_for(0, i)].dtype());
  return dtypes;
}

Extent Branch::result_extent(ShapeContext& context, int result, int axis, const Extent& first,
                             const Extent& second) const {
  if (!context.is_known_here(first) || !context.is_known_here(second)) return context.outcome(result, axis);
  const int decided_at = std::max(first.decided_at(), second.decided_at());
  if (is_guard || context.decide(equals(first, second)))
    return (second.constant() ? second : first).decided_at(decided_at);
  // If shapes decide the side, the extent is known without running the branch. A loop with no steps relies on that. The
  // extent still counts as data-dependent, so that whether it broadcasts does not depend on how the condition is
  // written.
  const Extent takes_first = context.takes_first_side(result);
  return takes_first.is_unknown() ? context.outcome(result, axis)
                                  : choose(takes_first, first, second).decided_at(std::max(decided_at, 1));
}

std::vector<ExtentList> Branch::result_shapes(ShapeContext& context) const {
  std::vector<ExtentList> shapes;
  for (int i = 0; i < result_count; ++i) {
    const ExtentList first = context.shape(input_for(0, i));
    const ExtentList second = context.shape(input_for(1, i));
    ExtentList& shape = shapes.emplace_back();
    for (int axis = 0; axis < std::ssize(first); ++axis)
      shape.push_back(result_extent(context, i, axis, first[axis], (is_guard ? first : second)[axis]));
  }
  return shapes;
}

std::vector<Batched> Branch::batch(const Batching& batching) const {
  std::vector<Variable> inputs(batching.inputs.begin(), batching.inputs.end());
  std::vector<Batched> results(result_count);
  for (int i = 0; i < result_count; ++i) {
    results[i].has_new_axis = batching.is_batched[input_for(0, i)] || batching.is_batched[input_for(1, i)];
    if (!results[i].has_new_axis) continue;
    for (const int side : {0, 1}) inputs[input_for(side, i)] = batching.spread(input_for(side, i));
  }
  const auto branch = batching.node.with_inputs(std::move(inputs));
  for (int i = 0; i < result_count; ++i) results[i].value = branch->output(i);
  return results;
}

std::vector<Variable> ifelse(const Operand& condition, const Variables& if_true, const Variables& if_false) {
  const Site site(condition, "ifelse");
  if (condition.ndim() != 0) reject<TypeError>("the condition {} is not a scalar; `where` takes any shape", condition);
  if (if_true.size() != if_false.size())
    reject<TypeError>("one branch has {} results, and the other {}", if_true.size(), if_false.size());
  const auto count = static_cast<int>(if_true.size());
  if (count == 0) return {};

  std::vector<Variable> inputs(1 + 2 * if_true.size());
  inputs[0] = cast(condition, DType::Bool);
  for (int i = 0; i < count; ++i) {
    if (if_true[i].ndim() != if_false[i].ndim()) reject<TypeError>("{} and {} differ in rank", if_true[i], if_false[i]);
    const std::vector<Variable> pair = promoted({if_true[i], if_false[i]});
    inputs[1 + i] = pair[0];
    inputs[1 + count + i] = pair[1];
  }
  return apply<Branch>(std::move(inputs), count).node().outputs();
}

Variable guard(const Variable& condition, const Variables& values) {
  Variables placeholders;
  for (const Variable& value : values) {
    Extents smallest_shape;
    for (const std::int64_t extent : value.type().shape) smallest_shape.emplace_back(extent == unknown ? 0 : extent);
    placeholders.push_back(zeros(smallest_shape, value.dtype()));
  }
  return apply<Branch>(ifelse(condition, values, placeholders).front().node().inputs(), std::ssize(values), true);
}

Loaders branch_loaders() {
  const auto load = [](const SavedNode& node) {
    const std::size_t count = std::max<std::size_t>(node.inputs_from(1).size() / 2, 1);
    const std::span<const Variable> inputs = node.inputs(1 + 2 * static_cast<std::int64_t>(count));
    if (node.flag("guard")) return guard(inputs[0], inputs.subspan(1, count));
    return ifelse(inputs[0], inputs.subspan(1, count), inputs.last(count)).front();
  };
  return {{"ifelse", load}};
}

}  // namespace kroton
